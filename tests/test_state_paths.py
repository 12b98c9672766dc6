"""Posterior draws of state paths, and the helpers that describe paths and chains."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special, stats

import oracle
import rhmm
import zoo
from checks import assert_close


@pytest.mark.parametrize(
    "name", ["gaussian_scalar", "scipy_sparse", "logit", "recurrent", "categorical", "python_hmm"]
)
def test_whole_paths_are_drawn_with_their_posterior_probability(name):
    model, obs, controls = zoo.one(name, 5)
    obs[1:4] = np.nan
    paths = oracle.all_paths(5, model.num_states)
    chain = oracle.chain_of(model, obs, controls)
    probs = special.softmax(oracle.path_log_probability(chain, paths))
    draws = rhmm.sample_posterior(model, obs, controls, num_samples=20_000, seed=0)
    codes = np.ravel_multi_index(draws.T, (model.num_states,) * 5)
    counts = np.bincount(codes, minlength=len(paths))
    low, high = stats.binom.interval(1 - 1e-7, 20_000, probs)
    assert ((low <= counts) & (counts <= high)).all()


def test_draws_of_a_long_sequence_match_the_expected_counts():
    model = zoo.levels([0, 0.5], [[0.999, 0.001], [0.001, 0.999]])
    obs = model.sample(30_000, seed=0).obs
    posterior = rhmm.forward_backward(model, obs, transitions="counts")
    draws = rhmm.sample_posterior(model, obs, num_samples=200, seed=0)
    switches = (draws[:, 1:] != draws[:, :-1]).sum(axis=1)
    expected = posterior.transition_counts[[0, 1], [1, 0]].sum()
    assert stats.ttest_1samp(switches, expected).pvalue > 1e-4
    assert np.abs(draws.mean(axis=0) - posterior.smoothed_probs[:, 1]).max() < 0.2


def test_draws_follow_their_seed_and_the_layout():
    model, obs = zoo.levels([0, 0.5]), [zoo.noise(90), zoo.noise(1)]
    first, again, other = (rhmm.sample_posterior(model, obs, seed=seed) for seed in (1, 1, 2))
    assert [path.shape for path in first] == [(90,), (1,)]
    assert_array_equal(first[0], again[0])
    assert not np.array_equal(first[0], other[0])


@pytest.mark.parametrize("name", ["gaussian_full", "dense_with_zeros", "scipy_sparse"])
def test_long_run_shares_and_durations(name):
    model = zoo.MODELS[name]()
    trans = oracle.parameters(model)["trans"]
    assert_close(rhmm.stationary_distribution(model), oracle.stationary(trans))
    assert_close(rhmm.expected_durations(model), 1 / (1 - np.diag(trans)))


def test_an_absorbing_state_takes_all_and_lasts_for_ever():
    model = zoo.levels([0, 1], [[0.75, 0.25], [0, 1]])
    assert_close(rhmm.stationary_distribution(model), [0, 1])
    assert_close(rhmm.expected_durations(model), [4, np.inf])


def test_segments_are_the_runs_of_a_path():
    runs = rhmm.segments([2, 2, 0, 1, 1, 1, 2])
    assert_array_equal(runs.states, [2, 0, 1, 2])
    assert_array_equal(runs.starts, [0, 2, 3, 6])
    assert_array_equal(runs.ends, [2, 3, 6, 7])


def test_align_matches_states_that_are_only_near():
    aligned = rhmm.align(zoo.levels([5.2, -4.7, 0.3]), zoo.levels([-5, 0, 5]))
    assert_array_equal(aligned.emissions.biases, [-4.7, 0.3, 5.2])
