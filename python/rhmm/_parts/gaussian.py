"""Gaussian and Student's t emissions, with controls and lags."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _core
from .._checks import Array
from .._data.sequences import Shape
from .constraints import Constraint, mask_of
from .emissions import Family
from .prior import MatrixNormalInverseWishart

if TYPE_CHECKING:
    from typing_extensions import Self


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

    _extras: ClassVar[tuple[str, ...]] = ("covariances", "_factors")

    covariances: Array
    # The Cholesky factors of full covariances. Factoring a floored matrix again loses the floor.
    _factors: Array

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
        self._set_gaussian(biases, covariances, control_weights, lag_weights, columns, _factors)
        self._set_constraints(fixed, shared, prior)

    def _set_gaussian(
        self,
        biases: Any,
        covariances: Any,
        control_weights: Any,
        lag_weights: Any,
        columns: Any,
        factors: Array | None,
    ) -> None:
        biases = _checks.floats(biases, "biases")
        covariances = _checks.floats(covariances, "covariances")
        _checks.require_shape(biases, "biases", ("K",), ("K", "D"))
        self._set_coefficients(biases, control_weights, lag_weights, columns)
        if self._num_lagged % self.num_outputs:
            raise ValueError(
                f"{self._lag_name} must have a multiple of D = {self.num_outputs} columns, "
                f"got {self._num_lagged}"
            )
        full = (*biases.shape, *biases.shape[1:])
        _checks.require_shape(
            covariances, "covariances", *dict.fromkeys([full, biases.shape, biases.shape[:1]])
        )
        if covariances.ndim == 3 and self.num_outputs > 1:
            covariances = _checks.symmetric(covariances, "covariances")
            factors = (
                _checks.cholesky(covariances, "covariances")
                if factors is None
                else _checks.floats(factors, "factors")
            )
            _checks.require_shape(factors, "factors", full)
        else:
            _checks.require_all(covariances > 0, covariances, "covariances", "positive definite")
            factors = np.empty((len(biases), 0))
        self._set(covariances=covariances, _factors=factors)

    def _set_constraints(self, fixed: Constraint, shared: Constraint, prior: Any) -> None:
        super()._set_constraints(fixed, shared, prior)
        for argument, constraint in (("fixed", self.fixed), ("shared", self.shared)):
            mask = mask_of(constraint, "covariances", self.covariances.shape)
            if mask.ndim == 3 and (mask != mask[:, :1, :1]).any():
                raise ValueError(
                    f"{argument}['covariances'] must take or leave each state's whole matrix"
                )

    def _read_prior(self, prior: Any) -> Any:
        if not isinstance(prior, MatrixNormalInverseWishart):
            return super()._read_prior(prior)
        self._core_prior(prior)
        return prior

    def _core_prior(self, prior: Any) -> Any:
        if not isinstance(prior, MatrixNormalInverseWishart):
            return None
        return prior._for_core(
            self.num_states, self.num_outputs, 1 + self._num_lagged + self._num_controls
        )

    def _ids(self) -> dict[str, Array]:
        ids = {**super()._ids(), "_factors": np.full(self._factors.shape, -1)}
        if self.covariances.ndim == 3:
            ids["covariances"] = np.minimum(ids["covariances"], ids["covariances"].swapaxes(1, 2))
        return ids

    def _permuted(self, order: Array) -> Self:
        permuted = super()._permuted(order)
        if isinstance(self.prior, MatrixNormalInverseWishart):
            return permuted._replace(prior=self.prior._permuted(order))
        return permuted

    def _compile_part(self, shape: Shape | None, outputs: tuple[int, int]) -> _core.Part:
        coefficients, (covariances, _, *dofs) = self._compile_regression(shape, outputs)
        return _core.Part.gaussian(
            coefficients,
            covariances,
            self._factors,
            dofs[0] if dofs else None,
            self._core_prior(self.prior),
        )


class StudentTEmissions(GaussianEmissions):
    """Student's t with the location of `GaussianEmissions`, and `covariances` as its scale matrix.

    Args:
        dofs: `(K,)` degrees of freedom. Fitting keeps them from 0.5 to 100,000.
    """

    _extras = (*GaussianEmissions._extras, "dofs")

    dofs: Array

    def __init__(
        self,
        biases: ArrayLike,
        covariances: ArrayLike,
        dofs: ArrayLike,
        control_weights: ArrayLike | None = None,
        lag_weights: ArrayLike | None = None,
        *,
        columns: Any = None,
        fixed: Constraint = (),
        shared: Constraint = (),
        prior: MatrixNormalInverseWishart | float | None = None,
        _factors: Array | None = None,
    ) -> None:
        self._set_gaussian(biases, covariances, control_weights, lag_weights, columns, _factors)
        self._set(dofs=_checks.positive(dofs, "dofs", (self.num_states,)))
        self._set_constraints(fixed, shared, prior)
