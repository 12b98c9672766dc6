"""The user's series, fits and choices, in the form that a picture needs."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from numpy.typing import ArrayLike, NDArray

from .._analysis.uncertainty import Derived, Kind, NoErrorsError, require_quick_errors
from .._data.arguments import lay_out
from .._data.tables import Table, is_list_of_sequences, read_array
from .._inference import require_model
from .._learning.result import FitResult

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]


class Rows(NamedTuple):
    """One sequence, with its times as matplotlib's numbers."""

    values: Floats
    names: list[str]
    x: Floats
    dated: bool
    # The caller's row for each of these.
    order: Ints | slice
    # The pandas index that the times came from, if any.
    labels: Any = None


def read_rows(
    data: Any, argument: str, x: ArrayLike | None = None, *, ordered: bool = True
) -> Rows:
    if is_list_of_sequences(data):
        raise ValueError(f"{argument}: expected one sequence, got a list of {len(data)}; pick one")
    cells, own_names, frame = read_array(data, argument)
    if cells.ndim not in (1, 2) or cells.size == 0:
        raise ValueError(f"{argument}: expected one sequence, (T,) or (T, D), got {cells.shape}")
    table = Table(argument, [cells], names=own_names, frames=None if frame is None else [frame])
    layout = lay_out(table, None, None, table if ordered and x is None else None, fill=False)
    if len(layout.ends) > 1:
        raise ValueError(f"{argument}: expected one sequence, got {len(layout.ends)}; pick one")
    order = slice(None) if layout.order is None else layout.order
    values, index = np.asarray(table.for_core()[0][order], np.float64), layout.own_index(0)
    unnamed = [""] if frame is not None and table.width == 1 else []
    names = [*map(str, own_names or unnamed)] or [f"output {at}" for at in range(table.width)]

    times = times_of(index if x is None else x, len(values))
    if times is None and x is not None:
        raise ValueError(f"x: expected {len(values)} increasing dates or numbers")
    if times is None:
        return Rows(values, names, np.arange(len(values), dtype=np.float64), False, order)
    return Rows(values, names, *times, order, index if x is None else x)


def times_of(index: Any, length: int) -> tuple[Floats, bool] | None:
    """An index as numbers and whether they are dates, or None if it cannot serve as an axis."""
    if hasattr(index, "to_timestamp") and hasattr(index, "freqstr"):
        index = index.to_timestamp()
    if getattr(index, "tz", None) is not None:
        index = index.tz_localize(None)
    times = np.asarray(index)
    if times.shape != (length,):
        return None
    dated = times.dtype.kind == "M" or hasattr(times[0], "toordinal")
    if not dated and times.dtype.kind not in "iuf":
        return None
    numbers = np.asarray(dates.date2num(times) if dated else times, dtype=np.float64)  # type: ignore[no-untyped-call]
    # Local clocks repeat an hour each autumn.
    ordered = np.maximum.accumulate(numbers)
    return (ordered, dated) if np.all(ordered - numbers <= dated / 23) else None


def position_of(names: Sequence[str], choice: Any, argument: str = "column") -> int:
    if isinstance(choice, numbers.Integral) and 0 <= int(choice) < len(names):
        return int(choice)
    if str(choice) in names:
        return names.index(str(choice))
    shown = f"{list(names[:12])}{' and more' * (len(names) > 12)}"
    raise ValueError(f"{argument}: expected a position or a name in {shown}, got {choice!r}")


def positions_of(names: Sequence[str], choices: Any, argument: str) -> list[int]:
    """Of one choice or of several."""
    choices = [choices] if np.ndim(choices) == 0 else list(choices)
    if not choices:
        raise ValueError(f"{argument}: expected at least one")
    return [position_of(names, choice, argument) for choice in choices]


def state_names(count: int) -> list[str]:
    return [f"state {state}" for state in range(count)]


def model_of(fit: Any) -> Any:
    return fit.model if isinstance(fit, FitResult) else require_model(fit, "fit")


def with_errors(
    fit: Any, function: Callable[[Any], Any], kind: Kind, level: float | None
) -> tuple[Derived | None, str]:
    """The delta method's intervals if `fit` has them, and a caption that says what is drawn."""
    if level is None or not isinstance(fit, FitResult):
        return None, ""
    try:
        require_quick_errors(fit)
        return fit.derived(function, kind, level), f"{100 * level:g}% bands"
    except NoErrorsError as reason:
        return None, f"no bands: {reason}"
