"""Moments of symbols that are numbers, such as ratings. The core knows only their codes."""

from __future__ import annotations

import numpy as np

from .._checks import Array
from .._data.schema import Columns, label_array
from .._data.sequences import Sequences
from .._data.tables import Table
from .._parts.emissions import Emissions


def numeric_symbols(outputs: Columns) -> dict[int, Array]:
    """The symbols of each column where they are numbers other than their codes."""
    coded = {
        at: label_array(own) for at, own in enumerate(outputs.labels) if isinstance(own, tuple)
    }
    return {at: own.astype(float) for at, own in coded.items() if own.dtype.kind in "biuf"}


def symbol_moments(
    emissions: Emissions, column: int, symbols: Array, sequences: Sequences, state_probs: Array
) -> tuple[Array, Array]:
    """The mean and variance of one output at each step, given `(T, K)` state probabilities."""
    family = next(part for columns, part in emissions._by_columns() if column in columns)
    first, second = np.zeros((2, sequences.num_rows))
    for code, offset in enumerate(symbols - symbols[0]):
        obs = Table("obs", [np.full(sequences.num_rows, code)])
        logs = family._log_likelihoods(Sequences(sequences.layout, obs, sequences.controls, None))
        probs = np.einsum("tk,tk->t", state_probs, np.exp(logs))
        first += probs * offset
        second += probs * offset**2
    return symbols[0] + first, second - first**2
