"""A model and its data, in the form in which the core takes them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Array
from .._data.sequences import Sequences
from .._errors import SkippedRowsWarning, warn

# How much the core's `smooth` collects.
STARTS, COUNTS, EVERYTHING = range(3)


class Bound(NamedTuple):
    core: _core.Model
    data: _core.Data
    sequences: Sequences
    num_states: int
    # The lags that hooks read, if hooks gave the densities.
    hook_lags: int | None = None

    def skipped_rows(self, has_gaps: bool) -> str | None:
        """What to warn of, if gaps in lags or controls cost a sequence many rows."""
        sequences = self.sequences
        if self.hook_lags is None:
            gap = self.core.costly_gap(self.data) if has_gaps else None
        else:
            tables = [table for table in (sequences.obs, sequences.controls) if table is not None]
            is_numeric = all(table.blocks[0].dtype.kind in "biuf" for table in tables)
            gap = sequences.core().costly_gap(self.hook_lags) if has_gaps and is_numeric else None
        if gap is None:
            return None
        sequence, argument, column, lost, observed, num_others = gap
        others = f"; so do rows of {num_others} more sequences" if num_others else ""
        return (
            f"{lost} of the {observed} observed rows of "
            f"{sequences.layout.name_sequence(sequence)} carry no evidence, "
            f"mostly for gaps in {sequences.layout.name_column(argument, column)} of {argument}"
            f"{others}"
        )

    def warn_of_gaps(self, has_gaps: bool) -> None:
        if has_gaps and (message := self.skipped_rows(has_gaps)):
            warn(message, SkippedRowsWarning)

    def per_row(self, *shape: int) -> Array:
        return np.empty((self.sequences.num_rows, *shape))

    def per_sequence(self, *shape: int) -> Array:
        return np.empty((self.sequences.num_sequences, *shape))


@dataclass(eq=False)
class Posterior:
    """The law of the states given all the data.

    Attributes:
        smoothed_probs: `(T, K)`, `P(z[t] = k | all rows)`.
        sequence_log_likelihoods: `(B,)`.
        initial_counts: `(K,)`, the expected number of sequences that begin in each state.
        seq_ends: `(B,)` cumulative lengths.
        transition_counts: `(K, K)` expected numbers of moves, if they were asked for.
        pairwise_probs: `(T, K, K)`, if they were asked for. Row t is the law of `(z[t-1], z[t])`,
            and zero at a sequence's first step.
        sequence_labels: `(B,)`, if there were groups.
    """

    smoothed_probs: Any
    sequence_log_likelihoods: Array
    initial_counts: Array
    seq_ends: Array
    transition_counts: Array | None = None
    pairwise_probs: Any = None
    sequence_labels: Array | None = None


class HookPosterior:
    """What an `m_step` hook gets: the fields of `Posterior`, with all rows end to end."""

    def __init__(self, bound: Bound, *, soften: bool = False) -> None:
        self.bound, self.seq_ends = bound, bound.sequences.layout.ends.copy()
        self.smoothed_probs = bound.per_row(bound.num_states)
        self.sequence_log_likelihoods = bound.per_sequence()
        statistics = bound.core.smooth(
            bound.data, EVERYTHING, self.smoothed_probs, None, self.sequence_log_likelihoods
        )
        self.statistics = statistics.softened() if soften else statistics
        self.initial_counts = self.statistics.starts
        self.transition_counts = bound.core.transition_counts(self.statistics)

    def with_scales(self) -> _core.Statistics:
        """The statistics, with the scale of the data that variance floors go by."""
        return self.statistics.with_scales(self.bound.data.scales())

    @cached_property
    def pairwise_probs(self) -> Array:
        pairs = self.bound.per_row(self.bound.num_states, self.bound.num_states)
        self.bound.core.smooth(self.bound.data, STARTS, None, pairs)
        return pairs
