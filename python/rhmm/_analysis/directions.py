"""The directions in which a model's parameters are free to move."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._checks import Array
from .._data.sequences import Sequences
from .._models.bound import Bound
from .._models.hmm import HMM
from .._parts.probabilities import Probabilities, is_sparse
from .._parts.regression import Regression

# A probability with fewer expected counts than this is on the boundary.
FEW_COUNTS = 0.01
# The rows from which the regressors' centres are taken.
CENTRING_ROWS = 256
FIRST_STEP = 1e-5
# A parameter that is limited below may move by this share of its distance to the limit.
SAFE_SHARE = 1e-3


def _regressor_moments(
    regression: Regression, columns: slice, sequences: Sequences
) -> tuple[Array, Array]:
    """The mean of each regressor, and its mean distance from that, or 1 if it has none."""
    rows = np.arange(0, sequences.num_rows, -(-sequences.num_rows // CENTRING_ROWS))
    blocks = [np.empty((len(rows), 0))]
    if regression._num_lagged:
        lags = sequences.lags(regression._num_lagged // (columns.stop - columns.start), rows)
        blocks.append(lags[..., columns].reshape(len(rows), -1))
    if regression._num_controls:
        assert sequences.controls is not None
        controls = sequences.controls.take(rows).reshape(len(rows), -1)
        blocks.append(controls[:, regression._control_positions(sequences.shape)])
    regressors = np.concatenate(blocks, axis=1, dtype=float)
    known = ~np.isnan(regressors)
    counts = np.maximum(known.sum(0), 1)
    means = regressors.sum(0, where=known) / counts
    spreads = np.abs(regressors - means).sum(0, where=known) / counts
    return means, np.where(spreads > 1e-12 * np.abs(means), spreads, 1.0)


def _predictor_units(regression: Regression) -> Array:
    """`(K, rows)`, a change in the linear predictor that one row of data would notice."""
    variances = regression._arrays().get("covariances", np.ones(regression.num_states))
    variances = np.diagonal(variances, 0, 1, 2) if variances.ndim == 3 else variances
    return np.asarray(np.sqrt(variances.reshape(regression.num_states, -1)))


class Directions:
    """`moves` has a row for each direction, and a column for each entry of each component."""

    def __init__(self, model: HMM, bound: Bound, statistics: _core.Statistics) -> None:
        self._model, self._components = model, model._components()
        sizes = [
            sum(array.size for array in component._arrays().values())
            for component in self._components
        ]
        self._firsts = np.cumsum([0, *sizes]).tolist()
        self.on_boundary = np.zeros(self._firsts[-1], dtype=bool)
        self._rows: list[Array] = []
        self._steps: list[tuple[float, float]] = []

        at_floor = np.array([state[1] for state in bound.core.health(statistics)])
        first_output = 0
        for component, first in zip(self._components, self._firsts, strict=False):
            if isinstance(component, Probabilities):
                counts = (
                    statistics.starts
                    if component.name == "init"
                    else bound.core.transition_counts(statistics)
                )
                self._add_probabilities(component, first, counts.ravel()[component.places])
            elif isinstance(component, Regression):
                is_logit = component is model._trans
                width = (
                    model._num_lagged_outputs if is_logit else getattr(component, "num_outputs", 0)
                )
                columns = slice(0, width) if is_logit else slice(first_output, first_output + width)
                moments = _regressor_moments(component, columns, bound.sequences)
                self._add_regression(component, first, *moments, at_floor)
                first_output += 0 if is_logit else width
        self.moves = np.reshape(self._rows, (len(self._rows), self._firsts[-1]))

    def _add(self, first: int, move: Array, first_step: float, longest_step: float) -> None:
        row = np.zeros(self._firsts[-1])
        row[first : first + len(move)] = move
        self._rows.append(row)
        self._steps.append((min(first_step, longest_step), longest_step))

    def _add_probabilities(self, law: Probabilities, first: int, counts: Array) -> None:
        """Each entry trades with the largest of its row."""
        inside, rows = ~law.fixed & (counts >= FEW_COUNTS), law.rows
        inside &= np.bincount(rows[inside], minlength=rows[-1] + 1)[rows] > 1
        self.on_boundary[first : first + len(inside)] = ~inside & (~law.fixed | (law.values == 0))
        for row in np.unique(rows[inside]):
            entries = np.flatnonzero(inside & (rows == row))
            largest = entries[law.values[entries].argmax()]
            for entry in entries[entries != largest]:
                move = np.zeros(len(inside))
                move[entry], move[largest] = 1, -1
                self._add(first, move, FIRST_STEP, SAFE_SHARE * law.values[entry])

    def _add_regression(
        self, regression: Regression, first: int, means: Array, spreads: Array, at_floor: Array
    ) -> None:
        ids = regression._free_ids()
        arrays = regression._arrays()
        positions = regression._sources()[0]
        limits, floored = np.full(len(ids), np.inf), np.zeros(len(ids), dtype=bool)
        for name in regression._extras:
            if arrays[name].size and name[0] != "_":
                limits[positions[name]] = SAFE_SHARE * _room(arrays[name])
                floored[positions[name][at_floor]] = name != "dofs"
        floored &= ids >= 0
        self.on_boundary[first : first + len(ids)] = floored
        coefficients = regression._pack(positions)[0]
        biases = coefficients[..., 0].ravel()
        weights = coefficients[..., 1:].reshape(-1, len(means)) if len(means) else None
        values = np.concatenate([array.ravel() for array in arrays.values()])
        # The core refines each step, but cannot recover from one that jumps between states.
        steps = FIRST_STEP * np.maximum(np.abs(values), 1e-2)
        units = _predictor_units(regression)[..., None] / np.append(1.0, spreads)
        steps[coefficients] = np.maximum(FIRST_STEP * units, 1e-12 * np.abs(values[coefficients]))
        for own in np.unique(ids[(ids >= 0) & ~floored]):
            move = (ids == own).astype(float)
            if weights is not None and len(hits := np.argwhere(ids[weights] == own)):
                # Turning about the regressor's mean keeps a weight apart from its bias.
                linked = ids[biases[hits[:, 0]]]
                move[np.isin(ids, linked[linked >= 0])] = -means[hits[0, 1]]
            self._add(first, move, steps[own], limits[own])

    def nudges(self) -> list[tuple[list[tuple[int, float]], tuple[float, float]]]:
        """The directions in the core's layout."""
        placed = zip(self._components, self._firsts, strict=False)
        sources = np.concatenate([first + own for c, first in placed for own in c._sources()[1]])
        return [
            (list(zip(np.flatnonzero(move).tolist(), move[move != 0].tolist(), strict=True)), steps)
            for move, steps in zip(self.moves[:, sources], self._steps, strict=True)
        ]

    def split(self, values: Array) -> list[dict[str, Array]]:
        """A value for each entry, as arrays like each component's."""
        return [
            {name: values[first + at] for name, at in c._sources()[0].items()}
            for c, first in zip(self._components, self._firsts, strict=False)
        ]

    def free_parameters(self) -> tuple[list[str], list[int]]:
        """The label and the position of each."""
        ids = [component._free_ids() for component in self._components]
        is_free = np.concatenate([own == np.arange(len(own)) for own in ids])
        for law, first in zip(self._components, self._firsts, strict=False):
            if isinstance(law, Probabilities):
                entries = np.flatnonzero(~law.fixed)
                is_free[first + entries[np.diff(law.rows[entries], append=-1) != 0]] = False
        labels, positions = [], []
        tables: dict[str, Any] = self._model._paths(
            self.split(np.where(is_free, np.arange(len(is_free)) + 1.0, 0.0))
        )
        for path, table in tables.items():
            table = np.nan_to_num(table.toarray() if is_sparse(table) else table)
            for at in np.argwhere(table > 0):
                labels.append(f"{path}[{', '.join(map(str, at))}]" if len(at) else path)
                positions.append(int(table[tuple(at)]) - 1)
        return labels, positions


def _room(values: Array) -> Array:
    """How far each entry of positive values, or of covariance matrices, can move and stay valid."""
    if values.ndim < 3:
        return values
    precisions = np.diagonal(np.linalg.pinv(values, 0, hermitian=True), axis1=1, axis2=2)
    deviations = 1 / np.sqrt(np.abs(precisions))
    return np.asarray(deviations[:, :, None] * deviations[:, None, :])
