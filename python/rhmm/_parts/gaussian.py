"""Gaussian and Student's t emissions, with controls and lags."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .. import _core
from .._checks import Array
from .constraints import Constraint
from .emissions import Family
from .frozen import saved
from .prior import MatrixNormalInverseWishart


@saved
class GaussianEmissions(Family):
    """Normal with mean `biases[k] + control_weights[k] @ u[t] + lag_weights[k] @ lags`.

    For a scalar output the D axes may be left out of all arrays together.

    Args:
        biases: `(K, D)`.
        covariances: `(K, D, D)`, `(K, D)` for diagonal or `(K,)` for spherical. Fits keep the form.
        control_weights: `(K, D, M)`.
        lag_weights: `(K, D, D*L)`, oldest lag first.
        columns: The control columns to read, by position or name. All by default.
        fixed: Parameters that fitting leaves alone: names, or a dict from name to mask.
        shared: Parameters that fitting keeps equal across states, given likewise.
        prior: A `MatrixNormalInverseWishart`, or a ridge strength on the weights.
    """

    _kind = "gaussian"

    covariances: Array

    def __init__(
        self,
        biases: ArrayLike,
        covariances: ArrayLike,
        control_weights: ArrayLike | None = None,
        lag_weights: ArrayLike | None = None,
        *,
        columns: Any = None,
        fixed: Constraint = (),
        shared: Constraint = (),
        prior: MatrixNormalInverseWishart | float | None = None,
        _factors: Array | None = None,
    ) -> None:
        arrays = dict(biases=biases, covariances=covariances, control_weights=control_weights)
        self._define(
            arrays | {self._name("lag_weights"): lag_weights},
            columns=columns,
            fixed=fixed,
            shared=shared,
            prior=prior,
            _factors=_factors,
        )

    def _read_prior(self, prior: Any) -> Any:
        is_conjugate = isinstance(prior, MatrixNormalInverseWishart)
        return prior if is_conjugate else super()._read_prior(prior)

    def _read(self, prior: Any) -> _core.Part:
        if isinstance(prior, MatrixNormalInverseWishart):
            size = super()._read(None).size
            prior = prior._for_core(
                size("state"), size("output"), 1 + size("lag") + size("control")
            )
        return super()._read(prior)

    def _permuted_prior(self, order: Array) -> Any:
        is_conjugate = isinstance(self.prior, MatrixNormalInverseWishart)
        return self.prior._permuted(order) if is_conjugate else self.prior


@saved
class StudentTEmissions(GaussianEmissions):
    """Student's t with the location of `GaussianEmissions`, and `covariances` as its scale matrix.

    Args:
        dofs: `(K,)` degrees of freedom. Fitting keeps them from 0.5 to 100,000.
        **options: The keywords of `GaussianEmissions`.
    """

    _kind = "student_t"

    dofs: Array

    def __init__(
        self,
        biases: ArrayLike,
        covariances: ArrayLike,
        dofs: ArrayLike,
        control_weights: ArrayLike | None = None,
        lag_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        arrays = dict(biases=biases, covariances=covariances, dofs=dofs)
        self._define(
            arrays | dict(control_weights=control_weights, lag_weights=lag_weights), **options
        )
