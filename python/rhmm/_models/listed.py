"""A list with one Python object for each state: a `ControlledEmission` or a distribution."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .._checks import Array
from .._data.sequences import Sequences
from .._parts.controlled import ControlledEmission
from . import hooks
from .hooks import Block

NO_EVIDENCE = 1e-80


def require_emissions(items: tuple[Any, ...]) -> None:
    for state, item in enumerate(items):
        if not (hasattr(item, "logpdf") or hasattr(item, "logpmf")):
            raise TypeError(
                f"emissions[{state}] must be a ControlledEmission or have logpdf or logpmf, "
                f"got {type(item).__name__}"
            )


def num_lags(item: Any) -> int:
    return item.num_lags if isinstance(item, ControlledEmission) else 0


def num_outputs(item: Any) -> int:
    """0 if it does not say. SciPy's multivariate distributions call it `dim`."""
    width = getattr(item, "num_outputs", None) or getattr(item, "dim", 0)
    return int(width) if isinstance(width, (int, np.integer)) else 0


class BoundEmission:
    """A `ControlledEmission` at given controls, which makes it a distribution."""

    def __init__(self, emission: Any, block: Block) -> None:
        self._emission = emission
        self._controls = block.controls
        self._lags = block.lags(emission.num_lags)

    def logpdf(self, obs: Any) -> Any:
        return self._emission.logpdf(obs, self._controls, **self._lags)

    def sample(self, rng: np.random.Generator) -> Any:
        return self._emission.sample(rng, self._controls, **self._lags)

    def mean(self) -> Any:
        return self._optional("mean")(self._controls, **self._lags)

    def cdf(self, obs: Any) -> Any:
        return self._optional("cdf")(obs, self._controls, **self._lags)

    def _optional(self, hook: str) -> Any:
        if not hasattr(self._emission, hook):
            raise TypeError(
                f"this needs the hook {hook}, which {type(self._emission).__name__} does not define"
            )
        return getattr(self._emission, hook)


def law(item: Any, block: Block) -> Any:
    return BoundEmission(item, block) if isinstance(item, ControlledEmission) else item


def log_densities(
    item: Any, state: int, block: Block, rows: Any, sequences: Sequences, verify: bool
) -> Array:
    name = f"{type(item).__name__}.logpdf of state {state}"
    vectorized = getattr(item, "vectorized", True)
    column = hooks.per_row(
        name,
        lambda own: [hooks.log_density(law(item, own), own.obs)],
        block,
        vectorized=vectorized,
        verify=verify,
    )
    return hooks.checked_densities(name, column, rows, sequences)[:, 0]


def draw(item: Any, block: Block, count: int, rng: np.random.Generator) -> Array:
    name = f"{type(item).__name__}.sample"
    if not isinstance(item, ControlledEmission):
        return hooks.draw_from(
            name, lambda _: item, Block(None, None, None), count, rng, vectorized=True
        )
    own = block if item.num_lags else block._replace(history=None)
    return hooks.draws(
        name, lambda rows: law(item, rows).sample(rng), own, count, vectorized=item.vectorized
    )


def fitted(item: Any, block: Block, weights: Array) -> Any:
    """A plain distribution has nothing to fit, and a state with no rows nothing to fit to."""
    if not isinstance(item, ControlledEmission) or weights.sum() < NO_EVIDENCE:
        return item
    updated = copy.deepcopy(item).fit(
        block.obs, block.controls, weights, **block.lags(item.num_lags)
    )
    if not isinstance(updated, ControlledEmission):
        raise TypeError(
            f"{type(item).__name__}.fit must return the updated emission, "
            f"got {type(updated).__name__}"
        )
    return updated
