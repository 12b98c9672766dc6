"""Arguments that may be one row: a dict, a named tuple or a row of a DataFrame is read by name."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import Array
from .frames import values_of
from .schema import Columns, Names
from .tables import by_name, is_record, read_array


def named_row(value: Any, argument: str, wanted: Names) -> Any:
    """A row with names, as a list in the wanted order. Anything else is kept."""
    if not wanted:
        return value
    if is_record(value):
        return by_name(value, argument, wanted)
    if not hasattr(value, "keys") or hasattr(value, "columns"):
        return value
    # A Series may also be one column, whose labels are those of its rows.
    is_complete = all(name in value for name in wanted)
    has_names = all(isinstance(label, str) for label in value.index[:1])
    is_row = (is_complete and has_names) if len(wanted) == 1 else (is_complete or has_names)
    return by_name(value, argument, wanted) if is_row else value


def read_by_name(value: Any, argument: str, wanted: Columns) -> Array:
    """One row or a block of rows as numbers, with the wanted columns if it has names."""
    row = named_row(value, argument, wanted.names)
    if row is value:
        return read_array(value, argument, wanted)[0]
    return np.asarray(read_array([row], argument, wanted)[0][0])


def as_block(row: Any, argument: str, wanted: Names) -> Any:
    """What must be one row, as a block of one."""
    if row is None or hasattr(row, "columns"):
        return row
    if wanted and (is_record(row) or hasattr(row, "keys")):
        row = by_name(row, argument, wanted)
    elif isinstance(row, dict):
        row = list(row.values())
    block = values_of(row)[None]
    if block.ndim > 2:
        raise ValueError(
            f"{argument} must be one row, got shape {block.shape[1:]}; use update_many for a block"
        )
    return block
