"""Drawing states and outputs, from the core where it can and from hooks where it cannot."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _checks, _core
from .._adapters.blocks import Block, controls_of
from .._checks import Array, Seed
from .._data.sequences import Sequences, equal_sequences
from .model import CompiledModel, ModelParts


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
    parts: ModelParts,
    sequences: Sequences,
    count: int,
    seed: Seed,
    *,
    first_states: Array | None = None,
    log_filtered: Array | None = None,
) -> Sample:
    """States `(count, T)` and outputs `(count, T, ...)`, with all sequences end to end.

    Args:
        first_states: Each sequence's state at step 0.
        log_filtered: Or else, the distribution of its chain state at the step before.
    """
    parts.emissions._require_distribution()
    compiled = parts.compile(sequences, densities=False, resumed=log_filtered is not None)
    data = compiled.data
    if first_states is not None:
        data = data.with_starts(compiled.certain_of(first_states), False)
    elif log_filtered is not None:
        data = data.with_starts(log_filtered, True)
    if not compiled.python_emissions:
        drawn = compiled.core.sample(data, _checks.core_seed(seed), count)
        return Sample(drawn.states, parts.emissions._shaped(drawn.obs))

    rng = _checks.generator(seed)
    drawn = compiled.core.sample(data, _checks.core_seed(rng), count)
    is_recurrent = parts.num_lagged_outputs > 0
    if is_recurrent or any(own.num_lags for _, own in compiled.python_emissions):
        return Sample(drawn.states, _draw_in_order(compiled, drawn, is_recurrent, rng))
    controls = controls_of(sequences)
    block = Block(None, None if controls is None else np.concatenate([controls] * count), None)
    outputs = drawn.obs.reshape(drawn.states.size, drawn.obs.shape[2])
    outputs = _completed(compiled, outputs, drawn.states.ravel(), block, rng)
    return Sample(drawn.states, outputs.reshape(*drawn.states.shape, *outputs.shape[1:]))


def _completed(
    compiled: CompiledModel, outputs: Array, states: Array, block: Block, rng: np.random.Generator
) -> Array:
    """Rows that the core has drawn, with the columns of the Python emissions."""
    places = [np.flatnonzero(states == state) for state in np.unique(states)]
    for columns, emissions in compiled.python_emissions:
        own = block
        if columns is not None and block.history is not None:
            own = block._replace(history=block.history[..., columns])
        pieces = [emissions._draw(int(states[at[0]]), own.take(at), len(at), rng) for at in places]
        if len({piece.shape[1:] for piece in pieces}) > 1:
            pieces = [piece.reshape(len(piece), -1) for piece in pieces]
        drawn: Array = np.concatenate(pieces)[np.argsort(np.concatenate(places))]
        if columns is None:
            return drawn
        outputs[:, columns] = drawn.reshape(len(drawn), -1)
    return outputs


def _draw_in_order(
    compiled: CompiledModel, drawn: _core.Draws, is_recurrent: bool, rng: np.random.Generator
) -> Array:
    """Step by step, for all samples at once. A recurrent chain's steps are drawn again."""
    core, sequences, states, rows = compiled.core, compiled.sequences, drawn.states, []
    controls, count, layout = controls_of(sequences), len(states), sequences.layout
    assert sequences.history is not None
    for first_rows, start, end in zip(sequences.history, layout.starts, layout.ends, strict=True):
        history = np.repeat(first_rows[None], count, axis=0)
        for row in range(start, end):
            block = Block(None, None if controls is None else controls[[row] * count], history)
            outputs = drawn.obs[:, row]
            if is_recurrent and row > start:
                data = equal_sequences(layout.schema, 1, count, *block)
                data_before = data.core(controls=core.reads_controls).with_starts(
                    compiled.certain_of(states[:, row - 1]), True
                )
                step = core.sample(data_before, _checks.core_seed(rng), 1)
                states[:, row], outputs = step.states[0], step.obs[0]
            outputs = _completed(compiled, outputs, states[:, row], block, rng)
            if outputs.size != history[:, 0].size:
                raise ValueError(
                    f"history must have shape (L, D) for the D = {outputs[0].size} outputs that "
                    "the hooks draw; pass it, or set the attribute num_outputs"
                )
            history = np.concatenate([history[:, 1:], outputs.reshape(count, 1, -1)], axis=1)
            rows.append(outputs)
    return np.stack(rows, axis=1)
