"""Gradients, and standard errors from the observed information."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from .. import _core
from .._checks import Array
from .._data.arguments import prepare
from .._data.sequences import Sequences
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .._models.bound import EVERYTHING
from .._models.hmm import HMM
from .directions import Directions

MAX_PARAMETERS = 5000
# Scaled to a unit diagonal, the information is good to about this.
FLAT = 1e-7


class ParameterCovariance(NamedTuple):
    """The covariance `matrix` of the free parameters, which `labels` names by path and position."""

    labels: list[str]
    matrix: Array


def _require_built_in(model: AbstractHMM) -> HMM:
    if isinstance(require_model(model), HMM) and model._is_native:
        return cast(HMM, model)
    raise TypeError(
        "model must be built from built-in parts: "
        f"the Python hooks of this {type(model).__name__} do not show their parameters"
    )


def _skip_absent_start(model: HMM, flats: list[Array]) -> Iterator[Array]:
    return iter(flats if model._init else flats[1:])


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
    hmm = _require_built_in(model)
    bound = hmm._bind(prepare(hmm, obs, controls, seq_ends, groups, history))
    statistics = bound.core.smooth(bound.data, EVERYTHING)
    bound.warn_of_gaps(statistics.has_gaps)
    flats = _skip_absent_start(hmm, bound.core.gradient(statistics))
    return hmm._paths([component._unpack(flats, add=True) for component in hmm._components()])


class Uncertainty:
    """The covariance of all parameters, which lie end to end in the order of the components."""

    def __init__(self, model: HMM, sequences: Sequences) -> None:
        if (model.num_parameters or 0) > MAX_PARAMETERS:
            raise ValueError(
                f"standard errors are limited to {MAX_PARAMETERS} free parameters, "
                f"and the model has {model.num_parameters}"
            )
        bound = model._bind(sequences)
        statistics = bound.core.smooth(bound.data, EVERYTHING).with_scales(bound.data.scales())
        self.model, self.log_likelihood = model, statistics.log_likelihood
        self.directions = directions = Directions(model, bound, statistics)
        count = len(directions.moves)
        information = np.reshape(
            bound.core.information(bound.data, directions.nudges()), (count, count)
        )
        self._root, unknown = _core.inverse_root(information, FLAT)
        self._loadings = directions.moves.T @ self._root
        # A parameter is unknown if it moves, by more than noise, along a direction that is flat.
        scales = np.sqrt(np.abs(np.nan_to_num(np.diagonal(information))))
        reach = np.linalg.norm(directions.moves.T / np.where(scales > 0, scales, 1.0), axis=1)
        self.unidentified = np.linalg.norm(directions.moves.T @ unknown, axis=1) > 1e-3 * reach
        self.on_boundary = directions.on_boundary

    def errors(self) -> list[dict[str, Array]]:
        """For each component, like its arrays."""
        errors = np.linalg.norm(self._loadings, axis=1)
        return self.directions.split(np.where(self.unidentified | self.on_boundary, np.nan, errors))

    def covariance(self) -> ParameterCovariance:
        labels, free = self.directions.free_parameters()
        loadings = np.where(
            (self.unidentified | self.on_boundary)[free, None], np.nan, self._loadings[free]
        )
        return ParameterCovariance(labels, loadings @ loadings.T)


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
    hmm = _require_built_in(model)
    errors = hmm._paths(
        Uncertainty(hmm, prepare(hmm, obs, controls, seq_ends, groups, history)).errors()
    )
    if isinstance(errors.get("trans"), np.ndarray):
        errors["trans"][hmm.trans == 0] = np.nan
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
    hmm = _require_built_in(model)
    return Uncertainty(hmm, prepare(hmm, obs, controls, seq_ends, groups, history)).covariance()
