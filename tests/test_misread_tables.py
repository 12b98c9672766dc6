"""Containers that are easy to misread give the clean result, or an error that says what to do."""

import os
import pickle
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import threadpoolctl
from dask import bag as db
from numpy.testing import assert_array_equal
from scipy import sparse

import rhmm
import zoo
from checks import assert_close
from zoo import noise

TWO, Y = zoo.levels([0, 3]), zoo.blocks()
DATES = pd.date_range("2020", periods=400).astype("M8[ns]")
FRAME = pd.DataFrame({"a": Y, "b": noise(400, seed=1)})
PAIR = rhmm.baum_welch(zoo.MODELS["gaussian_full"](), FRAME, max_iterations=0).model


def fit(obs, controls=None, **options):
    return rhmm.fit(obs, controls, **{"num_states": 2, "restarts": 2} | options)


@pytest.mark.parametrize(
    "times", [DATES, DATES.tz_localize("UTC"), DATES - DATES[0], DATES.date, DATES.to_period()]
)
@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pl.from_pandas])
def test_a_column_of_times_is_named(times, convert):
    if isinstance(times, pd.PeriodIndex):
        convert = pd.DataFrame
    table = convert(pd.DataFrame({"y": Y, "when": times}))
    for call in (
        lambda: rhmm.log_likelihood(zoo.MODELS["gaussian_full"](), table),
        lambda: fit(table),
        lambda: fit(Y, table),
        lambda: fit(Y, convert(pd.DataFrame({"when": times}))),
    ):
        with pytest.raises(TypeError, match="column 'when'"):
            call()


def test_an_online_filter_reads_rows_of_any_stride_and_refuses_times():
    records = np.zeros((5, 2), dtype=[("v", "f8"), ("flag", "i4")])
    records["v"] = noise(5, 2)
    online = rhmm.OnlineFilter(PAIR)
    assert_close(sum(map(online.update, records["v"])), rhmm.log_likelihood(PAIR, noise(5, 2)))
    for times in (DATES[:2].to_numpy(), list(np.diff(DATES[:3].to_numpy()))):
        with pytest.raises(TypeError, match="real numbers"):
            online.update(times)


CODED = pa.array([5, None, 7, None]).dictionary_encode()


@pytest.mark.parametrize(
    "obs",
    [
        CODED,
        pa.chunked_array([CODED]),
        pa.table({"y": CODED}),
        pd.Series(CODED, dtype=pd.ArrowDtype(CODED.type)),
        pd.DataFrame({"y": pd.Series(CODED, dtype=pd.ArrowDtype(CODED.type))}),
        [CODED],
        pd.Categorical([5, None, 7, None]),
        np.ma.array([5, 6, 7, "junk"], mask=[0, 1, 0, 1], dtype=object),
    ],
)
def test_nulls_are_missing_in_every_container(obs):
    assert rhmm.log_likelihood(TWO, obs) == rhmm.log_likelihood(TWO, [5, np.nan, 7, np.nan])


def test_every_container_with_names_is_read_by_name():
    swapped, expected = FRAME[["b", "a"]][:9], rhmm.log_likelihood(PAIR, FRAME[:9])
    rows = list(swapped.itertuples())
    for obs in (pa.RecordBatch.from_pandas(swapped), rows, swapped.to_dict("records")):
        assert rhmm.log_likelihood(PAIR, obs) == expected
    for own in (rows, swapped.to_records(index=False)):
        assert_close(sum(map(rhmm.OnlineFilter(PAIR).update, own)), expected)


def test_a_series_is_checked_by_name():
    model = fit(FRAME.a, FRAME.b).model
    with pytest.raises(ValueError, match=r"obs lacks the columns \['a'\]"):
        rhmm.log_likelihood(model, FRAME.b, FRAME.a)
    unnamed = rhmm.log_likelihood(model, FRAME.a.rename(None), FRAME.b)
    assert unnamed == rhmm.log_likelihood(model, FRAME, FRAME)


@pytest.mark.parametrize("empty", [np.nan, None, pd.Categorical([None] * 400, ["x", "y"])])
@pytest.mark.parametrize("function", [rhmm.fit, rhmm.select])
def test_a_column_with_no_values_is_named(empty, function):
    table = FRAME.assign(b=empty)
    for data, family in [
        ((table,), "gaussian"),
        ((Y, table), "gaussian"),
        ((table.b,), "categorical"),
    ]:
        with pytest.raises(ValueError, match="no values to fit in column 'b'"):
            function(*data, num_states=2, family=family)


@pytest.mark.filterwarnings("error")
def test_probabilities_in_place_of_logits_draw_a_warning():
    with pytest.warns(UserWarning, match="from_probs"):
        rhmm.CategoricalEmissions([[0.9, 0.1], [0.2, 0.8]])
    assert rhmm.CategoricalEmissions([[1, 0], [0.2, 0.8]]).categories == [0, 1]


PIECES = [Y[:9], Y[9:16]]
ADVICE = {
    "lengths_as_ends": (lambda: fit(Y[:16], seq_ends=[9, 7]), "np.cumsum"),
    "rising_lengths_as_ends": (lambda: fit(Y[:16], seq_ends=[7, 9]), "np.cumsum"),
    "lengths_as_controls": (lambda: fit(Y[:16, None], [9, 7]), "seq_ends=np.cumsum(lengths)"),
    "groupby": (lambda: fit(FRAME.groupby(Y > 0)), "groups="),
    "polars_groupby": (lambda: fit(pl.from_pandas(FRAME).group_by("b")), "groups="),
    "dict": (lambda: fit(dict(enumerate(PIECES))), "list(obs.values())"),
    "generator": (lambda: fit(piece for piece in PIECES), "list(obs)"),
    "series_of_arrays": (lambda: fit(pd.Series(PIECES)), "for s in obs]"),
    "array_of_arrays": (lambda: fit(np.array(PIECES, dtype=object)), "for s in obs]"),
    "series_of_lists": (lambda: fit(pd.Series([[1.0, 2.0], [3.0]])), "for s in obs]"),
    "ragged_lists": (lambda: fit([piece.tolist() for piece in PIECES]), "for s in obs]"),
    "bad_cell": (lambda: fit(pd.Series(["1.5", "2", "?", "4"], name="y")), "'?' at row 2"),
    "scalar_batch": (lambda: rhmm.log_likelihood(TWO, Y.reshape(4, 100)), "obs[..., None]"),
    "shared_matrix": (lambda: fit(Y, shared=["trans"]), "trans.biases"),
    "endless_lags": (lambda: rhmm.select(Y, num_states=2, num_lags=[0, 10**9]), "num_lags"),
    "endless_states": (lambda: rhmm.select(Y, num_states=range(1, 10**12)), "num_states"),
    "text_dates": (lambda: fit(Y, DATES.astype(str)), "make them the index"),
    "whole_result": (lambda: rhmm.segments(rhmm.viterbi(TWO, Y)), ".states"),
    "continuous_symbols": (lambda: fit(Y, family="categorical"), "whole numbers"),
}


@pytest.mark.parametrize("name", ADVICE)
def test_the_error_says_what_to_write(name):
    call, advice = ADVICE[name]
    with pytest.raises((TypeError, ValueError)) as caught:
        call()
    assert advice in str(caught.value)


def test_options_may_be_numpy_scalars():
    options = {"family": np.str_("gaussian"), "num_lags": np.int64(0), "intercept": np.True_}
    assert fit(Y, covariance=np.str_("full"), **options).bic == fit(Y).bic
    assert fit(Y, guess=TWO, **options).bic == fit(Y, guess=TWO).bic


def test_a_scalar_model_scores_its_own_batch():
    model = zoo.hmm(rhmm.GaussianEmissions([0.0, 3.0], [1.0, 1.0], control_weights=[1.0, 2.0]))
    controls = noise(3, 20, 1)
    obs = model.sample(controls=controls, seed=0).obs
    expected = rhmm.log_likelihood(model, obs[..., None], controls)
    assert rhmm.log_likelihood(model, obs, controls) == expected


def test_select_shares_lag_weights_where_there_are_any():
    found = rhmm.select(Y, num_states=2, num_lags=[0, 1], shared=["lag_weights"], restarts=2)
    assert np.diff([row["num_parameters"] for row in found]).tolist() == [1]


def test_a_model_has_a_length_and_is_true():
    assert len(zoo.levels([0, 1, 2])) == 3
    assert rhmm.AbstractHMM()


@pytest.mark.parametrize("name", ["gaussian_scalar", "logit", "python_emissions"])
def test_every_algorithm_takes_known_states(name):
    model, obs, controls = zoo.one(name, 6)
    known = np.array([-1, 1, -1, -1, -1, 0])
    paths = [np.array(path) for path in np.ndindex(*[2] * 6) if (path[1], path[5]) == (1, 0)]
    scores = np.array([model.log_probability(path, obs, controls) for path in paths])
    total, data = np.logaddexp.reduce(scores), (model, obs, controls)
    assert_close(rhmm.log_likelihood(*data, known_states=known), total)
    assert_close(rhmm.forward(*data, known_states=known).filtered_probs[-1], [1, 0])
    smoothed = rhmm.forward_backward(*data, known_states=known).smoothed_probs
    assert_close(smoothed[:, 1], np.exp(scores - total) @ paths)
    assert_array_equal(rhmm.viterbi(*data, known_states=known).states, paths[scores.argmax()])
    assert (
        rhmm.sample_posterior(*data, known_states=known, num_samples=9)[:, [1, 5]] == [1, 0]
    ).all()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and long names")
def test_save_keeps_the_mode_and_takes_long_names(tmp_path):
    path = tmp_path / ("m" * 245)
    path.touch(0o600)
    rhmm.save(TWO, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_array_equal(rhmm.load(path).trans, TWO.trans)


@pytest.mark.parametrize("layout", ["dok", "lil", "dia", "bsr"])
def test_save_takes_any_sparse_layout_and_dated_column_names(layout, tmp_path):
    guess = zoo.hmm(zoo.gaussian(), sparse.coo_array(zoo.TRANS).asformat(layout))
    table = FRAME.set_axis(DATES[:2], axis=1)
    rhmm.save(rhmm.baum_welch(guess, table, max_iterations=0).model, tmp_path / "model")
    found = rhmm.log_likelihood(rhmm.load(tmp_path / "model"), table.iloc[:, ::-1])
    assert found == rhmm.log_likelihood(guess, table)


def test_threads_may_share_an_online_filter():
    online, block = rhmm.OnlineFilter(zoo.levels([0])), noise(20_000)

    def feed(_):
        online.update(1.0)
        online.update_many(block)
        pickle.loads(pickle.dumps(online)).update(0.0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, range(40)))
    assert_close(online.log_likelihood, 40 * rhmm.log_likelihood(online.model, [1.0, *block]))


@pytest.mark.parametrize("limit", [-1, 0])
def test_other_code_may_lift_thread_limits(limit):
    before = rhmm.get_num_threads()
    with threadpoolctl.threadpool_limits(limit):
        assert rhmm.get_num_threads() == before


def test_the_graph_of_a_bag_grows_with_its_partitions():
    def num_edges(count):
        graph = rhmm.viterbi(TWO, db.from_sequence([Y] * count, npartitions=count)).dask
        return sum(map(len, graph.get_all_dependencies().values()))

    assert num_edges(200) < 2.2 * num_edges(100)


def test_a_bag_numbers_its_sequences_across_partitions():
    items = [Y[:3], Y[:1], Y[:4], Y[:1], Y[:1], np.array([0, np.inf])]
    bag = db.from_sequence(items, npartitions=6).filter(lambda y: len(y) > 1).map(np.copy)
    with pytest.raises(ValueError, match="row 1 of sequence 2"):
        rhmm.viterbi(TWO, bag).compute(scheduler="synchronous")


def test_a_polars_series_of_arrays_has_a_summary():
    assert "y1: const" in str(fit(pl.Series("pair", FRAME.to_numpy())).summary())
