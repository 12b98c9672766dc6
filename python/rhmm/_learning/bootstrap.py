"""The likelihood-ratio test between two fits, by parametric bootstrap."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from .. import _checks, _core
from .._checks import Array, Seed
from .._compiled.drawing import draw
from .._data.sequences import Sequences
from .._data.tables import Table
from .fit import fit_settings
from .result import FitResult
from .search import Choices, search_from

# Fits end this near their maxima, so a smaller difference of two statistics is a tie.
TIE = 1e-6
# A replicate's fits end when they gain less than this, which is far below any statistic's noise.
TOLERANCE = 1e-6


class BootstrapTest(NamedTuple):
    """A likelihood-ratio test.

    Attributes:
        statistic: Twice what the alternative gains in log-likelihood, and at least 0.
        samples: The same, for each data set that was drawn from the null.
        p_value: (1 + the samples that are as large) / (1 + their number).
    """

    statistic: float
    samples: Array
    p_value: float

    def __repr__(self) -> str:
        facts = f"statistic={self.statistic:.4f}, p_value={self.p_value:.4g}"
        return f"BootstrapTest({facts}, num_samples={len(self.samples)})"


def _outputs(sequences: Sequences) -> Array:
    assert sequences.obs is not None
    return np.concatenate(sequences.obs.for_core(), dtype=np.float64)


def _data_of(result: Any, name: str) -> Sequences:
    if not isinstance(result, FitResult):
        raise TypeError(f"{name} must be the result of a fit, got {type(result).__name__}")
    if not isinstance(result._source, Sequences):
        raise ValueError(f"the data of {name} is not in this process; fit it here, in memory")
    if result._source.known is not None:
        raise ValueError(f"{name} must be fitted without known_states, which cannot be drawn anew")
    return result._source


def _require_comparable(null: FitResult, alternative: FitResult) -> None:
    ours, theirs = _data_of(null, "null"), _data_of(alternative, "alternative")
    have_same_ends = np.array_equal(ours.layout.ends, theirs.layout.ends)
    if not (have_same_ends and np.array_equal(_outputs(ours), _outputs(theirs), equal_nan=True)):
        raise ValueError("null and alternative must be fitted to the same obs")
    if null.num_observations != alternative.num_observations:
        raise ValueError(
            f"null scores {null.num_observations} rows and alternative "
            f"{alternative.num_observations}, so their likelihoods do not compare; "
            "take both from one call of select, or pass the first rows as history"
        )
    counts: Any = null.num_parameters, alternative.num_parameters
    if None not in counts and counts[0] > counts[1]:
        raise ValueError(
            f"null must be the smaller model, but has {counts[0]} free parameters "
            f"to the {counts[1]} of alternative"
        )


def _without_gaps(rows: Array) -> Array:
    """Drawing needs every regressor. A column's mean stands in where the data has none."""
    if rows.dtype.kind != "f" or not (is_missing := np.isnan(rows)).any():
        return rows
    cells = np.ma.masked_array(rows, is_missing).reshape(-1, rows.shape[-1] if rows.ndim > 1 else 1)
    return np.where(is_missing, cells.mean(0).filled(0), rows)


class _Simulator:
    """Draws outputs from a fit, with the controls, the gaps and the first lags of its data."""

    def __init__(self, result: FitResult) -> None:
        model, source = result.model, result._source
        starts, ends = source.layout.starts, source.layout.ends
        num_given = max(model.num_lags if source.history is None else 0, source.required_lags)
        starts, ends = (rows[ends - starts > num_given] for rows in (starts, ends))
        self._parts, self._outputs, self._log_filtered = model._parts, _outputs(source), None
        if num_given:
            first_rows = model._compile(source.select(starts, starts + num_given, model.num_lags))
            self._log_filtered = first_rows.core.filter(first_rows.data, last=True).last
        bounds = zip(starts + num_given, ends, strict=True)
        self._rows = np.concatenate([np.arange(start, end) for start, end in bounds])
        self._drawn = drawn = source.select(starts + num_given, ends, model.num_lags)
        if drawn.history is not None:
            means = _without_gaps(self._outputs).mean(0)
            drawn.history = np.where(np.isnan(drawn.history), means, drawn.history)
        if drawn.controls is not None:
            drawn.controls = drawn.controls.with_blocks([_without_gaps(drawn.controls.joined())])
            if num_given and model._parts.emissions._reads_past_states:
                past = source.controls_before(starts + num_given, model.num_lags)
                drawn.past_controls = _without_gaps(past)

    def outputs(self, seed: int) -> Array:
        drawn = draw(self._parts, self._drawn, 1, seed, log_filtered=self._log_filtered).obs[0]
        outputs = self._outputs.copy()
        outputs[self._rows] = drawn.reshape(len(drawn), -1)
        return np.where(np.isnan(self._outputs), np.nan, outputs)


def _refit(result: FitResult, outputs: Array, seed: int) -> float:
    """The log-likelihood of the same model, searched for as hard, on other outputs."""
    source = copy.copy(result._source)
    vars(source).pop("for_hooks", None)
    like = source.obs.blocks[0]
    outputs = outputs.reshape(-1, *like.shape[1:])
    is_whole = like.dtype.kind in "iu" and (outputs == np.round(outputs)).all()
    source.obs = Table("obs", [outputs.astype(np.int64) if is_whole else outputs])
    settings, choices = fit_settings(TOLERANCE, progress=False), Choices(result._restarts, seed)
    return search_from(result.model, source, settings, choices).fitted.log_likelihood


def bootstrap_test(
    null: FitResult, alternative: FitResult, num_samples: int = 199, seed: Seed = 0
) -> BootstrapTest:
    """Test `null` against the larger `alternative`, such as one state against two.

    Between numbers of states the likelihood ratio is not chi-squared. So this draws data sets from
    the null, with the same controls, gaps and first lags, and fits both models to each with the
    search of `fit`. Built-in models do that on all threads, with the same result at any count.

    Args:
        null: The fit of the smaller model.
        alternative: The fit of the larger one, to the same rows.
        num_samples: The number of data sets. The least p-value is 1 / (1 + this).
        seed: An int or a NumPy Generator.
    """
    num_samples = _checks.whole_number(num_samples, "num_samples", 1, 10**8)
    _require_comparable(null, alternative)
    seeds, simulator = _checks.generator(seed).integers(2**63, size=num_samples), _Simulator(null)

    def replicate(index: int) -> float:
        outputs = simulator.outputs(own := int(seeds[index]))
        return 2 * max(_refit(alternative, outputs, own) - _refit(null, outputs, own), 0)

    # Hooks hold the interpreter, and need not be safe on threads.
    if null.model._parts.is_native and alternative.model._parts.is_native:
        samples = np.array(_core.map_on_threads(replicate, num_samples))
    else:
        samples = np.array([replicate(index) for index in range(num_samples)])
    statistic = 2 * max(alternative.log_likelihood - null.log_likelihood, 0.0)
    num_as_large = int((samples >= statistic - TIE).sum())
    return BootstrapTest(statistic, samples, (1 + num_as_large) / (1 + num_samples))
