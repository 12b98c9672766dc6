"""Transitions and initial distributions that are a softmax in the regressors."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._checks import Array
from .constraints import Constraint
from .frozen import saved
from .part import Initial, Transitions


@saved
class LogitTransitions(Transitions):
    """From state i, step t has `softmax(biases[i] + control_weights[i] @ u[t] + ...)`.

    Adding a number to all destinations changes nothing, so fitting leaves the first possible
    destination's coefficients as they are; under a ridge, only its bias.

    Args:
        biases: `(K, K)`. A bias of `-inf` is a structural zero.
        control_weights: `(K, K, M)`, or `(K, M)` to depend on the destination alone.
        lag_weights: `(K, K, D*L)`, oldest lag first. A missing lag of a Gaussian or Student's t
            output is read as its filtered mean, and any other adds nothing.
        columns: The control columns to read, by position or name. All by default.
        fixed: Parameters that fitting leaves alone: names, or a dict from name to mask.
        shared: Parameters that fitting keeps equal across origins, given likewise.
        prior: A ridge strength on the weights.
    """

    _kind = "logit"

    biases: Array
    control_weights: Array | None
    lag_weights: Array | None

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
        arrays = dict(biases=biases, control_weights=control_weights, lag_weights=lag_weights)
        self._define(arrays, columns=columns, fixed=fixed, shared=shared, prior=prior)


@saved
class LogitInitial(Initial):
    """A sequence starts from `softmax(biases + control_weights @ u[0])`.

    Args:
        biases: `(K,)`. A bias of `-inf` is a structural zero.
        control_weights: `(K, M)`.
        **options: `columns`, `fixed` and `prior`, as for `LogitTransitions`.
    """

    _kind = "logit_initial"

    biases: Array
    control_weights: Array | None

    def __init__(
        self, biases: ArrayLike, control_weights: ArrayLike | None = None, **options: Any
    ) -> None:
        self._define(dict(biases=biases, control_weights=control_weights), **options)
