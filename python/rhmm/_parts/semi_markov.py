"""Transitions under which the length of a visit has a distribution of its own."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _core
from .._checks import Array
from .constraints import Constraint
from .frozen import saved
from .part import Context, Part, Place, Transitions
from .probabilities import even_start


class Durations(Part):
    """The distribution of the number of steps that a visit to each state lasts."""

    def _means(self) -> Array:
        return self._arrays()["means"]

    def _require_whole_steps(self) -> None:
        means = self._means()
        _checks.require_all(means >= 1, means, "means", "at least 1, since a visit lasts a step")


@saved
class PoissonDurations(Durations):
    """A visit lasts 1 step more than a Poisson count.

    Args:
        means: `(K,)`, the mean durations, each at least 1. Fitting keeps them up to 100,000.
        fixed: Parameters that fitting leaves alone: names, or a dict from name to mask.
        shared: Parameters that fitting keeps equal across states, given likewise.
    """

    _kind = "poisson_durations"

    means: Array

    def __init__(
        self, means: ArrayLike, *, fixed: Constraint = (), shared: Constraint = ()
    ) -> None:
        self._define(dict(means=means), fixed=fixed, shared=shared)
        self._require_whole_steps()


@saved
class NegativeBinomialDurations(Durations):
    """A visit lasts 1 step more than a count with mean m and variance `m + dispersions * m**2`.

    Args:
        means: `(K,)`, the mean durations, so that m is `means - 1`.
        dispersions: `(K,)`. At 1 the durations are geometric, as in a plain Markov chain, and near
            0 they are Poisson. Fitting keeps them from 0.000001 to 100.
        fixed: As for `PoissonDurations`.
        shared: Likewise.
    """

    _kind = "negative_binomial_durations"

    means: Array
    dispersions: Array

    def __init__(
        self,
        means: ArrayLike,
        dispersions: ArrayLike,
        *,
        fixed: Constraint = (),
        shared: Constraint = (),
    ) -> None:
        self._define(dict(means=means, dispersions=dispersions), fixed=fixed, shared=shared)
        self._require_whole_steps()


@saved
class TabulatedDurations(Durations):
    """A visit to state k lasts d steps with the probability `probs[k, d - 1]`.

    Args:
        probs: `(K, longest)`. A zero stays zero in a fit.
        fixed: `"probs"`, or a dict with its mask.
    """

    _kind = "tabulated_durations"

    probs: Array

    def __init__(self, probs: ArrayLike, *, fixed: Constraint = ()) -> None:
        self._define(dict(probs=probs), fixed=fixed)

    def _means(self) -> Array:
        return np.asarray(self.probs @ np.arange(1, self.probs.shape[1] + 1))


@saved
class SemiMarkovTransitions(Transitions):
    """A visit lasts a draw from `durations`, and then moves to another state by `jumps`.

    A sequence's last visit may go on after it. Under `init="stationary"` its first visit may have
    begun before it; otherwise that begins at step 0. The model's `transition_matrix()` has the
    long-run share of steps from each state into each.

    Args:
        jumps: `(K, K)`, with a zero diagonal. Other zeros stay zero in a fit.
        durations: `PoissonDurations`, `NegativeBinomialDurations` or `TabulatedDurations`.
        fixed: `"jumps"`, or a dict with its mask. The durations have their own constraints.
    """

    _kind = "semi_markov"

    jumps: Array
    durations: Durations

    def __init__(self, jumps: ArrayLike, durations: Durations, *, fixed: Constraint = ()) -> None:
        if not isinstance(durations, Durations):
            raise TypeError(
                "durations must be PoissonDurations, NegativeBinomialDurations or "
                f"TabulatedDurations, got {type(durations).__name__}"
            )
        self._set(durations=durations)
        self._define(dict(jumps=jumps), fixed=fixed)
        size = self.num_states
        if durations.num_states != size:
            raise ValueError(
                f"durations must have the {size} states of jumps, got {durations.num_states}"
            )
        # The core checks the diagonal, and that it can track the ages of a visit.
        init, trans = (
            part._compile(Place(path, range(0)), Context(None, size))
            for path, part in (("init", even_start(size)), ("trans", self))
        )
        assert init is not None
        assert trans is not None
        _core.Model(size, init, trans, _core.Part("precomputed", {}))

    def _children(self) -> dict[str, Part]:
        return {"durations": self.durations}

    def _matrix(self) -> Array:
        leaving = np.minimum(1 / self.durations._means(), 1)
        return np.asarray(np.diag(1 - leaving) + leaving[:, None] * self.jumps)
