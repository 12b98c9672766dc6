"""A model's own `initialization` and `transition_matrix`, as parts."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._checks import Array
from .._data.sequences import Sequences, missing_rows
from .._parts.part import Context, Initial, Part, Place, Transitions
from .._parts.probabilities import InitialProbabilities, TransitionMatrix
from . import hooks
from .blocks import controls_of


class HookedChain(Part):
    """It asks its hook for probabilities each time that it is compiled."""

    _is_immutable = False
    _model: Any

    def __init__(self, model: Any) -> None:
        self._set(_model=model)

    def _size(self, axis: str) -> int:
        return 0

    def _ask(self, name: str, controls: Any, num_axes: int, verify: bool) -> Array:
        hook, vectorized = partial(hooks.call, getattr(self._model, name)), self._model.vectorized
        return hooks.probabilities(
            name, hook, controls, num_axes, vectorized=vectorized, verify=verify
        )


class HookedInitial(HookedChain, Initial):
    def probabilities(self, sequences: Sequences, size: int | str, verify: bool) -> Array:
        """`(K,)`, or `(B, K)` if they vary."""
        controls = controls_of(sequences) if hooks.takes(self._model.initialization) else None
        if controls is not None:
            controls = controls[sequences.layout.starts]
        probs = self._ask("initialization", controls, 1, verify)
        if probs.ndim == 2 and controls is not None and (missing := missing_rows(controls)).any():
            row = sequences.layout.name_row(sequences.layout.starts[missing.argmax()])
            raise ValueError(f"controls is missing at {row}, which initialization needs")
        shapes = (size,), (sequences.num_sequences, size)
        return hooks.checked_probabilities("initialization", probs, *shapes)

    def _compile(self, place: Place, context: Context) -> _core.Part | None:
        assert context.sequences is not None
        probs = self.probabilities(context.sequences, context.num_states or "K", context.verify)
        context.num_states = probs.shape[-1]
        if probs.ndim == 2:
            with np.errstate(divide="ignore"):
                context.log_starts, probs = np.log(probs), probs[0]
        return InitialProbabilities(probs, np.array(True))._compile(place, context)


class HookedTransitions(HookedChain, Transitions):
    _must_be_constant = False

    def _compile(self, place: Place, context: Context) -> _core.Part | None:
        sequences, size = context.sequences, context.num_states
        assert sequences is not None
        controls, shapes = controls_of(sequences), [(size, size), (sequences.num_rows, size, size)]
        probs = self._ask("transition_matrix", controls, 2, context.verify)
        if probs.shape == shapes[1] and controls is not None:
            missing = missing_rows(controls)
            probs = np.where(missing[:, None, None], 1 / size, probs) if missing.any() else probs
            missing[sequences.layout.starts] &= context.resumed
            if missing.any():
                raise ValueError(
                    f"controls is missing at {sequences.layout.name_row(int(missing.argmax()))}, "
                    "which the transition into it needs"
                )
        probs = hooks.checked_probabilities("transition_matrix", probs, *shapes)
        if probs.ndim == 2:
            return TransitionMatrix(probs)._compile(place, context)
        if self._must_be_constant:
            raise ValueError(
                "init cannot be 'stationary' if an overridden transition_matrix varies; "
                "override initialization too"
            )
        context.transitions = probs.reshape(len(probs), -1)
        return _core.Part("given", {}).placed(place.path, (0, 0), [], [])
