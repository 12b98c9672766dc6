"""The steps of EM for a model with Python parts, as the core's driver calls them."""

from __future__ import annotations

import numpy as np

from .._checks import Array
from .._data.sequences import Sequences
from .._models.abstract import AbstractHMM
from .._models.bound import HookPosterior

# A guess with zero weights can hide a hook that mixes rows up, so its successor is checked too.
VERIFIED_MODELS = 2


class HookedProblem:
    def __init__(self, template: AbstractHMM, sequences: Sequences) -> None:
        self._template, self._sequences, self._num_evaluations = template, sequences, 0

    def evaluate(self, model: AbstractHMM) -> tuple[float, float, HookPosterior]:
        self._num_evaluations += 1
        posterior = HookPosterior(
            model._bind(self._sequences, verify=self._num_evaluations <= VERIFIED_MODELS)
        )
        return posterior.statistics.log_likelihood, model._checked_log_prior(), posterior

    def maximize(self, model: AbstractHMM, posterior: HookPosterior) -> AbstractHMM:
        return model._stepped(posterior)

    def start_from(self, log_densities: Array) -> AbstractHMM:
        bound = self._template._bind(self._sequences, densities=False, verify=False)
        labelled = bound._replace(data=bound.data.with_table("densities", [log_densities]))
        return self._template._stepped(HookPosterior(labelled, soften=True))

    def decode(self, model: AbstractHMM) -> Array:
        bound = model._bind(self._sequences, verify=False)
        states = np.empty(self._sequences.num_rows, np.int64)
        bound.core.paths(bound.data, None, states, None)
        return states

    def num_collapsed(self, posterior: HookPosterior) -> int:
        """Hooks do not show their variances, so only a state that holds a few rows is suspect."""
        occupancy = posterior.initial_counts + posterior.transition_counts.sum(0)
        shape = self._sequences.shape
        needed = (
            2 + (shape.num_controls or 0) + (shape.num_outputs or 0) * (1 + self._template.num_lags)
        )
        return int(np.count_nonzero((occupancy >= 0.5) & (occupancy < needed)))
