"""All that the package knows of pandas, polars and Arrow, apart from times."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import Array, is_masked
from .cells import as_objects


def _is_arrow(value: Any, *classes: str) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, tuple(getattr(arrow, name) for name in classes))


def is_array(value: Any) -> bool:
    """Whether it has axes, as an array, a column or a frame of any library does."""
    return bool(getattr(value, "shape", ())) or _is_arrow(value, "Array", "ChunkedArray")


def as_frame(value: Any) -> Any:
    """The narwhals view of a DataFrame or a Series, or None."""
    if value is None or isinstance(value, (np.ndarray, list, tuple, dict, int, float, str)):
        return None
    import narwhals as nw

    if _is_arrow(value, "RecordBatch"):
        value = sys.modules["pyarrow"].Table.from_batches([value])
    frame = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"a lazy {type(value).__name__} must be collected into memory first")
    return frame if isinstance(frame, (nw.DataFrame, nw.Series)) else None


def is_series(frame: Any) -> bool:
    return not hasattr(frame, "columns")


def index_of(frame: Any) -> Any:
    """The pandas index behind a narwhals frame, or None."""
    is_pandas = frame is not None and frame.implementation.is_pandas_like()
    return frame.to_native().index if is_pandas else None


def level_of(index: Any, level: int) -> Any:
    """A level's label for each row. Those of a `MultiIndex` stay coded, which is far quicker."""
    if index.nlevels == 1:
        return index
    return sys.modules["pandas"].Categorical.from_codes(index.codes[level], index.levels[level])


def is_numeric(frame: Any) -> bool:
    """Whether a DataFrame converts to numbers in one piece."""
    if frame.implementation.is_pandas():
        dtypes = set(frame.to_native().dtypes)
        return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)
    return all(dtype.is_integer() or dtype.is_float() for dtype in frame.schema.values())


def _arrow_behind(column: Any) -> Any:
    """The Arrow array that a column is or wraps, or None."""
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
        return sys.modules["pyarrow"].array(column)
    return column if _is_arrow(column, "Array", "ChunkedArray") else None


def values_of(value: Any) -> Array:
    """A column of any library, an array or nested lists, with each cell and null as it is."""
    if type(value) is np.ndarray:
        return value
    if (arrow := _arrow_behind(value)) is not None:
        # Arrow's own conversion of a dictionary column reads a null as some entry.
        value = arrow.cast(arrow.type.value_type) if hasattr(arrow.type, "index_type") else arrow
    elif is_masked(value):
        if value.dtype.kind in "biuf":
            return np.asarray(value.astype(np.float64).filled(np.nan))
        return np.where(np.ma.getmaskarray(value), np.array(None), as_objects(value.data))
    elif hasattr(value, "to_numpy"):
        levels = getattr(getattr(value, "dtype", None), "categories", None)
        has_times = hasattr(levels, "inferred_type") and levels.dtype.kind in "mM"  # type: ignore[union-attr]
        return np.asarray((value.astype(object) if has_times else value).to_numpy())
    array = np.asarray(value)
    if array.dtype.kind in "US" and isinstance(value, (list, tuple)):
        return np.array(value, dtype=object)  # or numbers and NaN beside text would become text
    return array


def declared_levels(column: Any) -> list[Any] | None:
    """A categorical column's levels in order, which may be none; None for any other column."""
    if (arrow := _arrow_behind(column)) is not None:
        if not hasattr(arrow.type, "index_type"):
            return None
        chunks = getattr(arrow, "chunks", [arrow])
        levels = (level for chunk in chunks for level in chunk.dictionary.drop_null().to_pylist())
        return list(dict.fromkeys(levels))
    dtype = getattr(column, "dtype", None)
    if type(dtype).__name__ == "Categorical":
        return []  # polars pools these levels between columns
    return None if not hasattr(dtype, "categories") else list(dtype.categories)  # type: ignore[union-attr]


def frame_like(frame: Any, values: Array, names: Sequence[Any] | None, index: Any) -> Any:
    """A Series or a DataFrame of the same library as the narwhals `frame`."""
    if frame is None or values.ndim > 2:
        return values
    names = list(range(values[:1].size) if names is None else names)
    if frame.implementation.is_pandas_like():
        library = frame.implementation.to_native_namespace()
        if values.ndim == 1:
            return library.Series(values, index=index, name=names[0], copy=False)
        result = library.DataFrame(values, index=index, columns=names, copy=False)
        return result.infer_objects() if values.dtype == object else result
    import narwhals as nw

    columns = {
        str(name): column.tolist() if column.dtype == object else column
        for name, column in zip(names, values.reshape(len(values), -1).T, strict=True)
    }
    result = nw.from_dict(columns, backend=frame.implementation)
    return (result[:, 0] if values.ndim == 1 else result).to_native()
