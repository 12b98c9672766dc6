"""The pictures show the right numbers in the right places."""

import importlib
import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rhmm
import zoo

pd = pytest.importorskip("pandas")
pytest.importorskip("matplotlib").use("agg")

from matplotlib import dates, pyplot  # noqa: E402

from rhmm import plot  # noqa: E402

NONSENSE = r"$\nonsense{$"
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
    names = [NONSENSE, "_private", "state 0"]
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
        ("state", lambda: plot.probability(np.eye(3))),
        ("shaded", lambda: plot.probability(PATH / 2, shaded=[True])),
        ("shaded", lambda: plot.probability(PATH / 2, shaded=[("2001Q1", "2002Q1")])),
        ("prediction", lambda: plot.residuals([np.nan, 1.0])),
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


def shading(ax):
    """The first and the last x of each shaded box."""
    return [(x.min(), x.max()) for x in (p.vertices[:, 0] for p in ax.collections[0].get_paths())]


@pytest.mark.parametrize("shaded", [[0, 1, 1, 0, 0, 1], [(1, 2), (5, 9), (20, 30)]])
def test_one_probability_is_a_line_over_shaded_rows(shaded):
    ax = plot.probability(np.eye(3)[PATH], 2, shaded=shaded)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), PATH == 2)
    assert shading(ax) == [(0.5, 2.5), (4.5, 5.5)]


@pytest.mark.parametrize("stamps", [lambda own: own, lambda own: own.to_timestamp(how="end")])
def test_shaded_periods_may_be_dates_or_a_longer_dated_series(stamps):
    quarters = pd.period_range("2000Q1", periods=10, freq="Q")
    probs = pd.Series(PATH / 2, stamps(quarters[2:8]))
    flags = pd.Series(np.isin(np.arange(10), [3, 4]), stamps(quarters))
    choices = flags, [("2000-12", "2001Q1")], [(quarters[3], quarters[4])]
    found = [shading(plot.probability(probs, shaded=own)) for own in choices]
    assert found[0] == found[1] == found[2] != []


def test_many_outputs_get_a_row_each_and_many_states_a_colour_key():
    frame = pd.DataFrame(zoo.noise(80, 7) * 10.0 ** np.arange(7), columns=[NONSENSE, *"bcdefg"])
    ax = plot.series(frame, np.arange(80) // 2)
    assert all(abs(line.get_ydata() - row).max() < 0.5 for row, line in enumerate(ax.lines))
    assert ax.get_yticklabels()[0].get_text() == NONSENSE
    assert ax.child_axes[0].get_ylim() == (-0.5, 39.5)


@pytest.fixture(scope="module")
def driven():
    _, obs, controls = zoo.one("logit", 500)
    controls = pd.DataFrame(
        {NONSENSE: controls[:, 0], "side": np.where(controls[:, 1] > 0.3, *"ab")}
    )
    options = {"num_states": 2, "num_lags": 1, "transition_columns": list(controls), "restarts": 2}
    return rhmm.fit(pd.DataFrame(obs, columns=[NONSENSE, "y"]), controls, **options), controls


def test_responses_have_a_panel_for_each_output_and_shock(driven):
    fit = driven[0]
    grid = plot.impulse_responses(fit, 5, outputs=["y"], states=1)
    expected = fit.derived(lambda model: rhmm.impulse_responses(model, 5)[1, :, 1, 0])

    assert grid.shape == (1, 2)
    np.testing.assert_array_equal(grid[0, 0].lines[1].get_ydata(), expected.estimate)
    band = grid[0, 0].collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(band), np.sort([*expected.low, *expected.high]))


def test_shares_hold_the_other_controls_at_typical_values(driven):
    fit, controls = driven
    ax, by_level = (plot.shares(fit, controls, column) for column in controls)
    x, shares = ax.lines[1].get_data()
    rows = pd.DataFrame({NONSENSE: x, "side": "b"})
    levels = pd.DataFrame({NONSENSE: controls[NONSENSE].mean(), "side": [*"ab"]})

    assert (x[0], x[-1]) == (controls[NONSENSE].min(), controls[NONSENSE].max())
    np.testing.assert_allclose(shares, rhmm.stationary_distribution(fit.model, rows)[1])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert 0 < band.min() < shares.min() < shares.max() < band.max() < 1
    expected = rhmm.stationary_distribution(fit.model, levels)[0]
    np.testing.assert_allclose(by_level.lines[0].get_ydata(), expected)


def test_residual_checks_find_the_bad_output_and_keep_within_sequences():
    obs = zoo.noise(40, 50, 8)
    obs[:, 1:, 7] += obs[:, :-1, 7]
    model = rhmm.HMM([1.0], [[1.0]], rhmm.GaussianEmissions(np.zeros((1, 8)), np.ones((1, 8))))
    axes = plot.residuals(rhmm.one_step_ahead(model, obs), num_lags=3)
    alone = plot.residuals(rhmm.one_step_ahead(model, obs), columns=7, num_lags=1)

    assert legend(axes[3])[-2:] == ["output 7", "2 more"]
    gaps = obs[..., 7] - obs[..., 7].mean()
    expected = (gaps[:, 1:] * gaps[:, :-1]).sum() / (gaps**2).sum()
    assert alone[2].containers[0][0].get_height() == pytest.approx(expected)
