"""Emissions whose densities come from Python, and reach the core as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .._data.sequences import Sequences, Shape
from .._parts.emissions import Emissions
from .._parts.part import Context, Place
from . import hooks
from .blocks import Block, data_keywords, gaps_of, scored_rows, whole_block

if TYPE_CHECKING:
    from typing_extensions import Self


class PythonEmissions(Emissions):
    """Its numbers of states and outputs are 0 where only the data or a hook can tell."""

    _kind = "precomputed"
    _is_immutable = False
    _is_built_in = False

    # Whether a row that lacks a control goes unscored, and whether hooks take blocks of rows.
    _reads_controls: bool
    _is_vectorized: bool

    def _scored_densities(
        self, block: Block, rows: Any, sequences: Sequences, size: int, verify: bool
    ) -> Array:
        raise NotImplementedError

    def _draw(self, state: int, block: Block, count: int, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def _log_densities(self, sequences: Sequences, size: int, verify: bool) -> Array:
        """`(T, K)`, with NaN in the rows that are not scored."""
        block, rows = scored_rows(sequences, self.num_lags, self._reads_controls)
        if isinstance(rows, slice):
            return self._scored_densities(block, rows, sequences, size, verify)
        table = np.full((sequences.num_rows, size), np.nan)
        if len(rows):
            table[rows] = self._scored_densities(block, rows, sequences, size, verify)
        return table

    def _costly_gap(self, sequences: Sequences) -> _core.CostlyGap | None:
        return gaps_of(sequences, self._reads_controls).costly_gap(self.num_lags)

    def _require_outputs(self, shape: Shape | None) -> None:
        pass

    def _compile(self, place: Place, context: Context) -> _core.Part | None:
        columns = slice(place.outputs.start, place.outputs.stop)
        context.python_emissions.append((None if place.path == "emissions" else columns, self))
        # One table holds the sum over all Python emissions.
        is_first = len(context.python_emissions) == 1
        return self._part.placed(place.path, (0, 0), [], []) if is_first else None

    def _absorb(self, parts: dict[str, _core.Part], path: str) -> Self:
        return self


class HookedEmissions(PythonEmissions):
    """What a model's `obs_distributions` returns."""

    num_states: int = 0
    num_outputs: int = 0
    num_lags: int = 0
    _model: Any

    def __init__(self, model: Any, num_lags: int, like: Emissions | None = None) -> None:
        """`like` is what the hook stands in for."""
        self._set(_model=model, num_lags=num_lags, _is_vectorized=model.vectorized)
        self._set(_reads_controls=hooks.takes(model.obs_distributions))
        if like is not None:
            self._set(num_states=like.num_states, num_outputs=like.num_outputs)

    def _distributions(self, controls: Any, history: Any) -> list[Any]:
        lags = Block(None, controls, history).lags(self.num_lags)
        return list(hooks.call(self._model.obs_distributions, controls, **lags))

    def _scored_densities(
        self, block: Block, rows: Any, sequences: Sequences, size: int, verify: bool
    ) -> Array:
        def densities(block: Block) -> list[Any]:
            distributions = self._distributions(block.controls, block.history)
            if len(distributions) != size:
                raise ValueError(
                    f"obs_distributions must return {size} distributions, one for each state; "
                    f"got {len(distributions)}"
                )
            return [hooks.log_density(own, block.obs) for own in distributions]

        name = "the logpdf of obs_distributions"
        table = hooks.per_row(name, densities, block, vectorized=self._is_vectorized, verify=verify)
        return hooks.checked_densities(name, table, rows, sequences)

    def _draw(self, state: int, block: Block, count: int, rng: np.random.Generator) -> Array:
        def of_state(rows: Block) -> Any:
            return self._distributions(rows.controls, rows.history)[state]

        return hooks.draw_from(
            "obs_distributions", of_state, block, count, rng, vectorized=self._is_vectorized
        )


class HookedLikelihoods(HookedEmissions):
    """A model's emissions, whose class overrides `log_likelihoods`."""

    def _scored_densities(
        self, block: Block, rows: Any, sequences: Sequences, size: int, verify: bool
    ) -> Array:
        obs, controls, _ = whole_block(sequences, 0)
        keywords = data_keywords(sequences, self.num_lags)
        table = np.asarray(self._model.emissions.log_likelihoods(obs, controls, **keywords), float)
        _checks.require_shape(table, "the result of log_likelihoods", (sequences.num_rows, size))
        return hooks.checked_densities("log_likelihoods", table[rows], rows, sequences)
