"""The distribution of the states given all the data, for users and for their hooks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .. import _core
from .._checks import Array
from .model import CompiledModel


@dataclass(eq=False)
class Posterior:
    """The distribution of the states given all the data.

    Attributes:
        smoothed_probs: `(T, K)`, `P(z[t] = k | all rows)`.
        sequence_log_likelihoods: `(B,)`.
        initial_counts: `(K,)`, the expected number of sequences that begin in each state.
        seq_ends: `(B,)` cumulative lengths.
        transition_counts: `(K, K)` expected numbers of transitions, if they were asked for. They
            are sparse if `trans` is, and has over 2,048 states.
        pairwise_probs: `(T, K, K)`, if they were asked for. Row t is the distribution of
            `(z[t-1], z[t])`, and zero at a sequence's first step.
        sequence_labels: `(B,)`, if there were groups.
    """

    smoothed_probs: Any
    sequence_log_likelihoods: Array
    initial_counts: Array
    seq_ends: Array
    transition_counts: Any = None
    pairwise_probs: Any = None
    sequence_labels: Array | None = None


class HookPosterior:
    """What an `m_step` hook gets: the fields of `Posterior`, with all rows end to end."""

    def __init__(self, compiled: CompiledModel, *, soften: bool = False) -> None:
        core, found = compiled.core, compiled.core.smooth(compiled.data, "everything")
        self.compiled, self.seq_ends = compiled, compiled.sequences.layout.ends.copy()
        self.smoothed_probs, self.sequence_log_likelihoods = found.smoothed, found.scores
        self.statistics = found.statistics.softened() if soften else found.statistics
        self.initial_counts = core.initial_counts(self.statistics)

    def with_scales(self) -> _core.Statistics:
        """The statistics, with the scale of the data that variance floors go by."""
        return self.statistics.with_scales(self.compiled.data.scales())

    @cached_property
    def transition_counts(self) -> Array:
        return self.compiled.core.transition_counts(self.statistics)

    @cached_property
    def pairwise_probs(self) -> Array:
        return self.compiled.core.smooth(self.compiled.data, "starts", pairs=True).pairs
