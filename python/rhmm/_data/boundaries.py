"""Where sequences end, from `seq_ends` or `groups`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import MAX_COUNT, Array, floats, require_all, require_shape
from .cells import factorize, is_missing
from .frames import as_frame, index_of, is_series, level_of, values_of
from .tables import Table


def _are_lengths(values: Array, num_rows: int) -> bool:
    are_counts = values.dtype.kind in "iuf" and values.ndim == 1 and (values > 0).all()
    return bool(are_counts and values.sum() == num_rows)


def checked_ends(seq_ends: Any, num_rows: int) -> Array:
    given = floats(seq_ends, "seq_ends")
    require_shape(given, "seq_ends", ("B",))
    is_whole = (given == np.round(given)) & (np.abs(given) < MAX_COUNT)
    require_all(is_whole, given, "seq_ends", "a whole number of rows")
    ends = given.astype(np.int64)
    if len(ends) > 1 and _are_lengths(ends, num_rows):
        raise ValueError(
            f"seq_ends must end at the number of rows, {num_rows}, but holds lengths that sum to "
            "it; pass seq_ends=np.cumsum(lengths)"
        )
    rising = np.concatenate([ends[:1] > 0, ends[1:] > ends[:-1]])
    require_all(rising, ends, "seq_ends", "above the end before it, since no sequence may be empty")
    if ends[-1] != num_rows:
        raise ValueError(
            f"seq_ends[{len(ends) - 1}] must be the number of rows, {num_rows}, got {ends[-1]}; "
            "seq_ends holds cumulative lengths"
        )
    return ends


def _column_or_level(frame: Any, name: Any) -> Any:
    if frame is not None and not is_series(frame) and name in frame.columns:
        return frame[:, frame.columns.index(name)].to_native()
    index = index_of(frame)
    if index is not None and name in index.names:
        return level_of(index, index.names.index(name))
    return None


def _without(value: Any, frame: Any, names: list[Any]) -> Any:
    """None if no column is left."""
    if frame is None or is_series(frame):
        return value
    kept = [position for position, name in enumerate(frame.columns) if name not in names]
    return frame[:, kept].to_native() if kept else None


def group_names(groups: Any, frame: Any) -> list[Any]:
    """The names that `groups` gives, or none if it has a label for each row."""
    if isinstance(groups, (str, int, np.integer)):
        return [groups]
    is_short = isinstance(groups, (list, tuple)) and frame is not None and len(groups) < len(frame)
    are_names = is_short and all(
        isinstance(name, str) and _column_or_level(frame, name) is not None for name in groups
    )
    return list(groups) if are_names else []


def combined(columns: list[Any]) -> Any:
    """A label for each row: the cell of the only column, or a tuple of the cells of several."""
    if len(columns) == 1:
        return columns[0]
    cells = [_checked_labels(column, len(column)).tolist() for column in columns]
    return np.fromiter(zip(*cells, strict=True), object, len(cells[0]))


def split_off_groups(
    obs: Any, controls: Any, groups: Any, argument: str = "groups"
) -> tuple[Any, Any, Any]:
    """Where `groups` names columns or index levels: the frames without them, and the labels."""
    outputs = as_frame(obs)
    if not (names := group_names(groups, outputs)):
        return obs, controls, groups
    inputs, columns = as_frame(controls), []
    for name in names:
        found = (_column_or_level(frame, name) for frame in (outputs, inputs))
        columns.append(next((column for column in found if column is not None), None))
        if columns[-1] is None:
            raise ValueError(
                f"{argument} names {name!r}, but obs is no frame with such a column or index level"
            )
    if (obs := _without(obs, outputs, names)) is None:
        raise ValueError(f"obs must have a column besides {argument}, {groups!r}")
    return obs, _without(controls, inputs, names), combined(columns)


def _is_label(cell: Any) -> bool:
    return not any(map(is_missing, cell if isinstance(cell, tuple) else [cell]))


def _checked_labels(groups: Any, num_rows: int, argument: str = "groups") -> Array:
    if isinstance(groups, (list, tuple)):
        cells = (tuple(cell) if isinstance(cell, (list, np.ndarray)) else cell for cell in groups)
        labels = np.fromiter(cells, object, len(groups))
    else:
        labels = values_of(groups)
    require_shape(labels, argument, (num_rows,))
    if labels.dtype != object:
        require_all(labels == labels, labels, argument, "a label")
        return labels
    try:
        distinct = set(labels.tolist())
    except TypeError as error:
        raise TypeError(f"{argument} must hold labels, such as numbers or text: {error}") from None
    if not all(map(_is_label, distinct)):
        require_all(list(map(_is_label, labels)), labels, argument, "a label")
    return labels


def group_rows(
    groups: Any, num_rows: int, argument: str = "groups"
) -> tuple[Array, Array, Array | None]:
    """The ends and labels of the groups, and any order needed to bring their rows together."""
    if hasattr(groups, "categories") and hasattr(groups, "codes") and not groups.isna().any():
        ends, codes, order = group_rows(np.asarray(groups.codes), num_rows)
        return ends, values_of(groups.categories[codes]), order
    labels = _checked_labels(groups, num_rows, argument)
    run_starts = np.concatenate([[0], np.flatnonzero(labels[1:] != labels[:-1]) + 1])
    run_ends = np.append(run_starts[1:], num_rows)
    run_codes, first_runs = _codes(labels[run_starts])
    distinct = labels[run_starts[first_runs]]
    if len(distinct) == len(run_codes):
        return run_ends.astype(np.int64), distinct, None
    # NumPy sorts narrow integers by radix.
    row_codes = np.repeat(
        run_codes.astype(np.min_scalar_type(len(distinct))), run_ends - run_starts
    )
    ends = np.cumsum(np.bincount(row_codes), dtype=np.int64)
    return ends, distinct, np.argsort(row_codes, kind="stable")


def _codes(labels: Array) -> tuple[Array, Array]:
    """Each label's rank by first appearance, and where each first appears."""
    if labels.dtype == object:  # these need not be comparable
        labels = factorize(labels)[0]
    distinct = np.unique(labels)
    codes, firsts = np.searchsorted(distinct, labels), np.empty(len(distinct), np.intp)
    firsts[codes[::-1]] = np.arange(len(labels))[::-1]
    return np.argsort(np.argsort(firsts))[codes], np.sort(firsts)


def require_same_rows(table: Table, like: Table) -> None:
    """Refuse a table whose sequences or pandas indexes differ from those of `like`."""
    name, other = table.argument, like.argument
    if table.ends is None and like.ends is None:
        if len(table.blocks[0]) != len(like.blocks[0]):
            are_lengths = name == "controls" and _are_lengths(table.blocks[0], len(like.blocks[0]))
            hint = ". If these are the lengths of sequences, pass seq_ends=np.cumsum(lengths)"
            raise ValueError(
                f"{name} must have a row for each of the {len(like.blocks[0])} in {other}, "
                f"got {len(table.blocks[0])}{hint * are_lengths}"
            )
    elif table.ends is None or like.ends is None or len(table.ends) != len(like.ends):
        wanted, got = (
            "one array" if t.ends is None else f"{len(t.ends)} sequences" for t in (like, table)
        )
        hint = ". To make one sequence of a list of rows, use np.stack" * (like.ends is None)
        raise ValueError(f"{name} must have the layout of {other}, {wanted}; got {got}{hint}")
    elif table.ends.tobytes() != like.ends.tobytes():
        at = int(np.argmax(table.ends != like.ends))
        start = like.ends[at - 1] if at else 0
        raise ValueError(
            f"{name}[{at}] must have the {like.ends[at] - start} rows of {other}[{at}], "
            f"got {table.ends[at] - start}"
        )
    if not (table.frames and like.frames):
        return
    for ours, theirs in zip(table.frames, like.frames, strict=True):
        require_same_index(index_of(ours), index_of(theirs), name, other)


def require_same_index(first: Any, second: Any, name: str, other: str) -> None:
    if first is None or second is None or first.equals(second):
        return
    at = next((row for row, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
    raise ValueError(
        f"{name} and {other} must have the same index, "
        f"but row {at} has {first[at]!r} and {second[at]!r}; "
        "align them, or pass arrays to match rows by position"
    )
