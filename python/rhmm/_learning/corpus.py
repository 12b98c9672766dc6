"""The data as the search asks for it: samples of its rows, and passes over all of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._checks import Array
from .._data.cluster import Cluster
from .._data.sequences import Sequences, concatenate
from .._data.tables import Table
from .._models.abstract import AbstractHMM
from .._parts.precomputed import PrecomputedEmissions
from .completion import completed, num_completions
from .hooked import HookedProblem

# Of a Python model's outputs, this many or fewer are taken to correlate.
WIDEST_COUPLED = 16
# An output of a Python model is taken for discrete if its first rows show so few values.
MOST_VALUES, FIRST_ROWS = 20, 2000
# Rarer symbols than these get no indicator of their own.
MOST_SYMBOLS = 32
# A sample of whole sequences holds about this many numbers. Where that takes shortening one of more
# than so many rows, it is joined from so many pieces, which keeps the order of its states.
WIDENED_VALUES, NEVER_SHORTENED, PIECES = 10_000_000, 20_000, 64


def _size(sequences: Sequences) -> tuple[int, int]:
    return sequences.layout.first_sequence, sequences.num_rows


def _first_rows(source: Sequences | Cluster) -> dict[int, int]:
    """The first row of each partition, by its first sequence."""
    firsts, sizes = zip(*source.map(_size), strict=True)
    return dict(zip(firsts, np.cumsum([0, *sizes]).tolist(), strict=False))


def _shortened(start: int, end: int, longest: int, bounds: Array) -> Array:
    """The bounds of about `longest` rows from all over a sequence, and of those in `bounds`."""
    if end - start <= longest:
        return np.array([[start, end]])
    firsts = np.linspace(start, end - longest // PIECES, PIECES).astype(np.int64)
    pieces = np.r_[np.c_[firsts, firsts + longest // PIECES], np.clip(bounds, start, end)]
    pieces = pieces[np.argsort(pieces[:, 0], kind="stable")]
    pieces[1:, 0] = np.maximum(pieces[1:, 0], np.maximum.accumulate(pieces[:-1, 1]))
    return np.asarray(pieces[pieces[:, 0] < pieces[:, 1]])


def _own_stretches(
    sequences: Sequences, bounds: Array, first_rows: dict[int, int], widen_to: int, num_lags: int
) -> Sequences | None:
    layout = sequences.layout
    bounds = np.clip(bounds - first_rows[layout.first_sequence], 0, sequences.num_rows)
    starts, ends = bounds[bounds[:, 0] < bounds[:, 1]].T
    if not len(starts):
        return None
    firsts, lasts = (np.searchsorted(layout.ends, rows, "right") for rows in (starts, ends - 1))
    touched = np.concatenate([np.arange(a, b + 1) for a, b in zip(firsts, lasts, strict=True)])
    if widen_to:
        whole = np.c_[layout.starts, layout.ends][np.unique(touched)].tolist()
        pieces = [_shortened(start, end, widen_to, bounds) for start, end in whole]
        starts, ends = np.concatenate(pieces).T
        counts = np.array([len(own) for own in pieces])
        return sequences.select(starts, ends, num_lags, counts)
    starts, ends = (np.repeat(rows, lasts - firsts + 1) for rows in (starts, ends))
    return sequences.select(
        np.maximum(starts, layout.starts[touched]), np.minimum(ends, layout.ends[touched]), num_lags
    )


def stretches(source: Sequences | Cluster, bounds: Any, widen_to: int, num_lags: int) -> Sequences:
    """A copy of the rows between each pair of bounds.

    Unless `widen_to` is 0, it holds their whole sequences, each shortened to about so many rows.
    """
    found = source.map(_own_stretches, np.array(bounds), _first_rows(source), widen_to, num_lags)
    parts = [part for part in found if part is not None]
    return parts[0] if len(parts) == 1 else concatenate(parts)


def _numbers(table: Table | None, num_rows: int) -> Array:
    """The table as floats, with a code for each value that is not a number."""
    if table is None:
        return np.empty((num_rows, 0))
    rows = table.joined().reshape(num_rows, -1)
    if rows.dtype.kind in "biuf":
        return rows.astype(np.float64, copy=False)
    codes = np.unique(rows.astype(str), return_inverse=True)[1]
    return codes.reshape(rows.shape).astype(np.float64)


def _gaussian_like(obs: Array, link: str | None) -> Array:
    """Outputs on a scale where Gaussian clusters make sense."""
    if link == "softmax":
        symbols, counts = np.unique(obs[~np.isnan(obs)], return_counts=True)
        commonest = symbols[np.argsort(-counts, kind="stable")[:MOST_SYMBOLS]]
        return np.where(np.isnan(obs), np.nan, obs == commonest)
    if link == "angle":
        return np.concatenate([np.cos(obs), np.sin(obs)], axis=1)
    if link not in ("log", "proportion"):
        return np.sqrt(obs) if link == "rate" else obs
    logs = np.log(obs if link == "log" else obs / (1 - obs))
    # Zeros go just below the other values.
    lowest = np.fmin.reduce(np.where(obs > 0, logs, np.nan), initial=np.nan)
    return np.where(obs == 0, np.nan_to_num(lowest) - 1, logs)


def _density_sums(sequences: Sequences, model: AbstractHMM) -> Array:
    compiled = model._compile(sequences, verify=False)
    return np.array(_core.density_sums(compiled.core, compiled.data))


def _surprises(
    sequences: Sequences, model: AbstractHMM, sums: Any, count: int, first_rows: dict[int, int]
) -> list[tuple[int, int, float]]:
    compiled, first = (
        model._compile(sequences, verify=False),
        first_rows[sequences.layout.first_sequence],
    )
    found = _core.surprises(compiled.core, compiled.data, sums, count)
    return [(first + start, first + end, score) for start, end, score in found]


class Corpus:
    """`_core.Search` reads its attributes and calls its methods."""

    def __init__(self, template: Any, source: Sequences | Cluster) -> None:
        self._template, self._source = template, source
        emissions = template._parts.emissions
        has_families = emissions._is_built_in and not isinstance(emissions, PrecomputedEmissions)
        self._families = [part for _, part in emissions._by_columns()] if has_families else []
        num_outputs = source.shape.num_outputs or 0
        self._is_coupled = 1 < num_outputs <= WIDEST_COUPLED
        if self._families:
            is_full = emissions._family._part.factors is not None
            self._is_coupled = is_full and num_outputs > 1
        num_terms = (
            1 + num_outputs * template._parts.emissions.num_lags + (source.shape.num_controls or 0)
        )
        self.num_rows, self.num_sequences = source.num_rows, source.num_sequences
        self.num_columns = num_terms + num_outputs
        self.num_joint = num_terms + (num_outputs if self._is_coupled else 1)
        self.known = _known(source)
        self.num_completions, self._has_sampled = num_completions(template, source), False

    def sample(
        self, bounds: list[list[int]] | None, widen: bool, best: Any, seed: int
    ) -> _core.Sample:
        """All the rows, or some stretches. Draws from the `best` model so far may fill gaps."""
        template, rows = self._template, self._source
        if bounds is not None or isinstance(rows, Cluster):
            widen_to = 0
            if bounds and widen:
                share = WIDENED_VALUES // self.num_columns // min(len(bounds), self.num_sequences)
                widen_to = max(share, NEVER_SHORTENED)
            rows = stretches(rows, bounds or [[0, self.num_rows]], widen_to, template.num_lags)
        if self.num_completions:
            # Before the first sample it can only be a guess, which may be far off.
            model = template._absorb(best) if best is not None and self._has_sampled else None
            rows, self._has_sampled = completed(template, rows, model, seed), True
        features, is_discrete = self._features(rows)
        variances = [family._family.shared for family in self._families]
        return _core.Sample(
            template._compile(rows).data
            if template._parts.is_native
            else HookedProblem(template, rows),
            features.core(),
            template._parts.emissions.num_lags,
            is_discrete,
            self._is_coupled and not any(is_discrete),
            bool(variances) and all("covariances" in shared for shared in variances),
            _known(rows),
        )

    def _features(self, rows: Sequences) -> tuple[Sequences, list[bool]]:
        """The rows as a Gaussian regression can read them, and which outputs are discrete."""
        obs, controls = (_numbers(table, rows.num_rows) for table in (rows.obs, rows.controls))
        blocks, families = [obs], self._families
        if families:
            columns = np.split(obs, np.cumsum([family.num_outputs for family in families])[:-1], 1)
            with np.errstate(invalid="ignore", divide="ignore"):
                blocks = [
                    _gaussian_like(own, family._link)
                    for family, own in zip(families, columns, strict=True)
                ]
            is_discrete = [
                family._is_discrete
                for family, block in zip(families, blocks, strict=True)
                for _ in range(block.shape[1])
            ]
            regressions = self._template._parts.emissions._regressions()
            read = {column for own in regressions for column in own._control_positions(rows.shape)}
            controls = controls[:, sorted(read)]
        else:
            is_discrete = [np.unique(column).size <= MOST_VALUES for column in obs[:FIRST_ROWS].T]
        outputs = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
        history = rows.history if outputs.shape == obs.shape else None
        tables = Table("obs", [outputs]), Table("controls", [controls])
        return Sequences(rows.layout, *tables, history), is_discrete

    def surprises(self, model: Any, count: int) -> list[tuple[int, int, float]]:
        """The stretches of each partition that `model` explains worst."""
        source = self._source
        if isinstance(model, _core.Model):
            model = self._template._absorb(model)
        sums = np.sum(source.map(_density_sums, model), axis=0).tolist()
        found = source.map(_surprises, model, sums, count, _first_rows(source))
        return [stretch for own in found for stretch in own]


def _known(source: Sequences | Cluster) -> Array:
    known = getattr(source, "known", None)
    return np.empty(0, np.int64) if known is None else np.ascontiguousarray(known, np.int64)
