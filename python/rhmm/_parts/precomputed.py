"""Emissions whose log-likelihoods come with the data."""

from __future__ import annotations

from typing import Any

from .. import _checks, _core
from .._data.sequences import Sequences
from .emissions import Emissions
from .frozen import saved
from .part import Context, Place


@saved
class PrecomputedEmissions(Emissions):
    """`obs` is already the `(T, K)` array of log-likelihoods.

    `-inf` is allowed, and a row that is all NaN is missing. Fitting learns only the chain.
    """

    _kind = "precomputed"
    _can_be_inner = False

    num_states: int = 0
    num_outputs: int = 0

    def __init__(self, num_states: int) -> None:
        size = _checks.whole_number(num_states, "num_states", 1)
        self._set(num_states=size, num_outputs=size)

    def distribution(self, state: int, controls: Any = None, history: Any = None) -> Any:
        raise TypeError(
            "PrecomputedEmissions knows only log-likelihoods, and no distribution of the outputs"
        )

    def _require_distribution(self) -> None:
        self.distribution(0)

    def _arguments(self) -> dict[str, Any]:
        return {"num_states": self.num_states}

    def _compile(self, place: Place, context: Context) -> _core.Part | None:
        return super()._compile(place._replace(outputs=range(0)), context)

    def _with_tables(self, data: _core.Data, sequences: Sequences) -> _core.Data:
        obs = sequences.obs
        return data if obs is None else data.with_table("precomputed", obs.for_core())
