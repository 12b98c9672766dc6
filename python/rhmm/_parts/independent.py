"""Emissions of several kinds, side by side."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from .._adapters.per_state import read_emissions
from .._checks import Array
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences
from .emissions import HOOKS, Emissions
from .frozen import overrides, saved
from .part import Part, Place

if TYPE_CHECKING:
    from typing_extensions import Self


@saved
class IndependentEmissions(Emissions):
    """Parts that take the output columns in order, and are independent given the state.

    A part is built-in emissions, or a list with a Python emission for each state. Such a list takes
    one column, which its hooks get as `(n,)`, unless its items state their `num_outputs`. A part's
    lags are those of its own columns. `emissions[i]` is `emissions.parts[i]`.
    """

    _kind = "independent"

    _inside: tuple[Emissions, ...]

    def __init__(self, parts: Iterable[Any]) -> None:
        self._set(_inside=tuple(read_emissions(own, f"parts[{i}]") for i, own in enumerate(parts)))
        if not self._inside:
            raise ValueError("parts must hold at least one emissions object")
        for index, part in enumerate(self._inside):
            is_whole = isinstance(part, IndependentEmissions) or not part._can_be_inner
            if is_whole or overrides(type(part), *HOOKS):
                raise TypeError(
                    f"parts[{index}] must be emissions of one built-in family that depend on the "
                    "present state alone, or a list with an emission for each state; "
                    f"got {type(part).__name__}"
                )
            if part.num_states != self.num_states:
                raise ValueError(
                    f"parts[{index}] must have {self.num_states} states like parts[0], "
                    f"got {part.num_states}"
                )
        if any(part._schema.is_coded for part in self._inside):
            self._become(self._with_schema(self._joint_schema()))

    @property
    def parts(self) -> tuple[Any, ...]:
        return tuple(part._public() for part in self._inside)

    def __getitem__(self, index: int) -> Any:
        return self.parts[index]

    def __len__(self) -> int:
        return len(self._inside)

    @property
    def num_outputs(self) -> int:
        return sum(part.num_outputs or 1 for part in self._inside)

    def _arguments(self) -> dict[str, Any]:
        return {"parts": list(self.parts)}

    def _children(self) -> dict[str, Part]:
        return {str(index): part for index, part in enumerate(self._inside)}

    def _with_children(self, children: list[Part]) -> Self:
        return self._replace(_inside=tuple(children))

    def _by_columns(self) -> list[tuple[range, Emissions]]:
        bounds = pairwise(accumulate((part.num_outputs or 1 for part in self._inside), initial=0))
        return [(range(*own), part) for own, part in zip(bounds, self._inside, strict=True)]

    def _inner(self, place: Place) -> list[tuple[Place, Part]]:
        first = place.outputs.start
        return [
            (Place(f"{place.path}.{index}", range(first + own.start, first + own.stop)), part)
            for index, (own, part) in enumerate(self._by_columns())
        ]

    @property
    def _title(self) -> str:
        return ", ".join(part._title for part in self._inside)

    def _with_schema(self, schema: Schema) -> Self:
        parts: list[Part] = [
            part._with_schema(Schema(schema.obs.part(own.start, own.stop), schema.controls))
            for own, part in self._by_columns()
        ]
        return super()._with_schema(schema)._with_children(parts)

    def _joint_schema(self) -> Schema:
        """The labels of parts that were fitted elsewhere."""
        outputs = [part._schema.obs for part in self._inside]
        names = tuple(name for own in outputs for name in own.names or ())
        labels = tuple(
            entry
            for own, part in zip(outputs, self._inside, strict=True)
            for entry in own.labels or (None,) * (part.num_outputs or 1)
        )
        controls = {part._schema.controls for part in self._inside if part._regressions()}
        if len(controls) > 1 and any(own.is_coded for own in controls):
            raise ValueError("parts that read factors must have been fitted on the same controls")
        return Schema(
            Columns(names if len(set(names)) == len(labels) else None, labels),
            controls.pop() if len(controls) == 1 else Columns(),
        )

    def _with_hooks_fitted(self, sequences: Sequences, weights: Array) -> Self:
        fitted: list[Part] = [
            part
            if part._is_built_in
            else part._with_hooks_fitted(sequences.of_outputs(slice(own.start, own.stop)), weights)
            for own, part in self._by_columns()
        ]
        return self._with_children(fitted)
