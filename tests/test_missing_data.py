"""Gaps in outputs, lags and controls, and the history that stands before a sequence."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import oracle
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, converge
from zoo import noise


@pytest.mark.parametrize(
    "mark",
    [
        lambda y: np.ma.array(np.nan_to_num(y, nan=99), mask=np.isnan(y)),
        lambda y: pd.DataFrame(y).astype("Float64"),
        lambda y: pl.DataFrame(y).fill_nan(None),
    ],
    ids=["masked", "pandas_na", "polars_null"],
)
def test_every_mark_for_missing_means_nan(mark):
    model, obs, _ = zoo.one("gaussian_full", gaps=True)
    assert rhmm.log_likelihood(model, mark(obs)) == rhmm.log_likelihood(model, obs)


def test_a_step_without_its_outputs_or_controls_is_not_scored():
    model, obs, controls = zoo.one("lags_and_controls", 200)
    obs[50, 0], obs[100], controls[150, 1] = np.nan, np.nan, np.nan
    silent = [0, 1, 100, 150]
    densities = rhmm.one_step_ahead(model, obs, controls).log_densities
    assert np.flatnonzero(np.abs(densities) < 1e-12).tolist() == silent
    # Emissions alone have no chain with which to integrate a lag out.
    alone = model.emissions.log_likelihoods(obs, controls)
    assert np.flatnonzero((alone == 0).all(axis=1)).tolist() == sorted([*silent, 51, 52, 101, 102])
    assert rhmm.forward(model, obs, controls).num_observations == 200 - len(silent)
    assert_inference_is_exact(model, [obs], [controls])


def test_losing_many_rows_to_gaps_names_the_column():
    _, obs, controls = zoo.one("regression", 200)
    controls[::4, 1] = np.nan
    frames = pd.DataFrame(obs), pd.DataFrame(controls, columns=["price", "rain"])
    with pytest.warns(rhmm.SkippedRowsWarning, match="rain"):
        fit = rhmm.fit(*frames, num_states=2)
    assert fit.num_observations == 150


def test_a_missing_control_that_a_move_needs_is_an_error():
    model, obs, controls = zoo.one("logit")
    controls[37, 1] = np.nan
    with pytest.raises(ValueError, match=r"(?s)(?=.*controls)(?=.*\b37\b)"):
        rhmm.log_likelihood(model, obs, controls)


def test_a_column_missing_at_random_is_estimated_without_bias():
    whole = noise(400, 2) @ np.array([[1, 0.9], [0, 0.4]])
    seen = whole[:, 0] < 0.3
    obs = np.column_stack([whole[:, 0], np.where(seen, whole[:, 1], np.nan)])
    guess = rhmm.HMM([1], [[1]], rhmm.GaussianEmissions([[1.0, 1.0]], [np.eye(2)]))
    # With one incomplete column, the estimate is a regression on the complete one.
    line, centre = np.polyfit(*whole[seen].T, deg=1), whole[:, 0].mean()
    biases = converge(guess, obs).model.emissions.biases
    assert_close(biases, [[centre, np.polyval(line, centre)]], 1e-4)


@pytest.mark.parametrize("name", ["gaussian_arhmm", "lags_and_controls", "recurrent"])
def test_history_supplies_the_first_lags(name):
    model, obs, controls = zoo.several(name)
    history = noise(len(obs), model.num_lags, 2)
    assert_inference_is_exact(model, obs, controls, history=history[0])
    each = rhmm.forward(model, obs, controls, history=history).sequence_log_likelihoods
    for b, y in enumerate(obs):
        assert_close(each[b], oracle.log_likelihood(model, y, zoo.rows(controls, b), history[b]))


def test_an_absent_history_is_missing_for_scoring_and_zero_for_sampling():
    model, zeros = zoo.MODELS["gaussian_arhmm"](), np.zeros((2, 2))
    states, obs = model.sample(30, seed=0)
    assert_array_equal(obs, model.sample(30, seed=0, history=zeros).obs)
    assert model.log_probability(states, obs) == model.log_probability(states, obs, history=zeros)
    missing = rhmm.log_likelihood(model, obs, history=zeros + np.nan)
    assert_close(rhmm.log_likelihood(model, obs), missing)


def test_none_is_missing_in_any_array_of_a_list():
    model = rhmm.HMM([0.5, 0.5], np.full((2, 2), 0.5), rhmm.GaussianEmissions([0, 1], [1, 1]))
    first = np.array([0.1, 0.2])
    expected = rhmm.log_likelihood(model, [first, np.array([0.3, np.nan])])
    assert rhmm.log_likelihood(model, [first, np.array([0.3, None])]) == expected
