"""Published fits of movement, duration and business cycle models, and a speech classifier."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rhmm
from checks import assert_close

HAMILTON = {"num_states": 2, "lag_form": "mean"}
WHALE_FAMILIES = ["weibull", "gamma", "gamma", "beta", "von_mises", "poisson", *["bernoulli"] * 5]


@pytest.fixture(scope="module")
def published(data_folder):
    return json.loads((data_folder / "published_extended.json").read_text())


def gamma(means, deviations):
    return rhmm.GammaEmissions(np.log(means), np.square(np.divide(means, deviations)))


def check(entry, model, fit, *data, **layout):
    assert_allclose(rhmm.log_likelihood(model, *data, **layout), entry["loglik"], rtol=0, atol=2e-4)
    assert_allclose(fit.log_likelihood, entry["loglik"], rtol=0, atol=0.02)


def test_elk(series, published):
    table, own = series("elk"), published["elk"]["params"]
    steps = rhmm.ZeroInflatedEmissions(gamma(*own["stepPar"][:2]), own["stepPar"][2])
    biases, slopes = (np.array([[0, leave], [back, 0]]) for leave, back in own["beta"])
    emissions = rhmm.IndependentEmissions([steps, rhmm.VonMisesEmissions(*own["anglePar"])])
    model = rhmm.HMM(own["delta"], rhmm.LogitTransitions(biases, slopes[..., None]), emissions)
    data = table[["step", "angle"]], table[["dist_water_z"]]
    options = {"family": ["zero_inflated_gamma", "von_mises"], "transition_columns": [0]}
    fit = rhmm.fit(*data, groups=table["ID"], num_states=2, init="free", **options)
    check(published["elk"], model, fit, *data, groups=table["ID"])


def test_muskox(series, published):
    steps, own = series("muskox")["step"], published["muskox"]["params"]
    durations = rhmm.NegativeBinomialDurations(
        np.add(own["dwell_mean"], 1), own["dwell_dispersion"]
    )
    trans = rhmm.SemiMarkovTransitions(own["omega"], durations)
    model = rhmm.HMM("stationary", trans, gamma(own["mean"], own["sd"]))
    fit = rhmm.fit(steps, num_states=3, family="gamma", durations="negative_binomial")
    check(published["muskox"], model, fit, steps)


def test_pilot_whales(series, published):
    table, entry = series("pilot_whales"), published["whales_pooled"]
    rows = [np.array(entry["params"][name]) for name in table.columns[1:]]
    parts = [
        rhmm.WeibullEmissions(np.log(rows[0][1]), rows[0][0]),
        gamma(*rows[1]),
        gamma(*rows[2]),
        rhmm.BetaEmissions(np.log(rows[3][0] / rows[3][1]), rows[3].sum(0)),
        rhmm.VonMisesEmissions(*rows[4]),
        rhmm.PoissonEmissions.from_rates(rows[5][0]),
        *(rhmm.BernoulliEmissions.from_probs(own[0]) for own in rows[6:]),
    ]
    odds = np.eye(4)
    odds[odds == 0] = np.exp(entry["params"]["beta"][0])
    model = rhmm.HMM(
        "stationary", odds / odds.sum(1, keepdims=True), rhmm.IndependentEmissions(parts)
    )
    options = {"family": WHALE_FAMILIES, "init": "stationary", "fixed": ["emissions.4.biases"]}
    fit = rhmm.fit(table, groups="ID", num_states=4, **options)
    assert_allclose(rhmm.log_likelihood(model, table, groups="ID"), entry["loglik"], rtol=1e-9)
    assert fit.log_likelihood > entry["loglik"] - 0.02
    each = rhmm.fit_subjects(table, subjects="ID", guess=fit.model, varying="trans", shrinkage=0)
    assert each.log_likelihood > published["whales_per_animal"]["loglik"] - 0.01


def hamilton(own, trans=None):
    lag_weights = np.broadcast_to(own["ar"], (2, np.shape(own["ar"])[-1]))[:, ::-1]
    emissions = rhmm.MeanAdjustedEmissions(own["mu"], [own["sd"] ** 2] * 2, lag_weights=lag_weights)
    trans = trans or np.c_[own["p_to_0"], np.subtract(1, own["p_to_0"])]
    return rhmm.HMM("stationary", trans, emissions)


def test_hamilton(series, published):
    table, entry = series("hamilton_gnp"), published["hamilton_ar4"]
    model, growth = hamilton(entry["params"]), table["rgnp"]
    fit = rhmm.fit(growth, num_lags=4, shared=["lag_weights", "covariances"], **HAMILTON)
    check(entry, model, fit, growth)

    errors = rhmm.standard_errors(fit.model, growth)
    assert_allclose(errors["trans"][:, 0], entry["se"]["p_to_0"], rtol=2e-3)
    assert_allclose(errors["emissions.biases"][:, 0], entry["se"]["mu"], rtol=2e-3)
    assert_allclose(errors["emissions.lag_weights"][0, 0, ::-1], entry["se"]["ar"], rtol=2e-3)
    filtered = rhmm.forward(model, growth).filtered_probs
    smoothed = rhmm.forward_backward(model, growth).smoothed_probs
    assert_close(np.asarray(filtered)[4:, 1], table["eviews_filtered_1"][4:], 1e-5)
    assert_close(np.asarray(smoothed)[4:, 1], table["eviews_smoothed_1"][4:], 1e-5)


def test_hamilton_with_switching_lag_weights(series, published):
    growth, entry = series("hamilton_gnp")["rgnp"], published["hamilton_ar2_switch"]
    fit = rhmm.fit(growth, num_lags=2, shared=["covariances"], **HAMILTON)
    check(entry, hamilton(entry["params"]), fit, growth)


def test_filardo(series, published):
    table, entry = series("filardo"), published["filardo"]
    data = table["dlip"][1:], table[["dmdlleading"]].shift(1)[1:]
    logits = np.stack([entry["params"]["logit_p_to_0"], np.zeros((2, 2))], axis=1)
    model = hamilton(entry["params"], rhmm.LogitTransitions(logits[..., 0], logits[..., 1:]))
    options = {"shared": ["lag_weights", "covariances"], "transition_columns": [0]}
    check(entry, model, rhmm.fit(*data, num_lags=4, **options, **HAMILTON), *data)
    smoothed = rhmm.forward_backward(model, *data).smoothed_probs
    assert_close(np.asarray(smoothed)[4:, 0], table["smoothed_0"][5:], 1e-4)


def test_left_to_right_models_tell_speakers_apart(data_folder):
    table = pd.read_csv(data_folder / "japanese_vowels.csv.gz")
    train, test = (
        table[table["split"] == split].drop(columns="split") for split in ("train", "test")
    )
    truth, scores = test.groupby("seq", sort=False)["speaker"].first(), {}
    for speaker, own in train.groupby("speaker"):
        options = {"groups": "seq", "num_states": 3, "allowed_transitions": "left_to_right"}
        model = rhmm.fit(own.drop(columns="speaker"), **options).model
        scores[speaker] = rhmm.forward(model, test, groups="seq").sequence_log_likelihoods
    assert np.mean(pd.DataFrame(scores).idxmax(axis=1).to_numpy() == truth.to_numpy()) >= 0.98
