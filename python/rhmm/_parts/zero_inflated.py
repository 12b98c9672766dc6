"""Emissions with extra zeros."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._checks import Array
from .constraints import Constraint
from .emissions import HOOKS, Emissions
from .frozen import overrides, saved
from .part import Part

INFLATABLE = ("poisson", "negative_binomial", "gamma", "weibull", "beta")


@saved
class ZeroInflatedEmissions(Emissions):
    """Each output is 0 with its probability in `zero_probs`, and otherwise a draw from `part`.

    Args:
        part: Poisson, negative binomial, gamma, Weibull or beta emissions.
        zero_probs: Of the shape of the part's `biases`. A 0 or a 1 stays so in a fit.
        fixed: `"zero_probs"`, or a dict with its mask. The part has its own constraints.
        shared: Likewise.
    """

    _kind = "zero_inflated"

    part: Emissions
    zero_probs: Array

    def __init__(
        self,
        part: Emissions,
        zero_probs: ArrayLike,
        *,
        fixed: Constraint = (),
        shared: Constraint = (),
    ) -> None:
        if getattr(part, "_kind", None) not in INFLATABLE or overrides(type(part), *HOOKS):
            raise TypeError(
                "part must be built-in Poisson, negative binomial, gamma, Weibull or beta "
                f"emissions, got {type(part).__name__}"
            )
        self._set(part=part)
        self._define(dict(zero_probs=zero_probs), fixed=fixed, shared=shared)
        shape = (part.num_states, part.num_outputs)
        if (self.num_states, self.num_outputs) != shape:
            raise ValueError(
                f"zero_probs must have shape {shape}, like the part's biases; "
                f"got {self.zero_probs.shape}"
            )
        for own in part._part.parameters if shape[1] > 1 else ():
            if not own.shown[1]:
                raise ValueError(
                    f"part.{own.declaration.name} must have shape {shape} under zero inflation, "
                    "with a value for each output"
                )

    def _children(self) -> dict[str, Part]:
        return {"part": self.part}

    @property
    def _family(self) -> Emissions:
        return self.part

    @property
    def _is_scalar(self) -> bool:
        return self.part._is_scalar

    @property
    def _title(self) -> str:
        return f"zero-inflated {self.part._title}"
