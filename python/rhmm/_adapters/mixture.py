"""Means, residuals and quantiles of Python emissions, averaged over the states."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._checks import Array
from .._data.sequences import Sequences
from . import hooks
from .blocks import Block, predictable_rows, scored_rows


def _mean(distribution: Any, obs: Any) -> Any:
    """SciPy's multivariate normal has its mean as an attribute."""
    return distribution.mean() if callable(distribution.mean) else distribution.mean


def _cdf(distribution: Any, obs: Any) -> Any:
    below = distribution.cdf(obs)
    if np.size(below) != np.size(obs):
        raise TypeError(
            f"this needs a cdf for each output, of shape {np.shape(obs)}; "
            f"the model's distributions give {np.shape(below)}"
        )
    return below


def _mass(distribution: Any, obs: Any) -> Any:
    return np.exp(distribution.logpmf(obs)) if hooks.is_discrete(distribution) else 0.0


def _like(obs: Any, values: Any) -> Array:
    if np.size(values) == np.size(obs):
        return np.reshape(values, np.shape(obs))
    return np.broadcast_to(values, np.shape(obs))


class HookMixture:
    """Results have the shape of `obs`, with NaN in rows that lack what they need."""

    def __init__(self, emissions: Any, sequences: Sequences, weights: Array) -> None:
        self._emissions, self._weights = emissions, weights
        self._reading = sequences, emissions.num_lags, emissions._reads_controls

    def _average(self, method: str, value: Callable[..., Any], block: Block, rows: Any) -> Array:
        def of_states(block: Block) -> Array:
            distributions = self._emissions._distributions(block.controls, block.history)
            if not all(hasattr(own, method) for own in distributions):
                raise TypeError(f"this needs the method {method} on the model's distributions")
            return np.array([_like(block.obs, value(own, block.obs)) for own in distributions])

        if self._emissions._is_vectorized:
            values = of_states(block)
        else:
            values = np.stack([of_states(block.take(row)) for row in range(len(block.obs))], axis=1)
        return np.asarray(np.einsum("tk,kt...->t...", self._weights[rows], values.astype(float)))

    def _spread(self, values: Array, rows: Any) -> Array:
        whole = np.full((len(self._weights), *values.shape[1:]), np.nan)
        whole[rows] = values
        return whole

    def mean(self) -> Array:
        block, rows = predictable_rows(*self._reading)
        return self._spread(self._average("mean", _mean, block, rows), rows)

    def uniform_scores(self, rng: np.random.Generator) -> Array:
        """The distribution function, drawn from within its step where it has one."""
        block, rows = scored_rows(*self._reading)
        below, mass = (
            self._spread(self._average("cdf", value, block, rows), rows) for value in (_cdf, _mass)
        )
        return np.asarray(below - mass * rng.random(below.shape))

    def quantile(self, level: float) -> Array:
        block, rows = predictable_rows(*self._reading)

        def reaches(trials: Array) -> Array:
            tried = block._replace(obs=trials.reshape(block.obs.shape))
            with np.errstate(all="ignore"):
                return (self._average("cdf", _cdf, tried, rows) >= level).ravel()

        return self._spread(_core.bisect(reaches, block.obs.size).reshape(block.obs.shape), rows)
