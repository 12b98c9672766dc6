"""Dated rows count in time order, absent periods are missing steps, and panels are groups."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rhmm
import zoo
from checks import assert_close
from zoo import noise

pytestmark = pytest.mark.filterwarnings("error", "ignore::rhmm.SkippedRowsWarning")

TWO = zoo.levels([0, 3])
DRIVEN = zoo.hmm(
    rhmm.GaussianEmissions([0.0, 3.0], [1.0, 1.0], control_weights=[0.5, -0.5]),
    zoo.logit(control_weights=[[0.0], [1.5]]),
    "stationary",
)
Y = zoo.blocks()[30:90]
# The rows that are left of 60, with holes of several lengths.
KEPT = np.setdiff1d(np.arange(60), [3, 7, 8, 19, 20, 21, 22, 40, 58])
MONTHS = pd.date_range("2001-01-01", periods=60, freq="MS")


def shuffled(table, seed=0):
    return table.iloc[np.random.default_rng(seed).permutation(len(table))]


def with_holes(values):
    return np.where(np.isin(np.arange(60), KEPT), values, np.nan)


def per_row(model, obs, controls=None, **keywords):
    data = (model, obs, controls)
    return [
        rhmm.forward(*data, **keywords).filtered_probs,
        rhmm.forward_backward(*data, **keywords).smoothed_probs,
        rhmm.viterbi(*data, **keywords).states,
        rhmm.sample_posterior(*data, seed=0, **keywords),
        rhmm.one_step_ahead(*data, **keywords).mean,
        model.emissions.log_likelihoods(obs, controls, **keywords),
    ]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-01", periods=60, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.timedelta_range(0, periods=60, freq="20ms"),
    ],
    ids=["dates", "periods", "durations"],
)
@pytest.mark.parametrize("rows", [np.arange(60)[::-1], np.argsort(noise(60))], ids=["back", "any"])
def test_rows_in_any_order_give_the_sorted_results_in_their_own_order(index, rows):
    obs, controls = pd.Series(Y, index).iloc[rows], pd.Series(noise(60), index).iloc[rows]
    expected = per_row(DRIVEN, Y, noise(60))
    for found, plain in zip(per_row(DRIVEN, obs, controls), expected, strict=True):
        assert found.index.equals(obs.index)
        assert_array_equal(found, plain[rows])
    assert_array_equal(rhmm.viterbi(DRIVEN, Y[rows], controls).states, expected[2][rows])
    drawn = DRIVEN.sample(controls=controls, seed=0).obs
    assert_array_equal(drawn, DRIVEN.sample(controls=noise(60), seed=0).obs[rows])
    assert_close(DRIVEN.initialization(controls), DRIVEN.initialization(noise(60)))


GRIDS = {
    **{
        name: pd.date_range("2001-01-01", periods=60, freq=frequency)
        for name, frequency in {
            "month_starts": "MS",
            "month_ends": pd.offsets.MonthEnd(),
            "business_month_ends": pd.offsets.BMonthEnd(),
            "quarters": "QS",
            "years": pd.offsets.YearEnd(),
            "five_years": "5YS",
            "weeks": "W-FRI",
            "fortnights": "2W",
            "half_months": "SMS",
            "third_fridays": "WOM-3FRI",
        }.items()
    },
    "mid_months": MONTHS + pd.Timedelta(days=14, hours=9),
    "thirtieths": pd.DatetimeIndex(
        [pd.Timestamp("2001-01-30") + pd.DateOffset(months=n) for n in range(60)]
    ),
    "zoned_weeks": pd.date_range("2001-01-01", periods=60, freq="W", tz="America/New_York"),
    "zoned_months": MONTHS.tz_localize("Europe/Paris"),
    "quarter_periods": pd.period_range("2001Q1", periods=60, freq="Q"),
    "week_periods": pd.period_range("2001-01-01", periods=60, freq="W"),
    "date_objects": pd.Index(MONTHS.date),
    "arrow_times": MONTHS.astype("timestamp[us][pyarrow]"),
    "week_durations": pd.timedelta_range(0, periods=60, freq="7D"),
}


@pytest.mark.parametrize("grid", GRIDS)
def test_an_absent_period_is_a_missing_step(grid):
    whole = pd.Series(Y, GRIDS[grid])
    assert rhmm.log_likelihood(TWO, shuffled(whole)) == rhmm.log_likelihood(TWO, Y)
    found = rhmm.forward_backward(TWO, shuffled(whole.iloc[KEPT]))
    expected = rhmm.forward_backward(TWO, with_holes(Y)).smoothed_probs[KEPT]
    assert_array_equal(found.smoothed_probs.sort_index(), expected)
    assert found.seq_ends.tolist() == [len(KEPT)]


@pytest.mark.parametrize(
    "grid", [g for g in GRIDS if g not in ("half_months", "third_fridays", "thirtieths")]
)
def test_a_forecast_continues_a_grid_with_holes(grid):
    past = shuffled(pd.Series(Y, GRIDS[grid]).iloc[KEPT[:-2]])
    assert list(rhmm.forecast(TWO, past, steps=3).mean.index) == list(
        (MONTHS if grid == "date_objects" else GRIDS[grid])[57:]
    )


def test_the_transition_into_an_absent_period_reads_the_next_controls():
    controls = pd.Series(noise(60), MONTHS)
    filled = pd.Series(with_holes(controls)).bfill().to_numpy()
    obs, states = pd.Series(Y, MONTHS).iloc[KEPT], np.arange(60) // 30
    data = (DRIVEN, obs, controls.iloc[KEPT])
    for found, plain in zip(per_row(*data), per_row(DRIVEN, with_holes(Y), filled), strict=True):
        assert_array_equal(found, plain[KEPT])
    known = np.where(np.isnan(with_holes(Y)), -1, states)
    expected = rhmm.log_likelihood(DRIVEN, with_holes(Y), filled, known_states=known)
    assert DRIVEN.log_probability(states[KEPT], *data[1:]) == expected
    assert rhmm.sample_posterior(*data, num_samples=3).shape == (3, len(KEPT))
    assert DRIVEN.sample(controls=data[2], num_samples=3).obs.shape == (3, len(KEPT), 1)
    emissions = DRIVEN.emissions.m_step(obs, rhmm.forward_backward(*data), data[2])
    stepped = rhmm.maximize(DRIVEN, rhmm.expected_statistics(*data))
    assert_close(emissions.biases, stepped.emissions.biases)


def test_dropped_months_fit_as_missing_ones():
    y = (
        rhmm.GaussianARHMM(1, emission_weights=[0.6], emission_biases=[0.0])
        .sample(1500, seed=0)
        .obs
    )
    series = pd.Series(y, pd.period_range("1900-01", periods=1500, freq="M"))
    kept = series[np.random.default_rng(0).random(1500) > 0.4]
    missing = kept.reindex(pd.period_range(kept.index[0], kept.index[-1])).to_numpy()
    ours, plain = (rhmm.fit(obs, num_states=1, num_lags=1) for obs in (kept, missing))
    assert ours.log_likelihood == plain.log_likelihood
    assert ours.model.emissions.lag_weights.item() == pytest.approx(0.6, abs=0.06)


def test_each_frame_of_a_list_has_its_own_times():
    series = pd.Series(Y, MONTHS)
    found = rhmm.viterbi(TWO, [Y[:9], shuffled(series.iloc[KEPT]), series[::-1]])
    plain = rhmm.viterbi(TWO, [Y[:9], with_holes(Y), Y])
    assert_array_equal(found.log_probabilities, plain.log_probabilities)
    assert_array_equal(found.states[1].sort_index(), plain.states[1][KEPT])
    assert_array_equal(found.states[2], plain.states[2][::-1])


@pytest.mark.parametrize(
    "index",
    [
        pd.bdate_range("2020-01-01", periods=60)[KEPT],
        pd.bdate_range("2020-02-01", periods=60, tz="Europe/Paris")[KEPT] + pd.Timedelta(hours=16),
        pd.date_range("2020-03-01", periods=60, freq="bh"),
        pd.period_range("2001-01", periods=180, freq="M")[::3],
    ],
    ids=["trading_days", "closing_times", "business_hours", "every_third_month"],
)
def test_regular_calendars_have_a_step_for_each_row(index):
    y = Y[: len(index)]
    assert rhmm.log_likelihood(TWO, shuffled(pd.Series(y, index))) == rhmm.log_likelihood(TWO, y)


@pytest.mark.parametrize("frequency", ["D", "min"])
def test_other_uneven_times_draw_a_warning(frequency):
    series = pd.Series(Y, pd.date_range("2020-01-01", periods=60, freq=frequency)).iloc[KEPT]
    with pytest.warns(rhmm.UnevenTimeWarning, match="asfreq"):
        assert rhmm.log_likelihood(TWO, series[::-1]) == rhmm.log_likelihood(TWO, Y[KEPT])


def panel():
    first = pd.DataFrame({"date": MONTHS, "id": "a", "y": Y, "u": noise(60)})
    return pd.concat([first, first.assign(id="b", y=Y[::-1]).iloc[KEPT]], ignore_index=True)


PANEL_SCORE = rhmm.log_likelihood(TWO, [Y, with_holes(Y[::-1])])


@pytest.mark.parametrize("levels", [["date", "id"], ["id", "date"], ["id", "land", "date"]])
def test_the_other_levels_of_a_panel_are_its_groups(levels):
    y = shuffled(panel().assign(land="x").set_index(levels)).y
    assert_close(rhmm.log_likelihood(TWO, y), PANEL_SCORE)
    assert_close(rhmm.log_likelihood(TWO, y, groups="id"), PANEL_SCORE)
    assert rhmm.viterbi(TWO, y).states.index.equals(y.index)


def test_numbered_units_are_groups_where_they_cannot_be_trials():
    table = panel().assign(id=lambda table: 1 + (table.id == "b"))
    assert_close(rhmm.log_likelihood(TWO, table.set_index(["date", "id"]).y), PANEL_SCORE)
    assert_close(rhmm.log_likelihood(TWO, shuffled(table.set_index(["id", "date"]).y)), PANEL_SCORE)


def test_a_counter_within_dates_is_ambiguous():
    y = pd.Series(Y, pd.MultiIndex.from_product([MONTHS[:3], range(20)], names=["day", "trial"]))
    with pytest.raises(ValueError, match="groups='day'"):
        rhmm.log_likelihood(TWO, y)
    expected = rhmm.log_likelihood(TWO, Y, seq_ends=[20, 40, 60])
    assert rhmm.log_likelihood(TWO, y, groups="day") == expected
    assert rhmm.log_likelihood(TWO, y, seq_ends=[20, 40, 60]) == expected


def test_years_as_integers_draw_a_warning_if_they_fall():
    index = pd.MultiIndex.from_product([["a", "b"], range(1990, 2020)], names=["land", "year"])
    y = pd.Series(Y, index)
    assert rhmm.log_likelihood(TWO, y, groups="land") == rhmm.log_likelihood(TWO, [Y[:30], Y[30:]])
    with pytest.warns(UserWarning, match="pd.to_datetime"):
        rhmm.log_likelihood(TWO, shuffled(y), groups="land")


def test_repeated_and_absent_times_are_refused():
    with pytest.raises(ValueError, match=r"groups.*reset_index"):
        rhmm.fit(panel().set_index("date").y, num_states=2)
    with pytest.raises(ValueError, match="no time at row 1"):
        rhmm.log_likelihood(TWO, pd.Series(Y[:3], pd.DatetimeIndex(["2020", None, "2022"])))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_named_group_column_is_no_output_and_no_control(make):
    ids = ["a", "b"] * 30
    obs, controls = make({"id": ids, "y": Y}), make({"u": noise(60), "id": ids})
    fit = rhmm.fit(obs, controls, num_states=2, groups="id")
    assert (fit.model.obs_columns, fit.model.control_columns) == (("y",), ("u",))
    assert fit.log_likelihood == rhmm.fit(Y, noise(60), num_states=2, groups=ids).log_likelihood
    with pytest.raises(ValueError, match="groups names 'unit'"):
        rhmm.log_likelihood(TWO, obs, groups="unit")


def test_a_dated_history_is_read_oldest_first():
    model = rhmm.GaussianARHMM(2, 1, 2, seed=0)
    found = rhmm.log_likelihood(model, Y[2:], history=pd.Series(Y, MONTHS).iloc[1::-1])
    assert found == rhmm.log_likelihood(model, Y[2:], history=Y[:2])


def test_an_online_filter_reads_no_dates():
    online = rhmm.OnlineFilter(TWO)
    online.update_many(pd.Series(Y, MONTHS[::-1]).iloc[KEPT])
    assert_close(online.log_likelihood, rhmm.log_likelihood(TWO, Y[KEPT]))


def test_dated_future_controls_follow_the_data():
    y, u = pd.Series(Y, MONTHS), pd.Series(noise(60), MONTHS)
    past = (DRIVEN, y[:50], u[:50])
    plain = rhmm.forecast(*past, steps=3, future_controls=noise(60)[50:53])
    found = rhmm.forecast(*past, steps=3, future_controls=u[50:53][::-1])
    assert found.mean.equals(plain.mean[::-1])
    assert_array_equal(found.covariance, plain.covariance[::-1])
    later = rhmm.forecast(*past, steps=1, future_controls=u[52:53])
    same = rhmm.forecast(*past, steps=3, future_controls=noise(60)[[52] * 3])
    assert later.quantiles(0.5).equals(same.quantiles(0.5)[2:])
    with pytest.raises(ValueError, match="must start after the data ends"):
        rhmm.forecast(*past, steps=3, future_controls=u[49:52])


@pytest.mark.parametrize("levels", [["date", "id"], ["date"]])
def test_a_panel_takes_its_future_controls_by_group(levels):
    table = panel()
    is_past = table.date < MONTHS[55]
    past, future = (shuffled(own).set_index(levels) for own in (table[is_past], table[~is_past]))
    future = future[future.index.get_level_values("date") < MONTHS[58]]
    obs, controls = past.drop(columns="u"), past.drop(columns="y")
    results = rhmm.forecast(
        DRIVEN, obs, controls, steps=3, future_controls=future.drop(columns="y"), groups="id"
    )
    labels = rhmm.forward(DRIVEN, obs, controls, groups="id").sequence_labels.tolist()
    plain = rhmm.forecast(DRIVEN, Y[:55], noise(60)[:55], steps=3, future_controls=noise(60)[55:58])
    assert_close(results[labels.index("a")].mean.sort_index().to_numpy(), plain.mean)


def test_segments_follow_time_and_groups():
    path = pd.Series([0, 0, 1, 1, 1, 0], MONTHS[:6])
    states, starts, ends = runs = rhmm.segments(shuffled(path))
    assert (states.tolist(), starts.tolist(), ends.tolist()) == ([0, 1, 0], [0, 2, 5], [2, 5, 6])
    assert list(runs.start_times) == list(MONTHS[[0, 2, 5]])
    assert list(runs.end_times) == list(MONTHS[[1, 4, 5]])
    first, second = rhmm.segments(pd.concat({"a": path, "b": 1 - path[::-1]}))
    assert (first.label, second.label, second.states.tolist()) == ("a", "b", [1, 0, 1])
    assert [own.ends.tolist() for own in rhmm.segments([0, 1, 0, 0], groups=list("abab"))] == [
        [2],
        [1, 2],
    ]


def test_an_unsorted_long_table_fits_in_one_call():
    table = panel().assign(regime=lambda table: np.where(table.u > 0, "peg", "float"))
    mixed = shuffled(table).set_index(["id", "date"])
    ours = rhmm.fit(mixed.y, mixed[["regime"]], num_states=2)
    peg = (noise(60) > 0).astype(float)
    plain = rhmm.fit([Y, with_holes(Y[::-1])], [peg, peg], num_states=2)
    assert_close(ours.log_likelihood, plain.log_likelihood, 1e-6)
    assert ours.num_observations == len(table)
    assert "regime[peg]" in str(ours.summary())
