"""Forecasts against closed forms and against simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import oracle
import rhmm
import zoo
from checks import assert_close
from zoo import noise, rows


def test_a_gaussian_forecast_is_a_mixture():
    model, obs, _ = zoo.one("gaussian_full")
    filtered = oracle.by_recursion(oracle.chain_of(model, obs)).filtered[-1]
    probs = np.array([filtered @ np.linalg.matrix_power(zoo.TRANS, h) for h in range(1, 6)])
    mean = probs @ zoo.MEANS
    spread = zoo.MEANS - mean[:, None]
    covariance = np.einsum("hk,kij->hij", probs, zoo.COVARIANCES)
    covariance += np.einsum("hk,hki,hkj->hij", probs, spread, spread)

    forecast = rhmm.forecast(model, obs, steps=5)
    assert_close(forecast.state_probs, probs)
    assert_close(forecast.mean, mean)
    assert_close(forecast.covariance, covariance)

    quantiles = forecast.quantiles([0.1, 0.5, 0.9])
    scales = np.sqrt(np.diagonal(zoo.COVARIANCES, axis1=1, axis2=2))
    below = stats.norm.cdf(quantiles[:, :, None], zoo.MEANS, scales)
    levels = np.einsum("hk,qhkd->hdq", probs, below)
    assert_allclose(levels, np.broadcast_to([0.1, 0.5, 0.9], (5, 2, 3)), atol=0.04)


def test_moments_with_lags_and_controls_are_exact():
    model, obs, controls = zoo.one("lags_and_controls")
    future = noise(4, 2)
    filtered = oracle.by_recursion(oracle.chain_of(model, obs, controls)).filtered[-1]
    first, second = np.zeros(2), np.zeros((2, 2))
    for path in oracle.all_paths(4, 2):
        # Along one path of states, the last two rows are jointly Gaussian.
        mean, covariance = obs[-2:].ravel(), np.zeros((4, 4))
        for state, u in zip(path, future, strict=True):
            step = np.vstack([np.eye(4)[2:], zoo.TWO_LAGS[state]])
            mean, covariance = step @ mean, step @ covariance @ step.T
            mean[2:] += zoo.MEANS[state] + zoo.CONTROL_WEIGHTS[state] @ u
            covariance[2:, 2:] += zoo.COVARIANCES[state]
        weight = (filtered @ zoo.TRANS)[path[0]] * zoo.TRANS[path[:-1], path[1:]].prod()
        first += weight * mean[2:]
        second += weight * (covariance + np.outer(mean, mean))[2:, 2:]

    forecast = rhmm.forecast(model, obs, controls, steps=4, future_controls=future)
    assert_close(forecast.mean[-1], first)
    assert_close(forecast.covariance[-1], second - np.outer(first, first))


@pytest.mark.parametrize("name", [name for name in zoo.NUMERIC if name not in zoo.WITH_MEMORY])
def test_forecast_equals_simulation(name):
    model, whole, controls = zoo.one(name, 43)
    obs, future = whole[:40], rows(controls, slice(40, None))
    next_probs = oracle.by_recursion(oracle.chain_of(model, whole, controls)).predicted[40]
    history = oracle.as_rows(obs)[-model.num_lags :] if model.num_lags else None
    draws = [
        model.sample(3, future, seed=state, num_samples=count, initial_state=state, history=history)
        for state, count in enumerate(np.round(4000 * next_probs).astype(int).tolist())
        if count > 1
    ]
    states, simulated = (np.concatenate(arrays) for arrays in zip(*draws, strict=True))

    past = rows(controls, slice(40))
    forecast = rhmm.forecast(model, obs, past, steps=3, future_controls=future)
    scale = simulated.std(axis=0)
    variances = np.reshape(forecast.covariance, (3, -1))[:, :: scale.shape[1] + 1]
    assert_allclose(forecast.state_probs, np.eye(model.num_states)[states].mean(axis=0), atol=0.05)
    assert_allclose((np.reshape(forecast.mean, (3, -1)) - simulated.mean(0)) / scale, 0, atol=0.12)
    assert_allclose(np.sqrt(variances), scale, rtol=0.15)


def test_several_sequences_give_a_list():
    model, obs, _ = zoo.several("gaussian_arhmm", (30, 12))
    for forecast, y in zip(rhmm.forecast(model, obs, steps=2), obs, strict=True):
        assert_close(forecast.mean, rhmm.forecast(model, y, steps=2).mean)


def test_frames_continue_a_regular_index_or_take_that_of_the_future_controls():
    model, obs, controls = zoo.one("regression", 20)
    dates = pd.date_range("2020-01-01", periods=23, freq="MS")
    obs, controls = (pd.DataFrame(values, index=dates[:20]) for values in (obs, controls))
    future = pd.DataFrame(noise(3, 2), index=dates[20:] + pd.Timedelta(days=9))
    steered = rhmm.forecast(model, obs, controls, steps=3, future_controls=future)
    assert steered.mean.index.equals(future.index)
    assert rhmm.forecast(zoo.hmm(zoo.gaussian()), obs, steps=3).mean.index.equals(dates[20:])


@pytest.mark.parametrize("future", [None, noise(2, 2), np.full((3, 2), np.nan)])
def test_missing_future_controls_are_an_error(future):
    with pytest.raises(ValueError, match="future_controls"):
        rhmm.forecast(*zoo.one("regression"), steps=3, future_controls=future)
