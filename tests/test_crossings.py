"""Each kind of fit, on a shuffled panel with gaps, through every call that follows a fit."""

import pickle

import dask.bag
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import rhmm
import rhmm.plot

pytestmark = pytest.mark.filterwarnings("ignore::rhmm.SkippedRowsWarning")

REAL, TRACK = ["level", "speed"], ["step", "angle"]
TRACK_FAMILIES = ["zero_inflated_gamma", "von_mises"]
# The outputs, the controls and the keywords of each.
FITS = {
    "lags": (REAL, ["land"], {"num_lags": 1}),
    "heavy tails": (REAL, [], {"num_lags": 1, "family": "student_t", "covariance": "diag"}),
    "lags, logits": (REAL, ["heat"], {"num_lags": 1, "transition_columns": ["heat"]}),
    "lags, durations": (REAL, [], {"num_lags": 1, "durations": "negative_binomial"}),
    "lags, mixture": (["level"], [], {"num_lags": 1, "num_components": 2, "shared": "covariances"}),
    "Hamilton": (["level"], ["heat"], {"num_lags": 1, "lag_form": "mean"}),
    "track, durations": (TRACK, [], {"family": TRACK_FAMILIES, "durations": "tabulated"}),
    "track, start": (TRACK, ["land"], {"family": TRACK_FAMILIES, "initial_columns": ["land"]}),
    "symbols": (["call", "count"], [], {"family": ["categorical", "poisson"]}),
}
REFUSED = {
    "gibbs": set(FITS) - {"lags", "symbols"},
    "impute": {"lags, mixture", "Hamilton"},
    "forecast": {"lags, mixture", "Hamilton"},
}


@pytest.fixture(scope="module")
def panel():
    rng, size = np.random.default_rng(0), 6 * 120
    months = pd.period_range("2001-01", periods=120, freq="M")
    index = pd.MultiIndex.from_product([list("abcdef"), months], names=["id", "month"])
    states = np.repeat(np.arange(size) % 2, rng.integers(6, 14, size))[:size]
    columns = {
        "level": 4 * states + rng.normal(size=size),
        "speed": rng.normal(size=size) * (1 + states),
        "step": rng.gamma(3, 1 + 4 * states) * (rng.random(size) > 0.1),
        "angle": rng.vonmises(3.0 * states, 3),
        "count": rng.poisson(1 + 6 * states).astype(float),
    }
    table = pd.DataFrame(columns, index).mask(rng.random((size, 5)) < 0.03)
    table.loc[("a", months[-1]), list(columns)] = np.nan
    table["call"] = np.where(rng.random(size) < 0.2 + 0.6 * states, "bark", "howl")
    table["heat"], table["land"] = rng.normal(size=size), rng.choice(["wood", "field"], size)
    table["state"] = states
    return table.drop([("b", months[50]), ("c", months[7])]).sample(frac=1, random_state=0)


@pytest.fixture(scope="module", params=FITS)
def case(request, panel):
    outputs, controls, keywords = FITS[request.param]
    data = panel[outputs], panel[controls] if controls else None
    return request.param, rhmm.fit(*data, num_states=2, restarts=2, **keywords), data


def attempt(call, name, function):
    if name not in REFUSED[call]:
        return function()
    with pytest.raises((ValueError, TypeError), match=r"gibbs needs|lag"):
        function()
    return None


def of_one(data):
    return [own if own is None else own.loc["d"].sort_index() for own in data]


def test_states_come_back_in_the_rows_that_went_in(case, panel):
    _, fit, data = case
    assert fit.converged
    assert rhmm.log_likelihood(fit.model, *data) == pytest.approx(fit.log_likelihood)
    smoothed = rhmm.forward_backward(fit.model, *data).smoothed_probs
    paths = rhmm.viterbi(fit.model, *data).states, rhmm.sample_posterior(fit.model, *data, seed=0)
    for states in (smoothed.idxmax(axis=1), *paths):
        assert abs((states == panel["state"]).mean() - 0.5) > 0.4


def test_a_saved_and_a_bagged_model_score_the_same(case, tmp_path):
    _, fit, (obs, controls) = case
    rhmm.save(fit.model, tmp_path / "model.rhmm")
    items = [
        own.droplevel(0) if controls is None else (own.droplevel(0), controls.loc[label])
        for label, own in obs.groupby(level="id")
    ]
    with dask.config.set(scheduler="synchronous"):
        bag = dask.bag.from_sequence(items, npartitions=2)
        for model in (rhmm.load(tmp_path / "model.rhmm"), pickle.loads(pickle.dumps(fit.model))):
            assert rhmm.log_likelihood(model, bag) == pytest.approx(fit.log_likelihood)
        stepped = rhmm.baum_welch(fit.model, bag, max_iterations=1)
    here = rhmm.baum_welch(fit.model, obs, controls, max_iterations=1)
    assert stepped.log_likelihood == pytest.approx(here.log_likelihood)


def test_the_online_filter_agrees_with_the_batch(case):
    _, fit, data = case
    online = rhmm.OnlineFilter(fit.model)
    obs, controls = of_one(data)
    for rows in (slice(0, 37), slice(37, None)):
        online.update_many(obs[rows], None if controls is None else controls[rows])
    assert online.log_likelihood == pytest.approx(rhmm.log_likelihood(fit.model, obs, controls))


def test_reports_have_errors_of_every_kind(case):
    _, fit, data = case
    for kind in ("observed", "robust", "cluster"):
        frame = fit.summary(kind).to_frame()
        is_inside = frame["part"].str.startswith("emissions") & ~frame["term"].str.contains("free")
        assert frame["std_err"][is_inside].notna().all()
    residuals = rhmm.one_step_ahead(fit.model, *data).residuals
    assert residuals.index.equals(data[0].index)
    assert np.nanstd(residuals) == pytest.approx(1, abs=0.2)
    rhmm.plot.residuals(rhmm.one_step_ahead(fit.model, *of_one(data)))
    plt.close("all")


def test_forecasts_start_at_a_ragged_edge(case):
    name, fit, data = case
    obs, controls = (own if own is None else own.loc["a"].sort_index() for own in data)
    future = None if controls is None else controls[:3].reset_index(drop=True)
    found = attempt(
        "forecast",
        name,
        lambda: rhmm.forecast(fit.model, obs, controls, steps=3, future_controls=future),
    )
    if found is not None:
        assert np.isfinite(np.asarray(found.mean, float)).all()
        assert len(found.quantiles([0.1, 0.9])) == 2
        assert found.paths.shape[:2] == (10_000, 3)


def test_missing_cells_are_imputed(case):
    name, fit, (obs, controls) = case
    if found := attempt("impute", name, lambda: rhmm.impute(fit.model, obs, controls)):
        numbers = obs.select_dtypes(float)
        mean = found.mean[numbers.columns].astype(float)
        pd.testing.assert_frame_equal(mean.where(numbers.notna()), numbers)
        assert mean.isna().sum().sum() <= 2


def test_subjects_gain_on_the_pooled_fit(case):
    _, fit, data = case
    options = {"subjects": "id", "guess": fit.model, "shrinkage": 5.0, "varying": ["emissions"]}
    found = rhmm.fit_subjects(*data, **options)
    assert sorted(found.models) == list("abcdef")
    assert found.log_likelihood > fit.log_likelihood


def test_posterior_draws_lie_around_the_fit(case):
    name, fit, data = case
    found = attempt("gibbs", name, lambda: rhmm.gibbs(fit.model, *data, num_samples=60, burn_in=9))
    if found:
        loss = fit.log_likelihood - found.log_likelihoods.mean()
        assert loss == pytest.approx(fit.num_parameters / 2, rel=0.4)
