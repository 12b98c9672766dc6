"""How the user laid the rows out: for giving results back, and for naming a row in an error."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._checks import Array
from .._errors import ImpossibleDataError
from .cells import as_objects
from .frames import frame_like, index_of
from .schema import NO_SCHEMA, UNKNOWN_SYMBOL_ADVICE, Schema
from .tables import Kind, Table


class Layout:
    """A row is the user's, and a step is ours: in time order, with absent periods inserted."""

    # Set only where they apply.
    frames: list[Any] | None = None
    labels: Array | None = None
    # The times of each dated frame's rows, by its position in `frames`.
    times: dict[int, Any] | None = None
    # The row of each step, where they differ. An inserted step has that of the next present one.
    order: Array | None = None
    is_inserted: Array | None = None
    # The position of the first sequence among all of a cluster's.
    first_sequence = 0
    # Whether a list stands for its only item.
    unwraps = False

    def __init__(self, kind: Kind, ends: Array, schema: Schema = NO_SCHEMA) -> None:
        """`ends` counts steps, and `row_ends` rows."""
        self.kind, self.schema = kind, schema
        self.ends = self.row_ends = ends

    def arrange(self, order: Array, steps: Array | None) -> None:
        """Take the rows in `order`, each that many steps after the one before."""
        self.order = order
        if steps is not None:
            totals = np.cumsum(steps, dtype=np.int64)
            self.order, self.ends = np.repeat(order, steps), totals[self.row_ends - 1]
            self.is_inserted = np.ones(totals[-1], bool)
            self.is_inserted[totals - 1] = False

    def to_steps(self, table: Table, fill: float | None = None) -> Table:
        """An inserted step holds `fill`, or else repeats the next row."""
        if self.order is None:
            return table
        values = table.take(self.order)
        if fill is not None and self.is_inserted is not None:
            if values.dtype.kind != "f":
                values = values.astype(float) if values.dtype.kind in "biu" else as_objects(values)
            values[self.is_inserted] = fill
        return table.with_blocks([values])

    def to_rows(self, values: Array, axis: int = 0) -> Array:
        """The reverse of `to_steps`."""
        if self.order is None:
            return values
        steps = np.arange(len(self.order))
        present = steps if self.is_inserted is None else steps[~self.is_inserted]
        step_of_row = np.empty_like(present)
        step_of_row[self.order[present]] = present
        return values.take(step_of_row, axis)

    def own_frame(self, sequence: int) -> Any:
        """The frame that a sequence came in, or None."""
        return self.frames and self.frames[sequence if self.kind == "list" else 0]

    def own_index(self, sequence: int) -> Any:
        """The times of a sequence's rows in order, or else their pandas labels, or None."""
        item = sequence if self.kind == "list" else 0
        index = (self.times or {}).get(item, index_of(self.own_frame(sequence)))
        if index is None or (self.kind == "list" and self.order is None):
            return index
        steps = slice(self.ends[sequence - 1] if sequence else 0, self.ends[sequence])
        if self.order is None:
            return index[steps]
        rows = self.order[steps] - (self.row_ends[item - 1] if item else 0)
        return index[rows if self.is_inserted is None else rows[~self.is_inserted[steps]]]

    @property
    def is_one_sequence(self) -> bool:
        """Whether the user passed a lone sequence, and not a collection that holds one."""
        return self.kind == "single" and len(self.ends) == 1 and self.labels is None

    @property
    def starts(self) -> Array:
        return np.concatenate([[0], self.ends[:-1]])

    def restore(self, rows: Array, names: Sequence[Any] | None = None) -> Any:
        """Results for each step, in the layout and row order that came in."""
        if self.kind == "batch":
            return rows.reshape(len(self.ends), -1, *rows.shape[1:])
        if self.order is not None:
            rows = self.to_rows(rows)
        if self.kind == "single" and self.frames is None:
            return rows
        bounds = [0, len(rows)] if self.kind == "single" else [0, *self.row_ends.tolist()]
        pieces = [rows[start:end] for start, end in pairwise(bounds)]
        if self.frames is not None:
            pieces = [
                frame_like(f, piece, names, index_of(f))
                for f, piece in zip(self.frames, pieces, strict=True)
            ]
        return pieces[0] if self.kind == "single" or self.unwraps else pieces

    def restore_samples(self, samples: Array) -> Any:
        """Likewise for `(num_samples, steps, ...)`, with no frames."""
        if self.kind == "batch":
            return samples.reshape(len(samples), len(self.ends), -1, *samples.shape[2:])
        samples = self.to_rows(samples, axis=1)
        return np.split(samples, self.row_ends[:-1], axis=1) if self.kind == "list" else samples

    def name_sequence(self, sequence: int) -> str:
        if self.labels is None:
            return f"sequence {self.first_sequence + sequence}"
        return f"sequence {sequence} (group {self.labels[sequence : sequence + 1].tolist()[0]!r})"

    def name_column(self, argument: str, column: int) -> str:
        names = (self.schema.controls if argument == "controls" else self.schema.obs).coded_names
        return f"column {names[column] if names else column!r}"

    def name_row(self, step: int) -> str:
        sequence = int(np.searchsorted(self.ends, step, side="right"))
        row = step if self.order is None else self.order[step]
        if self.kind != "single":
            first = self.row_ends[sequence - 1] if sequence else 0
            return f"row {row - first} of {self.name_sequence(sequence)}"
        where = f"row {row}"
        return where if self.is_one_sequence else f"{where} (in {self.name_sequence(sequence)})"

    def bad_value(
        self, argument: str, row: int, column: int, value: float, expected: str
    ) -> ValueError:
        argument = "obs" if argument == "precomputed" else argument
        place = f"{self.name_row(row)}, {self.name_column(argument, column)}"
        is_symbol = argument == "obs" and any(self.schema.obs.labels[column : column + 1])
        advice = f"; {UNKNOWN_SYMBOL_ADVICE}" if is_symbol else ""
        return ValueError(f"{argument} has {value} at {place}; expected {expected}{advice}")

    def impossible(self, sequence: int, step: int) -> ImpossibleDataError:
        return ImpossibleDataError(
            self.first_sequence + sequence, step, self.name_sequence(sequence)
        )
