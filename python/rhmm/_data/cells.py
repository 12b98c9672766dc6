"""What a cell holds: a number, a missing value, a time or a label."""

from __future__ import annotations

import datetime
import sys
from typing import Any

import numpy as np

from .._checks import Array

NULL_TYPES = ("NoneType", "NAType", "MaskedConstant")
TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def is_missing(cell: Any) -> bool:
    if type(cell).__name__ in NULL_TYPES:
        return True
    differs = cell != cell
    return differs is True or differs is np.True_


def is_time(cell: Any) -> bool:
    return isinstance(cell, TIME_TYPES) or type(cell).__name__ == "Period"


def is_number(cell: Any) -> bool:
    """A null counts as one. NumPy's durations, which are integers to Python, do not."""
    if isinstance(cell, (int, float, np.integer, np.floating, np.bool_)):
        return not isinstance(cell, np.timedelta64)
    return type(cell).__name__ in (*NULL_TYPES, "Decimal")


def spells_number(cell: Any) -> bool:
    if not isinstance(cell, (str, bytes)):
        return False
    try:
        float(cell)
    except ValueError:
        return False
    return True


def as_objects(array: Array) -> Array:
    """Unlike `astype`, it does not turn times in nanoseconds into integers."""
    if array.dtype.kind in "mM":
        return np.fromiter(array.flat, object, array.size).reshape(array.shape)
    return array.astype(object)


def with_nan(array: Array) -> Array:
    """Numbers that are held as objects, as floats with NaN for nulls. Anything else is kept."""
    if array.dtype != object or not all(map(is_number, array.flat)):
        return array
    values = [np.nan if type(cell).__name__ in NULL_TYPES else cell for cell in array.flat]
    try:
        return np.array(values, dtype=np.float64).reshape(array.shape)
    except OverflowError:  # to be refused like any other infinity
        values = [np.inf if abs(cell) > sys.float_info.max else cell for cell in values]
        return np.array(values, dtype=np.float64).reshape(array.shape)


def factorize(array: Array) -> tuple[Array, list[Any]]:
    """The distinct cells in order of first appearance, and each cell's position among them."""
    cells = (as_objects(array) if array.dtype.kind in "mM" else array).ravel().tolist()
    positions = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
    codes = np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))
    return codes.reshape(array.shape), list(positions)


def not_numbers(block: Array, argument: str, names: Any) -> TypeError:
    """The error for a block that should hold numbers. It shows the cell that tells most."""
    rows = block.reshape(len(block), -1)
    culprit = (0, 0)
    if block.dtype.kind in "OUST":
        odd = (at for at, cell in np.ndenumerate(rows) if not is_number(cell))
        culprit = next(odd, culprit)
        if spells_number(rows[culprit]):
            culprit = next((at for at in odd if not spells_number(rows[at])), culprit)
    row, column = culprit
    cell = rows[culprit]
    if is_time(cell):
        advice = "; drop that column, or make it the index of a pandas frame"
    elif spells_number(cell):
        advice = "; convert numbers that are held as text, as with astype(float)"
    elif isinstance(cell, (list, tuple)) or getattr(cell, "ndim", 0) > 0:
        return TypeError(
            f"{argument} has an array in each cell. If they are sequences, pass "
            f"[np.asarray(s) for s in {argument}]; if they are rows, pass np.stack({argument})"
        )
    elif isinstance(cell, str):
        advice = '; only fit makes factors of text controls, and symbols with family="categorical"'
    else:
        advice = ""
    shown = str(cell) if isinstance(cell, str) else cell
    return TypeError(
        f"{argument} must hold real numbers, got {shown!r} at row {row}, "
        f"column {names[column] if names else column!r}{advice}"
    )
