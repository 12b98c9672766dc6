"""The pictures show the right numbers in the right places."""

import importlib
import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rhmm

pd = pytest.importorskip("pandas")
pytest.importorskip("matplotlib").use("agg")

from matplotlib import dates, pyplot  # noqa: E402

from rhmm import plot  # noqa: E402

PATH = np.array([0, 0, 2, 2, 2, 1])
VALUES = np.array([10.0, 11, 15, np.nan, 16, 13])


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    try:
        for number in pyplot.get_fignums():
            pyplot.figure(number).savefig(io.BytesIO(), format="raw", dpi=30)
    finally:
        pyplot.close("all")


def bands(ax):
    """The height of each state's band in each bin, and the bins' edges."""
    data = [patch.get_data() for patch in ax.patches]
    return np.array([band.values - band.baseline for band in data]), data[0].edges


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def prediction(mean):
    """A forecast whose quantile q lies q above its mean."""
    return SimpleNamespace(mean=mean, quantiles=lambda q: np.add.outer(q, np.asarray(mean)))


def test_shading_follows_the_path_and_leaves_the_scale_to_the_data():
    given = pyplot.subplots()[1]
    ax = plot.series(VALUES, PATH, ax=given)
    heights, edges = bands(ax)
    assert ax is given
    np.testing.assert_array_equal(edges, [-0.5, 1.5, 4.5, 5.5])
    np.testing.assert_array_equal(heights, [[1, 0, 0], [0, 0, 1], [0, 1, 0]])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), VALUES)
    assert ax.get_ylim()[0] > 9


def test_a_state_keeps_its_colour_when_others_are_absent():
    alone = plot.series([1.0], [2]).patches[0].get_facecolor()
    assert alone[:3] == plot.probabilities(np.eye(3)).patches[2].get_facecolor()[:3]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2001-01-01", periods=6),
        pd.date_range("2001-01-01", periods=6, tz="Asia/Tokyo"),
        pd.period_range("2001Q1", periods=6, freq="Q"),
        pd.date_range("2001-01-01", periods=6).date,
    ],
)
def test_dates_come_from_the_index(index):
    ax = plot.series(pd.Series(VALUES, index, dtype="Float64"), PATH)
    assert ax.lines[0].get_xdata()[0] == dates.date2num(np.datetime64("2001-01-01"))
    assert isinstance(ax.xaxis.get_major_formatter(), dates.ConciseDateFormatter)


@pytest.mark.parametrize("index", [list("abcdef"), [5, 4, 3, 2, 1, 0]])
def test_an_index_that_is_no_time_axis_gives_way_to_row_numbers(index):
    ax = plot.series(pd.Series(VALUES, index), PATH)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), range(6))


def test_polars_takes_its_times_from_x():
    pl = pytest.importorskip("polars")
    ax = plot.series(pl.DataFrame({"y": [1, None, 3]}), pl.Series([0, 1, 1]), x=[10, 20, 40])
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[10, 1], [20, np.nan], [40, 3]])


def test_column_names_stay_plain_text():
    names = [r"$\nonsense{$", "_private", "state 0"]
    frame = pd.DataFrame(dict.fromkeys(names, VALUES))
    assert legend(plot.series(frame, PATH))[-3:] == names
    assert plot.series(frame[names[0]], PATH).get_ylabel() == names[0]
    assert plot.forecast(prediction(frame)).get_ylabel() == names[0]


def test_a_million_points_are_reduced_without_losing_spikes_or_rare_states():
    obs, path = np.zeros(1_000_000), (np.arange(1_000_000) % 10 == 0).astype(int)
    obs[[123_457, 765_431]] = 9, -7
    ax = plot.series(obs, path)
    drawn = ax.lines[0].get_ydata()
    assert len(drawn) < 10_000
    assert (drawn.min(), drawn.max()) == (-7, 9)
    np.testing.assert_allclose(bands(ax)[0][1], 0.1)
    heights = bands(plot.probabilities(np.eye(2)[path]))[0]
    assert heights.shape[1] < 10_000
    np.testing.assert_allclose(heights[1], 0.1)


def test_probabilities_stack_in_state_order():
    probs = np.random.default_rng(0).dirichlet(np.ones(3), 20)
    np.testing.assert_allclose(bands(plot.probabilities(probs))[0], probs.T, atol=1e-12)


def test_transitions_run_from_row_to_column_and_average_over_controls():
    varying = np.array([[[1, 0], [0.2, 0.8]], [[1, 0], [0.4, 0.6]]])
    ax = plot.transitions(SimpleNamespace(transition_matrix=lambda controls: varying))
    labels = {text.get_position(): text.get_text() for text in ax.texts}
    assert labels == {(0, 0): "1.00", (0, 1): "0.30", (1, 1): "0.70"}


def test_the_fan_follows_the_data_and_spans_the_central_quantiles():
    mean = pd.DataFrame({"a": [1.0, 1], "b": [5.0, 5]})
    past = pd.DataFrame({"b": VALUES, "a": -VALUES})
    ax = plot.forecast(prediction(mean), past, column="b", levels=[0.5, 0.9])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), VALUES)
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), [[6, 5], [7, 5]])
    spans = [np.unique(band.get_paths()[0].vertices[:, 1]) for band in ax.collections]
    np.testing.assert_allclose(spans, [[5.05, 5.95], [5.25, 5.75]])
    assert legend(ax) == ["observed", "mean", "90%", "50%"]


@pytest.mark.parametrize(
    ("argument", "call"),
    [
        ("obs", lambda: plot.series(np.zeros((2, 6, 1)), PATH)),
        ("states", lambda: plot.series(VALUES, PATH[1:])),
        ("states", lambda: plot.series(VALUES, PATH / 4)),
        ("x", lambda: plot.series(VALUES, PATH, x=[1, 2])),
        ("probs", lambda: plot.probabilities(PATH)),
        ("column", lambda: plot.forecast(prediction(VALUES), column="z")),
        ("levels", lambda: plot.forecast(prediction(VALUES), levels=[95])),
    ],
)
def test_bad_input_names_the_argument(argument, call):
    with pytest.raises(ValueError, match=f"^{argument}: expected"):
        call()


def test_every_picture_of_a_real_fit():
    values = 4 * np.repeat([0, 1, 0], 40) + np.random.default_rng(0).normal(size=120)
    obs = pd.DataFrame({"rate": values}, pd.period_range("1990Q1", periods=120, freq="Q"))
    fit = rhmm.fit(obs, num_states=2)
    assert legend(plot.series(obs, rhmm.viterbi(fit.model, obs).states)) == ["state 0", "state 1"]
    plot.probabilities(rhmm.forward_backward(fit.model, obs).smoothed_probs)
    np.testing.assert_allclose(plot.transitions(fit.model).images[0].get_array(), fit.model.trans)
    np.testing.assert_array_equal(plot.convergence(fit).lines[0].get_ydata(), fit.evolution)
    ax = plot.forecast(rhmm.forecast(fit.model, obs, steps=4), obs)
    assert ax.lines[1].get_xdata()[0] == dates.date2num(np.datetime64("2020-01-01"))


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "rhmm.plot")
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        importlib.import_module("rhmm.plot")


def test_transitions_takes_a_sparse_matrix():
    sparse = pytest.importorskip("scipy.sparse")
    trans = np.array([[0.9, 0.1], [0.0, 1.0]])
    model = rhmm.HMM([1, 0], sparse.csr_matrix(trans), rhmm.GaussianEmissions([0, 1], [1, 1]))
    np.testing.assert_array_equal(plot.transitions(model).images[0].get_array().filled(0), trans)
