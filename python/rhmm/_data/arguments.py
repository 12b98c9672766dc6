"""Reading the data arguments of a call."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._checks import MAX_COUNT, Array, floats, require_all, require_shape
from .boundaries import (
    checked_ends,
    group_rows,
    require_same_index,
    require_same_rows,
    split_off_groups,
)
from .frames import as_frame, index_of
from .future import place_after
from .layout import Layout
from .rows import named_row
from .schema import NO_SCHEMA, Columns, Schema
from .sequences import Sequences
from .tables import Table, is_list_of_sequences, is_plain_sequence, read_array, read_table
from .times import follow_times, panel_groups, time_levels


class Reader(Protocol):
    """What a model says about the data that it expects."""

    @property
    def num_lags(self) -> int: ...
    @property
    def _schema(self) -> Schema: ...


class Wanted(NamedTuple):
    """A `Reader` for when there is no model at hand."""

    num_lags: int = 0
    schema: Schema = NO_SCHEMA

    @property
    def _schema(self) -> Schema:
        return self.schema


def oldest_first(history: Any, wanted: Columns) -> Array:
    if (row := named_row(history, "history", wanted.names)) is not history:
        history = [row]
    array, _, frame = read_array(history, "history", wanted)
    if not time_levels(index_of(frame)) or not len(array):
        return array
    layout = Layout("single", np.array([len(array)]))
    follow_times(layout, [frame], "history", fill=False)
    return array if layout.order is None else array[layout.order]


def read_history(
    history: Any, num_sequences: int, num_lags: int, width: int | None, wanted: Columns
) -> Array | None:
    if history is None:
        return None
    if is_list_of_sequences(history):
        history = [oldest_first(item, wanted) for item in history]
    else:
        history = oldest_first(history, wanted)
    array = floats(history, "history", finite=False)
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


def _split(table: Table, seq_ends: Any, groups: Any) -> Layout:
    if table.ends is not None:
        if seq_ends is not None or groups is not None:
            raise ValueError(
                "seq_ends and groups split one array, "
                f"but {table.argument} is already several sequences"
            )
        return Layout(table.kind, table.ends)
    num_rows = len(table.blocks[0])
    if groups is None:
        ends = (
            np.array([num_rows], np.int64) if seq_ends is None else checked_ends(seq_ends, num_rows)
        )
        return Layout("single", ends)
    if seq_ends is not None:
        raise ValueError("pass seq_ends or groups, not both")
    ends, labels, order = group_rows(groups, num_rows)
    if table.frames:
        own, other = index_of(as_frame(groups)), index_of(table.frames[0])
        require_same_index(own, other, "groups", table.argument)
    layout = Layout("single", ends)
    layout.labels, layout.order = labels, order
    return layout


def lay_out(
    table: Table, seq_ends: Any, groups: Any, dated: Table | None, *, fill: bool = True
) -> Layout:
    """Split a table into sequences. The index of `dated` orders them, and may group them."""
    frames = dated and dated.frames
    if dated and frames and table.ends is None and seq_ends is None and groups is None:
        groups = panel_groups(index_of(frames[0]), dated.argument)
    layout = _split(table, seq_ends, groups)
    layout.frames = table.frames
    if dated and frames:
        follow_times(layout, frames, dated.argument, fill=fill)
    return layout


def _has_index(table: Table | None) -> bool:
    return any(index_of(frame) is not None for frame in (table and table.frames) or ())


@lru_cache(256)
def _lone_end(length: int) -> Array:
    ends = np.array([length], np.int64)
    ends.flags.writeable = False
    return ends


def prepare(
    reader: Reader,
    obs: Any,
    controls: Any,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    *,
    reads_times: bool = True,
) -> Sequences:
    """Check the data arguments that every algorithm takes."""
    schema, inputs = reader._schema, None
    is_alone = seq_ends is None and groups is None and history is None
    if is_alone and is_plain_sequence(obs, schema.obs):
        # On a few hundred rows, the general path would be a tenth of the call.
        if is_plain_sequence(controls, schema.controls) and len(controls) == len(obs):
            inputs = Table("controls", [controls])
        if inputs or controls is None:
            layout = Layout("single", _lone_end(len(obs)), schema)
            return Sequences(layout, Table("obs", [obs]), inputs, None)
    if groups is not None:
        obs, controls, groups = split_off_groups(obs, controls, groups)
    if controls is None:
        dated = outputs = read_table(obs, "obs", schema.obs)
    else:
        # A batch of controls shows that (B, T) is a batch of scalar outputs.
        is_batch = (
            getattr(controls, "ndim", 0) == 3 and getattr(obs, "shape", 0) == controls.shape[:2]
        )
        dated = outputs = read_table(obs, "obs", schema.obs, batched=is_batch)
        inputs = read_table(controls, "controls", schema.controls, batched=outputs.kind != "single")
        require_same_rows(inputs, outputs)
        if inputs.frames and not _has_index(outputs):
            dated = inputs
    if outputs.frames or dated.frames:
        layout = lay_out(outputs, seq_ends, groups, dated if reads_times else None)
        layout.schema = schema.named(outputs.names, inputs.names if inputs else None)
    else:
        layout = _split(outputs, seq_ends, groups)
        layout.schema = schema
    if layout.order is not None:
        outputs, inputs = layout.to_steps(outputs, np.nan), inputs and layout.to_steps(inputs)
    if history is not None:
        history = read_history(
            history, len(layout.ends), reader.num_lags, outputs.width, layout.schema.obs
        )
    return Sequences(layout, outputs, inputs, history)


def prepare_unobserved(
    schema: Schema,
    num_steps: int | None,
    controls: Any,
    argument: str = "controls",
    *,
    reads_times: bool = True,
) -> Sequences:
    """Steps that have no outputs yet. The controls set the layout, if there are any."""
    if controls is None:
        if (num_steps or 0) > MAX_COUNT:
            raise MemoryError(f"{num_steps} steps cannot fit in memory")
        return Sequences(
            Layout("single", np.array([num_steps], np.int64), schema), None, None, None
        )
    inputs = read_table(controls, argument, schema.controls)
    layout = lay_out(inputs, None, None, inputs if reads_times else None)
    return _unobserved(layout, schema, inputs, num_steps)


def prepare_future(schema: Schema, num_steps: int, controls: Any, past: Any) -> Sequences:
    """The steps of one sequence that follow the `past` times, which may be None."""
    if controls is None or past is None:
        return prepare_unobserved(schema, num_steps, controls, "future_controls", reads_times=False)
    inputs = read_table(controls, "future_controls", schema.controls)
    layout = lay_out(inputs, None, None, None)
    follow_times(layout, inputs.frames or [], inputs.argument, fill=False)
    place_after(past, layout)
    return _unobserved(layout, schema, inputs, num_steps)


def _unobserved(layout: Layout, schema: Schema, inputs: Table, num_rows: int | None) -> Sequences:
    layout.schema = schema.named(None, inputs.names)
    lengths = np.diff(layout.row_ends, prepend=0)
    if num_rows is not None and (lengths != num_rows).any():
        raise ValueError(
            f"{inputs.argument} must have a row for each of the {num_rows} steps, "
            f"got {lengths[lengths != num_rows][0]}"
        )
    return Sequences(layout, None, layout.to_steps(inputs), None)
