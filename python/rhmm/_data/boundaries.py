"""Where sequences end, from `seq_ends` or `groups`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import Array, is_masked, require_all, require_shape
from .tables import Table


def checked_ends(seq_ends: Any, num_rows: int) -> Array:
    given = np.asarray(seq_ends)
    require_shape(given, "seq_ends", ("B",))
    if given.dtype.kind not in "iuf":
        raise TypeError(f"seq_ends must hold integers, got {given.dtype}")
    if given.dtype.kind == "f":
        require_all(
            np.isfinite(given) & (given == np.round(given)), given, "seq_ends", "a whole number"
        )
    ends = given.astype(np.int64)
    rising = np.concatenate([ends[:1] > 0, ends[1:] > ends[:-1]])
    require_all(rising, ends, "seq_ends", "above the end before it, since no sequence may be empty")
    if ends[-1] != num_rows:
        raise ValueError(
            f"seq_ends[{len(ends) - 1}] must be the number of rows, {num_rows}, got {ends[-1]}; "
            "seq_ends holds cumulative lengths"
        )
    return ends


def group_rows(groups: Any, num_rows: int) -> tuple[Array, Array, Array | None]:
    """The ends and labels of the groups, and any order needed to bring their rows together."""
    labels = np.asarray(groups, dtype=object if isinstance(groups, (list, tuple)) else None)
    if labels.dtype == object and labels.ndim == 2 and isinstance(groups, (list, tuple)):
        labels = np.fromiter(map(tuple, labels), object, len(labels))
    require_shape(labels, "groups", (num_rows,))
    if is_masked(groups):
        require_all(~groups.mask, groups, "groups", "a label")
    if labels.dtype == object:
        is_label = [
            label is not None and (label == label) is not False and type(label).__name__ != "NAType"
            for label in labels
        ]
        require_all(is_label, labels, "groups", "a label")
    else:
        require_all(labels == labels, labels, "groups", "a label")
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
        seen: dict[Any, int] = {}
        labels = np.array([seen.setdefault(label, len(seen)) for label in labels.tolist()])
    distinct = np.unique(labels)
    codes, firsts = np.searchsorted(distinct, labels), np.empty(len(distinct), np.intp)
    firsts[codes[::-1]] = np.arange(len(labels))[::-1]
    return np.argsort(np.argsort(firsts))[codes], np.sort(firsts)


def require_same_rows(table: Table, like: Table) -> None:
    """Refuse a table whose sequences or pandas indexes differ from those of `like`."""
    name, other = table.argument, like.argument
    if table.ends is None and like.ends is None:
        if len(table.blocks[0]) != len(like.blocks[0]):
            raise ValueError(
                f"{name} must have a row for each of the {len(like.blocks[0])} in {other}, "
                f"got {len(table.blocks[0])}"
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
        require_same_index(ours.to_native(), theirs.to_native(), name, other)


def require_same_index(ours: Any, theirs: Any, name: str, other: str) -> None:
    first, second = (getattr(frame, "index", None) for frame in (ours, theirs))
    if first is None or second is None or not hasattr(first, "equals") or first.equals(second):
        return
    at = next((row for row, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
    raise ValueError(
        f"{name} and {other} must have the same index, "
        f"but row {at} has {first[at]!r} and {second[at]!r}; "
        "align them, or pass arrays to match rows by position"
    )
