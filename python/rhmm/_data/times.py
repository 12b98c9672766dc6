"""Time indexes: the groups of a panel, the order of rows, and the steps that they stand for."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from .._checks import Array
from .._errors import UnevenTimeWarning, warn
from .boundaries import combined
from .frames import index_of, level_of
from .grid import spacing
from .layout import Layout

TIME_INDEXES = ("DatetimeIndex", "PeriodIndex", "TimedeltaIndex")
# Absent periods may add this many steps, or so many for each row if that is more.
MAX_INSERTED, MAX_INSERTED_PER_ROW = 10_000_000, 100


def is_time_index(index: Any) -> bool:
    return type(index).__name__ in TIME_INDEXES


def _holds_times(level: Any) -> bool:
    """Times also come as Python's objects, and as Arrow's."""
    if level is None or is_time_index(level):
        return level is not None
    return level.dtype.kind in "mM" or (
        level.dtype.kind == "O" and level.inferred_type in ("date", "datetime", "timedelta")
    )


def time_levels(index: Any) -> list[int]:
    """The positions of the levels of any index, or of None, that hold times."""
    return [at for at, level in enumerate(getattr(index, "levels", [index])) if _holds_times(level)]


def _as_time_index(level: Any) -> Any:
    if is_time_index(level):
        return level
    import pandas as pd

    if level.dtype.kind == "m" or level.inferred_type == "timedelta":
        return pd.TimedeltaIndex(level)
    # Objects may each have a time zone of their own.
    is_zoned = level.dtype.kind == "O" and getattr(level[0], "tzinfo", None) is not None
    return pd.DatetimeIndex(pd.to_datetime(level, utc=True) if is_zoned else level)


def other_levels(index: Any) -> Any:
    """A label for each row of a dated `MultiIndex`, from its levels that hold no times; or None."""
    dated = time_levels(index)
    if len(dated) != 1 or index.nlevels == 1:
        return None
    return combined([level_of(index, at) for at in range(index.nlevels) if at not in dated])


def _is_stacked(index: Any, level: int) -> bool:
    """Whether the rows of each label lie together."""
    codes = index.codes[level]
    return bool(np.count_nonzero(np.diff(codes)) < np.count_nonzero(np.bincount(codes + 1)))


def _is_counter(index: Any, level: int, dated: int) -> bool:
    """Whether a level may number the rows of each date, as well as it may name sequences."""
    if index.levels[level].dtype.kind not in "iuf":
        return False
    values = index.get_level_values(level).dropna().unique()
    # Some trials may have been dropped.
    counts_up = len(values) > 1 and values.min() in (0, 1) and values.max() < 2 * len(values)
    return counts_up and (
        _is_stacked(index, dated) or (level > dated and not _is_stacked(index, level))
    )


def panel_groups(index: Any, argument: str) -> Any:
    """The groups that an index implies, or None."""
    if (groups := other_levels(index)) is None:
        return None
    (dated,) = time_levels(index)
    for level in set(range(index.nlevels)) - {dated}:
        is_unique = len(index) > 1 and np.bincount(index.codes[level] + 1).max() == 1
        if is_unique or _is_counter(index, level, dated):
            name, date = index.names[level], index.names[dated]
            raise ValueError(
                f"the index level {name or level!r} of {argument} may name sequences, or count "
                f"the rows of each date. Pass groups={name or 'labels'!r} for the first, "
                f"groups={date or 'dates'!r} for a sequence on each date, "
                "or use reset_index(drop=True) for one sequence"
            )
    return groups


def frequency_of(index: Any) -> Any:
    """The index's own frequency, or what pandas infers, or None."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the type of the answer, and either type will do
        return index.freq or getattr(index, "inferred_freq", None)


def _times(index: Any, order: Array | None, ends: Array, is_split: bool, argument: str) -> Any:
    """The level that orders the rows, or None. One that only labels sequences does not."""
    levels = [_as_time_index(index.get_level_values(at)) for at in time_levels(index)]
    if is_split and ends[-1] > len(ends):
        lengths = np.diff(ends, prepend=0)
        stamps = [level.asi8 if order is None else level.asi8[order] for level in levels]
        levels = [
            level
            for level, own in zip(levels, stamps, strict=True)
            if (own != np.repeat(own[ends - 1], lengths)).any()
        ]
    if len(levels) > 1:
        raise ValueError(
            f"{argument} has times in {len(levels)} index levels; "
            "name the one that labels sequences as groups, or drop one"
        )
    if levels and levels[0].hasnans:
        raise ValueError(
            f"{argument} has no time at row {levels[0].isna().argmax()}; "
            "drop that row, or use reset_index(drop=True) to take rows as they come"
        )
    return levels[0] if levels else None


def _in_order(times: Any, order: Array | None, ends: Array, argument: str) -> Array | None:
    """`order`, with each sequence's rows sorted by time."""
    stamps = times.asi8 if order is None else times.asi8[order]
    is_inner = np.ones(len(stamps) - 1, bool)
    is_inner[ends[:-1] - 1] = False
    if not (is_inner & (stamps[1:] <= stamps[:-1])).any():
        return order
    by_time = np.argsort(stamps)
    if len(ends) > 1:
        # NumPy sorts narrow integers by radix.
        numbers = np.arange(len(ends), dtype=np.min_scalar_type(len(ends)))
        sequences = np.repeat(numbers, np.diff(ends, prepend=0))
        by_time = by_time[np.argsort(sequences[by_time], kind="stable")]
    order = by_time if order is None else order[by_time]
    if (is_repeat := is_inner & (np.diff(stamps[by_time]) == 0)).any():
        raise ValueError(
            f"{argument} has the time {times[order[is_repeat.argmax()]]} twice in one sequence. "
            "Pass groups to tell the sequences apart, "
            "or use reset_index(drop=True) to take rows as they come"
        )
    return order


def _first_uneven(times: Any, ends: Array, is_uneven: Array) -> int | None:
    """pandas knows a few more calendars, such as business hours."""
    for sequence in np.flatnonzero(is_uneven):
        if frequency_of(times[ends[sequence - 1] if sequence else 0 : ends[sequence]]) is None:
            return int(sequence)
    return None


def _warn_of_years(index: Any, order: Array | None, ends: Array, argument: str) -> None:
    """Integers are no times, but years that fall were surely meant as such."""
    for level, name in enumerate(index.names):
        if (
            str(name).lower() == "year"
            and (years := index.get_level_values(level)).dtype.kind in "iu"
        ):
            values = years.to_numpy(float, na_value=np.nan)
            falls = np.flatnonzero(np.diff(values if order is None else values[order]) < 0) + 1
            if not np.isin(falls, ends).all():
                warn(
                    f"the index level {name!r} of {argument} falls within a sequence, and integers "
                    "are not read as times, so rows are taken as they come. "
                    'Convert it with pd.to_datetime(years, format="%Y")',
                    UserWarning,
                )


def follow_times(layout: Layout, frames: list[Any], argument: str, *, fill: bool = True) -> None:
    """Put the rows in time order and, with `fill`, insert a step for each absent period."""
    is_listed = layout.kind == "list"
    orders, gaps, uneven = {}, {}, None
    for item, frame in enumerate(frames):
        if (index := index_of(frame)) is None:
            continue
        ends = np.array([len(index)]) if is_listed else layout.ends
        name = f"{argument}[{item}]" if is_listed else argument
        if not time_levels(index):
            _warn_of_years(index, layout.order, ends, name)
            continue
        times = _times(index, layout.order, ends, not layout.is_one_sequence, name)
        if times is None:
            continue
        layout.times = layout.times or {}
        layout.times[item] = times
        if (order := _in_order(times, layout.order, ends, name)) is not None:
            orders[item], times = order, times[order]
        has_frequency = times.freq is not None and not hasattr(times, "to_timestamp")
        if fill and not has_frequency and (found := spacing(times, ends)) is not None:
            gaps[item] = found.steps
            if (
                uneven is None
                and (first := _first_uneven(times, ends, found.is_uneven)) is not None
            ):
                uneven = item + first
    if uneven is not None:
        where = "" if layout.is_one_sequence else f" in {layout.name_sequence(uneven)}"
        warn(
            f"the times of {argument} are unevenly spaced{where}, and each row is taken as one "
            "step. Use asfreq to make the absent times missing rows, "
            "or reset_index(drop=True) if each row is a step",
            UnevenTimeWarning,
        )
    if not (orders or gaps):
        return
    order, steps, starts = np.arange(layout.ends[-1]), np.ones(layout.ends[-1], int), layout.starts
    for item, own in orders.items():
        order[starts[item] : starts[item] + len(own)] = starts[item] + own
    for item, own in gaps.items():
        steps[starts[item] : starts[item] + len(own)] = own
    if (inserted := steps.sum() - len(steps)) > max(
        MAX_INSERTED, MAX_INSERTED_PER_ROW * len(steps)
    ):
        raise ValueError(
            f"the times of {argument} leave {inserted} periods absent between {len(steps)} rows; "
            "correct them, or use reset_index(drop=True) if each row is a step"
        )
    if orders or inserted:
        layout.arrange(order, steps if inserted else None)
