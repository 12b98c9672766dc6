"""Warnings about a finished fit."""

from __future__ import annotations

import numpy as np

from .. import _core
from .._analysis.labels import control_names, lag_names
from .._checks import Array
from .._errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DegenerateStateWarning,
    SkippedRowsWarning,
    warn,
)
from .._inference import score
from .._parts.part import Part
from .result import FitResult

# A state with fewer expected rows is unused.
UNUSED = 1e-3


def _states(flags: list[bool]) -> str:
    return ", ".join(f"state {state}" for state, flag in enumerate(flags) if flag)


def require_scored_rows(num_observations: int) -> None:
    if num_observations == 0:
        raise ValueError(
            "obs has no row that can be scored: each lacks its outputs, a lag or a control"
        )


def warn_of_states(health: list[_core.StateHealth]) -> None:
    problems = {
        "no rows belong to {}, so the data says nothing of the parameters": [
            own.occupancy < UNUSED for own in health
        ],
        "the variance is at its floor in {}: a flat stretch, ties or too few rows": [
            own.occupancy >= UNUSED and own.at_floor for own in health
        ],
        "too few rows belong to {} for a sound estimate": [
            own.collapsed and not own.at_floor for own in health
        ],
    }
    if found := [text.format(_states(flags)) for text, flags in problems.items() if any(flags)]:
        warn("; ".join(found), DegenerateStateWarning)


def warn_of_gaps(result: FitResult, has_gaps: bool) -> None:
    model = result.model
    require_scored_rows(result.num_observations)
    if has_gaps or (
        not model._parts.is_native and result.num_observations < result._source.num_rows
    ):
        for _, _, skipped in result._source.map(score, model):
            if skipped:
                warn(skipped, SkippedRowsWarning)


def warn_of_convergence(
    result: FitResult, atol: float | None, stalled: bool, diverging: list[int]
) -> None:
    evolution = result.evolution
    if diverging:
        warn(
            f"the slopes of the transitions out of {', '.join(f'state {k}' for k in diverging)} "
            "diverge: the regressors decide them exactly, and no start found a maximum with finite "
            "slopes; set transition_prior, or a prior on LogitTransitions",
            ConvergenceWarning,
        )
    elif stalled:
        warn(
            f"EM stalled at iteration {result.num_iterations}, short of a maximum: "
            "every step from there lowers the objective",
            ConvergenceWarning,
        )
    elif (
        not result.model._parts.is_native
        and (fell := np.diff(evolution) < -1e-8 * (1 + np.abs(evolution[1:]))).any()
    ):
        warn(
            f"the objective fell at iteration {fell.argmax() + 1}; "
            "a hook that fits does not maximise it",
            ConvergenceWarning,
        )
    elif atol is not None and not result.converged and result.num_iterations:
        gain = evolution[-1] - evolution[-2]
        warn(
            f"EM stopped at max_iterations = {result.num_iterations}, "
            f"still gaining {gain:.3g} an iteration",
            ConvergenceWarning,
        )


def warn_of_degrees(part: Part, obs: Array) -> None:
    """Any number is an angle, but those that lie beyond two turns and within 360 are suspect."""
    if part._part.link == "angle" and 4 * np.pi < np.fmax.reduce(abs(obs), None, initial=0) <= 360:
        warn(
            "a von Mises output looks like degrees, but is read as radians; pass np.deg2rad of it",
            UserWarning,
        )


def warn_of_columns(
    result: FitResult, redundant: list[_core.Redundancy], dependent: list[int]
) -> None:
    model = result.model
    if dependent:
        columns = model.obs_columns or range(max(dependent) + 1)
        warn(
            "the outputs are linearly dependent: the earlier ones determine "
            f"{', '.join(f'column {columns[column]!r}' for column in dependent)} of obs. "
            "The covariances are singular but for their floor, which inflates the likelihood; "
            "leave those outputs out",
            CollinearityWarning,
        )
    for place, part in model._parts.walk() if redundant else ():
        for found in (own for own in redundant if own.path == place.path):
            names = lag_names(model, place, part) + control_names(model, part)
            warn(
                f"the other regressors of {type(part).__name__} make these redundant, so "
                "their weights are left as they were: "
                f"{', '.join(names[term] for term in found.regressors)}",
                CollinearityWarning,
            )
