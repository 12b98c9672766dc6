"""A whole fit: the search for the best maximum, the last run of EM, and the order of the states."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _checks, _core
from .._checks import Array, Seed
from .._data.cluster import Cluster
from .._data.sequences import Sequences
from .._inference import score
from .._models.abstract import AbstractHMM
from .._models.hmm import HMM
from .._parts.probabilities import Probabilities
from .._parts.semi_markov import SemiMarkovTransitions
from .corpus import Corpus, stretches
from .diagnostics import require_scored_rows
from .em import Outcome, Settings, conclude, diverging_states, iterate, read_settings
from .result import FitResult
from .template import Description, build_template

MAX_RESTARTS = 100_000
MANY_PARAMETERS = 100
# Diverging slopes draw most starts, so by default a search that ends in them is repeated.
MAX_SEARCHES = 3
# A template takes its scale from this many stretches, of so many rows.
TYPICAL_STRETCHES, TYPICAL_LENGTH = 50, 40
# A table of durations is this much wider than the longest visit in a pilot fit of this length.
TABLE_MARGIN, PILOT_ITERATIONS = 1.25, 5


class Choices(NamedTuple):
    """The arguments of `fit` that steer the search."""

    restarts: Any = "auto"
    seed: Seed = 0
    order_by: Any = "mean"


def _typical_rows(source: Sequences | Cluster) -> Array:
    rows = source
    if isinstance(rows, Cluster) or rows.num_rows > 2 * TYPICAL_STRETCHES * TYPICAL_LENGTH:
        step = max(source.num_rows // TYPICAL_STRETCHES, TYPICAL_LENGTH)
        starts = np.arange(0, source.num_rows, step)
        rows = stretches(source, np.c_[starts, starts + TYPICAL_LENGTH], 0, 0)
    assert rows.obs is not None
    obs = np.concatenate(rows.obs.for_core(), dtype=np.float64)
    obs[:, np.isnan(obs).all(0)] = 1.0
    return np.where(np.isinf(obs), np.nan, obs)


def _allowed(model: AbstractHMM) -> Array | None:
    """If the chain has structural zeros, the transitions that it allows, and then the starts."""
    if not isinstance(model, HMM):
        return None
    allowed = np.ones((model.num_states + 1, model.num_states), dtype=bool)
    for rows, part in ((allowed[:-1], model._trans), (allowed[-1], model._init)):
        if isinstance(part, Probabilities):
            rows[...] = part._part.arrays().popitem()[1] > 0
        elif isinstance(part, SemiMarkovTransitions):
            rows[...] = part.jumps + np.eye(model.num_states) > 0
        elif part._part.link == "softmax":
            rows[...] = part._part.arrays()["biases"] > -np.inf
    return None if allowed.all() else allowed


def _level_sums(sequences: Sequences, model: AbstractHMM, centre: float) -> Array:
    compiled = model._compile(sequences)
    return np.array(compiled.core.level_sums(compiled.data, centre))


def _ascending(model: Any, source: Sequences | Cluster, order_by: str, centre: float) -> Array:
    """The states by the first output's mean or variance. Unused ones come last."""
    covariances = getattr(model.emissions._by_columns()[0][1], "covariances", None)
    if order_by == "variance" and covariances is not None:
        return np.argsort(covariances.reshape(model.num_states, -1)[:, 0], kind="stable")
    weights, sums, squares = np.sum(source.map(_level_sums, model, centre), axis=0).T
    with np.errstate(all="ignore"):
        means = sums / weights
        keys = means if order_by == "mean" else squares / weights - means**2
    return np.argsort(keys, kind="stable")


def _auto_tolerance(model: AbstractHMM, num_rows: int) -> float:
    """A gain of g, spread over P parameters, moves each by sqrt(2 g / P) standard errors.

    In a large model that is below 0.01 long before the last rare transitions have settled.
    """
    count = getattr(model, "num_parameters", None) or 0
    of_size = min(1e-9 * count**2, 1e-6 * num_rows) if count > MANY_PARAMETERS else 0.0
    return max(1e-8, 1e-10 * num_rows, of_size)


def _read_restarts(restarts: Any) -> int | None:
    if isinstance(restarts, str) and restarts == "auto":
        return None
    return max(_checks.whole_number(restarts, "restarts", 0, MAX_RESTARTS), 1)


def search_from(
    model: AbstractHMM,
    source: Sequences | Cluster,
    settings: Settings,
    choices: Choices,
    has_guess: bool = True,
    neighbour: HMM | None = None,
) -> Outcome:
    """The search and the last run of EM, with no warnings. `model` is a guess or a template."""
    restarts, seed = _read_restarts(choices.restarts), _checks.core_seed(choices.seed)
    for attempt in range(MAX_SEARCHES):
        search = _core.Search(
            Corpus(model, source),
            model.num_states if isinstance(source, Cluster) else model._count_states(source),
            _allowed(model),
            has_guess,
            None if neighbour is None else neighbour._parts.core(source.shape),
            restarts,
            seed ^ attempt,
        )
        outcome = iterate(model, source, settings, search)
        if restarts is not None or not diverging_states(outcome, source):
            break
    return outcome


def _longest_visit(sequences: Sequences, model: AbstractHMM) -> int:
    compiled = model._compile(sequences)
    states = compiled.core.paths(compiled.data, None, 1).states[0]
    ends = np.union1d(np.flatnonzero(np.diff(states)) + 1, sequences.layout.ends)
    return int(np.diff(ends, prepend=0).max())


def _table_width(pilot: HMM, source: Sequences | Cluster, choices: Choices) -> int:
    """The longest duration to allow, from a rough fit of a template that has no durations."""
    require_scored_rows(sum(count for _, count, _ in source.map(score, pilot)))
    settings = read_settings(None, PILOT_ITERATIONS, True, None, False)
    fitted = search_from(pilot, source, settings, choices, has_guess=False).model
    return math.ceil(TABLE_MARGIN * max(source.map(_longest_visit, fitted)))


def search_and_fit(
    model: AbstractHMM | Description,
    source: Sequences | Cluster,
    settings: Settings,
    choices: Choices,
    whole: Sequences | Cluster | None = None,
    neighbour: HMM | None = None,
) -> FitResult:
    """Search, and run EM from the winner.

    Args:
        whole: The data that `source` was cut from. It says only which categories exist.
        neighbour: A fit to `source` with another number of states, to grow from.
    """
    _checks.one_of(choices.order_by, "order_by", ["mean", "variance"])
    _read_restarts(choices.restarts)
    has_guess, centre = isinstance(model, AbstractHMM), 0.0
    if isinstance(model, Description):
        typical = _typical_rows(source)
        longest = 1
        if model.durations == "tabulated":
            pilot = build_template(model.without_durations(), source, whole or source, typical)
            longest = _table_width(pilot, source, choices)
        model = build_template(model, source, whole or source, typical, longest)
        centre = float(np.nan_to_num(np.fmin.reduce(typical[:, 0])))
    if model._parts.is_native:
        model._parts.core(source.shape).require_room()
    # This also finds any bad value, while rows still have the numbers that the user knows.
    require_scored_rows(sum(count for _, count, _ in source.map(score, model)))

    if settings.has_auto_atol:
        settings = settings._replace(atol=_auto_tolerance(model, source.num_rows))

    if has_guess and settings.max_iterations == 0:
        return conclude(iterate(model, source, settings), model, source, settings)

    outcome = search_from(model, source, settings, choices, has_guess, neighbour)
    if has_guess or _allowed(model) is not None or getattr(source, "known", None) is not None:
        return conclude(outcome, model, source, settings, restarts=choices.restarts)
    order = _ascending(outcome.model, source, choices.order_by, centre)
    result = conclude(outcome, model, source, settings, order, choices.restarts)
    vars(result)["model"] = result.model._rebased()
    return result
