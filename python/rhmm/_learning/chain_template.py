"""The hidden chain that `fit`'s arguments describe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks
from .._checks import Array
from .._parts.part import Part, column_list, declarations
from .._parts.semi_markov import (
    NegativeBinomialDurations,
    PoissonDurations,
    SemiMarkovTransitions,
    TabulatedDurations,
)

if TYPE_CHECKING:
    from .template import Description

# A template stays in its state with this probability, and else draws one evenly.
STAY = 0.8
DURATIONS: dict[str, Any] = {
    "poisson": PoissonDurations,
    "negative_binomial": NegativeBinomialDurations,
    "tabulated": TabulatedDurations,
}


def require_sound_chain(description: Description) -> None:
    _checks.one_of(description.init, "init", ["auto", "stationary", "free"])
    if column_list(description.initial_columns) and (
        description.init == "stationary" or isinstance(description.allowed_transitions, str)
    ):
        raise ValueError("initial_columns cannot go with a stationary or a left-to-right start")
    stickiness = _checks.nonnegative(description.stickiness, "stickiness")
    if stickiness and column_list(description.transition_columns):
        raise ValueError(
            "stickiness is a prior on a constant matrix, and cannot go with transition_columns"
        )
    if description.transition_prior is not None:
        _checks.nonnegative(description.transition_prior, "transition_prior")
        if not column_list(description.transition_columns):
            raise ValueError(
                "transition_prior is a ridge on the slopes of transition_columns, and there are "
                "none; for a constant matrix use stickiness"
            )
    if description.durations is not None:
        _checks.one_of(description.durations, "durations", DURATIONS)
        if stickiness or column_list(description.transition_columns):
            raise ValueError(
                "durations say how long a state lasts, and so cannot go with stickiness or "
                "transition_columns"
            )


def allowed_transitions(description: Description) -> Array:
    allowed, size = description.allowed_transitions, description.num_states
    if allowed is None:
        return np.ones((size, size), dtype=bool)
    if isinstance(allowed, str):
        _checks.one_of(allowed, "allowed_transitions", ["left_to_right"])
        if description.init == "stationary":
            raise ValueError(
                "a left-to-right chain starts in state 0, so init cannot be stationary"
            )
        return np.eye(size, dtype=bool) | np.eye(size, k=1, dtype=bool)
    mask = _checks.floats(allowed, "allowed_transitions")
    _checks.require_shape(mask, "allowed_transitions", (size, size))
    _checks.require_all((mask == 0) | (mask == 1), mask, "allowed_transitions", "True or False")
    if not mask.any(1).all():
        raise ValueError(
            f"allowed_transitions must allow some transition from state {mask.any(1).argmin()}"
        )
    return mask.astype(bool)


def plain_start(description: Description, num_sequences: int) -> tuple[Any, Array | None]:
    """The initial distribution, and its prior."""
    size, allowed = description.num_states, description.allowed_transitions
    if isinstance(allowed, str):
        return np.eye(size)[0], None
    is_auto = description.init == "auto" and allowed is None
    if description.init == "stationary" or (is_auto and num_sequences == 1):
        return "stationary", None
    return np.full(size, 1 / size), np.full(size, 1 + 1 / size) if is_auto else None


def sticky_matrix(allowed: Array) -> Array:
    weights = allowed * (STAY * np.eye(len(allowed)) + (1 - STAY) / len(allowed))
    return np.asarray(weights / weights.sum(1, keepdims=True))


def semi_markov_parts(family: str, allowed: Array, longest_visit: int) -> dict[str, Part]:
    """By their paths. `longest_visit` is the width of a table of durations."""
    size, kind = len(allowed), DURATIONS[family]
    jumps = allowed & ~np.eye(size, dtype=bool)
    is_sound = jumps.any(1) & allowed.diagonal()
    if not is_sound.all():
        raise ValueError(
            "with durations, allowed_transitions must let every state both stay and move on, "
            f"but state {is_sound.argmin()} cannot"
        )
    if kind is TabulatedDurations:
        durations = kind(np.full((size, longest_visit), 1 / longest_visit))
    else:
        durations = kind(*(np.full(size, own.plain) for own in declarations(kind._kind)))
    trans = SemiMarkovTransitions(jumps / jumps.sum(1, keepdims=True), durations)
    return {"trans": trans, "trans.durations": durations}
