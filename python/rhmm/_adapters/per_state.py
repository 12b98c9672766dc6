"""A list with one Python object for each state: a `ControlledEmission` or a distribution."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import Array
from .._data.sequences import Sequences
from .._parts.controlled import ControlledEmission, LinearGaussians
from .._parts.emissions import Emissions
from . import hooks
from .blocks import Block, scored_rows
from .emissions import PythonEmissions

if TYPE_CHECKING:
    from typing_extensions import Self

# A state with less posterior weight than this keeps its parameters, as in the core.
NO_WEIGHT = 1e-80


def read_emissions(emissions: Any, argument: str) -> Emissions:
    if isinstance(emissions, Emissions):
        return emissions
    if not isinstance(emissions, (list, tuple)):
        raise TypeError(
            f"{argument} must be an emissions object, or a list with one for each state; "
            f"got {type(emissions).__name__}"
        )
    for state, item in enumerate(emissions):
        if not (hasattr(item, "logpdf") or hasattr(item, "logpmf")):
            raise TypeError(
                f"{argument}[{state}] must be a ControlledEmission or have logpdf or logpmf, "
                f"got {type(item).__name__}"
            )
    is_linear = emissions and LinearGaussians.can_hold(emissions)
    return LinearGaussians(emissions) if is_linear else PerStateEmissions(emissions)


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


def _distribution(item: Any, block: Block) -> Any:
    return BoundEmission(item, block) if isinstance(item, ControlledEmission) else item


def _fitted(item: Any, block: Block, weights: Array) -> Any:
    """A plain distribution has nothing to fit, and a state with no rows nothing to fit to."""
    if not isinstance(item, ControlledEmission) or weights.sum() < NO_WEIGHT:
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


class PerStateEmissions(PythonEmissions):
    items: tuple[Any, ...]
    num_states: int = 0
    num_outputs: int = 0
    num_lags: int = 0

    def __init__(self, items: Any) -> None:
        controlled = [item for item in items if isinstance(item, ControlledEmission)]
        # SciPy's multivariate distributions call it `dim`.
        widths = [getattr(item, "num_outputs", None) or getattr(item, "dim", 0) for item in items]
        self._set(
            items=tuple(items),
            num_states=len(items),
            num_outputs=max((int(w) for w in widths if isinstance(w, int | np.integer)), default=0),
            num_lags=max((item.num_lags for item in controlled), default=0),
            _reads_controls=bool(controlled),
            _is_vectorized=all(getattr(item, "vectorized", True) for item in items),
        )

    def _public(self) -> list[Any]:
        return list(self.items)

    def _permuted(self, order: Array) -> Self:
        return self._replace(items=tuple(self.items[state] for state in order))

    def _num_parameters(self) -> int | None:
        controlled = [item for item in self.items if isinstance(item, ControlledEmission)]
        counts: list[Any] = [getattr(item, "num_parameters", None) for item in controlled]
        return None if None in counts else int(sum(counts))

    def _plain_states(self) -> list[int]:
        return [k for k, item in enumerate(self.items) if not isinstance(item, ControlledEmission)]

    def _distributions(self, controls: Any, history: Any) -> list[Any]:
        if history is None and self.num_lags:
            history = np.zeros((*np.shape(controls)[:1], self.num_lags, self.num_outputs or 1))
        return [_distribution(item, Block(None, controls, history)) for item in self.items]

    def _scored_densities(
        self, block: Block, rows: Any, sequences: Sequences, size: int, verify: bool
    ) -> Array:
        def of_state(state: int, item: Any) -> Array:
            name = f"{type(item).__name__}.logpdf of state {state}"
            column = hooks.per_row(
                name,
                lambda own: [hooks.log_density(_distribution(item, own), own.obs)],
                block,
                vectorized=getattr(item, "vectorized", True),
                verify=verify,
            )
            return hooks.checked_densities(name, column, rows, sequences)[:, 0]

        return np.array([of_state(state, item) for state, item in enumerate(self.items)]).T

    def _draw(self, state: int, block: Block, count: int, rng: np.random.Generator) -> Array:
        item = self.items[state]
        name = f"{type(item).__name__}.sample"
        if not isinstance(item, ControlledEmission):
            nothing = Block(None, None, None)
            return hooks.draw_from(name, lambda _: item, nothing, count, rng, vectorized=True)
        return hooks.draws(
            name,
            lambda rows: BoundEmission(item, rows).sample(rng),
            block if item.num_lags else block._replace(history=None),
            count,
            vectorized=item.vectorized,
        )

    def _with_hooks_fitted(self, sequences: Sequences, weights: Array) -> Self:
        block, rows = scored_rows(sequences, self.num_lags, self._reads_controls)
        pairs = zip(self.items, weights[rows].T, strict=True)
        return self._replace(items=tuple(_fitted(item, block, own) for item, own in pairs))
