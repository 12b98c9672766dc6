"""`HMMEstimator` gives rhmm's answers and works with scikit-learn's machinery."""

import importlib
import pickle
import sys

import numpy as np
import pytest

import rhmm

pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")

from sklearn.base import clone  # noqa: E402
from sklearn.exceptions import NotFittedError  # noqa: E402
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402

from rhmm.sklearn import HMMEstimator  # noqa: E402

STATES = np.repeat([0, 1] * 8, 25)
NOISE, CONTROL = np.random.default_rng(0).normal(size=(2, 400, 1))
X = 3.0 * STATES[:, None] + NOISE


@pytest.fixture(scope="module")
def fitted():
    return HMMEstimator().fit(X)


def test_methods_give_the_algorithms_answers(fitted):
    model = rhmm.fit(X, num_states=2).model
    np.testing.assert_allclose(fitted.transform(X), rhmm.forward(model, X).filtered_probs)
    smoothed = rhmm.forward_backward(model, X).smoothed_probs
    np.testing.assert_allclose(fitted.predict_proba(X), smoothed)
    np.testing.assert_array_equal(fitted.predict(X), rhmm.viterbi(model, X).states)
    assert fitted.score(X) == pytest.approx(rhmm.log_likelihood(model, X) / 400)
    assert fitted.score_samples(X).mean() == pytest.approx(fitted.score(X))


@pytest.mark.parametrize(
    ("method", "looks_ahead"),
    [("transform", False), ("score_samples", False), ("predict_proba", True), ("predict", True)],
)
def test_the_docs_say_truly_which_methods_look_ahead(fitted, method, looks_ahead):
    call = getattr(fitted, method)
    low, high = (call(np.array([[1.5]] * 3 + [[later]] * 3))[:3] for later in (0.0, 3.0))
    assert np.allclose(low, high) != looks_ahead
    assert ("not look ahead" in call.__doc__) != looks_ahead


def test_clone_forgets_the_fit_and_pickle_keeps_it(fitted):
    assert clone(HMMEstimator(3, num_lags=2)).get_params()["num_lags"] == 2
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)
    assert pickle.loads(pickle.dumps(fitted)).score(X) == fitted.score(X)


def test_grid_search_over_a_pipeline_finds_two_states():
    pipeline = make_pipeline(StandardScaler(), HMMEstimator())
    grid = {"hmmestimator__num_states": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(3), error_score="raise").fit(X)
    assert search.best_params_ == {"hmmestimator__num_states": 2}
    assert np.mean(search.predict(X) == STATES) > 0.95


@pytest.mark.parametrize("library", ["numpy", "pandas", "polars"])
def test_controls_and_groups_are_columns(library):
    obs, groups = X + 2 * CONTROL, np.repeat([7, 3], 200)
    table, control, group = np.column_stack([CONTROL, obs, groups]), 0, -1
    if library != "numpy":
        columns = {"u": CONTROL[:, 0], "y": obs[:, 0], "day": groups.astype(str)}
        table, control, group = pytest.importorskip(library).DataFrame(columns), "u", "day"
    estimator = HMMEstimator(control_columns=[control], group_column=group).fit(table)
    expected = rhmm.fit(obs, CONTROL, num_states=2, groups=groups)
    assert estimator.score(table) == pytest.approx(expected.log_likelihood / 400)
    assert estimator.predict(table).shape == (400,)


def test_frames_come_out_on_request_with_their_index():
    frame = pd.DataFrame({"y": X[:, 0]}, pd.date_range("2020-01-01", periods=400))
    result = HMMEstimator().set_output(transform="pandas").fit_transform(frame)
    assert list(result.columns) == ["state_0", "state_1"]
    assert result.index.equals(frame.index)


def test_the_score_counts_only_scored_rows(fitted):
    padded = np.vstack([X, np.full((50, 1), np.nan)])
    assert fitted.score(padded) == pytest.approx(fitted.score(X))
    assert fitted.score(np.ma.array(np.nan_to_num(padded), mask=np.isnan(padded))) == pytest.approx(
        fitted.score(X)
    )
    with pytest.raises(ValueError, match="got none"):
        fitted.score(padded[400:])


def test_bad_columns_are_refused(fitted):
    with pytest.raises(ValueError, match="control_columns: expected a position below 1, got 'u'"):
        HMMEstimator(control_columns=["u"]).fit(X)
    with pytest.raises(ValueError, match="an output column"):
        HMMEstimator(control_columns=[0]).fit(X)
    with pytest.raises(ValueError, match="expecting 1 features"):
        fitted.predict(np.hstack([X, X]))


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "rhmm.sklearn")
    with pytest.raises(ImportError, match=r"\.\[sklearn\]"):
        importlib.import_module("rhmm.sklearn")
