"""How the parts of an `HMM` reach the core, and how its results come back."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .._data.arguments import prepare_unobserved
from .._data.layout import Layout
from .._data.sequences import Sequences, Shape
from .._data.tables import Table
from .._parts.combined import HOOKS
from .._parts.controlled import ControlledEmission
from .._parts.emissions import Emissions
from .._parts.frozen import overrides
from .._parts.logit import LogitTransitions
from .._parts.probabilities import Probabilities, even_start
from . import hooks, listed
from .abstract import Start
from .assembly import Assembly
from .bound import Bound, HookPosterior
from .hooks import Block

if TYPE_CHECKING:
    from typing_extensions import Self


MODEL_HOOKS = ("initialization", "transition_matrix", "obs_distributions", "m_step", "log_prior")


@cache
def _has_no_hooks(model: type, emissions: type) -> bool:
    return not (
        emissions is tuple or overrides(model, *MODEL_HOOKS) or overrides(emissions, *HOOKS)
    )


class Binding(Assembly):
    """Gives the core each part, unless a subclass has put a hook in its place."""

    @property
    def _has_native_moves(self) -> bool:
        return not overrides(type(self), "transition_matrix")

    @property
    def _has_native_start(self) -> bool:
        return not overrides(type(self), "initialization")

    @property
    def _native_emissions(self) -> Emissions | None:  # type: ignore[override]
        emissions = self._emissions
        if isinstance(emissions, tuple) or overrides(type(self), "obs_distributions"):
            return None
        return None if overrides(type(emissions), "distribution", "log_likelihoods") else emissions

    @property
    def _is_native(self) -> bool:  # type: ignore[override]
        kinds: tuple[type, type] = type(self), type(self._emissions)
        return _has_no_hooks(*kinds)

    @property
    def _emission_lags(self) -> int:
        return self._own_emission_lags

    def _unfittable_states(self) -> list[int]:
        if not isinstance(self._emissions, tuple) or overrides(type(self), "m_step"):
            return []
        return [
            k for k, item in enumerate(self._emissions) if not isinstance(item, ControlledEmission)
        ]

    def _native_start(self) -> tuple[Array, tuple[Array, Array] | None]:
        if self._init is None:
            return np.full(self.num_states, 1 / self.num_states), None
        return self._init.values, (self._init.fixed, self._init.concentrations)

    def _native_moves(self, shape: Shape | None) -> _core.Transitions:
        trans = self._trans
        if isinstance(trans, Probabilities):
            return trans.transitions()
        width = self._num_lagged_outputs
        if width and shape and shape.num_outputs not in (None, width):
            raise ValueError(
                f"obs has {shape.num_outputs} columns, but trans.lag_weights is for {width}; "
                "a Python emission with several outputs must state them as num_outputs"
            )
        return trans._compile(shape, width)

    def _start(self, sequences: Sequences, verify: bool) -> Start:
        if self._has_native_start:
            return *self._native_start(), None
        return super()._start(sequences, verify)

    def _moves(
        self, sequences: Sequences, size: int, verify: bool, resumed: bool
    ) -> tuple[_core.Transitions, Array | None]:
        if self._has_native_moves:
            return self._native_moves(sequences.shape), None
        transitions, table = super()._moves(sequences, size, verify, resumed)
        if table is not None and self._init is None and self._has_native_start:
            raise ValueError(
                "init cannot be 'stationary' if an overridden transition_matrix varies; "
                "override initialization too"
            )
        return transitions, table

    def _data_keywords(self, sequences: Sequences) -> dict[str, Any]:
        keywords = {"seq_ends": sequences.layout.ends} if sequences.num_sequences > 1 else {}
        if sequences.history is not None:
            keywords |= Block(None, None, sequences.history).lags(self._emission_lags)
        return keywords

    def _hook_densities(
        self, block: Block, rows: Any, sequences: Sequences, size: int, verify: bool
    ) -> Array:
        emissions = self._emissions
        if overrides(type(self), "obs_distributions"):
            return super()._hook_densities(block, rows, sequences, size, verify)
        if isinstance(emissions, tuple):
            columns = [
                listed.log_densities(item, k, block, rows, sequences, verify)
                for k, item in enumerate(emissions)
            ]
            return np.array(columns).T
        if not overrides(type(emissions), "log_likelihoods"):
            return super()._hook_densities(block, rows, sequences, size, verify)
        obs, controls, _ = hooks.whole_block(sequences, 0)
        answer = emissions.log_likelihoods(obs, controls, **self._data_keywords(sequences))
        table = np.asarray(answer, dtype=float)
        _checks.require_shape(table, "the result of log_likelihoods", (sequences.num_rows, size))
        return hooks.checked_densities("log_likelihoods", table[rows], rows, sequences)

    def _draw(self, state: int, block: Block, count: int, rng: np.random.Generator) -> Array:
        if isinstance(self._emissions, tuple) and not overrides(type(self), "obs_distributions"):
            return listed.draw(self._emissions[state], block, count, rng)
        return super()._draw(state, block, count, rng)

    def _draw_moves(
        self, states: Array, block: Block, sequences: Sequences, rng: np.random.Generator
    ) -> Array:
        layout = Layout("single", np.arange(1, len(states) + 1, dtype=np.int64), sequences.schema)
        controls = None if block.controls is None else Table("controls", [block.controls])
        rows = Sequences(layout, Table("obs", [block.history[:, 0]]), controls, block.history)
        laws = self._move_probabilities(rows)[np.arange(len(states)), states]
        return np.asarray(rng.multinomial(1, laws).argmax(1))

    def _core_data(self, sequences: Sequences) -> _core.Data:
        if (native := self._native_emissions) is not None:
            return native._core_data(sequences)
        return sequences.core(
            obs=self._num_lagged_outputs > 0, controls=isinstance(self._trans, LogitTransitions)
        )

    def _compile(self, shape: Shape) -> _core.Model:
        def build() -> _core.Model:
            assert not isinstance(self._emissions, tuple)
            parts = self._emissions._compile(shape)
            reads_controls = any(part._num_controls for part in self._regressions())
            if shape.num_outputs and shape.num_controls and not reads_controls:
                raise ValueError(
                    "controls were passed, but no part of the model "
                    "has control_weights to read them"
                )
            return _core.Model(*self._native_start(), self._native_moves(shape), parts)

        return self._cached(shape, build)

    def _bind(
        self,
        sequences: Sequences,
        *,
        densities: bool = True,
        verify: bool = True,
        resumed: bool = False,
    ) -> Bound:
        # Only a native model is ever compiled, so a repeated call costs one look-up.
        core = self._cache.get(sequences.shape)
        if core is None:
            if not self._is_native:
                return super()._bind(sequences, densities=densities, verify=verify, resumed=resumed)
            core = self._compile(sequences.shape)
        assert not isinstance(self._emissions, tuple)
        return Bound(core, self._emissions._core_data(sequences), sequences, self.num_states)

    def _stepped(self, posterior: HookPosterior) -> Self:
        if overrides(type(self), "m_step"):
            return super()._stepped(posterior)
        obs, controls, _ = hooks.whole_block(posterior.bound.sequences, 0)
        return self.m_step(obs, posterior, controls)

    def _starting_row(self, controls: Any) -> int:
        """The row whose matrix gives a stationary start: the first, unless it lacks a control."""
        sequences = prepare_unobserved(self._schema, None, controls)
        if sequences.num_sequences > 1:
            raise ValueError(f"controls must be one sequence, got {sequences.num_sequences}")
        assert sequences.controls is not None and isinstance(self._trans, LogitTransitions)
        first = sequences.controls.for_core()[0][0, self._trans._control_positions(sequences.shape)]
        step = int(sequences.num_rows > 1 and np.isnan(first).any())
        return step if sequences.layout.order is None else int(sequences.layout.order[step])

    def _move_probabilities(self, sequences: Sequences) -> Array:
        size = self.num_states
        transitions = self._native_moves(sequences.shape)
        core = _core.Model(*even_start(size), transitions, [])
        logs, data = np.empty((size, sequences.num_rows, size)), sequences.core()
        for origin in range(size):
            core.tabulate(data, origin, logs[origin])
        return np.ascontiguousarray(np.exp(logs, out=logs).swapaxes(0, 1))

    def _absorb_chain(self, flats: Iterator[Array]) -> Self:
        init, trans = self._init, self._trans
        flat_init, flat_trans = next(flats), next(flats)
        if init and self._has_native_start:
            init = init._absorb(iter([flat_init]))
        if self._has_native_moves:
            trans = trans._absorb(iter([flat_trans]))
        return self._replace(_init=init, _trans=trans)

    def _absorb(self, flats: Iterator[Array]) -> Self:
        """The model with the core's parameters."""
        assert not isinstance(self._emissions, tuple)
        return self._absorb_chain(flats)._replace(_emissions=self._emissions._absorb_parts(flats))
