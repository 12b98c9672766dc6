"""The M-step's solver, for use in hooks."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .. import _checks, _core
from .._checks import Array


def weighted_least_squares(x: ArrayLike, y: ArrayLike, weights: ArrayLike) -> Array:
    """The coefficients that minimise `weights @ (y - x @ coefficients)**2`, by the M-step's solver.

    It adds no intercept. A column that earlier ones make redundant gets the coefficient 0.

    Args:
        x: `(n, P)`, or `(n,)` for one regressor.
        y: `(n,)` or `(n, D)`.
        weights: `(n,)`, none negative.

    Returns:
        `(P,)` or `(P, D)`, as `numpy.linalg.lstsq` does.
    """
    design, targets, shares = (
        _checks.floats(v, n) for v, n in ((x, "x"), (y, "y"), (weights, "weights"))
    )
    _checks.require_shape(design, "x", ("n", "P"), ("n",))
    count = len(design)
    _checks.require_shape(targets, "y", (count,), (count, "D"))
    _checks.require_shape(shares, "weights", (count,))
    _checks.require_all(shares >= 0, shares, "weights", "at least 0")
    scaled = shares / (shares.max() or 1.0)
    solution = _core.weighted_least_squares(
        design.reshape(count, -1), targets.reshape(count, -1), scaled
    )
    return solution if targets.ndim == 2 else solution[:, 0]
