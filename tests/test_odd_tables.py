"""Whatever holds the data, every call gives the clean result or an error that names an argument."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rhmm
import zoo
from checks import ALLOW_AWKWARD_DATA

pytestmark = ALLOW_AWKWARD_DATA

OBS = pd.DataFrame(np.round(2 * zoo.noise(24, 2)), columns=["a", "b"])
CONTROLS = pd.DataFrame(np.round(2 * zoo.noise(24, 2, seed=1)), columns=["p", "q"])
STATES = np.arange(24) // 12
GUESS = zoo.hmm(
    zoo.gaussian(control_weights=np.full((2, 2, 2), 0.1)),
    zoo.logit(control_weights=[[0.0, 0.0], [0.3, -0.2]]),
)
MODEL = rhmm.baum_welch(GUESS, OBS, CONTROLS, max_iterations=0).model
QUICK = {"num_states": 1, "restarts": 1}

CALLS = {
    "log_likelihood": lambda y, u, **k: rhmm.log_likelihood(MODEL, y, u, **k),
    "forward": lambda y, u, **k: rhmm.forward(MODEL, y, u, **k).filtered_probs,
    "smooth": lambda y, u, **k: rhmm.forward_backward(MODEL, y, u, **k).smoothed_probs,
    "viterbi": lambda y, u, **k: rhmm.viterbi(MODEL, y, u, **k).states,
    "sample_posterior": lambda y, u, **k: rhmm.sample_posterior(MODEL, y, u, seed=0, **k),
    "one_step_ahead": lambda y, u, **k: rhmm.one_step_ahead(MODEL, y, u, **k).mean,
    "log_probability": lambda y, u, **k: MODEL.log_probability(STATES, y, u, **k),
    "log_likelihoods": lambda y, u, **k: MODEL.emissions.log_likelihoods(y, u, **k),
    "gradient": lambda y, u, **k: rhmm.gradient(MODEL, y, u, **k)["emissions.biases"],
    "errors": lambda y, u, **k: rhmm.standard_errors(MODEL, y, u, **k)["emissions.biases"],
    "statistics": lambda y, u, **k: rhmm.expected_statistics(MODEL, y, u, **k).log_likelihood,
    "baum_welch": lambda y, u, **k: rhmm.baum_welch(MODEL, y, u, max_iterations=1, **k).evolution,
    "fit": lambda y, u, **k: rhmm.fit(y, u, **QUICK, **k).log_likelihood,
    "select": lambda y, u, **k: rhmm.select(y, u, **QUICK, **k).best.bic,
    "forecast": lambda y, u, **k: rhmm.forecast(
        MODEL, y, u, steps=1, future_controls=[[1, 2]], **k
    ),
    "online": lambda y, u, **k: rhmm.OnlineFilter(MODEL).update_many(y, u),
    "sample": lambda y, u, **k: MODEL.sample(controls=u, seed=0).obs,
    "transition_matrix": lambda y, u, **k: MODEL.transition_matrix(u, obs=y),
    "distribution": lambda y, u, **k: MODEL.emissions.distribution(0, u).logpdf(y),
}


def numbers(result):
    return np.asarray(result.mean if isinstance(result, rhmm.Forecast) else result, dtype=float)


def misaligned(frame):
    records = np.zeros(frame.shape, dtype=[("flag", "i1"), ("value", "f8")])
    records["value"] = frame
    return records["value"]


def as_dictionary(frame):
    return pa.table({name: pa.array(frame[name]).dictionary_encode() for name in frame})


DTYPES = ["i1", "i8", "f4", "f8", "O", "Int16", "Float64", "int32[pyarrow]", "Sparse[float]"]
HOLDERS = [
    lambda frame: frame,
    lambda frame: frame.to_numpy(),
    lambda frame: frame.to_numpy().tolist(),
    lambda frame: frame.to_numpy(float).astype(">f2", order="F"),
    lambda frame: frame.to_numpy(np.longdouble)[::-1].copy()[::-1],
    lambda frame: np.ma.array(frame.to_numpy()),
    lambda frame: pl.DataFrame(frame.to_dict("list")),
    lambda frame: pl.DataFrame(frame.astype(int).to_dict("list")).cast(pl.Decimal(9, 2)),
    lambda frame: pl.Series(frame.to_numpy(float)),
    lambda frame: pa.table(frame.to_dict("list")),
    lambda frame: pa.RecordBatch.from_pydict(frame.to_dict("list")),
    lambda frame: list(frame.itertuples(index=False)),
    misaligned,
]


@st.composite
def held(draw, frame):
    dtypes = {name: draw(st.sampled_from(DTYPES)) for name in frame}
    return draw(st.sampled_from(HOLDERS))(frame.astype(dtypes))


@settings(max_examples=200)
@given(st.sampled_from(list(CALLS)), held(OBS), held(CONTROLS))
@example("forward", as_dictionary(OBS), as_dictionary(CONTROLS))
def test_any_container_gives_the_clean_result(name, obs, controls):
    expected = CALLS[name](OBS.to_numpy(), CONTROLS.to_numpy())
    assert_allclose(numbers(CALLS[name](obs, controls)), numbers(expected), rtol=1e-12)


CELLS = [None, pd.NA, pd.NaT, np.inf, "x", "1.5", b"x", 1j, 10**400, [1], {}, np.zeros(2), object()]
CELLS += [np.datetime64(1, "ns"), np.timedelta64(1, "ns"), pd.Timestamp("2020"), pd.Period("2020")]
ODD_DTYPES = [
    "M8[ns]",
    "m8[s]",
    "c16",
    "U3",
    "S3",
    "O",
    "?",
    "f8",
    "V8",
    [("a", "f8"), ("b", "i1")],
]
INDEXES = [
    pd.DatetimeIndex(["2020"] * 24),
    pd.DatetimeIndex([None] * 24),
    pd.to_datetime(np.arange(24) ** 3, unit="D"),
    pd.MultiIndex.from_product([pd.date_range("2020", periods=12), ["a", None]]),
    pd.MultiIndex.from_product(
        [pd.date_range("2020", periods=12), pd.timedelta_range(0, periods=2)]
    ),
    pd.MultiIndex.from_product([range(12), ["a", "b"]]),
    pd.interval_range(0, 24),
]


@st.composite
def spoiled(draw, frame):
    kind = draw(st.sampled_from(["cell", "array", "index", "slice", "other"]))
    if kind == "cell":
        cells = frame.to_numpy().astype(object)
        cells[draw(st.sampled_from([0, 5])), 1] = draw(st.sampled_from(CELLS))
        table = pd.DataFrame(cells, columns=frame.columns, dtype=object)
        return draw(st.sampled_from([cells, cells.tolist(), table]))
    if kind == "array":
        shape = draw(st.lists(st.sampled_from([0, 1, 2, 24]), max_size=4))
        return np.zeros(shape, draw(st.sampled_from(ODD_DTYPES)))
    if kind == "index":
        return frame.set_axis(draw(st.sampled_from(INDEXES)))
    if kind == "slice":
        rows, columns = draw(st.sampled_from([0, 1, 23])), draw(st.integers(0, 2))
        return draw(st.sampled_from([pd.DataFrame, pa.table]))(frame.iloc[:rows, :columns])
    return draw(st.sampled_from([*CELLS, [], [[]], [frame, None], [frame, frame.T], {"a": [1]}]))


KEYWORDS = st.one_of(
    st.just({}),
    st.dictionaries(
        st.sampled_from(["groups", "seq_ends", "history"]),
        st.one_of(spoiled(OBS), st.sampled_from(["a", "p", ["a", "b"], 0, [24], [None] * 24])),
        min_size=1,
        max_size=1,
    ),
)


@settings(max_examples=700)
@given(st.sampled_from(list(CALLS)), st.data())
def test_odd_data_is_taken_or_clearly_refused(name, data):
    arguments = {"y": OBS.to_numpy(), "u": CONTROLS.to_numpy()}
    odd = data.draw(st.sampled_from(["y", "u", "keywords"]))
    if odd == "keywords":
        arguments |= data.draw(KEYWORDS)
    else:
        arguments[odd] = data.draw(spoiled(OBS if odd == "y" else CONTROLS))
    try:
        CALLS[name](**arguments)
    except (TypeError, ValueError) as error:
        message = str(error)
    else:
        return
    assert re.search(
        r"\b(obs|(future_)?controls|groups|seq_ends|history|states|outputs)\b", message
    )
