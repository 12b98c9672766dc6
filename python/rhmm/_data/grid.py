"""How many steps lie between the times of a sequence: calendars, and periods that are absent.

All sequences are treated at once. Their times lie end to end, in rising order within each.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array

WEEK, DAY = np.timedelta64(7, "D"), np.timedelta64(1, "D")
# A weekend and a holiday can shift a month's first or last working day by this many days.
MAX_SHIFT = 3


class Spacing(NamedTuple):
    """The steps from the row before to each row, and which sequences have no regular spacing."""

    steps: Array
    is_uneven: Array


class _Sequences:
    """Reductions over the rows of each sequence."""

    def __init__(self, ends: Array) -> None:
        self.lengths = np.diff(ends, prepend=0)
        self.starts = ends - self.lengths

    def gaps(self, counts: Array) -> Array:
        """Zero at each sequence's first row."""
        gaps = np.diff(counts, prepend=counts[:1])
        gaps[self.starts] = 0
        return gaps

    def all(self, flags: Array) -> Array:
        return np.asarray(np.logical_and.reduceat(flags, self.starts))

    def same(self, values: Array) -> Array:
        return self.all(self.gaps(values) == 0)

    def most(self, values: Array) -> Array:
        return np.asarray(np.maximum.reduceat(values, self.starts))

    def sum(self, values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, self.starts))

    def spread(self, values: Array) -> Array:
        return np.repeat(values, self.lengths)

    def is_even(self, gaps: Array) -> Array:
        is_longest = gaps == self.spread(self.most(gaps))
        is_longest[self.starts] = True
        return self.all(is_longest)

    def unit(self, gaps: Array) -> Array:
        """The longest spacing that holds every time."""
        return np.asarray(np.maximum(np.gcd.reduceat(gaps, self.starts), 1))


def local_times(index: Any) -> Array:
    """What a clock on the wall showed, as datetime64 or timedelta64."""
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    return np.asarray(index if getattr(index, "tz", None) is None else index.tz_localize(None))


def _calendars(times: Array, each: _Sequences) -> Iterator[tuple[Array, Array]]:
    """Ways to count the times in months or half months, and the sequences that each one suits."""
    dates, months = times.astype("M8[D]"), times.astype("M8[M]")
    since_first = (dates - months).astype(np.int64)
    until_last = (months + np.timedelta64(1, "M") - dates).astype(np.int64) - 1
    same_hour = each.same((times - dates).astype(np.int64))
    # The 30th of each month is the 28th in February.
    usual_day = each.spread(each.most(since_first))
    same_day = each.all((since_first == usual_day) | (until_last == 0))
    at_an_end = each.all(since_first <= MAX_SHIFT) | each.all(until_last <= MAX_SHIFT)
    same_week = each.same(since_first // 7) | each.all(until_last < 7)
    is_monthly = (
        same_day
        | (at_an_end & each.all(np.is_busday(dates)))
        | (same_week & each.same(dates.astype(np.int64) % 7))
    )
    counts = months.astype(np.int64)
    yield counts, same_hour & is_monthly
    is_middle = since_first == 14
    yield 2 * counts + is_middle, same_hour & each.all(is_middle | (since_first == 0))
    yield 2 * counts - is_middle, same_hour & each.all(is_middle | (until_last == 0))


def spacing(index: Any, ends: Array) -> Spacing | None:
    """None if every sequence is evenly spaced by the clock."""
    each = _Sequences(ends)
    gaps = each.gaps(index.asi8)
    if (is_even := each.is_even(gaps)).all():
        return None
    if hasattr(index, "to_timestamp") and index[0].end_time - index[0].start_time > WEEK - DAY:
        own = each.spread(np.gcd(each.unit(gaps), index.freq.n))
        steps = np.where(each.spread(is_even), 1, np.maximum(gaps // own, 1))
        return Spacing(steps, np.zeros(len(ends), bool))

    times = local_times(index)
    ticks, tick = times.astype(np.int64), np.timedelta64(1, np.datetime_data(times.dtype)[0])  # type: ignore[call-overload]
    gaps = each.gaps(ticks)
    unit = each.unit(gaps)
    is_regular = is_even = is_even | each.is_even(gaps)
    grids = [(ticks, unit >= WEEK // tick)]
    if times.dtype.kind == "M":
        grids += _calendars(times, each)
        are_weekdays = each.all(np.is_busday(times.astype("M8[D]")))
        is_regular = is_even | (are_weekdays & (unit % (DAY // tick) == 0))

    # The longest grid is the one with the fewest steps.
    steps, fewest = np.ones(len(times), np.int64), np.where(is_even, 0, np.inf)
    for counts, suits in grids:
        if suits.any():
            gaps = each.gaps(counts)
            own = gaps // each.spread(each.unit(gaps))
            own[each.starts] = 1
            is_better = suits & each.all(own > 0) & (each.sum(own) < fewest)
            steps = np.where(each.spread(is_better), own, steps)
            fewest = np.where(is_better, each.sum(own), fewest)
    return Spacing(steps, ~is_regular & np.isinf(fewest))
