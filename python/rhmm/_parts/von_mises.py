"""Emissions for angles."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._checks import Array
from .emissions import Family
from .frozen import saved


@saved
class VonMisesEmissions(Family):
    """Angles in radians, with the mean direction `biases[k] + 2 atan(control_weights[k] @ u[t])`.

    Any real number is an angle. Draws, means and quantiles lie from -pi to pi.

    Args:
        biases: `(K, D)`, or `(K,)` for a scalar output.
        concentrations: Of the same shape. Fitting keeps them from 1e-6 to 1e8.
        control_weights: `(K, D, M)`.
        **options: `columns`, `fixed`, `shared` and a ridge `prior`, as for `GaussianEmissions`.
    """

    _kind = "von_mises"

    concentrations: Array

    def __init__(
        self,
        biases: ArrayLike,
        concentrations: ArrayLike,
        control_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        arrays = dict(biases=biases, concentrations=concentrations, control_weights=control_weights)
        self._define(arrays, **options)
