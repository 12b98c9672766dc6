"""Reading the data arguments of a call."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._checks import MAX_COUNT, Array, floats, require_all, require_shape
from .boundaries import checked_ends, group_rows, require_same_index, require_same_rows
from .layout import Layout
from .sequences import Sequences
from .tables import Names, Table, is_list_of_sequences, read_array, read_table


class Reader(Protocol):
    """What a model says about the data that it expects."""

    @property
    def num_lags(self) -> int: ...
    @property
    def obs_columns(self) -> Names: ...
    @property
    def control_columns(self) -> Names: ...


class Wanted(NamedTuple):
    """A `Reader` for when there is no model yet."""

    num_lags: int = 0
    obs_columns: Names = None
    control_columns: Names = None


def read_history(
    history: Any, num_sequences: int, num_lags: int, width: int | None, names: Names
) -> Array | None:
    if history is None:
        return None
    if is_list_of_sequences(history):
        history = [read_array(item, "history", names)[0] for item in history]
    array = floats(read_array(history, "history", names)[0], "history", finite=False)
    if num_lags == 0:
        if array.size:
            raise ValueError(
                f"history must be None for a model with no lags, got shape {array.shape}"
            )
        return None
    width = width or (array.shape[-1] if array.ndim > 1 else 1)
    scalar = [(num_lags,), (num_sequences, num_lags)] if width == 1 else []
    require_shape(array, "history", (num_lags, width), (num_sequences, num_lags, width), *scalar)
    require_all(~np.isinf(array), array, "history", "finite, or NaN for missing")
    return np.broadcast_to(array.reshape(-1, num_lags, width), (num_sequences, num_lags, width))


def lay_out(table: Table, seq_ends: Any = None, groups: Any = None) -> Layout:
    if table.ends is not None:
        if seq_ends is not None or groups is not None:
            raise ValueError(
                "seq_ends and groups split one array, "
                f"but {table.argument} is already several sequences"
            )
        layout = Layout(table.kind, table.ends)
    elif groups is not None:
        if seq_ends is not None:
            raise ValueError("pass seq_ends or groups, not both")
        ends, labels, order = group_rows(groups, len(table.blocks[0]))
        if table.frames:
            require_same_index(groups, table.frames[0].to_native(), "groups", table.argument)
        layout = Layout("single", ends)
        layout.labels, layout.order = labels, order
    else:
        num_rows = len(table.blocks[0])
        ends = (
            np.array([num_rows], np.int64) if seq_ends is None else checked_ends(seq_ends, num_rows)
        )
        layout = Layout("single", ends)
    layout.frames = table.frames
    return layout


def prepare(
    reader: Reader,
    obs: Any,
    controls: Any,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> Sequences:
    """Check the data arguments that every algorithm takes."""
    outputs, inputs = read_table(obs, "obs", reader.obs_columns), None
    layout = lay_out(outputs, seq_ends, groups)
    layout.obs_names = outputs.names or reader.obs_columns
    if controls is not None:
        inputs = read_table(
            controls, "controls", reader.control_columns, batched=outputs.kind != "single"
        )
        require_same_rows(inputs, outputs)
        layout.control_names = inputs.names or reader.control_columns
    if layout.order is not None:
        outputs = outputs.with_blocks([outputs.blocks[0].take(layout.order, 0)])
        inputs = inputs and inputs.with_blocks([inputs.blocks[0].take(layout.order, 0)])
    if history is not None:
        history = read_history(
            history, len(layout.ends), reader.num_lags, outputs.width, layout.obs_names
        )
    return Sequences(layout, outputs, inputs, history)


def prepare_unobserved(
    reader: Reader,
    num_steps: int | None,
    controls: Any,
    argument: str = "controls",
    *,
    batched: bool = False,
) -> Sequences:
    """Steps that have no outputs yet. The controls set the layout, if there are any."""
    if controls is None:
        if (num_steps or 0) > MAX_COUNT:
            raise MemoryError(f"{num_steps} steps cannot fit in memory")
        return Sequences(Layout("single", np.array([num_steps], np.int64)), None, None, None)
    inputs = read_table(controls, argument, reader.control_columns, batched=batched)
    layout = lay_out(inputs)
    layout.obs_names = reader.obs_columns
    layout.control_names = inputs.names or reader.control_columns
    lengths = np.diff(layout.ends, prepend=0)
    if num_steps is not None and (lengths != num_steps).any():
        raise ValueError(
            f"{argument} must have a row for each of the {num_steps} steps, "
            f"got {lengths[lengths != num_steps][0]}"
        )
    return Sequences(layout, None, inputs, None)
