"""Learning a schema from data: the symbols of categorical outputs, and the levels of factors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array
from .cells import factorize, is_missing, is_number, not_numbers, spells_number, with_nan
from .frames import as_frame, declared_levels, is_numeric, is_series, values_of
from .schema import Columns, Labels, Names, Schema
from .tables import is_list_of_sequences, pick, read_cells, split_columns

MAX_SYMBOLS = 65536
# The most regressors and outputs that one regression may have between them.
MAX_WIDTH = 4096


class Roles(NamedTuple):
    """Which outputs are symbols (a flag for all, or one for each), and how factors are coded."""

    symbols: bool | tuple[bool, ...]
    intercept: bool


class Seen:
    """What one column held, over any number of sequences."""

    def __init__(self) -> None:
        self.counts: Counter[Any] = Counter()
        # None unless the column is a categorical.
        self.declared: dict[Any, None] | None = None

    def add(self, counts: dict[Any, int], declared: Iterable[Any] | None) -> None:
        self.counts.update(counts)
        if declared is not None:
            self.declared = (self.declared or {}) | dict.fromkeys(declared)

    def in_order(self) -> list[Any]:
        """The declared labels, and then the others, sorted."""
        declared = self.declared or {}
        others = [label for label in self.counts if label not in declared]
        try:
            others.sort()
        except TypeError:
            others.sort(key=repr)
        return [_plain(label) for label in (*declared, *others)]


class Survey(NamedTuple):
    """The columns of one argument that hold labels, by position."""

    names: Names
    width: int
    seen: dict[int, Seen]


def _plain(label: Any) -> Any:
    """As a Python object. Integers come as floats where some are missing."""
    label = label.item() if isinstance(label, np.generic) and label.dtype.kind in "biufU" else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _count(cells: Array) -> dict[Any, int]:
    if cells.dtype.kind in "biuf":
        numbers, counts = np.unique(cells[cells == cells], return_counts=True)
        labels = numbers.tolist()
    else:
        codes, labels = factorize(cells)
        counts = np.bincount(codes.ravel())
    pairs = zip(labels, counts.tolist(), strict=True)
    return {label: count for label, count in pairs if not is_missing(label)}


def _has_text(cells: Array) -> bool:
    return cells.dtype.kind in "OUST" and any(isinstance(cell, (str, bytes)) for cell in cells.flat)


def _survey(
    value: Any, argument: str, names: Names, symbols: bool | tuple[bool, ...] | None, batched: bool
) -> Survey:
    """With `symbols` None, it looks for factors."""
    is_listed = is_list_of_sequences(value) or (batched and isinstance(value, (list, tuple)))
    width, seen = 0, dict[int, Seen]()
    for item in value if is_listed else [value]:
        if (frame := as_frame(item)) is not None:
            frame, own = pick(frame, argument, names)
            names = names or own
            if symbols is None and not is_series(frame) and is_numeric(frame):
                continue
            columns = split_columns(frame)
        elif declared_levels(item) is not None:
            columns = [item]
        elif symbols is None and type(item) is np.ndarray and item.dtype.kind in "biuf":
            continue
        else:
            cells = read_cells(item, argument, names)
            is_one_column = cells.ndim <= 1 + (batched and not is_listed)
            columns = [cells] if is_one_column else list(np.moveaxis(cells, -1, 0))
        width = len(columns)
        for position, column in enumerate(columns):
            if isinstance(symbols, tuple) and not any(symbols[position : position + 1]):
                continue
            cells, declared = values_of(column), declared_levels(column)
            if symbols or declared is not None or _has_text(cells):
                try:
                    seen.setdefault(position, Seen()).add(_count(cells), declared)
                except (TypeError, ValueError):  # cells that cannot be labels, such as arrays
                    raise not_numbers(cells, argument, names and [names[position]]) from None
                if symbols is None and declared is None:
                    _refuse_numbers(seen[position], cells, Columns(names).name(position))
    return Survey(names, width, seen)


def _refuse_numbers(seen: Seen, cells: Array, name: Hashable) -> None:
    """Text that is mostly numbers is a number column with a typo, and no factor."""
    counts = seen.counts
    numeric = sum(n for cell, n in counts.items() if is_number(cell) or spells_number(cell))
    if 2 * numeric > counts.total():
        error = not_numbers(with_nan(cells).reshape(-1), "controls", [name])
        raise TypeError(
            f"{str(error).partition('; only fit')[0]}. It is mostly numbers: convert it with "
            "pd.to_numeric or, if it is a factor, with pd.Categorical"
        )


def survey(schema: Schema, roles: Roles, obs: Any, controls: Any) -> tuple[Survey, Survey]:
    """What some sequences show of the outputs' symbols and the controls' levels."""
    outputs, inputs = Survey(schema.obs.names, 0, {}), Survey(schema.controls.names, 0, {})
    if np.any(roles.symbols):
        outputs = _survey(obs, "obs", outputs.names, roles.symbols, False)
    if controls is not None:
        batched = is_list_of_sequences(obs) or getattr(obs, "ndim", 0) == 3
        inputs = _survey(controls, "controls", inputs.names, None, batched)
    return outputs, inputs


def _symbols(seen: Seen, name: Hashable) -> Labels:
    labels = seen.in_order()
    if seen.declared is None and (odd := [x for x in labels if isinstance(x, float) and x % 1]):
        raise ValueError(
            f"obs has {odd[0]} in column {name!r}, but symbols must be whole numbers or text; "
            "for other labels, use pd.Categorical"
        )
    if len(labels) > MAX_SYMBOLS:
        raise ValueError(
            f"obs has {len(labels)} symbols in column {name!r}, and may have {MAX_SYMBOLS}"
        )
    return tuple(labels)


def _levels(seen: Seen, name: Hashable) -> Labels:
    """A level that is declared but never met could have no weight, so it is left out."""
    levels = tuple(level for level in seen.in_order() if level in seen.counts)
    if len(levels) > MAX_WIDTH:
        raise ValueError(
            f"controls has {len(levels)} levels in column {name!r}, "
            f"and a factor may have {MAX_WIDTH}"
        )
    if seen.declared is None and seen.counts.total() == len(levels) > 2:
        raise ValueError(
            f"controls has different text in every row of column {name!r}, such as {levels[0]!r}, "
            "so it is no factor; drop it or, if it holds dates, make them the index"
        )
    return levels


def _learn(surveys: Iterable[Survey], labels_of: Any, coding: Any) -> Columns:
    columns, width, merged = Columns(), 0, dict[int, Seen]()
    for own in surveys:
        columns, width = columns.named(own.names), max(width, own.width)
        for position, seen in own.seen.items():
            merged.setdefault(position, Seen()).add(seen.counts, seen.declared)
    labels = {at: labels_of(seen, columns.name(at)) for at, seen in merged.items() if seen.counts}
    return (
        Columns.checked(columns.names, tuple(map(labels.get, range(width))), coding)
        if labels
        else columns
    )


def learn_schema(surveys: Iterable[tuple[Survey, Survey]], roles: Roles) -> Schema:
    """The schema of all the data, from the surveys of its partitions."""
    outputs, inputs = zip(*surveys, strict=True)
    return Schema(
        _learn(outputs, _symbols, "symbols"),
        _learn(inputs, _levels, "contrasts" if roles.intercept else "indicators"),
    )
