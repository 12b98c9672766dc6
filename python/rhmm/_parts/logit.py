"""Transitions that controls and lagged outputs drive."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._checks import Array
from .._data.sequences import Shape
from .constraints import Constraint, mask_of
from .regression import Regression, softmax_biases


class LogitTransitions(Regression):
    """Row i of the move into step t is `softmax(biases[i] + control_weights[i] @ u[t] + ...)`.

    Adding a number to all destinations changes nothing, so fitting leaves the first possible
    destination's coefficients as they are; under a ridge, only its bias.

    Args:
        biases: `(K, K)`. A bias of `-inf` is a structural zero.
        control_weights: `(K, K, M)`, or `(K, M)` to depend on the destination alone.
        lag_weights: `(K, K, D*L)`, oldest lag first. A missing lag adds nothing.
        columns: The control columns to read, by position or name. All by default.
        fixed: Parameters that fitting leaves alone: names, or a dict from name to mask.
        shared: Parameters that fitting keeps equal across origins, given likewise.
        prior: A ridge strength on the weights.
    """

    _is_softmax = True

    def __init__(
        self,
        biases: ArrayLike,
        control_weights: ArrayLike | None = None,
        lag_weights: ArrayLike | None = None,
        *,
        columns: Any = None,
        fixed: Constraint = (),
        shared: Constraint = (),
        prior: float | None = None,
    ) -> None:
        size = len(softmax_biases(biases, ("K", "K")))
        self._set_coefficients(
            softmax_biases(biases, (size, size)),
            control_weights,
            lag_weights,
            columns,
            ((size, "M"),),
        )
        shared_names = [shared] if isinstance(shared, str) else shared
        if self._by_destination and "control_weights" in shared_names:
            raise ValueError(
                "shared names 'control_weights', but (K, "
                "M) weights are the same for every origin already"
            )
        self._set_constraints(fixed, shared, prior)

    @property
    def _by_destination(self) -> bool:
        return self.control_weights is not None and self.control_weights.ndim == 2

    def _pack(self, arrays: dict[str, Array]) -> list[Array]:
        if self._by_destination:
            arrays = {
                **arrays,
                "control_weights": np.repeat(arrays["control_weights"][None], self.num_states, 0),
            }
        return super()._pack(arrays)

    def _masks(self, name: str, shape: tuple[int, ...]) -> tuple[Array, Array]:
        if name == "control_weights" and self._by_destination:
            return mask_of(self.fixed, name, shape), np.zeros(shape, dtype=bool)
        return super()._masks(name, shape)

    def _reorder(self, name: str, array: Array, order: Array) -> Array:
        if name == "control_weights" and self._by_destination:
            return array[order]
        return array[order][:, order]

    def _rebased(self) -> LogitTransitions:
        """The same transitions, with zeros for the first destination."""
        return self._replace(
            **{name: array - array[:, :1] for name, array in self._arrays().items()}
        )

    def _num_lags(self, num_outputs: int) -> int:
        if self._num_lagged % num_outputs:
            raise ValueError(
                f"trans.lag_weights must have a multiple of D = {num_outputs} columns, "
                f"got {self._num_lagged}"
            )
        return self._num_lagged // num_outputs

    def _compile(self, shape: Shape | None, num_outputs: int) -> _core.Transitions:
        outputs = (0, num_outputs if self._num_lagged else 0)
        return _core.Transitions.logit(self._compile_regression(shape, outputs)[0])
