"""The conjugate prior of a Gaussian regression."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._checks import Array
from .frozen import Frozen, saved

# The number of axes that each field has for one state.
AXES = {"loc": 2, "scale_column": 2, "df": 0, "scale_covariance": 2}


@saved
class MatrixNormalInverseWishart(Frozen):
    """A prior on each state's covariance and on `[lag_weights, control_weights, bias]`.

    Fitting finds the joint mode. With P coefficients for each output, every argument is either
    for all states or has the state on an extra first axis.

    Args:
        loc: `(D, P)`, the prior mean of the coefficients.
        scale_column: `(P, P)`, their covariance across columns. Larger is weaker.
        df: The inverse Wishart's degrees of freedom, above `D - 1`.
        scale_covariance: `(D, D)`, its scale matrix.
    """

    loc: Array
    scale_column: Array
    df: Array
    scale_covariance: Array

    def __init__(
        self, loc: ArrayLike, scale_column: ArrayLike, df: ArrayLike, scale_covariance: ArrayLike
    ) -> None:
        location, dof = np.atleast_2d(_checks.floats(loc, "loc")), _checks.floats(df, "df")
        _checks.require_shape(location, "loc", ("D", "P"), ("K", "D", "P"))
        _checks.require_shape(dof, "df", (), ("K",))
        size, num_terms = location.shape[-2:]
        _checks.require_all(dof > size - 1, dof, "df", f"above D - 1 = {size - 1}")
        self._set(loc=location, df=dof)
        for name, value, side in (
            ("scale_column", scale_column, num_terms),
            ("scale_covariance", scale_covariance, size),
        ):
            matrix = np.atleast_2d(_checks.floats(value, name))
            _checks.require_shape(matrix, name, (side, side), ("K", side, side))
            matrix = _checks.symmetric(matrix, name)
            _checks.cholesky(matrix, name)
            self._set(**{name: matrix})

    def _arguments(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in AXES}

    def _for_core(
        self, num_states: int, size: int, num_terms: int
    ) -> tuple[Array, Array, list[float], Array]:
        """With a state axis, and the bias first."""
        _checks.require_shape(
            self.loc, "prior.loc", (size, num_terms), (num_states, size, num_terms)
        )
        arrays = []
        for name, array in self._arguments().items():
            own = array.shape[array.ndim - AXES[name] :]
            _checks.require_shape(array, f"prior.{name}", own, (num_states, *own))
            arrays.append(np.broadcast_to(array, (num_states, *own)))
        return (
            np.roll(arrays[0], 1, 2),
            np.roll(arrays[1], 1, (1, 2)),
            arrays[2].tolist(),
            arrays[3],
        )

    def _permuted(self, order: Array) -> MatrixNormalInverseWishart:
        return self._replace(
            **{
                name: array[order]
                for name, array in self._arguments().items()
                if array.ndim > AXES[name]
            }
        )
