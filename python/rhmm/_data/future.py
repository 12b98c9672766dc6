"""The times after the data: continuing an index, and placing dated future controls."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import Array
from .boundaries import group_names, group_rows, split_off_groups
from .frames import as_frame, index_of
from .grid import local_times, spacing
from .layout import Layout
from .tables import is_list_of_sequences
from .times import frequency_of, is_time_index, other_levels


def _steps(times: Any) -> Array | None:
    """The steps from the row before to each row of one sequence, or None if it is uneven."""
    found = spacing(times, np.array([len(times)]))
    if found is None:
        return np.ones(len(times), np.int64)
    return None if found.is_uneven[0] else found.steps


def _grid_offset(index: Any) -> Any:
    """The pandas offset of one step of a grid with holes, or None."""
    import pandas as pd

    steps = _steps(index)
    if steps is None or len(index) < 2:
        return None
    times, offsets, span = local_times(index), pd.offsets, int(steps[1:].sum())
    candidates = [pd.Timedelta(times[-1] - times[0]) / span]
    if times.dtype.kind == "M":
        months = int(np.ptp(times.astype("M8[M]").astype(np.int64))) // span
        kinds = (offsets.MonthEnd, offsets.MonthBegin, offsets.BMonthEnd, offsets.BMonthBegin)
        monthly = (
            [*(kind(months) for kind in kinds), pd.DateOffset(months=months)] if months else []
        )
        candidates = [*monthly, pd.DateOffset(days=candidates[0].days), *candidates]
    # The last rows tell the candidates apart.
    rows = range(max(len(index) - 24, 1), len(index))
    for offset in candidates:
        if all(index[row - 1] + offset * int(steps[row]) == index[row] for row in rows):
            return offset
    return None


def continued(index: Any, count: int) -> Any:
    """The next labels of a regular pandas index, or None."""
    if index is None:
        return None
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        gaps = set(np.diff(index.asi8).tolist())
        ordinals = index.asi8[-1] + (gaps.pop() if len(gaps) == 1 else index.freq.n) * np.arange(
            1, count + 1
        )
        return pd.Index(pd.arrays.PeriodArray(ordinals, dtype=index.dtype), name=index.name)
    if isinstance(index, pd.RangeIndex):
        first = index[-1] + index.step
        return pd.RangeIndex(first, first + count * index.step, index.step, name=index.name)
    if is_time_index(index):
        if (frequency := frequency_of(index) or _grid_offset(index)) is None:
            return None
        make = pd.date_range if isinstance(index, pd.DatetimeIndex) else pd.timedelta_range
        unit = {"unit": index.unit} if hasattr(index, "unit") else {}  # since pandas 2
        return make(index[-1], periods=count + 1, freq=frequency, name=index.name, **unit)[1:]
    if index.dtype.kind in "iuf" and len(index) > 1:
        is_whole = index.dtype.kind != "f" and not index.hasnans
        labels = index.astype(np.int64 if is_whole else np.float64).to_numpy()
        spans = np.diff(labels)
        if spans[0] != 0 and np.allclose(spans, spans[0], rtol=1e-9, atol=0):
            return pd.Index(labels[-1] + spans[0] * np.arange(1, count + 1), name=index.name)
    return None


def place_after(past: Any, future: Layout) -> None:
    """Check that dated future rows follow the `past` times, and insert the periods between."""
    times = future.own_index(0)
    if not (is_time_index(past) and is_time_index(times)):
        return
    try:
        is_later = times[0] > past[-1]
    except (TypeError, ValueError):
        raise ValueError(
            f"future_controls must have times like those of obs, {past.dtype}; got {times.dtype}"
        ) from None
    if not is_later:
        raise ValueError(
            f"future_controls must start after the data ends at {past[-1]}, got {times[0]}"
        )
    if getattr(past, "tz", None) is not None:
        times = times.tz_convert(past.tz)
    before, steps = _steps(past), _steps(past.append(times))
    if len(past) > 1 and before is not None and steps is not None:
        ahead = steps[len(past) :]
        if (steps[: len(past)] == before).all() and (ahead > 1).any():
            future.arrange(np.arange(len(times)) if future.order is None else future.order, ahead)


def _by_label(frame: Any, layout: Layout, groups: Any) -> list[Any] | None:
    """Each group's rows, if the frame says whose they are."""
    names, index = group_names(groups, frame), index_of(frame)
    present = [*getattr(frame, "columns", ()), *getattr(index, "names", ())]
    if names and all(name in present for name in names):
        rest, _, labels = split_off_groups(
            frame.to_native(), None, names[0] if len(names) == 1 else names
        )
        frame = as_frame(rest)
    elif (labels := other_levels(index)) is None:
        return None
    ends, distinct, order = group_rows(labels, len(frame))
    pieces = np.split(np.arange(len(frame)) if order is None else order, ends[:-1])
    rows = dict(zip(distinct, pieces, strict=True))
    assert layout.labels is not None
    for sequence, label in enumerate(layout.labels):
        if label not in rows:
            raise ValueError(f"future_controls has no rows for {layout.name_sequence(sequence)}")
    return [frame[rows[label].tolist()].to_native() for label in layout.labels]


def split_future(future_controls: Any, layout: Layout, groups: Any, steps: int) -> list[Any]:
    """Each sequence's own: by group, or from a list, a batch, or all of them end to end."""
    count, frame = len(layout.ends), as_frame(future_controls)
    if future_controls is None or layout.is_one_sequence:
        return [future_controls] * count
    has_labels = frame is not None and layout.labels is not None
    if has_labels and (pieces := _by_label(frame, layout, groups)) is not None:
        return pieces
    if is_list_of_sequences(future_controls) or (frame is None and np.ndim(future_controls) == 3):
        pieces = list(future_controls)
    elif len(future_controls) == count * steps:
        firsts = range(0, count * steps, steps)
        pieces = [
            getattr(future_controls, "iloc", future_controls)[at : at + steps] for at in firsts
        ]
    else:
        is_batch = frame is None and np.shape(future_controls) == (count, steps)
        pieces = list(future_controls) if is_batch else [future_controls]
    if len(pieces) != count:
        raise ValueError(
            f"future_controls must have {steps} rows for each of the {count} sequences, "
            "as a list or a batch"
        )
    return pieces
