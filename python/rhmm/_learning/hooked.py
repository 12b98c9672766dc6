"""The steps of EM for a model with Python parts, as the core's driver calls them."""

from __future__ import annotations

import numpy as np

from .. import _core
from .._adapters.chain import HookedTransitions
from .._checks import Array
from .._compiled.posterior import HookPosterior
from .._data.sequences import Sequences
from .._models.abstract import AbstractHMM
from .._models.hmm import HMM

# A guess with zero weights can hide a hook that mixes rows up, so its successor is checked too.
VERIFIED_MODELS = 2
# What the log density gains for each direction in which a state has next to no variance, at least.
SHARPER = 2.0


class HookedProblem:
    def __init__(self, template: AbstractHMM, sequences: Sequences) -> None:
        self._template, self._sequences, self._num_evaluations = template, sequences, 0

    def evaluate(self, model: AbstractHMM) -> tuple[float, float, HookPosterior]:
        self._num_evaluations += 1
        posterior = HookPosterior(
            model._compile(self._sequences, verify=self._num_evaluations <= VERIFIED_MODELS)
        )
        return posterior.statistics.log_likelihood, model._checked_log_prior(), posterior

    def maximize(self, model: AbstractHMM, posterior: HookPosterior) -> AbstractHMM:
        return model._stepped(posterior)

    def start_from(self, log_densities: Array) -> AbstractHMM:
        compiled = self._template._compile(self._sequences, densities=False, verify=False)
        labelled = compiled._replace(data=compiled.data.with_table("densities", [log_densities]))
        return self._template._stepped(HookPosterior(labelled, soften=True))

    def floored(self, model: AbstractHMM, least: float) -> AbstractHMM:
        """Only the built-in parts have a floor."""
        if not isinstance(model, HMM):
            return model
        core = model._compile(self._sequences, densities=False, verify=False).core
        return model._absorb(_core.floored(core, least))

    def draw_paths(self, model: AbstractHMM, seed: int, count: int) -> Array:
        compiled = model._compile(self._sequences, verify=False)
        return compiled.core.paths(compiled.data, seed, count).states

    def collapsed(self, model: AbstractHMM, posterior: HookPosterior) -> list[int]:
        """Hooks hide their variances, but few rows of a far higher density give them away."""
        occupancy, shape = posterior.smoothed_probs.sum(0), self._sequences.shape
        width = shape.num_outputs or 0
        needed = 2 + (shape.num_controls or 0) + width * (1 + model.num_lags)
        has_few = (occupancy >= 0.5) & (occupancy < needed)
        if not has_few.any():
            return []
        logs = posterior.compiled.core.log_densities(posterior.compiled.data)
        totals = (np.where(np.isfinite(logs), logs, 0) * posterior.smoothed_probs).sum(0)
        means = totals / np.maximum(occupancy, 0.5)
        usual = totals[~has_few].sum() / max(occupancy[~has_few].sum(), 1)
        # No probability passes 1, so only a density can grow without bound.
        is_sharp = (means > usual + SHARPER * np.maximum(width - occupancy, 1)) & (
            np.fmax.reduce(logs) > 0
        )
        return list(np.flatnonzero(has_few & is_sharp))

    def diverging(self, posterior: HookPosterior) -> list[int]:
        """A hook may mean its transitions to be certain, so only built-in ones are judged."""
        if isinstance(self._template._parts.trans, HookedTransitions):
            return []
        return _core.diverging_origins(posterior.compiled.core, posterior.compiled.data)
