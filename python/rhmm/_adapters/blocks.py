"""The rows that hooks get."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data.sequences import Sequences, missing_rows
from .._data.tables import Table


class Block(NamedTuple):
    """What hooks get for some rows. Any of it may be None."""

    obs: Any
    controls: Any
    history: Any

    def take(self, rows: Any) -> Block:
        return Block(*(None if array is None else array[rows] for array in self))

    def lags(self, num_lags: int) -> dict[str, Any]:
        """The keyword that a hook with that many lags gets."""
        return {"history": self.history[..., -num_lags:, :]} if num_lags else {}


def controls_of(sequences: Sequences) -> Any:
    return None if sequences.controls is None else sequences.controls.joined()


def whole_block(sequences: Sequences, num_lags: int) -> Block:
    assert sequences.obs is not None
    history = sequences.lags(num_lags, np.arange(sequences.num_rows)) if num_lags else None
    return Block(sequences.obs.joined(), controls_of(sequences), history)


def data_keywords(sequences: Sequences, num_lags: int) -> dict[str, Any]:
    """For a hook that takes the data as a public method does."""
    keywords = {"seq_ends": sequences.layout.ends} if sequences.num_sequences > 1 else {}
    if sequences.history is None:
        return keywords
    return keywords | Block(None, None, sequences.history).lags(num_lags)


def _gaps(table: Table) -> Table:
    rows = table.joined().reshape(-1, table.width)
    gaps = np.zeros(rows.shape, np.float32)
    if rows.dtype.kind == "f":
        gaps[np.isnan(rows)] = np.nan
    return table.with_blocks([gaps])


def gaps_of(sequences: Sequences, reads_controls: bool) -> _core.Data:
    """Only where values are missing. Hooks may read cells that the core would refuse."""
    assert sequences.obs is not None
    controls = _gaps(sequences.controls) if reads_controls and sequences.controls else None
    return Sequences(sequences.layout, _gaps(sequences.obs), controls, sequences.history).core()


def _only(block: Block, is_kept: Any) -> tuple[Block, Any]:
    rows = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
    block = block.take(rows)
    for array in block:
        if array is not None:
            array.flags.writeable = False
    return block, rows


def scored_rows(sequences: Sequences, num_lags: int, reads_controls: bool) -> tuple[Block, Any]:
    """The rows that are scored, by the core's rule, and an index of them."""
    if (key := ("scored", num_lags, reads_controls)) not in sequences.for_hooks:
        is_scored = gaps_of(sequences, reads_controls).scored_rows(num_lags)
        sequences.for_hooks[key] = _only(whole_block(sequences, num_lags), is_scored)
    found: tuple[Block, Any] = sequences.for_hooks[key]
    return found


def predictable_rows(
    sequences: Sequences, num_lags: int, reads_controls: bool
) -> tuple[Block, Any]:
    """The rows that have every regressor, with or without their outputs."""
    block, is_known = whole_block(sequences, num_lags), np.ones(sequences.num_rows, bool)
    for regressors in (block.history, block.controls if reads_controls else None):
        if regressors is not None:
            is_known &= ~missing_rows(regressors)
    return _only(block, is_known)
