"""The distribution of the outputs in one state, at given controls and lags."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _checks
from .._checks import Array, Seed
from .._compiled.drawing import draw
from .._compiled.predictive import Predictive
from .._data.arguments import read_history
from .._data.rows import named_row, read_by_name
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences, equal_sequences
from .._data.tables import read_array


class Distribution:
    """That of one row, or of each in a block if the controls or the history were a block."""

    def __init__(self, emissions: Any, state: int, controls: Any, history: Any) -> None:
        self._emissions, self._state, self._names, self._controls = emissions, state, None, None
        # The number of rows, if it is a block.
        self._count: int | None = None
        regressions = emissions._regressions()
        if controls is not None and (regressions or not emissions._is_built_in):
            wanted = emissions._schema.controls
            row = named_row(controls, "controls", wanted.names)
            if row is controls:
                array, names, frame = read_array(controls, "controls", wanted)
            else:
                array, names, frame = read_by_name(controls, "controls", wanted), None, None
            self._names = wanted.named(names).coded_names
            array = _checks.floats(array, "controls")
            _checks.require_shape(array, "controls", (), ("M",), ("n", "M"))
            reads_one = regressions and all(
                own._size("control") == 1 and own.columns is None for own in regressions
            )
            if array.ndim == 2 or (array.size > 1 and reads_one):
                self._count = len(array)
            elif frame is not None and not wanted.coded_names:
                self._names = tuple(getattr(controls, "index", ())) or None  # a row of a DataFrame
            self._controls = array.reshape(self._count or 1, -1)
        lags = (emissions.num_lags, emissions.num_outputs)
        if np.ndim(history) == 3:
            self._count = len(history)
        self._history = read_history(
            emissions._schema.obs.decode(np.zeros(lags)) if history is None else history,
            self._count or 1,
            *lags,
            emissions._schema.obs,
        )
        if self._history is not None:
            _checks.require_all(~np.isnan(self._history), self._history, "history", "known")

    def _rows(self, count: int, obs: Array | None = None) -> Sequences:
        """Each row as a sequence of its own."""
        schema = Schema(self._emissions._schema.obs, Columns(self._names))
        controls, history = (
            None if rows is None else np.broadcast_to(rows, (count, *rows.shape[1:]))
            for rows in (self._controls, self._history)
        )
        outputs = np.full((count, self._emissions.num_outputs), np.nan) if obs is None else obs
        return equal_sequences(schema, 1, count, outputs, controls, history)

    def mean(self) -> Any:
        """`(D,)`, or `(n, D)` for a block. Scalar outputs have no D axis."""
        emissions, rows = self._emissions, self._rows(self._count or 1)
        weights = np.zeros((rows.num_rows, emissions.num_states))
        weights[:, self._state] = 1
        means = Predictive(emissions, emissions._alone.compile(rows, densities=False), weights).mean
        return means if self._count else means[0]

    def logpdf(self, obs: Any) -> Any:
        """The log density of one row, or of each in a block. Missing outputs are marginalised."""
        width = self._emissions.num_outputs
        array = read_by_name(obs, "obs", self._emissions._schema.obs)
        array = _checks.floats(array, "obs", finite=False)
        _checks.require_shape(
            array, "obs", (width,), ("n", width), *([(), ("n",)] if width == 1 else [])
        )
        is_row = array.ndim == 0 or (array.shape == (width,) and not self._emissions._is_scalar)
        rows = array.reshape(-1, width)
        count = len(rows) if self._count in (None, 1) else self._count or 1
        _checks.require_shape(rows, "obs", *dict.fromkeys([(count, width), (1, width)]))
        sequences = self._rows(count, np.broadcast_to(rows, (count, width)))
        logs = self._emissions._log_likelihoods(sequences)[:, self._state]
        return float(logs[0]) if is_row and not self._count else logs

    def sample(self, rng: Seed = None) -> Any:
        """One draw, shaped like the mean."""
        rows = self._rows(self._count or 1)
        states = np.full(rows.num_rows, self._state)
        outputs = draw(self._emissions._alone, rows, 1, rng, first_states=states).obs[0]
        drawn = self._emissions._schema.obs.decode(outputs)
        return drawn if self._count else drawn[0]
