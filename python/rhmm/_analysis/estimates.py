"""Each parameter of a model as one labelled number, for any kind of part."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._adapters.chain import HookedChain
from .._parts.part import Part, Place
from .labels import control_names, lag_names, output_names

# The axes that tell apart the predictors of one state.
ROW_AXES = ("output", "class", "destination")


class Estimate(NamedTuple):
    """`output` names an output, a symbol or a destination, and `prefix` says so in words."""

    part: str
    state: int | None
    output: str | None
    prefix: str
    term: str
    value: float
    error: float | None
    domain: str
    is_shared: bool

    @property
    def is_coefficient(self) -> bool:
        return self.domain in ("bias", "weight")

    @property
    def is_probability(self) -> bool:
        return self.domain == "simplex"


def built_in_parts(model: Any) -> list[tuple[Place, Part]]:
    return [pair for pair in model._parts.walk() if not isinstance(pair[1], HookedChain)]


def _entries(parameter: _core.Parameter) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each entry's position and index, but once for those that are one number to the user."""
    declared, shape = parameter.declaration, parameter.shape
    is_sparse = declared.domain == "simplex"
    places = parameter.places if is_sparse else np.arange(len(parameter.values))
    tied = [at for at, shown in enumerate(parameter.shown) if at and not shown]
    for entry, index in enumerate(np.transpose(np.unravel_index(places, shape)).tolist()):
        is_mirrored = declared.domain == "covariance" and index[-1] < index[1]
        if not is_mirrored and not any(index[axis] for axis in tied):
            yield entry, tuple(index)


def _of_part(model: Any, place: Place, part: Part, errors: _core.Part | None) -> list[Estimate]:
    outputs, has_several = output_names(model, place), (model.num_outputs or 1) > 1
    terms = {"lag": lag_names(model, place, part), "control": control_names(model, part)}
    ranked = []
    for rank, parameter in enumerate(part._part.parameters):
        declared, values, shared = parameter.declaration, parameter.values, parameter.is_shared
        spreads = None if errors is None else errors.parameters[rank].values
        axes = zip(declared.axes, parameter.shown, strict=False)
        rows = [at for at, (axis, shown) in enumerate(axes) if axis in ROW_AXES and shown]
        for entry, index in _entries(parameter):
            state = index[0] if declared.axes[0] == "state" else None
            row, axis = (index[rows[0]], declared.axes[rows[0]]) if rows else (0, None)
            output, prefix = outputs[0] if len(outputs) == 1 else None, ""
            if axis == "destination":
                output, prefix = str(row), f"{'' if state is None else 'to '}state {row}: "
            elif axis == "class":
                output = str(getattr(part, "categories", range(row + 1))[row])
                prefix = f"{outputs[0]} = {output}: "
            elif axis == "output" or output is not None:
                output, prefix = outputs[row], f"{outputs[row]}: " * has_several
            term = declared.label
            if declared.axes[-1] in terms:
                term = terms[declared.axes[-1]][index[-1]]
            elif term == "const" and term in terms["control"]:
                term = "(intercept)"
            elif declared.domain == "covariance" and index[-1] != index[1]:
                term = f"covariance with {outputs[index[-1]]}"
            elif declared.axes[-1] not in ("state", *ROW_AXES):
                term = f"{term} {index[-1]}"
            error = None if spreads is None else float(spreads[entry])
            facts = float(values[entry]), error, declared.domain, shared[entry]
            own = Estimate(place.path, state, output, prefix, term, *facts)
            ranked.append(((state or 0, 0 if own.is_coefficient else rank, row), own))
    ranked.sort(key=lambda pair: pair[0])
    # A softmax's reference is all zeros, and says nothing.
    telling = {key for key, own in ranked if own.value or own.error or part._part.link != "softmax"}
    return [own for key, own in ranked if key in telling]


def estimates(model: Any, errors: dict[str, _core.Part] | None) -> list[Estimate]:
    """Those of the built-in parts, each by state, and then by output."""
    return [
        own
        for place, part in built_in_parts(model)
        if part._part.parameters
        for own in _of_part(model, place, part, (errors and errors[place.path]) or None)
    ]
