"""Rows that lack any number of correlated outputs, against conditioning each row by itself."""

import numpy as np
import pytest

import rhmm
from checks import assert_close, assert_inference_is_exact


def correlated(size, seed, jitter=0.3):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(3, size, max(size // 2, 1)))
    covariances = roots @ roots.swapaxes(1, 2) + jitter * np.eye(size)
    emissions = rhmm.GaussianEmissions(rng.normal(size=(3, size)), covariances)
    return rhmm.HMM(np.full(3, 1 / 3), 0.7 * np.eye(3) + 0.1, emissions)


def with_gaps(model, share, dead=()):
    obs = np.array(model.sample(150, seed=0).obs)
    obs[np.random.default_rng(1).random(obs.shape) < share] = np.nan
    obs[5:, list(dead)] = np.nan
    return obs


CASES = [(2, 0.3, ()), (10, 0.05, ()), (7, 0.6, ()), (21, 0.02, (3,)), (13, 0.1, (0, 5, 12))]


@pytest.mark.parametrize(("size", "share", "dead"), CASES)
def test_densities_are_those_of_the_observed_outputs(size, share, dead):
    model = correlated(size, size)
    assert_inference_is_exact(model, [with_gaps(model, share, dead)])


def test_outputs_that_nearly_determine_each_other():
    model = correlated(6, 0, jitter=1e-5)
    obs = with_gaps(model, 0.2)
    expected = np.zeros((len(obs), 3))
    for (row, state), _ in np.ndenumerate(expected):
        seen = ~np.isnan(obs[row])
        covariance = model.emissions.covariances[state][np.ix_(seen, seen)]
        residual = (obs[row] - model.emissions.biases[state])[seen]
        square = residual @ np.linalg.solve(covariance, residual)
        expected[row, state] = -(square + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    assert_close(model.emissions.log_likelihoods(obs), expected, 1e-8)


@pytest.mark.parametrize(("size", "share", "dead"), CASES)
def test_an_m_step_uses_conditional_means_and_covariances(size, share, dead):
    model = correlated(size, size)
    obs = with_gaps(model, share, dead)
    weights = rhmm.forward_backward(model, obs).smoothed_probs * ~np.isnan(obs).all(1)[:, None]
    fitted = rhmm.maximize(model, rhmm.expected_statistics(model, obs)).emissions
    for state, weight in enumerate(weights.T / weights.sum(axis=0)[:, None]):
        mean, covariance = model.emissions.biases[state], model.emissions.covariances[state]
        filled, spread = np.empty_like(obs), np.zeros((size, size))
        for row, seen in enumerate(~np.isnan(obs)):
            gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
            filled[row] = mean + gain @ (obs[row] - mean)[seen]
            spread += weight[row] * (covariance - gain @ covariance[seen])
        centred = filled - weight @ filled
        assert_close(fitted.biases[state], weight @ filled)
        assert_close(fitted.covariances[state], centred.T * weight @ centred + spread)
