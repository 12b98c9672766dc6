"""The parts that an `HMM` holds, and their parameters in the core's order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._checks import Array
from .._data.schema import Schema
from .._parts.constraints import Checked
from .._parts.emissions import Emissions, Family
from .._parts.frozen import Component, Frozen
from .._parts.logit import LogitTransitions
from .._parts.probabilities import Probabilities
from . import listed
from .abstract import AbstractHMM

if TYPE_CHECKING:
    from typing_extensions import Self


class Assembly(Frozen, AbstractHMM):
    """An initial law, transitions and emissions."""

    num_outputs: int | None
    _own_emission_lags: int
    fixed: Checked
    init_prior: Array | None
    trans_prior: Array | None
    # None if the start is stationary.
    _init: Probabilities | None
    _trans: Probabilities | LogitTransitions
    _emissions: Emissions | tuple[Any, ...]

    def _set_lags(self) -> None:
        emissions, logit = self._emissions, self._trans
        if isinstance(emissions, tuple):
            width = max(map(listed.num_outputs, emissions), default=0)
            lags = max(map(listed.num_lags, emissions))
        else:
            width, lags = emissions.num_outputs, emissions.num_lags
        self._set(num_outputs=width or None, num_lags=lags, _own_emission_lags=lags)
        if isinstance(logit, LogitTransitions) and logit._num_lagged:
            if isinstance(emissions, Emissions) and not emissions._families():
                raise ValueError(
                    "trans.lag_weights needs outputs, "
                    "but PrecomputedEmissions has only their log-likelihoods"
                )
            self._set(
                num_lags=max(lags, logit._num_lags(width or 1)), _num_lagged_outputs=width or 1
            )

    def _with_schema(self, schema: Schema) -> Self:
        new = super()._with_schema(schema)
        if isinstance(self._emissions, Emissions):
            new._set(_emissions=self._emissions._with_schema(schema))
        return new

    def _families(self) -> list[Family]:
        return [] if isinstance(self._emissions, tuple) else self._emissions._families()

    def _regressions(self) -> list[Any]:
        return [
            *self._families(),
            *([self._trans] if isinstance(self._trans, LogitTransitions) else []),
        ]

    def _components(self) -> list[Component]:
        return [*([self._init] if self._init else []), self._trans, *self._families()]

    def _paths(self, arrays: list[dict[str, Array]]) -> dict[str, Any]:
        """Arrays for each component, by the attribute paths that users see."""
        shown = [
            component._present(own)
            for component, own in zip(self._components(), arrays, strict=True)
        ]
        paths = shown.pop(0) if self._init else {}
        prefix = "trans." if isinstance(self._trans, LogitTransitions) else ""
        paths |= {prefix + name: array for name, array in shown.pop(0).items()}
        if not isinstance(self._emissions, tuple):
            paths |= {
                f"emissions.{name}": array for name, array in self._emissions._paths(shown).items()
            }
        return paths
