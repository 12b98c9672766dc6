"""The probabilities of a chain that reads regressors, as the core works them out."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._checks import Array
from .._data.arguments import prepare_unobserved
from .._data.frames import values_of
from .._data.rows import named_row
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._data.tables import Table, is_list_of_sequences
from .._parts.part import Context, Part
from .._parts.probabilities import StationaryStart, even_start
from .model import ModelParts


def _read_controls(reader: Part, schema: Schema, controls: Any) -> tuple[Sequences, bool]:
    """One row of controls or many, and whether they are many."""
    count = reader._size("control")
    controls, names = controls if count else None, schema.controls.names
    own = tuple(column for column in reader.columns or () if isinstance(column, str))
    row = named_row(controls, "controls", names or own)
    if row is not controls:
        is_row, names = True, names or own
    elif controls is None or is_list_of_sequences(controls):
        is_row = False
    else:
        width = len(schema.controls.labels) or count
        is_row = np.ndim(row) <= (width > 1 or np.size(row) == len(names or ()) > 1)
    are_many = controls is not None and not is_row
    rows = values_of(row).reshape(1, -1) if is_row else controls
    named, num_steps = schema.named(None, names), None if are_many else 1
    return prepare_unobserved(named, num_steps, rows, reads_times=False), are_many


def _chain(parts: ModelParts, sequences: Sequences) -> tuple[_core.Model, _core.Data]:
    """With no emissions. Lags that `sequences` lacks are missing."""
    size, width = parts.emissions.num_states, parts.num_lagged_outputs
    context = Context(sequences.shape, size)
    own: list[Any] = [part._compile(place, context) for place, part in parts.places()[:2]]
    if sequences.obs is None and width:
        sequences.obs = Table("obs", [np.full((sequences.num_rows, width), np.nan)])
    core = _core.Model(size, own[0], own[1], _core.Part("precomputed", {}))
    return core, sequences.core(obs=width > 0, controls=core.reads_controls)


def initial_probabilities(parts: ModelParts, schema: Schema, controls: Any) -> Array:
    is_stationary = isinstance(parts.init, StationaryStart)
    reader = parts.trans if is_stationary else parts.init
    sequences, are_many = _read_controls(reader, schema, controls)
    if are_many:
        sequences = prepare_unobserved(schema, None, controls)
    if sequences.num_sequences > 1:
        raise ValueError(f"controls must be one sequence, got {sequences.num_sequences}")
    if not is_stationary:
        parts = ModelParts(parts.init, parts.emissions._alone.trans, parts.emissions)
    core, data = _chain(parts, sequences)
    return np.asarray(core.initial_probabilities(data)[0])


def transition_matrices(
    parts: ModelParts, schema: Schema, controls: Any, sequences: Sequences | None
) -> Any:
    """From `sequences`, or else from `controls` alone."""
    varies = parts.trans._size("control") + parts.trans._size("lag") > 0
    if sequences is None:
        sequences, varies = _read_controls(parts.trans, schema, controls)
    parts = ModelParts(even_start(parts.emissions.num_states), parts.trans, parts.emissions)
    core, data = _chain(parts, sequences)
    logs = core.log_transitions(data)
    matrices = np.ascontiguousarray(np.exp(logs, out=logs).swapaxes(0, 1))
    return sequences.layout.restore(matrices) if varies else matrices[0]
