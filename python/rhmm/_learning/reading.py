"""Reading the data of a fit that has no model yet."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _checks
from .._checks import Array
from .._data.arguments import Wanted
from .._data.cluster import Cluster, read_source
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences, Shape
from .._data.survey import MAX_WIDTH, Roles
from .._data.tables import Table, is_list_of_sequences
from .._models.abstract import AbstractHMM
from .._parts.part import column_list
from .template import Description, control_positions, require_sound


def refuse_slips(obs: Any, source: Sequences | Cluster) -> None:
    """Two layouts that are legal, but far more often a mistake."""
    width = source.shape.num_outputs or 0
    if width > source.num_rows:
        raise ValueError(
            f"obs has {width} outputs but only {source.num_rows} rows. Rows are steps: "
            "if it is transposed, pass obs.T; "
            "if each row is a sequence, pass obs[..., None]; if the shape is meant, pass a guess"
        )
    if (
        is_list_of_sequences(obs)
        and np.ndim(obs[0]) == 1
        and len(obs) > len(obs[0])
        and len(set(map(len, obs))) == 1
    ):
        raise ValueError(
            f"obs is a list of {len(obs)} arrays of {len(obs[0])} numbers. "
            "If they are the rows of one sequence, "
            "pass np.stack(obs); if they are short sequences, pass np.stack(obs)[..., None]"
        )


def _has_values(table: Table | None) -> Array:
    """For each column. Most show a value in the first row, and need no more reading."""
    blocks = [] if table is None else table.blocks
    found = np.zeros(0 if table is None else table.width, bool)
    for block in (*(block[:1] for block in blocks[:1]), *blocks):
        if not found.all():
            found |= block.dtype.kind != "f" or ~np.isnan(block).all(0)
    return found


def _columns_with_values(sequences: Sequences) -> Array:
    return np.concatenate([_has_values(sequences.obs), _has_values(sequences.controls)])


def refuse_empty_columns(description: Description, source: Sequences | Cluster) -> None:
    """With no guess, nothing could say what such a column's parameters are."""
    has_values = np.any(source.map(_columns_with_values), axis=0)
    shape: Shape = source.shape
    width = shape.num_outputs or 0
    read = {column for own in control_positions(description, source) for column in own}
    for column in np.flatnonzero(~has_values).tolist():
        if column < width or column - width in read:
            argument, names = (
                ("obs", source.obs_names) if column < width else ("controls", shape.control_names)
            )
            name = Columns(names).name(column if column < width else column - width)
            raise ValueError(f"{argument} has no values to fit in column {name!r}; drop it")


def read_fit_data(
    model: AbstractHMM | Description,
    obs: Any,
    controls: Any,
    seq_ends: Any,
    groups: Any,
    history: Any,
) -> Sequences | Cluster:
    if isinstance(model, AbstractHMM):
        return read_source(model, obs, controls, seq_ends, groups, history)
    # A frame's other columns need not hold numbers if the ones to read are all named.
    wanted = None
    if model.emission_columns is not None and not isinstance(controls, np.ndarray):
        named = sum(
            map(
                column_list,
                (model.emission_columns, model.transition_columns, model.initial_columns),
            ),
            (),
        )
        if named and all(isinstance(column, str) for column in named):
            wanted = tuple(dict.fromkeys(named))
    num_lags = _checks.whole_number(model.num_lags, "num_lags", 0, MAX_WIDTH)
    is_symbols = np.equal(np.array(column_list(model.family), object), "categorical").tolist()
    roles = Roles(
        is_symbols[0] if isinstance(model.family, str) else tuple(is_symbols), bool(model.intercept)
    )
    reader = Wanted(num_lags, Schema(controls=Columns(wanted)))
    source = read_source(reader, obs, controls, seq_ends, groups, history, roles)
    refuse_slips(obs, source)
    require_sound(model, source)
    refuse_empty_columns(model, source)
    return source
