"""The three parts of a model, and what they become on some data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Array
from .._data.sequences import Sequences, Shape
from .._errors import SkippedRowsWarning, warn
from .._parts.part import Context, Initial, Part, Place, Transitions
from .._parts.probabilities import even_start


class CompiledModel(NamedTuple):
    core: _core.Model
    data: _core.Data
    sequences: Sequences
    # Each with its columns of `obs`, or None if it has all.
    python_emissions: list[tuple[slice | None, Any]]

    def skipped_rows(self) -> str | None:
        """What to warn of, if gaps in lags or controls cost a sequence many rows."""
        gap, layout, first = self.core.costly_gap(self.data), self.sequences.layout, 0
        for columns, emissions in self.python_emissions:
            if gap is None:
                gap = emissions._costly_gap(self.sequences.of_outputs(columns))
                first = columns.start if columns and gap and gap.argument == "obs" else 0
        if gap is None:
            return None
        others = f"; so are rows of {gap.num_others} more sequences" if gap.num_others else ""
        return (
            f"{gap.lost} of the {gap.observed} observed rows of "
            f"{layout.name_sequence(gap.sequence)} are not scored, mostly for gaps in "
            f"{layout.name_column(gap.argument, first + gap.column)} of {gap.argument}{others}"
        )

    def warn_of_gaps(self, has_gaps: bool) -> None:
        if has_gaps and (message := self.skipped_rows()):
            warn(message, SkippedRowsWarning)

    def in_chain_states(self, log_probs: Array) -> Array:
        """The `(..., K)` log probabilities of beginning a visit, for the chain's own states."""
        logs = np.full((*log_probs.shape[:-1], len(self.core.model_states)), -np.inf)
        logs[..., self.core.entry_states] = log_probs
        return logs

    def certain_of(self, states: Array) -> Array:
        is_own = states[:, None] == np.arange(self.core.num_states)
        return self.in_chain_states(np.where(is_own, 0.0, -np.inf))


class ModelParts:
    """Each part is built in, or an adapter of Python code. Nothing else needs to know which."""

    def __init__(
        self, init: Initial, trans: Transitions, emissions: Any, *, is_native: bool = False
    ) -> None:
        """`is_native` says that the core can run a whole EM iteration."""
        self.init, self.trans, self.emissions, self.is_native = init, trans, emissions, is_native
        self._cores: dict[Shape | None, _core.Model] = {}

    @property
    def num_lagged_outputs(self) -> int:
        """The number of outputs that the transitions take lags of."""
        return int(self.emissions.num_outputs or 1) if self.trans._size("lag") else 0

    @property
    def num_lags(self) -> int:
        of_transitions = self.trans._size("lag") // (self.num_lagged_outputs or 1)
        return max(int(self.emissions.num_lags), of_transitions)

    @property
    def is_constant(self) -> bool:
        """Whether it compiles to the same core each time."""
        return all(part._is_immutable for part in (self.init, self.trans, self.emissions))

    def state_map(self, size: int) -> tuple[Sequence[int], Sequence[int]]:
        """The model state of each chain state, and the chain state in which each visit begins."""
        if not self.trans._is_immutable and not self.trans._children():
            return range(size), range(size)
        core = ModelParts(even_start(size), self.trans, self.emissions).core(None)
        return core.model_states, core.entry_states

    def places(self) -> list[tuple[Place, Part]]:
        return [
            (Place("init", range(0)), self.init),
            (Place("trans", range(self.num_lagged_outputs)), self.trans),
            (Place("emissions", range(self.emissions.num_outputs)), self.emissions),
        ]

    def walk(self) -> Iterator[tuple[Place, Part]]:
        for place, part in self.places():
            yield from part._walk(place)

    def by_path(self, parts: dict[str, _core.Part], *, add: bool = False) -> dict[str, Any]:
        """The arrays of a core model's parts, by the attribute paths that users see."""
        found = (part._by_path(parts[at.path], at.path, add=add) for at, part in self.walk())
        return {path: array for own in found for path, array in own.items()}

    def _build(self, context: Context) -> _core.Model:
        shape, width = context.shape, self.num_lagged_outputs
        self.emissions._require_outputs(shape)
        if width and shape and shape.num_outputs not in (None, width):
            raise ValueError(
                f"obs has {shape.num_outputs} columns, but trans.lag_weights is for {width}; "
                "a Python emission with several outputs must state them as num_outputs"
            )
        parts: list[Any] = [part._compile(place, context) for place, part in self.places()]
        core = _core.Model(context.num_states, *parts)
        has_both = shape and shape.num_outputs and shape.num_controls
        if self.is_native and has_both and not core.reads_controls:
            raise ValueError(
                "controls were passed, but no part of the model has control_weights to read them"
            )
        if self.is_constant:
            self._cores[shape] = core
        return core

    def core(self, shape: Shape | None) -> _core.Model:
        """For parts that need no data to say what they are."""
        return self._cores.get(shape) or self._build(Context(shape, self.emissions.num_states))

    def _data(self, core: _core.Model, sequences: Sequences) -> _core.Data:
        # Tables that only hooks read are left out, since they need not hold numbers.
        data = sequences.core(obs=core.num_outputs > 0, controls=core.reads_controls)
        found: _core.Data = self.emissions._with_tables(data, sequences)
        return found

    def compile(
        self,
        sequences: Sequences,
        *,
        densities: bool = True,
        verify: bool = True,
        resumed: bool = False,
    ) -> CompiledModel:
        """`verify` checks that hooks broadcast. `resumed` says that first rows follow others."""
        if (core := self._cores.get(sequences.shape)) is not None:
            return CompiledModel(core, self._data(core, sequences), sequences, [])
        size = self.emissions.num_states or self.init._size("destination")
        context = Context(sequences.shape, size, sequences, verify, resumed)
        core = self._build(context)
        data = self._data(core, sequences)
        compiled = CompiledModel(core, data, sequences, context.python_emissions)
        if context.log_starts is not None:
            data = data.with_starts(compiled.in_chain_states(context.log_starts), False)
        if context.transitions is not None:
            data = data.with_table("transitions", [context.transitions])
        if densities and context.python_emissions:
            tables = [
                emissions._log_densities(sequences.of_outputs(columns), core.num_states, verify)
                for columns, emissions in context.python_emissions
            ]
            total = tables[0] if len(tables) == 1 else _sum_where_scored(np.array(tables))
            data = data.with_table("precomputed", [total])
        return compiled._replace(data=data)


def _sum_where_scored(tables: Array) -> Array:
    return np.where(np.isnan(tables).all(0), np.nan, np.nansum(tables, axis=0))
