"""Inputs on which scaled recursions underflow, leak across boundaries or slip by a step."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import oracle
import rhmm
import zoo
from checks import ALLOW_AWKWARD_DATA, assert_close, assert_inference_is_exact, iterate
from routes import each_kernel, using
from zoo import levels, noise


def test_the_only_allowed_start_is_wildly_unlikely():
    model = levels([0, 100], init=[1, 0])
    assert_close(rhmm.log_likelihood(model, [100]), -5000.918938533205, 1e-14)


def test_a_state_returns_from_below_the_smallest_float():
    model, obs = levels([0, 10], np.eye(2)), np.repeat([0.0, 10.0], [20, 40])
    assert_close(rhmm.log_likelihood(model, obs), -1055.829459172842, 1e-13)
    assert_close(rhmm.forward_backward(model, obs).smoothed_probs[:, 1], np.ones(60))
    assert_array_equal(rhmm.viterbi(model, obs).states, 1)


@pytest.mark.parametrize("cut", [1, 2, 3])
def test_an_underflowed_state_survives_a_cut(cut):
    model, obs = levels([0, 40], np.eye(2)), np.array([0.0, 40, 40, 40])
    assert_inference_is_exact(model, [obs])
    online = rhmm.OnlineFilter(model)
    online.update_many(obs[:cut])
    online.update_many(obs[cut:])
    assert_close(online.filtered_probs, [0, 1])
    assert_close(online.log_likelihood, rhmm.log_likelihood(model, obs))


def test_time_advances_through_missing_rows():
    obs = [0, np.nan, np.nan, 3]
    assert_close(rhmm.log_likelihood(levels([0, 3]), obs), -3.8749225004644843, 1e-13)


def test_no_path_crosses_a_zero_however_strong_the_data():
    trans = 0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 1, axis=1)
    model = levels([0, 30, 60, 90], trans)
    states, obs = model.sample(400, seed=0)
    obs = np.where(np.arange(400) == 200, 30.0 * ((states + 2) % 4), obs)

    assert_inference_is_exact(model, [obs])
    drawn = rhmm.sample_posterior(model, obs, num_samples=50, seed=0)
    paths = np.vstack([rhmm.viterbi(model, obs).states, drawn])
    assert (trans[paths[:, :-1], paths[:, 1:]] > 0).all()
    assert_array_equal(iterate(model, obs).model.trans[trans == 0], 0)


@pytest.mark.parametrize(
    "algorithm",
    [rhmm.forward, rhmm.forward_backward, rhmm.viterbi, rhmm.sample_posterior, rhmm.baum_welch],
)
def test_a_symbol_that_no_state_emits_is_located(algorithm):
    model = zoo.hmm(rhmm.CategoricalEmissions.from_probs([[0.5, 0.5, 0], [0.2, 0.8, 0]]))
    obs = [np.zeros(length, dtype=int) for length in (5, 6, 7, 30)]
    obs[3][17] = 2
    assert rhmm.log_likelihood(model, obs) == -np.inf
    with pytest.raises(rhmm.ImpossibleDataError, match=r"(?s)(?=.*\b3\b)(?=.*\b17\b)"):
        algorithm(model, obs)


def test_no_lag_or_transition_crosses_a_boundary():
    model, obs, _ = zoo.several("gaussian_arhmm", (1, 2, 250, 17))
    alone = [rhmm.log_likelihood(model, y) for y in obs]
    joined = rhmm.forward(model, np.concatenate(obs), seq_ends=[1, 3, 253, 270])
    assert_close(joined.sequence_log_likelihoods, alone)
    assert_close(alone[:2], [0, 0])
    assert joined.num_observations == 248 + 15


def test_a_control_drives_the_transition_into_its_own_row():
    stay = 2 * np.eye(2) - 1
    trans = rhmm.LogitTransitions(50 * stay, control_weights=-100 * stay[:, :, None])
    model = levels([0, 0.1], trans, [1, 0])
    steps = np.arange(15)
    controls, expected = (steps == 7).astype(float), (steps >= 7).astype(int)
    states, obs = model.sample(controls=controls, seed=0)

    assert_array_equal(states, expected)
    assert_array_equal(rhmm.viterbi(model, obs, controls).states, expected)
    scores = [model.log_probability((steps >= t).astype(int), obs, controls) for t in steps]
    assert np.argmax(scores) == 7


@pytest.mark.parametrize("name", ["gaussian_full", "lags_and_controls", "recurrent"])
def test_later_rows_cannot_disturb_the_filter(name):
    model, obs, controls = zoo.one(name, 300)
    changed = np.vstack([obs[:100], 1e9 + 1e6 * noise(200, 2)])
    before, after = (rhmm.forward(model, y, controls) for y in (obs, changed))
    assert_close(after.filtered_probs[:100], before.filtered_probs[:100], 1e-12)
    assert_close(after.predicted_probs[:101], before.predicted_probs[:101], 1e-12)


@each_kernel
def test_a_filter_resumes_from_a_tiny_probability(kernel):
    model = levels([0, 5], [[0.99, 0.01], [0, 1]], [1, 0])
    obs = np.repeat([0.0, 5.0, 0.0], [50, 30, 100])
    with using(kernel):
        first = rhmm.forward(model, obs[:80])
        online = rhmm.OnlineFilter(model, state_probs=first.filtered_probs[-1])
        online.update_many(obs[80:])
    assert 0 < first.filtered_probs[-1, 0] < 1e-155
    assert_close(online.filtered_probs, [1, 0], 1e-5)
    total = first.sequence_log_likelihoods[0] + online.log_likelihood
    assert_close(total, oracle.log_likelihood(model, obs), 1e-13)


@each_kernel
def test_huge_log_densities_that_no_path_avoids(kernel):
    trans = [[0.7, 0.3, 0], [0.4, 0.6, 0], [0, 0, 1]]
    model, obs = rhmm.HMM([0.5, 0.5, 0], trans, rhmm.PrecomputedEmissions(3)), noise(40, 3)
    obs[[0, 17, 39]] = 0
    expected = rhmm.forward_backward(model, obs, transitions="pairwise")
    obs[[0, 17, 39], :2] = -1e30
    with using(kernel):
        found = rhmm.forward_backward(model, obs, transitions="pairwise")
        assert_close(rhmm.log_likelihood(model, obs), -3e30, 1e-14)
    assert_close(found.smoothed_probs[1:].sum(axis=1), np.ones(39), 1e-13)
    assert_close(found.smoothed_probs[30:], expected.smoothed_probs[30:], 1e-4)
    assert_close(found.pairwise_probs.sum(axis=(1, 2)), expected.pairwise_probs.sum(axis=(1, 2)))


@ALLOW_AWKWARD_DATA
@each_kernel
def test_a_huge_sparse_ring_costs_by_its_non_zeros(kernel):
    size = 40_000
    trans = sparse.csr_array(sparse.diags([0.9, 0.1, 0.1], [0, 1, 1 - size], (size, size)))
    model, obs = levels(3.0 * np.arange(size), trans), 3.0 * np.array([7, 7, 8, 9, 9])
    with using(kernel):
        assert_array_equal(rhmm.viterbi(model, obs).states, [7, 7, 8, 9, 9])
        assert_close(iterate(model, obs, times=1).model.trans.sum(), size)


def test_too_many_paths_are_refused_at_once():
    with pytest.raises((ValueError, MemoryError), match=r"paths|num_samples|GB"):
        rhmm.sample_posterior(levels([0, 1]), [0.0, 1.0], num_samples=200_000_000)
