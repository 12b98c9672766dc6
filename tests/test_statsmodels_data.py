"""Published fits and real series whose data statsmodels ships."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import oracle
import rhmm
from checks import assert_close

SHIPPED = Path(sm.__file__).parent / "tsa" / "regime_switching" / "tests"
PREDICTIONS = SHIPPED / "results" / "results_predict_fedfunds.csv"
SEEDS = range(20)
# Stata 14's `mswitch dr` on the federal funds rate. Coefficients are the intercept, the lag, the
# output gap and inflation. The errors of the transitions are those of their first column.
STATA = {
    "fedfunds_const": {
        "n": 226,
        "loglik": -508.63592,
        "transition": [[0.9820939, 0.0179061], [0.0503587, 0.9496413]],
        "coef": [[3.70877], [9.556793]],
        "sigma": 2.107562,
        "transition_errors": [0.0104002, 0.0268434],
        "coef_errors": [[0.1767083], [0.2999889]],
    },
    "fedfunds_lag": {
        "n": 225,
        "loglik": -264.71069,
        "transition": [[0.6378175, 0.3621825], [0.1306295, 0.8693705]],
        "coef": [[0.724457, 0.7631424], [-0.0988764, 1.061174]],
        "sigma": 0.6915759,
        "transition_errors": [0.1202616, 0.0495924],
        "coef_errors": [[0.2886657, 0.0337234], [0.1183838, 0.0185031]],
    },
    "fedfunds_exog": {
        "n": 222,
        "loglik": -229.25614,
        "transition": [[0.7279288, 0.2720712], [0.2114578, 0.7885422]],
        "coef": [
            [0.6554954, 0.8314458, 0.1355425, -0.0273928],
            [-0.0944924, 0.9292574, 0.0343072, 0.2125275],
        ],
        "sigma": 0.5764495,
        "transition_errors": [0.0929915, 0.0641179],
        "coef_errors": [
            [0.1373889, 0.0333236, 0.0294113, 0.0408057],
            [0.1279231, 0.0270852, 0.0240138, 0.0297351],
        ],
    },
}


def usmacro(name):
    """A list in statsmodels' own tests, which cannot be imported without their markers."""
    source = (SHIPPED / "test_markov_regression.py").read_text(encoding="utf-8")
    cells = re.search(rf"^{name} = \[(.*?)\]", source, re.MULTILINE | re.DOTALL)[1]
    return np.array(cells.replace("np.nan", "nan").replace(",", " ").split(), dtype=float)


def fedfunds_data(name):
    controls = (
        np.column_stack([usmacro("ogap"), usmacro("inf")]) if name == "fedfunds_exog" else None
    )
    return usmacro("fedfunds"), controls


def fedfunds_fit(name, seed=0):
    """The fit, and its model with the states in Stata's order."""
    options = {"num_lags": int(name != "fedfunds_const"), "shared": ("covariances",), "seed": seed}
    fit = rhmm.fit(*fedfunds_data(name), num_states=2, **options)
    order = np.argsort(fit.model.emissions.biases[:, 0])
    return fit, fit.model.permute(order if name == "fedfunds_const" else order[::-1])


def stata_model(entry):
    coefficients = np.array(entry["coef"])
    weights = {"lag_weights": coefficients[:, 1:2], "control_weights": coefficients[:, 2:]}
    emissions = rhmm.GaussianEmissions(
        coefficients[:, 0],
        np.repeat(entry["sigma"], 2) ** 2,
        **{name: values for name, values in weights.items() if values.size},
    )
    return rhmm.HMM("stationary", entry["transition"], emissions)


def stata_columns(arrays):
    paths = ("emissions.biases", "emissions.lag_weights", "emissions.control_weights")
    return np.hstack([arrays[path].reshape(2, -1) for path in paths if path in arrays])


@pytest.mark.parametrize("name", STATA)
def test_likelihood_at_stata_parameters(name):
    result = rhmm.forward(stata_model(STATA[name]), *fedfunds_data(name))
    assert_allclose(result.sequence_log_likelihoods, STATA[name]["loglik"], atol=1e-4)
    assert result.num_observations == STATA[name]["n"]


def test_state_probabilities_at_stata_parameters():
    model = stata_model(STATA["fedfunds_const"])
    obs, _ = fedfunds_data("fedfunds_const")
    forward, stata = rhmm.forward(model, obs), pd.read_csv(PREDICTIONS)
    assert_close(forward.predicted_probs, stata[["const_p1", "const_p2"]], 1e-5)
    assert_close(forward.filtered_probs, stata[["const_f1", "const_f2"]], 1e-5)
    smoothed = rhmm.forward_backward(model, obs).smoothed_probs
    assert_close(smoothed, stata[["const_sm1", "const_sm2"]], 1e-5)
    assert_close(np.ravel(rhmm.one_step_ahead(model, obs).mean), stata["const_pyhat"], 1e-5)


@pytest.mark.parametrize("name", STATA)
def test_fit_reaches_stata_estimates_from_every_seed(name):
    entry = STATA[name]
    for seed in SEEDS:
        fit, model = fedfunds_fit(name, seed)
        assert_allclose(fit.log_likelihood, entry["loglik"], atol=1e-3)
        assert_close(model.trans, entry["transition"], 3e-3)
        assert_close(stata_columns(oracle.parameters(model)), entry["coef"], 3e-3)
        assert_allclose(np.sqrt(model.emissions.covariances.ravel()), entry["sigma"], 1e-3)
    assert fit.num_parameters == 2 + np.size(entry["coef"]) + 1


@pytest.mark.parametrize("name", STATA)
def test_standard_errors_equal_stata(name):
    _, model = fedfunds_fit(name)
    errors = rhmm.standard_errors(model, *fedfunds_data(name))
    assert_allclose(errors["trans"][:, 0], STATA[name]["transition_errors"], rtol=3e-3)
    assert_allclose(stata_columns(errors), STATA[name]["coef_errors"], rtol=3e-3)


def test_carbon_dioxide_fits_with_its_gaps_in_its_own_units():
    obs = sm.datasets.co2.load_pandas().data["co2"]
    fit = rhmm.fit(obs, num_states=2, num_lags=2)
    assert fit.converged
    assert fit.num_observations == obs[2:].count()
    assert_close(fit.model.emissions.lag_weights.sum(axis=2), np.ones((2, 1)), 0.01)
