"""What must hold for every model in the zoo."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import oracle
import rhmm
import zoo
from checks import (
    assert_close,
    assert_inference_is_exact,
    assert_never_falls,
    assert_same_parameters,
    converge,
    iterate,
)
from zoo import noise, rows

every_model = pytest.mark.parametrize("name", zoo.MODELS)
every_built_in = pytest.mark.parametrize("name", zoo.BUILT_IN)
with_and_without_gaps = pytest.mark.parametrize("gaps", [False, True], ids=["whole", "gaps"])
pytestmark = pytest.mark.filterwarnings("ignore::rhmm.SkippedRowsWarning")


def history_for(model, obs):
    return noise(model.num_lags, obs[0].size) if model.num_lags else None


@every_model
@with_and_without_gaps
def test_inference_equals_the_reference(name, gaps):
    assert_inference_is_exact(*zoo.several(name, gaps=gaps))


@every_model
def test_joint_probability_equals_the_reference(name):
    model, obs, controls = zoo.one(name)
    history = history_for(model, obs)
    states = model.sample(len(obs), controls, seed=0, history=history).states
    expected = oracle.path_log_probability(oracle.chain_of(model, obs, controls, history), states)
    assert_close(model.log_probability(states, obs, controls, history=history), expected)


@every_model
def test_sampling_follows_its_seed(name):
    model, controls = zoo.MODELS[name](), zoo.controls_for(name, 60)
    first, again, other = (model.sample(60, controls, seed=seed) for seed in (1, 1, 2))
    assert first.states.shape == (60,)
    assert_array_equal(first.states, again.states)
    assert_array_equal(first.obs, again.obs)
    assert not np.array_equal(first.obs, other.obs)

    batch = model.sample(60, controls, seed=np.random.default_rng(1), num_samples=3)
    assert batch.states.shape == (3, 60)
    assert batch.obs.shape == (3, 60, first.obs[0].size)
    assert not np.array_equal(batch.obs[0], batch.obs[1])


@every_model
@with_and_without_gaps
def test_em_climbs_and_reports_the_likelihood_of_its_models(name, gaps):
    guess, obs, controls = zoo.several(name, (150, 1, 90, 200), gaps=gaps)
    fit = iterate(guess, obs, controls, times=6)
    model, evolution = fit

    assert type(model) is type(guess)
    assert (fit.num_iterations, len(evolution)) == (6, 7)
    assert_never_falls(evolution)
    assert evolution[-1] > evolution[0]
    assert_close(evolution[0], rhmm.log_likelihood(guess, obs, controls))
    expected = sum(oracle.log_likelihood(model, y, rows(controls, b)) for b, y in enumerate(obs))
    assert_close(evolution[-1], expected)
    assert_close(fit.log_likelihood, expected)


@every_built_in
@with_and_without_gaps
def test_em_ends_where_the_gradient_vanishes_and_near_the_truth(name, gaps):
    truth, obs, controls = zoo.several(name, [200] * 12, gaps=gaps)
    fit = converge(truth, obs, controls)
    assert fit.converged
    assert_never_falls(fit.evolution)

    # An approximate gradient need only be small beside its standard deviation, of about 50.
    values, bound = oracle.parameters(fit.model), 5 if gaps and name in zoo.INTEGRATED else 0.05
    for path, slope in rhmm.gradient(fit.model, obs, controls).items():
        # A probability may rest on its bound, where only the slope in its log vanishes.
        scale = values[path] if path in ("init", "trans") else 1
        assert np.abs(oracle.describe(slope) * scale).max() < bound, path

    # A sampler that disagreed with the density would fail this likelihood ratio test.
    gain = fit.evolution[-1] - fit.evolution[0]
    assert 2 * gain < stats.chi2.isf(1e-6, fit.num_parameters)


@every_built_in
def test_statistics_add_pickle_and_make_an_iteration(name):
    model, obs, controls = zoo.several(name, (150, 90, 200))
    first, second = (
        rhmm.expected_statistics(model, obs[part], rows(controls, part))
        for part in (slice(1), slice(1, None))
    )
    total = first + pickle.loads(pickle.dumps(second))
    whole = rhmm.expected_statistics(model, obs, controls)
    improved = rhmm.maximize(model, total)

    assert_close(total.log_likelihood, rhmm.log_likelihood(model, obs, controls))
    assert_same_parameters(improved, rhmm.maximize(model, whole), 1e-7)
    assert rhmm.log_likelihood(improved, obs, controls) > total.log_likelihood


@every_model
def test_no_call_changes_its_arguments(name):
    model, obs, controls = zoo.one(name, gaps=True)
    saved_obs, saved_controls = copy.deepcopy((obs, controls))
    for algorithm in (rhmm.forward, rhmm.forward_backward, rhmm.viterbi, iterate):
        algorithm(model, obs, controls)
    assert_same_parameters(model, zoo.MODELS[name]())
    assert_array_equal(obs, saved_obs)
    assert_array_equal(controls, saved_controls)


@every_model
def test_copies_give_the_same_bits(name):
    guess, obs, controls = zoo.one(name)
    model = iterate(guess, obs, controls, times=2).model
    expected = rhmm.log_likelihood(model, obs, controls)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(twin) is type(model)
        assert_same_parameters(twin, model)
        assert rhmm.log_likelihood(twin, obs, controls) == expected


@every_built_in
def test_permuting_states_permutes_the_posterior(name):
    model, obs, controls = zoo.one(name)
    order = np.roll(np.arange(model.num_states), 1)
    expected = rhmm.forward_backward(model, obs, controls).smoothed_probs[:, order]
    permuted = model.permute(order)
    assert_close(rhmm.forward_backward(permuted, obs, controls).smoothed_probs, expected)
    assert_same_parameters(rhmm.align(permuted, model), model, 1e-12)


@every_built_in
def test_repr_is_short_and_names_the_class(name):
    model = zoo.MODELS[name]()
    assert type(model).__name__ in repr(model)
    assert len(repr(model)) < 1000
