"""Factors fit as their dummies do, and symbols may have any labels."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dask import bag as db
from dask import config
from numpy.testing import assert_array_equal

import rhmm
import zoo
from checks import assert_close, assert_same_parameters
from rhmm.sklearn import HMMEstimator
from zoo import noise

CODES = np.random.default_rng(1).integers(3, size=400)
LAND = np.array(["field", "marsh", "wood"])[CODES]
Y, X = zoo.blocks() + np.array([0, 1, -1])[CODES], noise(400, seed=2)
TABLE = pd.DataFrame({"land": LAND, "x": X})
DUMMIES = np.c_[CODES == 1, CODES == 2, X]
SOURCE = zoo.hmm(rhmm.CategoricalEmissions.from_probs([[0.8, 0.1, 0.1], [0.1, 0.3, 0.6]]))
SYMBOLS = SOURCE.sample(400, seed=0).obs


def fit(obs, controls=None, **options):
    return rhmm.fit(obs, controls, **{"num_states": 2, "restarts": 2} | options)


FACTORS = {
    "text": TABLE,
    "objects": TABLE.astype({"land": object}),
    "numbered": TABLE.assign(land=pd.Categorical(CODES + 1)),
    "unused_level": TABLE.assign(land=pd.Categorical(LAND, ["sea", "field", "marsh", "wood"])),
    "polars": pl.DataFrame({"land": LAND, "x": X}),
    "polars_categorical": pl.DataFrame({"land": pl.Series(LAND, dtype=pl.Categorical), "x": X}),
    "polars_enum": pl.DataFrame(
        {"land": pl.Series(np.array(list("cba"))[CODES], dtype=pl.Enum(list("cba"))), "x": X}
    ),
    "arrow": pa.table({"land": LAND, "x": X}),
    "arrow_dictionary": pa.table(
        {"land": pa.DictionaryArray.from_arrays(CODES, [9, 5, 7]), "x": X}
    ),
    "object_array": TABLE.to_numpy(),
    "nested_lists": TABLE.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FACTORS)
def test_a_factor_fits_as_its_dummies(form):
    ours, plain = fit(Y, FACTORS[form]), fit(Y, DUMMIES)
    assert_same_parameters(ours.model, plain.model)
    assert ours.bic == plain.bic
    assert_close(rhmm.log_likelihood(ours.model, Y, FACTORS[form]), plain.log_likelihood)


@pytest.mark.parametrize("land", [LAND, list(LAND), pd.Series(LAND), pd.Categorical(CODES)])
def test_a_lone_factor_without_an_intercept_has_every_level(land):
    ours, plain = (fit(Y, own, intercept=False).model for own in (land, np.eye(3)[CODES]))
    assert_same_parameters(ours, plain)


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        ({"transition_columns": "land"}, {"transition_columns": [0, 1]}),
        ({"transition_columns": [1]}, {"transition_columns": [2]}),
        ({"emission_columns": ["land"]}, {"emission_columns": [0, 1]}),
        ({"shared": ["land"]}, {"shared": {"control_weights": [True, True, False]}}),
        ({"fixed": ["land[wood]"]}, {"fixed": {"control_weights": [False, True, False]}}),
    ],
)
def test_a_factor_stands_for_all_its_dummies(ours, plain):
    assert_same_parameters(fit(Y, TABLE, **ours).model, fit(Y, DUMMIES, **plain).model)


def test_every_call_reads_the_stored_levels(tmp_path):
    ours = fit(Y, TABLE, transition_columns="land", emission_columns=["land", "x"])
    plain = fit(Y, DUMMIES, transition_columns=[0, 1], emission_columns=[0, 1, 2])
    assert "land[wood]" in str(ours.summary())
    rhmm.save(ours.model, tmp_path / "model")

    def answers(model, controls, row):
        online = rhmm.OnlineFilter(model)
        rebuilt = rhmm.HMM(model.init, model.trans, model.emissions)
        return [
            rhmm.log_likelihood(rebuilt, Y[:2], controls[:2]),
            rhmm.baum_welch(model, Y, controls, max_iterations=1).log_likelihood,
            rhmm.standard_errors(model, Y, controls)["emissions.control_weights"],
            rhmm.forecast(model, Y, controls, steps=1, future_controls=controls[:1]).mean,
            model.sample(controls=controls, seed=0).obs,
            model.transition_matrix(controls),
            model.transition_matrix(row),
            model.initialization(controls),
            model.emissions.distribution(0, row).mean(),
            rhmm.expected_durations(model, row),
            rhmm.align(model.permute([1, 0]), model).emissions.biases,
            rhmm.align(model.permute([1, 0]), model, controls).emissions.biases,
            [online.update(y, row) for y in Y[:3]],
            online.forecast(2, controls[:2]).mean,
        ]

    expected = answers(plain.model, DUMMIES, DUMMIES[3])
    for model, row in [
        (rhmm.load(tmp_path / "model"), TABLE.iloc[3]),
        (pickle.loads(pickle.dumps(ours.model)), TABLE.iloc[3].to_dict()),
        (ours.model, list(TABLE[["x", "land"]].itertuples())[3]),
        (ours.model, [LAND[3], X[3]]),
    ]:
        for found, own in zip(answers(model, TABLE[["x", "land"]], row), expected, strict=True):
            assert_close(np.asarray(found), np.asarray(own))


def test_a_missing_level_is_a_missing_control_and_a_new_one_is_refused():
    model, is_gap = fit(Y, TABLE).model, np.arange(400) == 7
    found = rhmm.log_likelihood(model, Y, TABLE.assign(land=TABLE.land.mask(is_gap)))
    assert found == rhmm.log_likelihood(model, np.where(is_gap, np.nan, Y), TABLE)
    with pytest.raises(ValueError, match="'sea' at row 7, column 'land'"):
        rhmm.log_likelihood(model, Y, TABLE.assign(land=TABLE.land.mask(is_gap, "sea")))


def test_numbers_with_a_typo_are_no_factor():
    with pytest.raises(TypeError, match=r"'n/a' at row 7, column 'x'.*pd.Categorical"):
        fit(Y, TABLE.assign(x=np.where(np.arange(400) == 7, "n/a", X.astype(str))))


def test_a_model_with_no_levels_reads_a_categorical_as_numbers():
    model = fit(Y, CODES).model
    found = rhmm.log_likelihood(model, Y, pd.Series(pd.Categorical(CODES)))
    assert found == rhmm.log_likelihood(model, Y, CODES)


@pytest.mark.parametrize("labels", [[1, 2, 3], [-10, 20, 10**15], ["down", "flat", "up"]])
@pytest.mark.parametrize("hold", [np.asarray, np.ndarray.tolist, pd.Series, pl.Series, pa.array])
def test_renaming_symbols_changes_nothing(labels, hold):
    renamed = np.array(labels)[SYMBOLS]
    ours, plain = (fit(obs, family="categorical") for obs in (hold(renamed), SYMBOLS))
    assert (ours.log_likelihood, ours.bic) == (plain.log_likelihood, plain.bic)
    assert (ours.model.emissions.categories, plain.model.emissions.categories) == (
        labels,
        [0, 1, 2],
    )
    errors = rhmm.standard_errors(ours.model, hold(renamed))["emissions.biases"]
    assert_array_equal(errors, rhmm.standard_errors(plain.model, SYMBOLS)["emissions.biases"])
    for count in (1, 2):
        drawn, codes = (own.model.sample(9, seed=0, num_samples=count).obs for own in (ours, plain))
        assert_array_equal(drawn, np.array(labels)[codes])
    assert ours.model.emissions.distribution(0).sample(0) in labels
    online = rhmm.OnlineFilter(ours.model)
    assert_close(
        sum(map(online.update, renamed[:5])), rhmm.log_likelihood(plain.model, SYMBOLS[:5])
    )
    assert f"= {labels[2]}: const" in str(ours.summary())


@pytest.mark.parametrize("shift", [0, 5])
def test_an_unknown_symbol_is_refused_unless_it_was_declared(shift):
    with pytest.raises(ValueError, match=r"pd\.Categorical"):
        rhmm.log_likelihood(fit(SYMBOLS + shift, family="categorical").model, [3 + shift])
    levels = [shift + code for code in (3, 2, 1, 0)]
    model = fit(pd.Categorical(SYMBOLS + shift, levels), family="categorical").model
    assert model.emissions.categories == levels


def test_moments_of_numbered_symbols_are_in_their_own_units():
    symbols = np.array([10, 20, 50])
    obs = symbols[SYMBOLS]
    model = fit(obs, family="categorical").model
    whole = np.exp(rhmm.log_likelihood(model, obs[:9]))
    probs = np.exp([rhmm.log_likelihood(model, [*obs[:9], symbol]) for symbol in symbols]) / whole
    ahead = rhmm.forecast(model, obs[:9], steps=1)
    assert_close(ahead.mean, [probs @ symbols])
    assert_close(ahead.covariance, [probs @ (symbols - probs @ symbols) ** 2])
    assert_close(rhmm.one_step_ahead(model, obs).mean[9], probs @ symbols)
    assert ahead.quantiles(0.999) == 50
    pair = fit(np.c_[obs, Y], X, num_states=1, family=["categorical", "gaussian"]).model
    ahead = rhmm.forecast(pair, [[10, 0]], [0], steps=1, future_controls=[0])
    assert_close(ahead.mean[0], rhmm.one_step_ahead(pair, [[10, 0]], [0]).mean[0], 0.05)


def test_select_takes_its_symbols_from_all_rows():
    words = np.array(["a", "b", "c", "rare"])[np.append(SYMBOLS, 3)]
    found = rhmm.select(words, num_states=[1, 2], family="categorical", criterion="heldout")
    assert found.best.model.emissions.categories == ["a", "b", "c", "rare"]


@pytest.mark.parametrize("library", [pd, pl])
def test_symbols_beside_numbers(library, tmp_path):
    obs, options = (
        library.DataFrame({"y": Y, "land": LAND}),
        {"family": ["gaussian", "categorical"]},
    )
    ours, plain = (fit(own, X, num_lags=1, **options) for own in (obs, np.c_[Y, CODES]))
    rhmm.save(ours.model, tmp_path / "model")
    model = rhmm.load(tmp_path / "model")
    assert model.emissions[1].categories == ["field", "marsh", "wood"]
    drawn = model.sample(controls=library.Series(X), seed=0).obs
    codes = plain.model.sample(controls=X, seed=0).obs
    assert rhmm.log_likelihood(model, drawn, X) == rhmm.log_likelihood(plain.model, codes, X)
    rebuilt = rhmm.HMM(model.init, model.trans, rhmm.IndependentEmissions(model.emissions.parts))
    found = rhmm.log_likelihood(rebuilt, obs[1:], X[1:], history=obs[:1])
    assert found == rhmm.log_likelihood(
        plain.model, np.c_[Y, CODES][1:], X[1:], history=[[Y[0], 0]]
    )


@pytest.mark.parametrize(
    "levels",
    [
        pd.interval_range(0.0, 1.5, 3),
        pd.date_range("2020", periods=3, tz="Asia/Tokyo"),
        pd.period_range("2020Q1", periods=3, freq="Q"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        pd.Index([("a", 1), ("a", 2), ("b", 1)], tupleize_cols=False),
    ],
    ids=["intervals", "timestamps", "periods", "dates", "tuples"],
)
def test_levels_of_any_kind_are_saved(levels, tmp_path):
    controls = pd.DataFrame({"level": pd.Categorical.from_codes(CODES, levels)})
    result = fit(Y, controls)
    rhmm.save(result.model, tmp_path / "model")
    found = rhmm.log_likelihood(rhmm.load(tmp_path / "model"), Y, controls)
    assert_close(found, result.log_likelihood)


def test_lists_and_bags_pool_their_labels():
    rows = np.split(np.argsort(CODES, kind="stable"), 4)
    obs = [pd.Series(np.array(list("xyz"))[SYMBOLS[own]]) for own in rows]
    controls = [TABLE.iloc[own].reset_index(drop=True) for own in rows]
    controls[2] = controls[2][["x", "land"]]
    options = {"num_states": 1, "family": "categorical"}
    plain = fit([SYMBOLS[own] for own in rows], [DUMMIES[own] for own in rows], **options)
    assert fit(obs, controls, **options).log_likelihood == plain.log_likelihood
    bag = db.from_sequence(list(zip(obs, controls, strict=True)), npartitions=4)
    with config.set(scheduler="synchronous"):
        result = fit(bag, **options)
        scores = [own.log_probabilities[0] for own in rhmm.viterbi(result.model, bag).compute()]
    assert_close([result.log_likelihood, sum(scores)], [plain.log_likelihood] * 2, 1e-7)


def test_the_estimator_takes_factors_and_dates():
    table = TABLE.assign(y=Y).set_axis(pd.date_range("2020", periods=400))[::-1]
    ours = HMMEstimator(control_columns=["land", "x"], restarts=2).fit(table)
    plain = HMMEstimator(control_columns=[0, 1, 2], restarts=2).fit(np.c_[DUMMIES, Y])
    assert_close(ours.transform(table)[::-1], plain.transform(np.c_[DUMMIES, Y]))
