"""The two halves of an EM iteration, for drivers other than the package's own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, TypeVar

from .. import _core
from .._data.cluster import Cluster, read_source
from .._data.schema import Names
from .._data.sequences import Sequences, Shape, concatenate
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .._models.bound import EVERYTHING, HookPosterior

Model = TypeVar("Model", bound=AbstractHMM)


@dataclass(frozen=True, repr=False)
class Statistics:
    """What an E-step learns from some sequences. Those of one model add with `+`, and pickle.

    A built-in model's have a size that does not grow with the data. Hooks need the rows
    themselves, so a Python model's statistics hold them.
    """

    _sums: _core.Statistics
    _shape: Shape
    _obs_names: Names
    # Tells built-in models apart: the sums are about residuals against one model's parameters.
    _fingerprint: bytes
    _sequences: tuple[Sequences, ...] = ()

    @property
    def log_likelihood(self) -> float:
        return self._sums.log_likelihood

    @property
    def num_observations(self) -> int:
        return self._sums.num_observations

    def __add__(self, other: Statistics) -> Statistics:
        if not isinstance(other, Statistics):
            return NotImplemented
        if len({(own._fingerprint, own._shape, own._obs_names) for own in (self, other)}) > 1:
            raise ValueError(
                "statistics add only if they come from the same model "
                "and the same columns, in the same order"
            )
        sequences = self._sequences + other._sequences
        return replace(self, _sums=self._sums + other._sums, _sequences=sequences)

    def __radd__(self, other: int) -> Statistics:
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return (
            f"Statistics(log_likelihood={self.log_likelihood}, "
            f"num_observations={self.num_observations})"
        )


def _fingerprint(core: _core.Model) -> bytes:
    import hashlib  # slow to import, and seldom needed

    digest = hashlib.sha1(usedforsecurity=False)
    for array in core.parameters():
        digest.update(len(array).to_bytes(8, "little") + array.tobytes())
    return digest.digest()


def expect(sequences: Sequences, model: AbstractHMM) -> _core.Statistics:
    bound = model._bind(sequences)
    return bound.core.smooth(bound.data, EVERYTHING)


def expect_all(source: Sequences | Cluster, model: AbstractHMM) -> _core.Statistics:
    return reduce(add, source.map(expect, model))


def _statistics(sequences: Sequences, model: AbstractHMM) -> Statistics:
    bound = model._bind(sequences)
    sums = bound.core.smooth(bound.data, EVERYTHING).with_scales(bound.data.scales())
    bound.warn_of_gaps(sums.has_gaps)
    if model._is_native:
        return Statistics(sums, sequences.shape, sequences.obs_names, _fingerprint(bound.core))
    rows = sequences.select(sequences.layout.starts, sequences.layout.ends, model.num_lags)
    return Statistics(sums, sequences.shape, sequences.obs_names, bytes(len(sums.starts)), (rows,))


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
    if statistics._sequences and not require_model(model)._is_native:
        posterior = HookPosterior(model._bind(concatenate(list(statistics._sequences))))
        return model._stepped(posterior)._named(*names)
    native: Any = model
    if (
        not require_model(model)._is_native
        or _fingerprint(core := native._compile(statistics._shape)) != statistics._fingerprint
    ):
        raise ValueError("statistics must come from the model that is passed with them")
    updated: Model = native._absorb(iter(core.maximize(statistics._sums).parameters()))
    return updated._named(*names)
