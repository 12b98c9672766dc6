"""Emissions that are several families side by side, or none at all."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import _checks, _core
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences, Shape
from .emissions import Emissions, Family, require_outputs
from .frozen import overrides

HOOKS = ("distribution", "log_likelihoods", "m_step")


class IndependentEmissions(Emissions):
    """Parts that take the output columns in order, and are independent given the state.

    A part's lags are those of its own columns. `emissions[i]` is `emissions.parts[i]`.
    """

    parts: tuple[Family, ...]

    def __init__(self, parts: Iterable[Family]) -> None:
        self._set(parts=tuple(parts))
        if not self.parts:
            raise ValueError("parts must hold at least one emissions object")
        for index, part in enumerate(self.parts):
            if not isinstance(part, Family) or overrides(type(part), *HOOKS):
                raise TypeError(
                    f"parts[{index}] must be emissions of one built-in family, "
                    f"got {type(part).__name__}"
                )
            if part.num_states != self.num_states:
                raise ValueError(
                    f"parts[{index}] must have {self.num_states} states like parts[0], "
                    f"got {part.num_states}"
                )
        if any(part._schema.is_coded for part in self.parts):
            vars(self).update(vars(self._with_schema(self._joint_schema())))

    def __getitem__(self, index: int) -> Family:
        return self.parts[index]

    def __len__(self) -> int:
        return len(self.parts)

    @property
    def num_states(self) -> int:
        return self.parts[0].num_states

    @property
    def num_outputs(self) -> int:
        return sum(part.num_outputs for part in self.parts)

    def _arguments(self) -> dict[str, Any]:
        return {"parts": list(self.parts)}

    def _families(self) -> list[Family]:
        return list(self.parts)

    def _with_families(self, families: list[Family]) -> IndependentEmissions:
        return self._replace(parts=tuple(families))

    def _with_schema(self, schema: Schema) -> IndependentEmissions:
        parts, first = [], 0
        for part in self.parts:
            own = schema.obs.part(first, first + part.num_outputs)
            parts.append(part._with_schema(Schema(own, schema.controls)))
            first += part.num_outputs
        return super()._with_schema(schema)._with_families(parts)

    def _joint_schema(self) -> Schema:
        """The labels of parts that were fitted elsewhere."""
        outputs = [part._schema.obs for part in self.parts]
        names = tuple(name for own in outputs for name in own.names or ())
        labels = tuple(
            entry
            for own, part in zip(outputs, self.parts, strict=True)
            for entry in own.labels or (None,) * part.num_outputs
        )
        controls = {part._schema.controls for part in self.parts if part._num_controls}
        if len(controls) > 1 and any(own.is_coded for own in controls):
            raise ValueError("parts that read factors must have been fitted on the same controls")
        return Schema(
            Columns(names if len(set(names)) == len(labels) else None, labels),
            controls.pop() if len(controls) == 1 else Columns(),
        )

    def _paths(self, arrays: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            f"{index}.{name}": array
            for index, own in enumerate(arrays)
            for name, array in own.items()
        }


class PrecomputedEmissions(Emissions):
    """`obs` is already the `(T, K)` array of log-likelihoods.

    `-inf` is allowed, and a row that is all NaN is missing. Fitting learns only the chain.
    """

    num_states: int
    num_outputs: int

    def __init__(self, num_states: int) -> None:
        self._set(
            num_states=_checks.whole_number(num_states, "num_states", 1),
            num_outputs=int(num_states),
        )

    def distribution(self, state: int, controls: Any = None, history: Any = None) -> Any:
        raise TypeError(
            "PrecomputedEmissions knows only log-likelihoods, and no law of the outputs"
        )

    def _arguments(self) -> dict[str, Any]:
        return {"num_states": self.num_states}

    def _families(self) -> list[Family]:
        return []

    def _with_families(self, families: list[Family]) -> PrecomputedEmissions:
        return self

    def _paths(self, arrays: list[dict[str, Any]]) -> dict[str, Any]:
        return {}

    def _compile(self, shape: Shape | None) -> list[_core.Part]:
        require_outputs(shape, self.num_states)
        return []

    def _core_data(self, sequences: Sequences) -> _core.Data:
        data = sequences.core(obs=False)
        return (
            data
            if sequences.obs is None
            else data.with_table("densities", sequences.obs.for_core())
        )
