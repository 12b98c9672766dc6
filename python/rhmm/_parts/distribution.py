"""The law of the outputs in one state, at given controls and lags."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks
from .._checks import Array, Seed
from .._data.arguments import read_history
from .._data.layout import Layout
from .._data.rows import named_row, read_by_name
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences
from .._data.tables import Table, read_array

if TYPE_CHECKING:
    from .emissions import Emissions


class Distribution:
    """One row's law, or the laws of a block of rows if the controls or the history were a block."""

    def __init__(self, emissions: Emissions, state: int, controls: Any, history: Any) -> None:
        self._emissions, self._state, self._names, self._controls = emissions, state, None, None
        # The number of rows, if it is a block.
        self._count: int | None = None
        if controls is not None and any(family._num_controls for family in emissions._families()):
            wanted = emissions._schema.controls
            row = named_row(controls, "controls", wanted.names)
            if row is controls:
                array, names, frame = read_array(controls, "controls", wanted)
            else:
                array, names, frame = read_by_name(controls, "controls", wanted), None, None
            self._names = wanted.named(names).coded_names
            array = _checks.floats(array, "controls")
            _checks.require_shape(array, "controls", (), ("M",), ("n", "M"))
            reads_one = all(
                f._num_controls <= 1 and f.columns is None for f in emissions._families()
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
        layout = Layout("single", np.arange(1, count + 1, dtype=np.int64), schema)
        controls, history = (
            None if rows is None else np.broadcast_to(rows, (count, *rows.shape[1:]))
            for rows in (self._controls, self._history)
        )
        outputs = np.full((count, self._emissions.num_outputs), np.nan) if obs is None else obs
        return Sequences(
            layout,
            Table("obs", [outputs]),
            None if controls is None else Table("controls", [controls]),
            history,
        )

    def _certain(self, count: int) -> Array:
        return np.broadcast_to(
            np.arange(self._emissions.num_states) == self._state,
            (count, self._emissions.num_states),
        )

    def mean(self) -> Any:
        """`(D,)`, or `(n, D)` for a block. Scalar outputs have no D axis."""
        rows = self._rows(self._count or 1)
        means = np.empty((rows.num_rows, self._emissions.num_outputs))
        data = rows.core().with_table("posterior", [self._certain(rows.num_rows).astype(float)])
        self._emissions._alone(rows.shape).predict(data, 0, means, None)
        means = means[:, 0] if self._emissions._is_scalar else means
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
        data = rows.core().with_starts(np.where(self._certain(rows.num_rows), 0.0, -np.inf), False)
        states = np.empty(rows.num_rows, np.int64)
        outputs = np.empty((rows.num_rows, self._emissions.num_outputs))
        self._emissions._alone(rows.shape).sample(data, _checks.core_seed(rng), states, outputs)
        drawn = self._emissions._schema.obs.decode(self._emissions._shaped(outputs))
        return drawn if self._count else drawn[0]
