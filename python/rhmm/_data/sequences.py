"""The one form that data takes inside the package."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import _core
from .._checks import Array, floats, state_path
from .boundaries import require_same_rows
from .layout import Layout
from .schema import Names, Schema
from .tables import Table, read_table

T = TypeVar("T")


class Shape(NamedTuple):
    """All that a model has to know of the data in order to check and compile itself."""

    num_outputs: int | None
    num_controls: int | None
    control_names: Names


class Sequences:
    # The state of each row, or -1.
    known: Array | None = None
    # Rows that lack this many lags are not scored, even if the model reads fewer.
    required_lags = 0
    # Whether that holds after a gap too, even for a model that could integrate the lags out.
    skips_gaps = False
    # For each sequence, the controls of the rows before it, end to end from the latest back.
    past_controls: Array | None = None
    # For a lone sequence, what is known of the cells that its history lacks.
    edge: _core.Edge | None = None

    def __init__(
        self, layout: Layout, obs: Table | None, controls: Table | None, history: Array | None
    ) -> None:
        """`history` is `(B, L, D)`."""
        self.layout, self.obs, self.controls, self.history = layout, obs, controls, history
        self.num_rows, self.num_sequences = layout.ends.item(-1), len(layout.ends)
        num_outputs = None if obs is None else obs.width
        num_controls = None if controls is None else controls.width
        names = None if controls is None else layout.schema.controls.coded_names
        self.shape = Shape(num_outputs, num_controls, names)

    @cached_property
    def for_hooks(self) -> dict[Any, Any]:
        """What hooks get, kept between the iterations of a fit."""
        return {}

    def __sizeof__(self) -> int:
        """Dask reads this, and would otherwise move the rows between workers as if for free."""
        tables = [table for table in (self.obs, self.controls) if table is not None]
        return sum(block.nbytes for table in tables for block in table.blocks)

    @property
    def obs_names(self) -> Names:
        return self.layout.schema.obs.names

    @property
    def schema(self) -> Schema:
        return self.layout.schema

    def core(self, *, obs: bool = True, controls: bool = True) -> _core.Data:
        """Tables that only hooks read are best left out, since they need not hold numbers."""
        data = _core.Data(
            self.layout,
            self.layout.ends,
            self.obs.for_core() if self.obs and obs else [],
            self.controls.for_core() if self.controls and controls else [],
            None if self.history is None else self.history.reshape(self.num_sequences, -1),
            self.required_lags,
        )
        if self.past_controls is not None:
            data = data.with_past_controls(self.past_controls)
        data = data.skipping_gaps() if self.skips_gaps else data
        data = data if self.edge is None else data.with_edge(self.edge)
        return (
            data if self.known is None else data.with_table("known_states", [self.known[:, None]])
        )

    def map(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """The result for each partition of the data. In memory there is one."""
        return [function(self, *arguments)]

    def require_lags(self, num_lags: int, skips_gaps: bool) -> Sequences:
        self.required_lags, self.skips_gaps = num_lags, skips_gaps
        return self

    def rows_of(self, value: Any, argument: str) -> Array:
        """Another argument that has the layout of `obs`, as one array with 0 at inserted steps."""
        layout = self.layout
        table = read_table(value, argument, batched=layout.kind != "single")
        ends = None if layout.kind == "single" else layout.row_ends
        like = Table("obs", [np.empty((layout.row_ends[-1], 0))], ends=ends, frames=layout.frames)
        require_same_rows(table, like)
        return np.concatenate(layout.to_steps(table.with_blocks(table.for_core()), 0).blocks)

    def with_states(self, states: Any, argument: str, least: int, num_states: int) -> Sequences:
        rows, new = self.rows_of(states, argument), copy.copy(self)
        if rows.shape[1] != 1:
            raise ValueError(f"{argument} must have one state for each row, got {rows.shape[1]}")
        state_path(self.layout.to_rows(rows[:, 0]), argument, least, num_states)
        new.known = rows[:, 0].astype(np.int64)
        if self.layout.is_inserted is not None:
            new.known[self.layout.is_inserted] = -1
        return new

    def of_outputs(self, columns: slice | None) -> Sequences:
        """With only these columns of `obs`, or all. A lone one has no axis."""
        if columns is None or self.obs is None:
            return self
        if (key := (columns.start, columns.stop)) not in self.for_hooks:
            own = columns if columns.stop > columns.start + 1 else columns.start
            obs = Table("obs", [block[:, own] for block in self.obs.for_core()])
            history = None if self.history is None else self.history[..., columns]
            self.for_hooks[key] = Sequences(self.layout, obs, self.controls, history)
        found: Sequences = self.for_hooks[key]
        return found

    def lags(self, num_lags: int, rows: Array, *, inclusive: bool = False) -> Array:
        """The `(n, L, D)` outputs before each of `rows`, or up to and including it."""
        assert self.obs is not None
        sequence = np.searchsorted(self.layout.ends, rows, side="right")
        wanted = rows[:, None] + inclusive - np.arange(num_lags, 0, -1)
        steps = wanted - self.layout.starts[sequence, None]
        lags = floats(self.obs.take(np.maximum(wanted, 0).ravel()), "obs", finite=False)
        lags = lags.reshape(len(rows), num_lags, self.obs.width)
        which, _ = np.nonzero(steps < 0)
        lags[steps < 0] = (
            np.nan if self.history is None else self.history[sequence[which], steps[steps < 0]]
        )
        return lags

    def controls_before(self, ends: Array, num_lags: int) -> Array | None:
        """The `past_controls` of sequences that would follow the rows before these ends."""
        if self.controls is None or not num_lags:
            return None
        starts = self.layout.starts[np.searchsorted(self.layout.ends, ends)]
        rows = np.maximum(ends[:, None] - np.arange(1, num_lags + 1), starts[:, None])
        past = floats(self.controls.take(rows.ravel()), "controls", finite=False)
        return past.reshape(len(ends), -1)

    def select(
        self, starts: Array, ends: Array, num_lags: int, counts: Array | None = None
    ) -> Sequences:
        """A copy of stretches of rows, each as a sequence with the history that it has here.

        With `counts`, each sequence is joined from so many stretches.
        """
        layout = Layout("single", np.cumsum(ends - starts, dtype=np.int64), self.schema)
        rows = np.arange(layout.ends[-1]) + np.repeat(starts - layout.starts, ends - starts)
        obs, controls = (
            table and table.with_blocks([table.take(rows)]) for table in (self.obs, self.controls)
        )
        if counts is not None:
            lasts = np.cumsum(counts) - 1
            layout = Layout("single", layout.ends[lasts], self.schema)
            starts = starts[lasts - counts + 1]
        num_lags = max(num_lags, self.required_lags)
        new = Sequences(layout, obs, controls, self.lags(num_lags, starts) if num_lags else None)
        new.known = None if self.known is None else self.known[rows]
        new.require_lags(self.required_lags, self.skips_gaps)
        return new


def equal_sequences(
    schema: Schema, length: int, count: int, obs: Any, controls: Any, history: Any
) -> Sequences:
    """`count` sequences of one length, from rows of numbers that lie end to end."""
    layout = Layout("single", length * np.arange(1, count + 1, dtype=np.int64), schema)
    tables = (
        None if rows is None else Table(name, [rows])
        for name, rows in (("obs", obs), ("controls", controls))
    )
    return Sequences(layout, next(tables), next(tables), history)


def concatenate(parts: list[Sequences]) -> Sequences:
    """The sequences of all parts, end to end."""
    first, offsets = parts[0], np.cumsum([0, *(part.num_rows for part in parts)])
    ends = [part.layout.ends + offset for part, offset in zip(parts, offsets, strict=False)]
    layout = Layout("single", np.concatenate(ends), first.schema)
    obs, controls = (
        table
        and table.with_blocks([block for part in parts for block in getattr(part, name).blocks])
        for name, table in (("obs", first.obs), ("controls", first.controls))
    )
    history, shapes = None, [part.history.shape[1:] for part in parts if part.history is not None]
    if shapes:
        history = np.concatenate(
            [
                np.full((p.num_sequences, *shapes[0]), np.nan) if p.history is None else p.history
                for p in parts
            ]
        )
    new = Sequences(layout, obs, controls, history)
    new.require_lags(first.required_lags, first.skips_gaps)
    return new


def missing_rows(rows: Array, how: Callable[..., Any] = np.any) -> Array:
    """Which rows hold NaN: in any column, or with `np.all` in every one."""
    if rows.dtype.kind != "f" or not np.isnan(rows).any():
        return np.zeros(len(rows), dtype=bool)
    return np.asarray(how(np.isnan(rows).reshape(len(rows), -1), axis=1))
