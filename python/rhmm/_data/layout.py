"""How the user laid the rows out: for giving results back, and for naming a row in an error."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._checks import Array
from .._errors import ImpossibleDataError
from .tables import Kind, Names


def index_of(frame: Any) -> Any:
    """The pandas index behind a narwhals frame, or None."""
    return frame.to_native().index if frame.implementation.is_pandas_like() else None


def frame_like(frame: Any, values: Array, names: Sequence[Any] | None, index: Any) -> Any:
    """A Series or a DataFrame of the same library as the narwhals `frame`."""
    if values.ndim > 2:
        return values
    names = list(range(values[0].size) if names is None else names)
    if frame.implementation.is_pandas_like():
        library = frame.implementation.to_native_namespace()
        if values.ndim == 1:
            return library.Series(values, index=index, name=names[0], copy=False)
        return library.DataFrame(values, index=index, columns=names, copy=False)
    import narwhals as nw

    if values.ndim == 1:
        return nw.new_series(str(names[0]), values, backend=frame.implementation).to_native()
    return nw.from_numpy(
        values, [str(name) for name in names], backend=frame.implementation
    ).to_native()


class Layout:
    # Set only where they apply.
    frames: list[Any] | None = None
    obs_names: Names = None
    control_names: Names = None
    # The user's row for each of ours, where groups interleave.
    order: Array | None = None
    labels: Array | None = None
    # The position of the first sequence among all of a cluster's.
    first_sequence = 0
    # Whether a list stands for its only item.
    unwraps = False

    def __init__(self, kind: Kind, ends: Array) -> None:
        self.kind, self.ends = kind, ends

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
            ours, rows = rows, np.empty_like(rows)
            rows[self.order] = ours
        if self.kind == "single" and self.frames is None:
            return rows
        bounds = [0, len(rows)] if self.kind == "single" else [0, *self.ends.tolist()]
        pieces = [rows[start:end] for start, end in pairwise(bounds)]
        if self.frames is not None:
            pieces = [
                frame_like(f, piece, names, index_of(f))
                for f, piece in zip(self.frames, pieces, strict=True)
            ]
        return pieces[0] if self.kind == "single" or self.unwraps else pieces

    def name_sequence(self, sequence: int) -> str:
        if self.labels is None:
            return f"sequence {self.first_sequence + sequence}"
        return f"sequence {sequence} (group {self.labels[sequence : sequence + 1].tolist()[0]!r})"

    def name_column(self, argument: str, column: int) -> str:
        names = self.control_names if argument == "controls" else self.obs_names
        return f"column {names[column] if names else column!r}"

    def name_row(self, row: int) -> str:
        sequence = int(np.searchsorted(self.ends, row, side="right"))
        if self.kind != "single":
            return f"row {row - self.starts[sequence]} of {self.name_sequence(sequence)}"
        where = f"row {row if self.order is None else self.order[row]}"
        return where if self.is_one_sequence else f"{where} (in {self.name_sequence(sequence)})"

    def bad_value(
        self, argument: str, row: int, column: int, value: float, expected: str
    ) -> ValueError:
        argument = "obs" if argument == "densities" else argument
        place = f"{self.name_row(row)}, {self.name_column(argument, column)}"
        return ValueError(f"{argument} has {value} at {place}; expected {expected}")

    def impossible(self, sequence: int, step: int) -> ImpossibleDataError:
        return ImpossibleDataError(
            self.first_sequence + sequence, step, self.name_sequence(sequence)
        )
