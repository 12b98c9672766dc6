"""The two halves of an EM iteration, for drivers other than the package's own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, TypeVar

from .. import _core
from .._compiled.posterior import HookPosterior
from .._data.cluster import Cluster, read_source
from .._data.schema import Names
from .._data.sequences import Sequences, Shape, concatenate
from .._inference import require_model
from .._models.abstract import AbstractHMM

Model = TypeVar("Model", bound=AbstractHMM)


@dataclass(frozen=True, repr=False)
class Statistics:
    """What an E-step learns from some sequences. Those of one model add with `+`, and pickle.

    A built-in model's have a size that does not grow with the data. Hooks need the rows
    themselves, so a Python model's statistics hold them.
    """

    log_likelihood: float
    num_observations: int
    _shape: Shape
    _obs_names: Names
    # Tells built-in models apart: the sums are about residuals against one model's parameters.
    _fingerprint: int
    _sums: _core.Statistics | None = None
    _sequences: tuple[Sequences, ...] = ()

    def __add__(self, other: Statistics) -> Statistics:
        if not isinstance(other, Statistics):
            return NotImplemented
        if len({(own._fingerprint, own._shape, own._obs_names) for own in (self, other)}) > 1:
            raise ValueError(
                "statistics add only if they come from the same model "
                "and the same columns, in the same order"
            )
        return replace(
            self,
            log_likelihood=self.log_likelihood + other.log_likelihood,
            num_observations=self.num_observations + other.num_observations,
            _sums=self._sums and other._sums and self._sums + other._sums,
            _sequences=self._sequences + other._sequences,
        )

    def __radd__(self, other: int) -> Statistics:
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return (
            f"Statistics(log_likelihood={self.log_likelihood}, "
            f"num_observations={self.num_observations})"
        )


def expect(sequences: Sequences, model: AbstractHMM) -> _core.Statistics:
    compiled = model._compile(sequences)
    return compiled.core.expect(compiled.data)


def expect_all(source: Sequences | Cluster, model: AbstractHMM) -> _core.Statistics:
    return reduce(add, source.map(expect, model))


def _statistics(sequences: Sequences, model: AbstractHMM) -> Statistics:
    compiled = model._compile(sequences)
    sums = compiled.core.expect(compiled.data).with_scales(compiled.data.scales())
    compiled.warn_of_gaps(sums.has_gaps)
    facts = sums.log_likelihood, sums.num_observations, sequences.shape, sequences.obs_names
    if model._parts.is_native:
        return Statistics(*facts, compiled.core.fingerprint(), sums)
    rows = sequences.select(sequences.layout.starts, sequences.layout.ends, model.num_lags)
    return Statistics(*facts, compiled.core.num_states, None, (rows,))


def expected_statistics(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> Statistics:
    """The E-step. Add the results for any split of the sequences, and `maximize` the sum."""
    source = read_source(require_model(model), obs, controls, seq_ends, groups, history)
    return reduce(add, source.map(_statistics, model))


def maximize(model: Model, statistics: Statistics) -> Model:
    """The M-step: a better model, from statistics that `model` itself gave."""
    if not isinstance(statistics, Statistics):
        raise TypeError(
            f"statistics must come from expected_statistics, got {type(statistics).__name__}"
        )
    names = (statistics._obs_names, statistics._shape.control_names)
    if statistics._sequences and not require_model(model)._parts.is_native:
        posterior = HookPosterior(model._compile(concatenate(list(statistics._sequences))))
        return model._stepped(posterior)._named(*names)
    native: Any = require_model(model)
    core = native._parts.core(statistics._shape) if native._parts.is_native else None
    if core is None or core.fingerprint() != statistics._fingerprint:
        raise ValueError("statistics must come from the model that is passed with them")
    updated: Model = native._absorb(core.maximize(statistics._sums))
    return updated._named(*names)
