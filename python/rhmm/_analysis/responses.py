"""Impulse responses of an autoregression."""

from __future__ import annotations

from .. import _checks, _core
from .._checks import Array
from .._inference import require_model
from .._models.abstract import AbstractHMM


def impulse_responses(model: AbstractHMM, steps: int, orthogonal: bool = True) -> Array:
    """`(K, steps + 1, D, D)`: `[k, h, i, j]` is output i's response after h steps to a shock in j.

    The chain is held in state k throughout.

    Args:
        steps: The longest horizon.
        orthogonal: If true, shocks are one standard deviation, made independent by the Cholesky
            factor of the state's covariance, so the order of the outputs matters. If false, each
            is one unit of one output.
    """
    steps = _checks.whole_number(steps, "steps", 0, _checks.MAX_COUNT)
    parts = require_model(model)._parts
    walk = parts.walk() if parts.emissions._is_built_in else ()
    if not any(hasattr(part, "covariances") or part._kind == "gaussian" for _, part in walk):
        raise TypeError(
            "model must have built-in Gaussian or Student's t emissions for shocks to act on, "
            f"got {type(parts.emissions).__name__}"
        )
    return _core.impulse_responses(parts.emissions._alone.core(None), steps + 1, bool(orthogonal))
