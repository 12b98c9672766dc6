"""Drawing states and outputs, from the core where it can and from hooks where it cannot."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _checks
from .._checks import Array, Seed
from .._data.sequences import Sequences
from .hooks import Block, controls_of

if TYPE_CHECKING:
    from .abstract import AbstractHMM


class Sample(NamedTuple):
    """States `(T,)` and outputs `(T, D)`, or lists or batches of them."""

    states: Any
    obs: Any


def require_known(sequences: Sequences, argument: str = "controls") -> None:
    """Nothing can be drawn for a step whose controls are missing."""
    controls = controls_of(sequences)
    if controls is not None and controls.dtype.kind == "f" and not np.isfinite(controls).all():
        row = int(np.argwhere(~np.isfinite(controls))[0, 0])
        raise ValueError(
            f"{argument} must be finite, but {sequences.layout.name_row(row)} is {controls[row]}"
        )


def draw(
    model: AbstractHMM,
    sequences: Sequences,
    count: int,
    seed: Seed,
    log_starts: Array | None,
    *,
    resumed: bool,
) -> tuple[Array, Array]:
    """States `(count, T)` and outputs `(count, T, ...)`, with all sequences end to end."""
    bound = model._bind(sequences, densities=False, resumed=resumed)
    data = bound.data if log_starts is None else bound.data.with_starts(log_starts, resumed)
    states, native = np.empty((count, sequences.num_rows), np.int64), model._native_emissions
    if native is not None:
        if not native._families():
            native.distribution(0)
        outputs = np.empty((*states.shape, native.num_outputs))
        bound.core.sample(data, _checks.core_seed(seed), states, outputs)
        return states, native._shaped(outputs)

    rng = _checks.generator(seed)
    bound.core.sample(
        data, _checks.core_seed(rng), states, np.empty((*states.shape, model._num_lagged_outputs))
    )
    controls = controls_of(sequences)
    if model.num_lags:
        return states, _draw_in_order(model, sequences, states, rng)
    repeated = None if controls is None else np.concatenate([controls] * count)
    outputs = _draw_by_state(model, states.ravel(), Block(None, repeated, None), rng)
    return states, outputs.reshape(count, sequences.num_rows, *outputs.shape[1:])


def _draw_by_state(
    model: AbstractHMM, states: Array, block: Block, rng: np.random.Generator
) -> Array:
    places = [np.flatnonzero(states == state) for state in np.unique(states)]
    pieces = [
        model._draw(int(states[rows[0]]), block.take(rows), len(rows), rng) for rows in places
    ]
    if len({piece.shape[1:] for piece in pieces}) > 1:
        pieces = [piece.reshape(len(piece), -1) for piece in pieces]
    return np.concatenate(pieces)[np.argsort(np.concatenate(places))]


def _draw_in_order(
    model: AbstractHMM, sequences: Sequences, states: Array, rng: np.random.Generator
) -> Array:
    """Step by step, for all samples at once. A recurrent chain's states are drawn again."""
    controls, count, rows = controls_of(sequences), len(states), []
    for sequence, (start, end) in enumerate(
        zip(sequences.layout.starts, sequences.layout.ends, strict=True)
    ):
        assert sequences.history is not None
        history = np.repeat(sequences.history[sequence][None], count, axis=0)
        for row in range(start, end):
            block = Block(
                None, None if controls is None else controls[np.full(count, row)], history
            )
            if model._num_lagged_outputs and row > start:
                states[:, row] = model._draw_moves(states[:, row - 1], block, sequences, rng)
            outputs = _draw_by_state(model, states[:, row], block, rng)
            if outputs.size != history[:, 0].size:
                raise ValueError(
                    "history must have shape (L, "
                    f"D) for the D = {outputs[0].size} outputs that the hooks draw; "
                    "pass it, or set the attribute num_outputs"
                )
            history = np.concatenate([history[:, 1:], outputs.reshape(count, 1, -1)], axis=1)
            rows.append(outputs)
    return np.stack(rows, axis=1)
