"""Gradients, and standard errors from the observed information."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Array
from .._compiled.model import CompiledModel
from .._data.arguments import prepare
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .._parts.probabilities import is_sparse


class ParameterCovariance(NamedTuple):
    """The covariance `matrix` of the free parameters, which `labels` names by path and position."""

    labels: list[str]
    matrix: Array


def _compile(model: AbstractHMM, *data: Any) -> CompiledModel:
    if not require_model(model)._parts.is_native:
        raise TypeError(
            "model must be built from built-in parts: "
            f"the Python hooks of this {type(model).__name__} do not show their parameters"
        )
    return model._compile(prepare(model, *data))


def _uncertainty(model: AbstractHMM, *data: Any) -> _core.Uncertainty:
    compiled = _compile(model, *data)
    return compiled.core.uncertainty(compiled.data)


def gradient(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> dict[str, Any]:
    """The exact gradient of the log-likelihood, by attribute path, from one forward-backward pass.

    Rows of probabilities count as normalised after any change, so every entry is zero at an
    interior optimum. For a full covariance it is the symmetric G with `dL = trace(G @ dS)`.
    Priors, `fixed` and `shared` play no role.
    """
    compiled = _compile(model, obs, controls, seq_ends, groups, history)
    statistics = compiled.core.expect(compiled.data)
    compiled.warn_of_gaps(statistics.has_gaps)
    return model._parts.by_path(compiled.core.gradient(statistics), add=True)


def standard_errors(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> dict[str, Any]:
    """Standard errors from the observed information, by attribute path.

    A parameter on a boundary, or one that the data does not identify, gets NaN. One that is fixed,
    or is a softmax's reference, gets 0. The model should be at a maximum of the likelihood.
    """
    found, parts = _uncertainty(model, obs, controls, seq_ends, groups, history), model._parts
    errors = parts.by_path(found.errors())
    if isinstance(errors.get("trans"), np.ndarray):
        errors["trans"][parts.trans._public() == 0] = np.nan
    return errors


def parameter_covariance(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> ParameterCovariance:
    """The inverse of the observed information, with a label for each free parameter.

    The last free probability of a row is not one of them, and neither is a shared copy.
    """
    found = _uncertainty(model, obs, controls, seq_ends, groups, history)
    rows: dict[int, str] = {}
    for path, table in model._parts.by_path(found.rows(), add=True).items():
        table = table.toarray() if is_sparse(table) else table
        for at in np.argwhere(table > 0):
            rows[int(table[tuple(at)]) - 1] = f"{path}{at.tolist() if len(at) else ''}"
    return ParameterCovariance(list(rows.values()), found.covariance()[np.ix_([*rows], [*rows])])
