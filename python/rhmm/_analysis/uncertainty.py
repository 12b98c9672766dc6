"""Gradients, standard errors, and the delta method."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .._compiled.model import CompiledModel
from .._data.arguments import prepare
from .._data.sequences import Sequences
from .._inference import require_built_in
from .._models.abstract import AbstractHMM
from .._parts.probabilities import is_sparse

Kind: TypeAlias = Literal["observed", "robust", "cluster"]
# Beyond these, summaries and plots leave out the standard errors.
MAX_WORK = 5e8
MAX_WITH_ERRORS = 600


class NoErrorsError(ValueError):
    """A fit cannot have standard errors, for the reason given."""


class Derived(NamedTuple):
    """A function of a fit's parameters, with its standard error and the ends of its interval."""

    estimate: Any
    std_err: Any
    low: Any
    high: Any


class ParameterCovariance(NamedTuple):
    """The covariance `matrix` of the free parameters, which `labels` names by path and position."""

    labels: list[str]
    matrix: Array


def read_kind(kind: Kind) -> Kind:
    _checks.one_of(kind, "kind", get_args(Kind))
    return kind


def _compile(model: AbstractHMM, *data: Any) -> CompiledModel:
    require_built_in(model)
    return model._compile(prepare(model, *data))


def _uncertainty(compiled: CompiledModel, kind: Kind) -> _core.Uncertainty:
    if read_kind(kind) == "cluster" and compiled.sequences.num_sequences < 2:
        raise ValueError(
            'kind="cluster" needs several sequences, and obs is one; '
            'pass groups, or use kind="robust"'
        )
    return _core.Uncertainty(compiled.core, compiled.data, kind)


def require_quick_errors(result: Any) -> None:
    count, num_rows = result.num_parameters or 0, getattr(result._source, "num_rows", 0)
    if count > MAX_WITH_ERRORS or max(count / 20, 1) * count * num_rows > MAX_WORK:
        raise NoErrorsError("they would take long at this size; call standard_errors")


def uncertainty_of_fit(result: Any, kind: Kind) -> _core.Uncertainty:
    if not result.model._parts.is_native:
        raise NoErrorsError("Python parts do not show their parameters")
    if not isinstance(result._source, Sequences):
        raise NoErrorsError("the fit's data is not in this process")
    found = _uncertainty(result.model._compile(result._source), kind)
    if not math.isclose(found.log_likelihood, result.log_likelihood, rel_tol=1e-7, abs_tol=1e-5):
        raise NoErrorsError("the data has been changed since the fit")
    return found


def derived(result: Any, function: Callable[[Any], Any], kind: Kind, level: float) -> Derived:
    if not callable(function):
        raise TypeError(f"function must be a function of a model, got {function!r}")
    if not 0 < _checks.nonnegative(level, "level") < 1:
        raise ValueError(f"level must be between 0 and 1, got {level}")
    found, model = uncertainty_of_fit(result, kind), result.model

    def numbers(values: Any) -> Array:
        values = values.toarray() if is_sparse(values) else values
        return _checks.floats(values, "the result of function", finite=False)

    estimate = numbers(function(model))
    errors = found.errors_of(
        lambda own: numbers(function(model._absorb(own))).ravel(), estimate.size
    )
    errors = errors.reshape(estimate.shape)
    margin = NormalDist().inv_cdf((1 + level) / 2) * errors
    return Derived(estimate[()], errors[()], estimate - margin, estimate + margin)


def gradient(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> dict[str, Any]:
    """The gradient of the log-likelihood, by attribute path, from one forward-backward pass.

    It is exact, unless missing lags are integrated out.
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
    kind: Kind = "observed",
) -> dict[str, Any]:
    """Standard errors, by attribute path. A prior's curvature adds to the data's.

    A parameter on a boundary, or one that the data does not identify, gets NaN. One that is fixed,
    or is a softmax's reference, gets 0. The model should be at a maximum.

    Args:
        kind: `"observed"` inverts the observed information. `"robust"` is the sandwich over each
            row's score given the rows before, and allows a wrong distribution of the noise.
            `"cluster"` is the sandwich over the sequences' scores, and allows any dependence
            within one. It needs dozens of them: neither sandwich has a small-sample factor.
    """
    found = _uncertainty(_compile(model, obs, controls, seq_ends, groups, history), kind)
    parts = model._parts
    errors = parts.by_path(found.errors())
    if isinstance(errors.get("trans"), np.ndarray):
        errors["trans"][np.isin(parts.trans._public(), (0, 1))] = np.nan
    return errors


def parameter_covariance(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    kind: Kind = "observed",
) -> ParameterCovariance:
    """The covariance behind `standard_errors`, with a label for each free parameter.

    The last free probability of a row is not one of them, and neither is a shared copy.
    """
    found = _uncertainty(_compile(model, obs, controls, seq_ends, groups, history), kind)
    rows: dict[int, str] = {}
    for path, table in model._parts.by_path(found.rows(), add=True).items():
        table = table.toarray() if is_sparse(table) else table
        for at in np.argwhere(table > 0):
            rows[int(table[tuple(at)]) - 1] = f"{path}{at.tolist() if len(at) else ''}"
    return ParameterCovariance(list(rows.values()), found.covariance()[np.ix_([*rows], [*rows])])
