"""Facts about the hidden chain and its paths."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _checks, _core
from .._adapters import hooks
from .._checks import Array
from .._data.arguments import lay_out
from .._data.boundaries import split_off_groups
from .._data.frames import as_frame, frame_like, index_of
from .._data.rows import named_row
from .._data.tables import Table, is_list_of_sequences, is_record, read_array
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .._parts.probabilities import TransitionMatrix, is_sparse


def _read_controls(model: AbstractHMM, controls: Any) -> Any:
    """One row or many, as `transition_matrix` takes them."""
    num_read = model._parts.trans._size("control")
    controls = named_row(controls, "controls", model.control_columns)
    # Where `LogitTransitions` names its own columns, it needs to see the names.
    has_names = hasattr(controls, "keys") or hasattr(controls, "columns") or is_record(controls)
    if controls is None or model._schema.is_coded or (num_read and has_names):
        return controls
    rows = read_array(controls, "controls", model._schema.controls)[0]
    reads_one = num_read == 1 and model._parts.trans.columns is None
    is_column = rows.ndim == 1 and (reads_one or len(model.control_columns or ()) == 1)
    return rows[:, None] if is_column else rows if rows.ndim == 2 else rows[None]


def _matrices(model: AbstractHMM, controls: Any) -> tuple[Any, int]:
    """One matrix, dense or sparse, or one for each row; and the number of rows."""
    trans = require_model(model)._parts.trans
    if trans._size("lag") or (trans._size("control") and controls is None):
        raise ValueError(
            "the transitions vary with the data, so the chain has no one matrix; "
            "where only controls drive it, pass one row of controls or many"
        )
    rows = _read_controls(model, controls)
    if rows is None or model.vectorized:
        matrices = hooks.call(model.transition_matrix, rows)
    else:
        matrices = [hooks.call(model.transition_matrix, row) for row in rows]
        matrices = matrices[0] if len(matrices) == 1 else matrices
    if not is_sparse(matrices):
        matrices = np.asarray(matrices, dtype=float)
        matrices = matrices[0] if matrices.shape[:-2] == (1,) else matrices
    return matrices, len(matrices) if matrices.ndim == 3 else len(rows) if np.ndim(rows) == 2 else 1


def _for_each_row(values: Array, count: int, controls: Any) -> Any:
    if count == 1:
        return values
    frame = as_frame(controls)
    values = np.broadcast_to(values, (count, values.shape[-1])).copy()
    return frame_like(frame, values, None, index_of(frame))


def _checked(matrices: Array) -> Array:
    return _checks.probabilities(matrices, "trans", ("n", *[matrices.shape[-1]] * 2))


def stationary_distribution(model: AbstractHMM, controls: Any = None) -> Any:
    """`(K,)`, the long-run share of each state, if the controls stayed at one row.

    Several rows of `controls` give `(n, K)`, as a frame if they are one.
    """
    matrices, count = _matrices(model, controls)
    if matrices.ndim == 3:
        return _for_each_row(_core.stationary_distributions(_checked(matrices)), count, controls)
    shares = _core.stationary_distribution(TransitionMatrix(matrices)._part.parameters[0])
    return _for_each_row(shares, count, controls)


def expected_durations(model: AbstractHMM, controls: Any = None) -> Any:
    """`(K,)`, the mean number of steps that a visit lasts. It is `inf` for a state never left.

    `controls` is as for `stationary_distribution`.
    """
    matrices, count = _matrices(model, controls)
    if matrices.ndim == 3:
        leaving = (_checked(matrices) * (1 - np.eye(matrices.shape[-1]))).sum(-1)
    else:
        matrix = TransitionMatrix(matrices)._part.parameters[0]
        origins, destinations = np.divmod(matrix.places, matrix.shape[1])
        leaving = np.bincount(origins, matrix.values * (origins != destinations))
    with np.errstate(divide="ignore"):
        return _for_each_row(1 / leaving, count, controls)


class _Runs(NamedTuple):
    states: Array
    starts: Array
    ends: Array


class Segments(_Runs):
    """The runs of a path, as the named tuple `(states, starts, ends)`.

    Positions count a sequence's rows in time order, and an end is the position after a run's last.

    Attributes:
        start_times: The time of each run's first row, if the path was dated.
        end_times: The time of its last row.
        label: The path's group, if there were groups.
    """

    start_times: Any = None
    end_times: Any = None
    label: Any = None


def _runs(path: Array) -> Segments:
    has_rows = len(path) > 0
    bounds = np.flatnonzero(np.concatenate([[has_rows], path[1:] != path[:-1], [has_rows]]))
    return Segments(path[bounds[:-1]], bounds[:-1], bounds[1:])


def segments(states: Any, *, seq_ends: Any = None, groups: Any = None) -> Any:
    """The runs of equal states in a `(T,)` path.

    A batch or a list of paths gives a list, and so do `seq_ends`, `groups` and a panel's index.
    """
    if isinstance(states, tuple) and hasattr(states, "states"):
        raise TypeError(f"states must be a path, got {type(states).__name__}; pass its .states")
    states, _, groups = split_off_groups(states, None, groups)
    is_split = seq_ends is not None or groups is not None
    if is_list_of_sequences(states) and not is_split:
        return [segments(path) for path in states]
    path, _, frame = read_array(states, "states")
    if path.ndim == 2 and path.shape[1] > 1 and frame is None:
        return [segments(row, seq_ends=seq_ends, groups=groups) for row in path]
    _checks.require_shape(path, "states", ("T",), ("T", 1), (0,))
    if not len(path := path.reshape(-1)):
        return _runs(path)
    if path.dtype.kind == "f":
        _checks.require_all(path == np.round(path), path, "states", "a whole number")
    table = Table("states", [path], frames=None if frame is None else [frame])
    layout = lay_out(table, seq_ends, groups, table, fill=False)
    results = [_runs(own) for own in np.split(layout.to_steps(table).blocks[0], layout.ends[:-1])]
    for sequence, runs in enumerate(results):
        if layout.times:
            times = layout.own_index(sequence)
            runs.start_times, runs.end_times = times[runs.starts], times[runs.ends - 1]
        if layout.labels is not None:
            runs.label = layout.labels[sequence]
    return results[0] if layout.is_one_sequence and not is_split else results
