"""Every way to hand over the same data gives the same answer, in the layout that went in."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import rhmm
import zoo
from checks import assert_close, assert_same_parameters, iterate

INTEGERS = np.round(3 * zoo.one("gaussian_full", 200)[1])


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def record_field(values):
    """A view whose floats are not aligned."""
    records = np.zeros(len(values), dtype=[("flag", "u1"), ("values", "f8", 2)])
    records["values"] = values
    return records["values"]


FORMS = {
    "int16": lambda y: y.astype(np.int16),
    "float32": lambda y: y.astype(np.float32),
    "big_endian": lambda y: y.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda y: np.repeat(y, 2, axis=0)[::2],
    "reversed": lambda y: y[::-1].copy()[::-1],
    "read_only": read_only,
    "record_field": record_field,
    "nested_lists": lambda y: y.tolist(),
    "pandas_nullable": lambda y: pd.DataFrame(y).astype("Int64"),
    "polars": lambda y: pl.DataFrame(y.astype(int)),
}


@pytest.mark.parametrize("form", FORMS)
def test_storage_does_not_change_a_bit(form):
    model, obs = zoo.MODELS["gaussian_arhmm"](), FORMS[form](INTEGERS)
    assert rhmm.log_likelihood(model, obs) == rhmm.log_likelihood(model, INTEGERS)
    assert_same_parameters(*(rhmm.fit(y, num_states=2).model for y in (obs, INTEGERS)))
    assert_array_equal(np.asarray(obs, dtype=float), INTEGERS)


@pytest.mark.parametrize("forms", [["fortran"], ["strided"], ["float32", "reversed", "fortran"]])
def test_long_sequences_that_are_each_stored_in_their_own_way(forms):
    model = zoo.MODELS["gaussian_arhmm"]()
    clean = [np.roll(np.tile(INTEGERS, (4, 1)), shift, axis=0)[shift:] for shift in range(9)]
    obs = [FORMS[forms[index % len(forms)]](y) for index, y in enumerate(clean)]
    found, expected = (rhmm.forward_backward(model, y).smoothed_probs for y in (obs, clean))
    assert_array_equal(np.concatenate(found), np.concatenate(expected))


def test_statistics_keep_the_names_of_columns():
    model, frame = zoo.MODELS["gaussian_arhmm"](), pd.DataFrame(INTEGERS, columns=["a", "b"])
    statistics = rhmm.expected_statistics(model, frame)
    fitted = rhmm.maximize(model, statistics)
    assert rhmm.log_likelihood(fitted, frame[["b", "a"]]) == rhmm.log_likelihood(fitted, INTEGERS)
    with pytest.raises(ValueError, match="same order"):
        statistics + rhmm.expected_statistics(model, frame[["b", "a"]])


def interleave(sequences):
    return np.stack(sequences, axis=1).reshape(-1, *np.shape(sequences[0])[1:])


@pytest.mark.parametrize(
    ("arrange", "keywords"),
    [
        (np.stack, {}),
        (np.concatenate, {"seq_ends": [40, 80, 120]}),
        (np.concatenate, {"groups": np.repeat([7, 3, 5], 40)}),
        (interleave, {"groups": ["c", "a", "b"] * 40}),
    ],
    ids=["batch", "seq_ends", "groups", "interleaved_groups"],
)
def test_results_come_back_in_the_layout_of_the_data(arrange, keywords):
    model, obs, controls = zoo.several("lags_and_controls", (40, 40, 40))
    listed, arranged = (model, obs, controls), (model, arrange(obs), arrange(controls))
    for algorithm, field in [
        (rhmm.forward, "filtered_probs"),
        (rhmm.forward_backward, "smoothed_probs"),
        (rhmm.viterbi, "states"),
        (rhmm.one_step_ahead, "log_densities"),
    ]:
        expected = getattr(algorithm(*listed), field)
        assert isinstance(expected, list)
        actual = getattr(algorithm(*arranged, **keywords), field)
        assert_close(np.nan_to_num(actual), np.nan_to_num(arrange(expected)))
    assert_close(
        rhmm.forward(*arranged, **keywords).sequence_log_likelihoods,
        rhmm.forward(*listed).sequence_log_likelihoods,
    )
    assert_same_parameters(iterate(*arranged, **keywords).model, iterate(*listed).model, 1e-8)


def test_groups_are_labelled_in_order_of_first_appearance():
    result = rhmm.forward_backward(zoo.levels([0, 1]), zoo.noise(5), groups=list("cacba"))
    assert list(result.sequence_labels) == ["c", "a", "b"]


def test_pandas_keeps_its_index():
    model, obs, _ = zoo.one("gaussian_scalar", 50)
    series = pd.Series(obs, index=pd.date_range("2020-01-01", periods=50), name="level")
    smoothed = rhmm.forward_backward(model, series).smoothed_probs
    states = rhmm.viterbi(model, series).states
    assert isinstance(smoothed, pd.DataFrame)
    assert isinstance(states, pd.Series)
    assert smoothed.index.equals(series.index)
    assert states.index.equals(series.index)
    assert_array_equal(smoothed, rhmm.forward_backward(model, obs).smoothed_probs)


def test_polars_in_gives_polars_out():
    model, obs, _ = zoo.several("gaussian_full", (30, 20))
    frames = rhmm.forward(model, [pl.DataFrame(y) for y in obs]).filtered_probs
    for frame, expected in zip(frames, rhmm.forward(model, obs).filtered_probs, strict=True):
        assert isinstance(frame, pl.DataFrame)
        assert_array_equal(frame.to_numpy(), expected)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_fitted_model_picks_columns_by_name(library):
    _, obs, controls = zoo.one("regression", 200)
    columns = dict(zip(["sales", "stock", "price", "rain"], np.c_[obs, controls].T, strict=True))
    table = library.DataFrame(columns)
    fit = rhmm.fit(table[["sales", "stock"]], table[["price", "rain"]], num_states=2)
    shuffled = table[["rain", "stock", "price", "sales"]]

    assert list(fit.model.obs_columns) == ["sales", "stock"]
    assert list(fit.model.control_columns) == ["price", "rain"]
    assert_close(rhmm.log_likelihood(fit.model, shuffled, shuffled), fit.log_likelihood)
    with pytest.raises(ValueError, match="rain"):
        rhmm.log_likelihood(fit.model, table, table[["price", "sales"]])


@pytest.mark.parametrize(
    "obs", [zoo.noise(3, 200), list(zoo.noise(200, 3))], ids=["transposed", "list_of_rows"]
)
def test_fit_refuses_a_shape_that_is_probably_a_slip(obs):
    with pytest.raises(ValueError, match="obs"):
        rhmm.fit(obs, num_states=2)
