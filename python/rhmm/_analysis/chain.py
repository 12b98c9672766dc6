"""Facts about the hidden chain and its paths."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .._data.tables import is_list_of_sequences, named_row, read_array
from .._inference import require_model
from .._models import hooks
from .._models.abstract import AbstractHMM
from .._parts.logit import LogitTransitions
from .._parts.probabilities import is_sparse


def _matrix(model: AbstractHMM, controls: Any) -> Array:
    trans = getattr(require_model(model), "_trans", None)
    if isinstance(trans, LogitTransitions) and (
        trans._num_lagged or (trans._num_controls and controls is None)
    ):
        raise ValueError(
            "the transitions vary with the data, so the chain has no one matrix; "
            "where only controls drive it, pass one row of controls"
        )
    controls = named_row(controls, "controls", model.control_columns)
    is_block = controls is None or np.ndim(controls) == 2
    if is_block and controls is not None and len(controls) != 1:
        raise ValueError(f"controls must be one row, got {len(controls)}")
    # Where `LogitTransitions` names its own columns, it needs to see the names.
    has_names = hasattr(controls, "keys") or hasattr(controls, "columns")
    if controls is not None and not (isinstance(trans, LogitTransitions) and has_names):
        rows = read_array(controls, "controls", model.control_columns)[0]
        block = rows if is_block else rows[None]
        controls = block if model.vectorized else block[0]
    matrix = hooks.call(model.transition_matrix, controls)
    matrix = np.asarray(matrix.toarray() if is_sparse(matrix) else matrix, dtype=float)
    matrix = matrix[0] if matrix.shape[:-2] == (1,) else matrix
    return _checks.probabilities(matrix, "transition_matrix()", matrix.shape[-1:] * 2)


def stationary_distribution(model: AbstractHMM, controls: Any = None) -> Array:
    """`(K,)`, the long-run share of each state. `controls` is one row, if transitions read any."""
    return _core.stationary_distribution(_matrix(model, controls))


def expected_durations(model: AbstractHMM, controls: Any = None) -> Array:
    """`(K,)`, the mean number of steps that a visit lasts. It is `inf` for a state never left."""
    matrix = _matrix(model, controls)
    with np.errstate(divide="ignore"):
        return np.asarray(1 / matrix.sum(1, where=~np.eye(len(matrix), dtype=bool)))


class Segments(NamedTuple):
    """The runs of a path: each one's state, first position, and the position after its last."""

    states: Array
    starts: Array
    ends: Array


def segments(states: Any) -> Any:
    """The runs of equal states in a `(T,)` path. A batch or a list of paths gives a list."""
    if is_list_of_sequences(states):
        return [segments(path) for path in states]
    path = read_array(states, "states")[0]
    if path.ndim == 2:
        return segments(path[:, 0]) if path.shape[1] == 1 else [segments(row) for row in path]
    _checks.require_shape(path, "states", ("T",), (0,))
    if path.dtype.kind == "f":
        _checks.require_all(path == np.round(path), path, "states", "a whole number")
    bounds = np.flatnonzero(
        np.concatenate([[len(path) > 0], path[1:] != path[:-1], [len(path) > 0]])
    )
    return Segments(path[bounds[:-1]], bounds[:-1], bounds[1:])
