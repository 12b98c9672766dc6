"""Emissions that are a mixture in each state."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from .._checks import Array
from .._data.schema import Schema
from .constraints import Constraint
from .emissions import HOOKS, Emissions
from .frozen import overrides, saved
from .part import Part

if TYPE_CHECKING:
    from typing_extensions import Self


@saved
class MixtureEmissions(Emissions):
    """In state k, a row is a draw from `components[n]` with the probability `weights[k, n]`.

    Args:
        components: N built-in emissions for the same states and outputs. They may differ in their
            family, controls and lags, if they allow the same values.
        weights: `(K, N)`. A zero stays zero in a fit.
        fixed: `"weights"`, or a dict with its mask. Each component has its own constraints.
    """

    _kind = "mixture"

    components: tuple[Emissions, ...]
    weights: Array

    def __init__(
        self, components: Iterable[Emissions], weights: ArrayLike, *, fixed: Constraint = ()
    ) -> None:
        if isinstance(components, Emissions):
            raise TypeError("components must be a list of emissions, got one emissions object")
        self._set(components=tuple(components))
        self._define(dict(weights=weights), fixed=fixed)
        if len(self.components) != self._size("component"):
            raise ValueError(
                f"weights must have a column for each of the {len(self.components)} components, "
                f"got {self._size('component')}"
            )
        for index, own in enumerate(self.components):
            is_built_in = isinstance(own, Emissions) and own._is_built_in
            if not (is_built_in and own._can_be_inner) or overrides(type(own), *HOOKS):
                raise TypeError(
                    f"components[{index}] must be built-in emissions that depend on the present "
                    f"state alone, got {type(own).__name__}"
                )
            if (own.num_states, own.num_outputs) != (self.num_states, self.num_outputs):
                raise ValueError(
                    f"components[{index}] must have {self.num_states} states and "
                    f"{self.num_outputs} outputs, got {own.num_states} and {own.num_outputs}"
                )
        if coded := {own._schema for own in self.components if own._schema.is_coded}:
            if len(coded) > 1:
                raise ValueError("components must have been fitted on the same factors and symbols")
            self._become(self._with_schema(coded.pop()))
        self._alone.core(None)  # The core checks that they allow the same values.

    @property
    def num_outputs(self) -> int:
        return self.components[0].num_outputs

    def _arguments(self) -> dict[str, Any]:
        own = {name: value for name, value in super()._arguments().items() if "." not in name}
        return {"components": list(self.components), **own}

    def _children(self) -> dict[str, Part]:
        return {f"components.{index}": own for index, own in enumerate(self.components)}

    def _with_children(self, children: list[Part]) -> Self:
        return self._replace(components=tuple(children))

    def _with_schema(self, schema: Schema) -> Self:
        components: list[Part] = [own._with_schema(schema) for own in self.components]
        return super()._with_schema(schema)._with_children(components)

    def _by_columns(self) -> list[tuple[range, Emissions]]:
        """The mixtures of the components' parts, if all share out the columns alike."""
        splits = [own._by_columns() for own in self.components]
        columns = {tuple(own for own, _ in split) for split in splits}
        if len(columns) > 1 or len(splits[0]) == 1:
            return super()._by_columns()
        return [
            (pairs[0][0], self._with_children([part for _, part in pairs]))
            for pairs in zip(*splits, strict=True)
        ]

    @property
    def _family(self) -> Emissions:
        return self.components[0]._family

    @property
    def _is_scalar(self) -> bool:
        return all(own._is_scalar for own in self.components)

    @property
    def _title(self) -> str:
        titles = dict.fromkeys(own._title for own in self.components)
        return f"mixture of {len(self.components)} ({', '.join(titles)})"
