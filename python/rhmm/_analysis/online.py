"""Filtering rows as they arrive."""

from __future__ import annotations

import copy
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _checks, _core
from .._checks import Array, Seed
from .._data.arguments import prepare, read_history
from .._data.rows import as_block
from .._data.sequences import Sequences, Shape
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .forecast import NUM_PATHS, Forecast, future_steps


class OnlineFilter:
    """The forward pass, a row or a block at a time, in constant memory.

    It equals `forward` however the rows are split, and can be pickled in mid-stream. A row that is
    refused leaves it as it was. It takes rows as they come, and reads no dates. Threads can
    share it.

    Args:
        model: Any model.
        history: The `(L, D)` rows before the first. Missing by default.
        state_probs: The filtered distribution of the row before the first, such as the last row
            of an earlier `filtered_probs`. By default the first row is a sequence's first step.
            It cannot say how old a visit is, so under durations one begins at that row, and in the
            mean-adjusted form all lags share its state. To resume those exactly, pickle the filter.
    """

    def __init__(self, model: AbstractHMM, *, history: Any = None, state_probs: Any = None) -> None:
        self.model, self._log_start = require_model(model), None
        # The model's state for each of the chain's.
        self._model_states: Sequence[int] = ()
        if state_probs is not None:
            probs = _checks.probabilities(state_probs, "state_probs", (model.num_states,))
            self._model_states, entries = model._parts.state_map(len(probs))
            with np.errstate(divide="ignore"):
                self._log_start = np.log(
                    np.bincount(entries, probs, len(self._model_states))
                ).tolist()
        width = getattr(model, "num_outputs", None)
        self._history = read_history(history, 1, model.num_lags, width, model._schema.obs)
        # The shape of the rows so far. Plain rows of that shape go straight to the core.
        self._shape: Shape | None = None
        self._quick: tuple[_core.Model, int] | None = None
        self._lock = threading.RLock()
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_quick": None, "_lock": None, "_state": self._snapshot()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _snapshot(self) -> _core.Filter:
        with self._lock:
            return copy.copy(self._state)

    def reset(self) -> None:
        """Go back to how the filter was made."""
        history = [] if self._history is None else self._history.ravel().tolist()
        with self._lock:
            self._state = _core.Filter(self._log_start, history, 0.0, 0, [])

    @property
    def filtered_probs(self) -> Array:
        """`(K,)`, given the rows so far. Before the first, it is the starting distribution."""
        log_probs = self._snapshot().log_probs
        if log_probs is None:
            return np.array(self.model.initialization(), dtype=float)
        # A semi-Markov chain may have grown to several times its usual number of ages.
        probs = np.exp(log_probs).reshape(len(self._model_states), -1).sum(1)
        return np.bincount(self._model_states, probs)

    @property
    def log_likelihood(self) -> float:
        """That of the rows so far."""
        return self._snapshot().log_likelihood

    def update(self, row: Any, controls: Any = None) -> float:
        """Take in one row, and return its predictive log density."""
        if self._quick is not None:
            with self._lock:
                log_density = self._state.update(self._quick[0], row, controls, self._quick[1])
            if log_density is not None:
                return log_density
        model = self.model
        block = as_block(np.nan if row is None else row, "row", model.obs_columns)
        if np.shape(block)[0] != 1:
            raise ValueError(
                f"row must be one row, got shape {np.shape(block)}; use update_many for a block"
            )
        inputs = as_block(controls, "controls", model.control_columns)
        return float(np.asarray(self.update_many(block, inputs))[0])

    def update_many(self, obs: Any, controls: Any = None) -> Any:
        """Take in a block of rows, and return the predictive log density of each."""
        with self._lock:
            return self._advance(prepare(self.model, obs, controls, reads_times=False))

    def _advance(self, sequences: Sequences) -> Any:
        model = self.model
        if not sequences.layout.is_one_sequence:
            raise ValueError(f"obs must be one sequence, got {sequences.num_sequences}")
        before = self._snapshot()
        history = before.history or [np.nan] * (model.num_lags * (sequences.shape.num_outputs or 0))
        if len(history) != model.num_lags * (sequences.shape.num_outputs or 0):
            raise ValueError(
                f"obs must have the {len(history) // model.num_lags} columns of the rows "
                f"before it, got {sequences.shape.num_outputs}"
            )
        sequences.history = np.reshape(history, (1, model.num_lags, -1)) if history else None
        core, data, _, _ = model._compile(sequences, resumed=before.log_probs is not None)
        assert sequences.obs is not None
        data = data.with_table("obs", sequences.obs.for_core()) if history else data
        state = _core.Filter(
            before.log_probs,
            history,
            before.log_likelihood,
            before.num_steps,
            before.past_controls,
            before.edge,
        )
        logs = state.advance(core, data)
        self._state, self._shape, self._model_states = state, sequences.shape, core.model_states
        if model._parts.is_constant and core.num_outputs and not model._schema.is_coded:
            self._quick = core, sequences.shape.num_controls or 0
        return sequences.layout.restore(logs, ["log_density"])

    def forecast(
        self,
        steps: int,
        future_controls: Any = None,
        *,
        num_samples: int = NUM_PATHS,
        seed: Seed = 0,
    ) -> Forecast:
        """The distribution of the next steps. The filter does not move."""
        state, model = self._snapshot(), self.model
        log_probs, history = state.log_probs, state.history
        lags = np.reshape(history, (1, model.num_lags, -1)) if history else None
        if lags is None and model.num_lags:
            lags = np.full((1, model.num_lags, getattr(model, "num_outputs", None) or 1), np.nan)
        needs_controls = self._shape is not None and self._shape.num_controls is not None
        before = np.array(state.past_controls) if state.past_controls else None
        future = future_steps(
            model,
            steps,
            future_controls,
            lags,
            state.edge,
            needs_controls=needs_controls,
            past_controls=before,
        )
        filtered = None if log_probs is None else np.array(log_probs)
        return Forecast(model, future, filtered, seed, num_samples)
