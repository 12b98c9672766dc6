"""Each parameter of a model as one labelled number, for any kind of part."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._adapters.chain import HookedChain
from .._parts.part import Part, Place
from .labels import control_names, lag_names, output_names

# The axes that tell apart the predictors of one state.
ROW_AXES = ("output", "class", "destination")
COMPONENT = re.compile(r"\.components\.(\d+)")


class Estimate(NamedTuple):
    part: str
    # The states that it belongs to: several if it is shared, and none at the start of the chain.
    states: tuple[int, ...]
    # An output, a symbol or a destination, and the same in words to go before the term.
    output: str | None
    prefix: str
    term: str
    value: float
    error: float | None
    domain: str
    # The output that heads its block, in a regression of several.
    equation: str | None = None
    # In a softmax, the class that the others are measured against.
    reference: str | None = None

    @property
    def state(self) -> int | None:
        return self.states[0] if len(self.states) == 1 else None

    @property
    def is_coefficient(self) -> bool:
        return self.domain in ("bias", "weight")

    @property
    def is_probability(self) -> bool:
        return self.domain == "simplex"


def built_in_parts(model: Any) -> list[tuple[Place, Part]]:
    return [pair for pair in model._parts.walk() if not isinstance(pair[1], HookedChain)]


def _entries(parameter: _core.Parameter) -> Iterator[tuple[int, list[int], tuple[int, ...]]]:
    """Each entry's position, index and states, but once for those that are one number."""
    declared, shape, shown = parameter.declaration, parameter.shape, parameter.shown
    domain, has_states, shared = declared.domain, declared.axes[0] == "state", parameter.is_shared
    places = parameter.places if domain == "simplex" else np.arange(len(parameter.values))
    tied = [at for at, is_shown in enumerate(shown) if at and not is_shown]
    found: dict[Any, tuple[int, list[int], list[int]]] = {}
    for entry, index in enumerate(np.transpose(np.unravel_index(places, shape)).tolist()):
        is_mirrored = domain == "covariance" and index[-1] < index[1]
        if not is_mirrored and not any(index[axis] for axis in tied):
            is_shared = has_states and (shared[entry] or not shown[0])
            key = tuple(index[1:]) if is_shared else entry
            found.setdefault(key, (entry, index, []))[2].extend(index[:has_states])
    return ((entry, index, tuple(states)) for entry, index, states in found.values())


class _Labeller:
    """The words for the entries of one part."""

    def __init__(self, model: Any, place: Place, part: Part) -> None:
        self._part, self._outputs = part, output_names(model, place)
        self._qualifier = "".join(f"component {n}: " for n in COMPONENT.findall(place.path))
        self._terms = {"lag": lag_names(model, place, part), "control": control_names(model, part)}
        self._has_several = (model.num_outputs or 1) > 1 and place.path.startswith("emissions")
        self._has_equations = self._has_several and any(self._terms.values())

    def class_name(self, axis: str, row: int) -> str:
        if axis == "destination":
            return f"state {row}"
        return str(getattr(self._part, "categories", range(row + 1))[row])

    def row(self, axis: str | None, row: int, has_states: bool) -> tuple[Any, str, Any]:
        """The output, the prefix and the equation."""
        outputs, qualifier = self._outputs, self._qualifier
        if axis == "destination":
            return str(row), f"{qualifier}{'to ' * has_states}state {row}: ", None
        if axis is None and len(outputs) != 1:
            return None, qualifier, None
        output = outputs[row if axis == "output" else 0]
        equation = output if self._has_equations else None
        if axis == "class":
            symbol = self.class_name(axis, row)
            return symbol, f"{qualifier}{output} = {symbol}: ", equation
        return output, qualifier + f"{output}: " * (self._has_several and not equation), equation

    def term(self, declared: _core.Declaration, index: list[int]) -> tuple[str, int]:
        """Its name, and its place among the parameter's terms: the newest lag comes first."""
        axis, last, label = declared.axes[-1], index[-1], declared.label
        if axis == "lag":
            return self._terms[axis][last], -(last // len(self._outputs))
        if axis == "control":
            return self._terms[axis][last], 0
        if label == "const" and label in self._terms["control"]:
            return "(intercept)", 0
        if declared.domain == "covariance" and last != index[1]:
            return f"covariance with {self._outputs[last]}", 0
        if axis in ("state", *ROW_AXES):
            return label, 0
        return f"{label} {last + (axis == 'duration')}", 0


def _with_references(rows: list[tuple[int, Estimate]], names: dict[int, str]) -> list[Estimate]:
    """Names each softmax's reference, and leaves out the rows that are all zeros."""
    telling = {(own.states, row) for row, own in rows if own.value or own.error}
    references: dict[int | None, int] = {}
    for row, own in rows:
        is_held = own.error == 0 or (own.error is None and (own.states, row) not in telling)
        if own.domain == "bias" and is_held and math.isfinite(own.value):
            for state in own.states or (None,):
                references.setdefault(state, row)
    return [
        own._replace(reference=names.get(references.get(next(iter(own.states), None), -1)))
        for row, own in rows
        if (own.states, row) in telling
    ]


def _of_part(path: str, part: Part, labels: _Labeller, errors: _core.Part | None) -> list[Estimate]:
    ranked, classes = [], {}
    for rank, parameter in enumerate(part._part.parameters):
        declared, values = parameter.declaration, parameter.values.tolist()
        spreads = None if errors is None else errors.parameters[rank].values.tolist()
        axes = enumerate(zip(declared.axes, parameter.shown, strict=False))
        rows = [(at, axis) for at, (axis, shown) in axes if axis in ROW_AXES and shown]
        for entry, index, states in _entries(parameter):
            row, axis = (index[rows[0][0]], rows[0][1]) if rows else (0, None)
            output, prefix, equation = labels.row(axis, row, bool(states))
            if axis in ("class", "destination"):
                classes[row] = labels.class_name(axis, row)
            term, order = labels.term(declared, index)
            facts = values[entry], spreads and spreads[entry], declared.domain, equation
            own = Estimate(path, states, output, prefix, term, *facts)
            key = len(states), states, 0 if own.is_coefficient else rank, row, rank, order
            ranked.append((key, row, own))
    in_order = [(row, own) for _, row, own in sorted(ranked, key=lambda each: each[0])]
    is_softmax = part._part.link == "softmax"
    return _with_references(in_order, classes) if is_softmax else [own for _, own in in_order]


def estimates(model: Any, errors: dict[str, _core.Part] | None) -> list[Estimate]:
    """Those of the built-in parts, each by state, and then by output. Shared ones come last."""
    parts = [pair for pair in built_in_parts(model) if pair[1]._part.parameters]
    found = []
    for place, part in parts:
        own_errors = None if errors is None else errors[place.path]
        found += _of_part(place.path, part, _Labeller(model, place, part), own_errors)
    return found
