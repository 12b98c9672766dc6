"""Each row's distribution, as a mixture over the states."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .. import _checks, _core
from .._adapters.mixture import HookMixture
from .._checks import Array
from .model import CompiledModel


class Predictive:
    """The core answers for the built-in emissions at once, and hooks for theirs when asked.

    Results have a row for each step, and no D axis for a scalar output.
    """

    def __init__(
        self, emissions: Any, compiled: CompiledModel, weights: Array, seed: int | None = None
    ) -> None:
        """`weights` is `(T, K)`, or from `by_emitting_state`. Residuals need a `seed`."""
        if weights.shape[1] < compiled.core.num_emitting_states:
            weights = np.pad(
                weights, [(0, 0), (0, compiled.core.num_emitting_states - weights.shape[1])]
            )
        self._emissions, self._compiled = emissions, compiled
        self._weights, self._seed = weights, seed
        self._data = compiled.data.with_table("posterior", [weights])
        self._built_in = compiled.core.predict(self._data, seed)

    def _completed(self, values: Array, of_hooks: Callable[[HookMixture], Array]) -> Array:
        self._emissions._require_distribution()
        for columns, emissions in self._compiled.python_emissions:
            sequences = self._compiled.sequences.of_outputs(columns)
            own = of_hooks(HookMixture(emissions, sequences, self._weights))
            if columns is None:
                return own
            values[..., columns] = own.reshape(*values.shape[:-1], -1)
        return values[..., 0] if self._emissions._is_scalar else values

    @cached_property
    def mean(self) -> Array:
        return self._completed(self._built_in.means, HookMixture.mean)

    @cached_property
    def residuals(self) -> Array:
        rng = _checks.generator(self._seed)
        return self._completed(
            self._built_in.residuals, lambda hooks: _core.normal_scores(hooks.uniform_scores(rng))
        )

    def quantiles(self, levels: Array) -> Array:
        """With the levels on the first axis. NaN where a regressor is missing."""
        built_in = self._compiled.core.quantiles(self._data, levels.tolist()).swapaxes(0, 1)
        return self._completed(
            built_in, lambda hooks: np.array([hooks.quantile(level) for level in levels])
        )

    def shortfalls(self, levels: Array) -> Array:
        """Likewise the means below them. Hooks do not give theirs, which are NaN too."""
        core = self._compiled.core
        values = core.quantiles(self._data, levels.tolist(), shortfalls=True).swapaxes(0, 1)
        return values[..., 0] if self._emissions._is_scalar else values


def read_levels(q: Any) -> Array:
    levels = _checks.floats(q, "q")
    _checks.require_shape(levels, "q", (), ("n",))
    _checks.require_all((levels > 0) & (levels < 1), levels, "q", "between 0 and 1")
    return levels
