"""Counts as a matrix product, and the bound that a softmax with many classes steps by."""

import numpy as np
import pytest

import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, assert_never_falls, converge, iterate


def cells(family, size, **options):
    biases = np.random.default_rng(size).normal(0.5, 1.5, (7, size))
    return rhmm.HMM(np.full(7, 1 / 7), 0.86 * np.eye(7) + 0.02, family(biases, **options))


@pytest.mark.parametrize("family", [rhmm.PoissonEmissions, rhmm.BernoulliEmissions])
@pytest.mark.parametrize("size", [1, 4, 23])
@pytest.mark.parametrize("gaps", ["none", "rows", "cells"])
def test_a_product_equals_the_regression_on_a_control_of_zeros(family, size, gaps):
    model, rng = cells(family, size), np.random.default_rng(0)
    obs = model.sample(700, seed=0).obs.reshape(700, size).astype(float)
    holes = rng.random((700, size if gaps == "cells" else 1)) < 0.1 * (gaps != "none")
    obs = np.where(holes, np.nan, obs)
    assert_inference_is_exact(model, [obs])

    regression = cells(family, size, control_weights=np.zeros((7, size, 1)))
    expected = rhmm.gradient(regression, obs, np.zeros((700, 1)))
    assert_close(rhmm.gradient(model, obs)["emissions.biases"], expected["emissions.biases"])
    weights = rhmm.forward_backward(model, obs).smoothed_probs.T
    means = weights @ np.nan_to_num(obs) / (weights @ ~np.isnan(obs))
    biases = rhmm.maximize(model, rhmm.expected_statistics(model, obs)).emissions.biases
    odds = np.exp(biases)
    assert_close(odds if family is rhmm.PoissonEmissions else odds / (1 + odds), means, 1e-8)


def test_logit_transitions_with_many_states_climb_to_a_maximum():
    size, rng = 13, np.random.default_rng(0)
    weights = 0.5 * rng.normal(size=(size, size, 1))
    trans = rhmm.LogitTransitions(2 * np.eye(size), control_weights=weights)
    model, controls = zoo.levels(6 * np.arange(size), trans), zoo.noise(6000, 1)
    obs = model.sample(controls=controls, seed=0).obs
    assert_never_falls(iterate(model, obs, controls).evolution)

    slopes = rhmm.gradient(model, obs, controls)["trans.control_weights"]
    step = 1e-6 * rng.normal(size=weights.shape)
    nearby = [
        rhmm.LogitTransitions(trans.biases, control_weights=weights + s) for s in (step, -step)
    ]
    up, down = (
        rhmm.log_likelihood(zoo.levels(6 * np.arange(size), t), obs, controls) for t in nearby
    )
    assert_close((up - down) / 2e-6, np.sum(slopes * step) / 1e-6, 1e-5)

    fit = converge(model, obs, controls, atol=1e-7)
    assert fit.converged
    assert np.abs(rhmm.gradient(fit.model, obs, controls)["trans.control_weights"]).max() < 0.01
