"""One argument with a row for each step, read from arrays, lists or frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any, Literal, TypeAlias

import numpy as np

from .._checks import Array
from .cells import as_objects, is_missing, is_time, not_numbers, with_nan
from .frames import as_frame, is_array, is_numeric, is_series, values_of
from .schema import NUMBERS, Columns, Names

Kind: TypeAlias = Literal["single", "batch", "list"]

CORE_DTYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))
# Lists of smaller arrays are joined, which is quicker than handing them over one by one.
JOIN_BELOW_SIZE = 1024
DTYPE_OF = attrgetter("dtype")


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
        """`frames` has None for a sequence that came as an array."""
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

    def take(self, rows: Array) -> Array:
        if len(self.blocks) == 1:
            return self.blocks[0][rows]
        firsts = np.cumsum([0, *map(len, self.blocks)])
        order = np.argsort(rows, kind="stable")
        pieces = np.split(rows[order], np.searchsorted(rows[order], firsts[1:-1]))
        blocks = zip(self.blocks, pieces, firsts, strict=False)
        taken = np.concatenate([block[piece - first] for block, piece, first in blocks])
        return taken[np.argsort(order)]

    def for_core(self) -> list[Array]:
        """Two-dimensional blocks that the core can read. Floats and int64 are not copied."""
        blocks = []
        for block in self.blocks:
            if block.dtype not in CORE_DTYPES or not block.flags.aligned:
                if block.dtype.kind not in "biuf":
                    raise not_numbers(block, self.argument, self.names)
                block = block.astype(np.float64)
            blocks.append(block[:, None] if block.ndim == 1 else block)
        return blocks


def _cells_by_name(row: Any) -> Any:
    if isinstance(row, tuple) and hasattr(row, "_fields"):
        return dict(zip(row._fields, row, strict=True))
    if isinstance(row, np.void):
        return {name: row[name] for name in row.dtype.names or ()}
    return row


def is_record(value: Any) -> bool:
    """Whether it is one row that names its cells, as a dict or a named tuple does."""
    return isinstance(_cells_by_name(value), Mapping)


def by_name(row: Any, argument: str, wanted: Names) -> list[Any]:
    cells = _cells_by_name(row)
    if absent := [name for name in wanted or () if name not in cells]:
        raise ValueError(f"{argument} lacks the columns {absent}")
    return [cells[name] for name in wanted or ()]


def pick(frame: Any, argument: str, wanted: Names) -> tuple[Any, Names]:
    """The wanted columns of a frame, and their names. A Series with no name may be any column."""
    if not is_series(frame):
        names = tuple(frame.columns)
    elif frame.name in (None, "") or type(frame.dtype).__name__ in ("Array", "Struct"):
        return frame, None
    else:
        names = (frame.name,)
    if wanted is None or wanted == names:
        return frame, names
    positions = {name: position for position, name in enumerate(names)}
    if absent := [name for name in wanted if name not in positions]:
        raise ValueError(
            f"{argument} lacks the columns {absent}; it has {list(names)}. "
            "Rename them, or pass an array to match columns by position"
        )
    return frame[:, [positions[name] for name in wanted]], wanted


def split_columns(frame: Any) -> list[Any]:
    """Each column, as its own library holds it."""
    return [own.to_native() for own in ([frame] if is_series(frame) else frame.iter_columns())]


def _read_frame(frame: Any, argument: str, wanted: Columns) -> tuple[Array, Names]:
    frame, names = pick(frame, argument, wanted.names)
    if is_series(frame):
        return _encoded(values_of(frame.to_native()), argument, wanted), names
    is_pandas = frame.implementation.is_pandas()
    # pandas marks mixed columns by the dtype object, while polars would turn dates into numbers.
    if names and not wanted.is_coded and (is_pandas or is_numeric(frame)):
        array = frame.to_native().to_numpy() if is_pandas else frame.to_numpy()
        if array.dtype.kind in "biuf":
            return array, names
    columns = [values_of(column) for column in split_columns(frame)]
    for name, cells in zip(names or (), columns, strict=True):
        if cells.ndim > 1:
            raise TypeError(f"{argument} has arrays in column {name!r}; give each number a column")
    if not columns:
        raise ValueError(f"{argument} has no columns")
    if wanted.is_coded:
        return wanted.encode(columns, argument), names
    columns = [with_nan(cells) for cells in columns]
    if len(columns) > 1 and any(cells.dtype.kind not in "biuf" for cells in columns):
        # Hooks may read text, but times beside other columns are an index that was never set.
        for name, cells in zip(names or (), columns, strict=True):
            if is_time(next((cell for cell in cells if not is_missing(cell)), 0)):
                raise not_numbers(cells, argument, [name])
        columns = [as_objects(cells) for cells in columns]
    return np.stack(columns, axis=1), names


def _encoded(cells: Array, argument: str, wanted: Columns) -> Array:
    """An array whose last axis runs over the columns, unless there is only one."""
    if not wanted.is_coded:
        return with_nan(cells)
    if cells.ndim and (len(wanted.labels) > 1 or (cells.ndim > 1 and cells.shape[-1] == 1)):
        return wanted.encode([cells[..., at] for at in range(cells.shape[-1])], argument)
    coded = wanted.encode([cells], argument)
    return coded[..., 0] if wanted.coding == "symbols" else coded


def read_cells(value: Any, argument: str, wanted: Names) -> Array:
    """Anything but a frame. Containers that could be read in two ways are refused."""
    if isinstance(value, Mapping):
        raise TypeError(
            f"{argument} is a dict. If it holds sequences, pass list({argument}.values()); "
            f"if it holds columns, pass pd.DataFrame({argument})"
        )
    if isinstance(value, np.ndarray) and value.dtype.names:
        raise TypeError(f"{argument} is an array of records; pass pd.DataFrame({argument})")
    if "GroupBy" in type(value).__name__:
        raise TypeError(
            f'{argument} is a groupby; pass the frame itself, with groups="name of the column"'
        )
    if isinstance(value, Iterator) or type(value).__name__ == "dict_values":
        raise TypeError(f"{argument} is a {type(value).__name__}; pass list({argument})")
    if wanted and isinstance(value, (list, tuple)) and value and is_record(value[0]):
        value = [by_name(row, argument, wanted) for row in value]
    try:
        return values_of(value)
    except ValueError:
        raise ValueError(
            f"{argument} is a nested list with items of different lengths. "
            f"If they are sequences, pass [np.asarray(s) for s in {argument}]"
        ) from None


def read_array(value: Any, argument: str, wanted: Columns = NUMBERS) -> tuple[Array, Names, Any]:
    """The values with NaN for what is missing, the column names, and the frame if it was one."""
    if type(value) is np.ndarray and not value.dtype.names:
        return _encoded(value, argument, wanted), None, None
    if (frame := as_frame(value)) is not None:
        return *_read_frame(frame, argument, wanted), frame
    return _encoded(read_cells(value, argument, wanted.names), argument, wanted), None, None


def _read_list(items: Any, argument: str, wanted: Columns) -> Table:
    blocks, names = list(items), None
    frames: list[Any] | None = None
    dtypes = set(map(DTYPE_OF, blocks)) if set(map(type, blocks)) == {np.ndarray} else None
    if wanted.is_coded or dtypes is None or any(dtype.hasobject for dtype in dtypes):
        frames = []
        for index, item in enumerate(items):
            blocks[index], own, frame = read_array(
                item, f"{argument}[{index}]", wanted.named(names)
            )
            names = names or own
            frames.append(frame)
        frames = None if all(frame is None for frame in frames) else frames
        dtypes = {block.dtype for block in blocks}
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
    are_alike = len({dtype.kind in "biuf" for dtype in dtypes}) == 1
    if is_small and are_alike and not isinstance(items[0], np.memmap):
        blocks = [np.concatenate(blocks)]
    return Table(argument, blocks, "list", lengths.cumsum(), names, frames)


def is_list_of_sequences(value: Any) -> bool:
    """Nested lists of numbers are one array; a list of arrays or frames is not."""
    return isinstance(value, (list, tuple)) and len(value) > 0 and is_array(value[0])


def is_plain_sequence(value: Any, wanted: Columns) -> bool:
    """Whether it is one sequence of numbers that needs no reading."""
    is_numbers = type(value) is np.ndarray and value.dtype.kind in "biuf"
    is_coded = wanted.labels and wanted.is_coded
    return is_numbers and 0 < value.ndim < 3 and value.size > 0 and not is_coded


def read_table(
    value: Any, argument: str, wanted: Columns = NUMBERS, *, batched: bool = False
) -> Table:
    """`batched` says that the first axis runs over sequences, even if there are only two axes."""
    if not batched and is_plain_sequence(value, wanted):
        return Table(argument, [value])
    if isinstance(value, (list, tuple)) and value and (batched or is_list_of_sequences(value)):
        return _read_list(value, argument, wanted)
    array, names, frame = read_array(value, argument, wanted)
    if array.dtype.hasobject and array.ndim and array.size and is_array(array.flat[0]):
        raise not_numbers(array, argument, names)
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
