"""Published fits, and other real series. These skip where the data folder is absent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhmm
from checks import ALLOW_AWKWARD_DATA, assert_close, assert_never_falls, iterate

SEEDS = range(20)


def count_seeds_that_reach(target, obs, controls=None, **options):
    fits = [rhmm.fit(obs, controls, seed=seed, **options) for seed in SEEDS]
    return sum(abs(fit.log_likelihood - target) < 5e-3 for fit in fits)


def test_response_times_reach_depmix_estimates_from_every_seed(series, published):
    entry, obs = published["speed_rt"], series("speed")["rt"]
    for seed in SEEDS:
        fit = rhmm.fit(obs, num_states=2, init="free", seed=seed)
        model = fit.model.permute([1, 0])
        assert_allclose(fit.log_likelihood, entry["loglik_recomputed"], atol=1e-3)
        assert_close(model.trans, entry["transition"], 2e-3)
        assert_close(model.emissions.biases.ravel(), entry["mean"], 1e-3)
        assert_close(np.sqrt(model.emissions.covariances.ravel()), entry["sigma"], 1e-3)
    assert fit.num_parameters == entry["df"]


@pytest.mark.parametrize(
    ("name", "outputs", "family"),
    [
        ("speed_rt_pacc", ["rt"], "gaussian"),
        ("speed_rt_corr_pacc", ["rt", "corr"], ["gaussian", "bernoulli"]),
    ],
)
def test_pay_off_drives_the_transitions(series, published, name, outputs, family):
    table = series("speed")
    # depmixS4 drives the move into a step with the row before it.
    controls = table[["Pacc"]].shift(1, fill_value=0.0)
    options = {"num_states": 2, "family": family, "transition_columns": ["Pacc"], "init": "free"}
    target = published[name]["loglik_recomputed"]
    assert count_seeds_that_reach(target, table[outputs], controls, **options) >= 19


def test_mixed_outputs_at_depmix_parameters(series, published):
    entry = published["speed_fixed_parameters"]
    parts = [
        rhmm.GaussianEmissions(entry["mean"], np.square(entry["sigma"])),
        rhmm.BernoulliEmissions.from_probs(entry["p_correct"]),
    ]
    emissions = rhmm.IndependentEmissions(parts)
    model = rhmm.HMM(entry["initial_probabilities"], entry["transition"], emissions)
    obs, ends = series("speed")[["rt", "corr"]], np.cumsum(entry["lengths"])
    assert_close(rhmm.log_likelihood(model, obs, seq_ends=ends), entry["loglik"], 1e-8)


@pytest.mark.parametrize(("states", "init"), [(2, "stationary"), (2, "free"), (3, "free")])
def test_earthquake_counts(series, published, states, init):
    target = published[f"earthquakes_{states}_{init}"]["loglik"]
    obs = series("earthquakes")["count"]
    assert count_seeds_that_reach(target, obs, num_states=states, family="poisson", init=init) >= 19


def test_stock_returns_reach_the_best_known_optimum(series):
    returns = 100 * np.diff(np.log(series("sp500_daily")["close"]))
    fits = [rhmm.fit(returns, num_states=3, seed=seed) for seed in SEEDS]
    assert sum(fit.log_likelihood > -6901.514 for fit in fits) >= 19


@ALLOW_AWKWARD_DATA
def test_twelve_states_climb_on_motion_capture(series):
    table = series("mocap6")
    channels = table.drop(columns=["seq_id", "tstep_id", "action_name"])
    options = {"groups": table["seq_id"], "times": 25}
    fit = iterate(rhmm.GaussianARHMM(12, 12, 1, seed=0), channels, **options)
    assert_never_falls(fit.evolution)
    assert fit.num_observations == (table["tstep_id"] >= 0).sum()


def test_three_strategies_predict_a_rat_better_than_one(series):
    table = series("rat_choices")
    inputs = ["s1", "s2", "h", "c"]
    train, test = table[table["session"] % 4 > 0], table[table["session"] % 4 == 0]

    def held_out(num_states):
        options = {"family": "bernoulli", "groups": train["session"], "restarts": 2}
        model = rhmm.fit(train["choice"], train[inputs], num_states=num_states, **options).model
        return rhmm.log_likelihood(model, test["choice"], test[inputs], groups=test["session"])

    assert held_out(3) > held_out(1)
