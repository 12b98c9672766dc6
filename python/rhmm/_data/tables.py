"""One argument with a row for each step, read from arrays, lists or frames."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Literal, TypeAlias

import numpy as np

from .._checks import Array, is_masked

Names: TypeAlias = "tuple[Hashable, ...] | None"
Kind: TypeAlias = Literal["single", "batch", "list"]

CORE_DTYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))
# Lists of smaller arrays are joined, which is quicker than handing them over one by one.
JOIN_BELOW_SIZE = 1024
NULLS = ("NAType", "MaskedConstant")


class Table:
    """The rows of all sequences, in blocks that keep the rank and dtype that the user passed."""

    __slots__ = ("argument", "blocks", "ends", "frames", "kind", "names", "width")

    def __init__(
        self,
        argument: str,
        blocks: list[Array],
        kind: Kind = "single",
        ends: Array | None = None,
        names: Names = None,
        frames: list[Any] | None = None,
    ) -> None:
        self.argument, self.blocks, self.kind = argument, blocks, kind
        self.ends, self.names, self.frames = ends, names, frames
        self.width: int = blocks[0].shape[1] if blocks[0].ndim == 2 else 1

    def with_blocks(self, blocks: list[Array]) -> Table:
        return Table(self.argument, blocks, names=self.names)

    def joined(self) -> Array:
        """All rows, read-only since they may be the user's own."""
        rows = self.blocks[0].view() if len(self.blocks) == 1 else np.concatenate(self.blocks)
        rows.flags.writeable = False
        return rows

    def for_core(self) -> list[Array]:
        """Two-dimensional blocks that the core can read. Floats and int64 are not copied."""
        return [*map(self._for_core, self.blocks)]

    def _for_core(self, block: Array) -> Array:
        if block.dtype not in CORE_DTYPES or not block.flags.aligned:
            if block.dtype.kind not in "biuf":
                raise TypeError(
                    f"{self.argument} must hold real numbers, got {_describe(block, self.names)}"
                )
            block = block.astype(np.float64)
        return block[:, None] if block.ndim == 1 else block


def _describe(block: Array, names: Names) -> str:
    if block.dtype != object:
        return f"{block.dtype}, such as {block.flat[0]!r} at row 0"
    rows = block.reshape(len(block), -1)
    (row, column), value = next(item for item in np.ndenumerate(rows) if not _is_number(item[1]))
    return f"{value!r} at row {row}, column {names[column] if names else column!r}"


def _is_number(value: Any) -> bool:
    kind = type(value).__name__
    return (
        value is None
        or isinstance(value, (int, float, np.integer, np.floating, np.bool_))
        or kind in (*NULLS, "Decimal")
    )


def _with_nan(array: Array) -> Array:
    """Numbers that are held as objects because some are null."""
    if array.dtype != object or not all(map(_is_number, array.flat)):
        return array
    values = [
        np.nan if value is None or type(value).__name__ in NULLS else value for value in array.flat
    ]
    return np.array(values, dtype=np.float64).reshape(array.shape)


def _as_frame(value: Any) -> Any:
    """The narwhals view of a DataFrame or a Series, or None."""
    if isinstance(value, (np.ndarray, list, tuple, int, float, str)):
        return None
    import narwhals as nw

    frame = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"a lazy {type(value).__name__} must be collected into memory first")
    return frame if isinstance(frame, (nw.DataFrame, nw.Series)) else None


def _read_frame(frame: Any, argument: str, wanted: Names) -> tuple[Array, Names]:
    if not hasattr(frame, "columns"):
        own = None if frame.name in (None, "") else (frame.name,)
        return _with_nan(frame.to_numpy()), wanted or own
    names = tuple(frame.columns)
    if wanted is not None and wanted != names:
        if absent := [name for name in wanted if name not in names]:
            raise ValueError(f"{argument} lacks the columns {absent}; it has {list(names)}")
        frame, names = frame[:, [names.index(name) for name in wanted]], wanted
    # pandas marks mixed columns by the dtype object, while polars would turn dates into numbers.
    is_pandas = frame.implementation.is_pandas()
    if is_pandas or all(dtype.is_numeric() for dtype in frame.schema.values()):
        array = frame.to_native().to_numpy() if is_pandas else frame.to_numpy()
        if array.dtype.kind in "biuf":
            return array, names
    arrays = [_with_nan(column.to_numpy()) for column in frame.iter_columns()]
    is_real = all(array.dtype.kind in "biuf" for array in arrays)
    return np.stack([array if is_real else array.astype(object) for array in arrays], axis=1), names


def read_array(value: Any, argument: str, wanted: Names = None) -> tuple[Array, Names, Any]:
    """The values with NaN for what is missing, the column names, and the frame if it was one."""
    if type(value) is np.ndarray:
        return _with_nan(value), None, None
    if (frame := _as_frame(value)) is not None:
        return *_read_frame(frame, argument, wanted), frame
    if is_masked(value) and value.dtype.kind in "biuf":
        return value.astype(np.float64).filled(np.nan), None, None
    try:
        return _with_nan(np.asarray(value)), None, None
    except ValueError:
        raise ValueError(
            f"{argument} is a nested list with rows of different lengths; "
            "pass sequences of different lengths as a list of arrays"
        ) from None


def named_row(value: Any, argument: str, wanted: Names) -> Any:
    """A dict, or a row of a DataFrame, as a list in the wanted order. Anything else is kept."""
    if not wanted or not hasattr(value, "keys") or hasattr(value, "columns"):
        return value
    absent = [name for name in wanted if name not in value]
    if not isinstance(value, dict):
        # A Series may also be one column, whose labels are those of its rows.
        has_names = all(isinstance(label, str) for label in value.index[:1])
        if (absent or not has_names) if len(wanted) == 1 else (absent and not has_names):
            return value
    if absent:
        raise ValueError(f"{argument} lacks the columns {absent}")
    return [value[name] for name in wanted]


def read_by_name(value: Any, argument: str, wanted: Names) -> Array:
    """One row or a block of rows, with the wanted columns if it has names."""
    return read_array(named_row(value, argument, wanted), argument, wanted)[0]


def _read_list(items: Any, argument: str, wanted: Names) -> Table:
    blocks, names = list(items), None
    frames: list[Any] | None = None
    if set(map(type, blocks)) != {np.ndarray} or any(block.dtype.hasobject for block in blocks):
        frames = []
        for index, item in enumerate(items):
            blocks[index], own, frame = read_array(item, f"{argument}[{index}]", wanted or names)
            names = names or own
            frames.append(frame)
        frames = None if any(frame is None for frame in frames) else frames
    tail = blocks[0].shape[1:]
    for index, block in enumerate(blocks):
        if block.shape[1:] != tail or not 1 <= block.ndim <= 2:
            if not 1 <= block.ndim <= 2 or {block.shape[1:], tail} != {(), (1,)}:
                expected = f"(T, {tail[0]})" if len(tail) == 1 else "(T,) or (T, D)"
                raise ValueError(
                    f"{argument}[{index}] must have shape {expected} like {argument}[0], "
                    f"got {block.shape}; rows are steps, and columns are variables"
                )
            blocks[index] = block.reshape(len(block), *tail)
    lengths = np.fromiter(map(len, blocks), np.int64, len(blocks))
    if not lengths.all():
        raise ValueError(f"{argument}[{lengths.argmin()}] is empty; every sequence needs a row")
    is_small = lengths.mean() * max(tail, default=1) < JOIN_BELOW_SIZE
    if is_small and not isinstance(items[0], np.memmap):
        blocks = [np.concatenate(blocks)]
    return Table(argument, blocks, "list", lengths.cumsum(), names, frames)


def is_list_of_sequences(value: Any) -> bool:
    """Nested lists of numbers are one array; a list of arrays or frames is not."""
    return (
        isinstance(value, (list, tuple)) and len(value) > 0 and bool(getattr(value[0], "shape", ()))
    )


def read_table(value: Any, argument: str, wanted: Names = None, *, batched: bool = False) -> Table:
    """`batched` says that the first axis runs over sequences, even if there are only two axes."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        array, names, frame = value, None, None
    elif isinstance(value, (list, tuple)) and value and (batched or is_list_of_sequences(value)):
        return _read_list(value, argument, wanted)
    else:
        array, names, frame = read_array(value, argument, wanted)
    if array.ndim == 0:
        raise TypeError(
            f"{argument} must be an array, a frame or a list of them, got {type(value).__name__}"
        )
    if array.ndim > 3 or array.size == 0:
        raise ValueError(
            f"{argument} must be a non-empty (T,), (T, D) or (B, T, D) array, "
            f"got shape {array.shape}"
        )
    if array.ndim == 3 or (batched and array.ndim == 2 and frame is None):
        count, length = array.shape[:2]
        is_joinable = count > 1 and (array.flags.c_contiguous or array[0].size < JOIN_BELOW_SIZE)
        blocks = (
            [array.reshape((-1, *array.shape[2:]))]
            if is_joinable
            else [array[at] for at in range(count)]
        )
        ends = np.arange(length, count * length + 1, length, dtype=np.int64)
        return Table(argument, blocks, "batch", ends)
    return Table(argument, [array], "single", None, names, None if frame is None else [frame])
