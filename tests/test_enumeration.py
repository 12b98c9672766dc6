"""Every algorithm equals the sum over all paths, on small models with zeros and extreme values."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import oracle
import rhmm
from checks import assert_inference_is_exact
from zoo import levels

SIZES = st.integers(1, 4)
LENGTHS = st.lists(st.integers(1, 5), min_size=1, max_size=3)
WEIGHTS = st.sampled_from([0.0, 1e-300, 1e-120, 1e-99, 1e-20]) | st.floats(0.01, 1)
LOG_DENSITIES = st.sampled_from([-np.inf, -1e5, -5000, -746, -700, -230, 800]) | st.floats(-5, 5)
VALUES = st.sampled_from([np.nan, -40, 40, 100]) | st.floats(-3, 3)


def filled(shape, elements):
    return arrays(float, shape, elements=elements, fill=st.nothing())


@st.composite
def laws(draw, count, size):
    weights = draw(filled((count, size), WEIGHTS))
    weights[np.arange(count), draw(arrays(int, count, elements=st.integers(0, size - 1)))] = 1
    return oracle.normalized(weights)


def check(model, obs, controls=None):
    assert_inference_is_exact(model, obs, controls, solve=oracle.by_enumeration)


@settings(max_examples=250)
@given(st.data(), SIZES, LENGTHS)
def test_any_log_densities(data, size, lengths):
    init, *trans = data.draw(laws(size + 1, size))
    obs = [data.draw(filled((length, size), LOG_DENSITIES)) for length in lengths]
    check(rhmm.HMM(init, np.array(trans), rhmm.PrecomputedEmissions(size)), obs)


@given(st.data(), SIZES, LENGTHS)
def test_gaussians_with_outliers_and_gaps(data, size, lengths):
    init, *trans = data.draw(laws(size + 1, size))
    means = data.draw(filled(size, st.floats(-50, 50)))
    variances = data.draw(filled(size, st.sampled_from([0.05, 1, 1e6])))
    obs = [data.draw(filled(length, VALUES)) for length in lengths]
    check(rhmm.HMM(init, np.array(trans), rhmm.GaussianEmissions(means, variances)), obs)


@given(st.data(), SIZES, LENGTHS)
def test_symbols_that_some_states_cannot_emit(data, size, lengths):
    init, *trans = data.draw(laws(size + 1, size))
    emissions = rhmm.CategoricalEmissions.from_probs(data.draw(laws(size, 3)))
    obs = [data.draw(filled(length, st.sampled_from([0, 1, 2, np.nan]))) for length in lengths]
    check(rhmm.HMM(init, np.array(trans), emissions), obs)


@given(st.data(), SIZES, LENGTHS)
def test_logit_transitions_with_extreme_controls(data, size, lengths):
    init, *trans = data.draw(laws(size + 1, size))
    weights = data.draw(filled((size, size, 1), st.floats(-3, 3)))
    trans = rhmm.LogitTransitions(oracle.log(np.array(trans)), control_weights=weights)
    pushes = st.sampled_from([-400, 400]) | st.floats(-2, 2)
    controls = [data.draw(filled((length, 1), pushes)) for length in lengths]
    obs = [data.draw(filled((length, size), LOG_DENSITIES)) for length in lengths]
    check(rhmm.HMM(init, trans, rhmm.PrecomputedEmissions(size)), obs, controls)


def test_viterbi_ties_go_to_the_lowest_state():
    model = levels([1, 1, 1], np.full((3, 3), 1 / 3))
    assert rhmm.viterbi(model, np.zeros(50)).states.tolist() == [0] * 50
