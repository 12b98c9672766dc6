"""Rows with their gaps filled by draws, on which the search is as quick as on complete data.

Draws keep the noise of the data, where interpolated stretches would each earn a state of their own.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .. import _core
from .._checks import Array
from .._data.cluster import Cluster
from .._data.schema import NO_SCHEMA
from .._data.sequences import Sequences
from .._data.tables import Table
from .._models.hmm import HMM
from .._parts.gaussian import GaussianEmissions
from .em import iterate, read_settings

# Starts are made from whole rows, so the search needs this share of them.
LEAST_WHOLE = 0.5
# Above this share of whole rows, or below so many products in a pass, the gaps cost little.
NEARLY_WHOLE, SMALL_WORK = 0.95, 3e5
# What the filter spends on any row, in products.
ROW_WORK = 200
PILOT_ITERATIONS = 6


def _num_near_gaps(sequences: Sequences, model: Any) -> int:
    compiled = model._compile(sequences, densities=False)
    return _core.num_near_gaps(compiled.core, compiled.data)


def num_completions(template: Any, source: Sequences | Cluster) -> int:
    """How often to fill the gaps and search. 0 searches the rows as they are."""
    if not (template._parts.is_native and template._parts.emissions.num_lags):
        return 0
    whole = 1 - sum(source.map(_num_near_gaps, template)) / source.num_rows
    width = source.shape.num_outputs or 1
    work = source.num_rows * (ROW_WORK + template.num_states * width**2 * (template.num_lags + 1))
    if whole >= (NEARLY_WHOLE if work > SMALL_WORK else LEAST_WHOLE):
        return 0
    return 1 if whole >= LEAST_WHOLE else 2


def _with_obs(rows: Sequences, obs: Array) -> Sequences:
    new = copy.copy(rows)
    vars(new).pop("for_hooks", None)
    new.obs = Table("obs", [obs])
    return new


def _drawn(model: Any, rows: Sequences, seed: int) -> Array:
    compiled = model._compile(rows)
    return _core.draw_missing(compiled.core, compiled.data, seed)


def _interpolated(obs: Array) -> Array:
    steps, filled = np.arange(len(obs)), np.zeros_like(obs)
    for column, out in zip(obs.T, filled.T, strict=True):
        if (seen := ~np.isnan(column)).any():
            out[:] = np.interp(steps, steps[seen], column[seen])
    return filled


def _drawn_from_one_state(
    part: Any, rows: Sequences, obs: Array, columns: slice, seed: int
) -> Array:
    """The part's own columns, under one autoregression that is fitted to them here."""
    read = list(part._control_positions(rows.shape)) if part._size("control") else []
    controls = None
    if read and rows.controls:
        controls = Table("controls", [np.concatenate(rows.controls.for_core())[:, read]])
    layout, obs = copy.copy(rows.layout), obs[:, columns]
    layout.schema = NO_SCHEMA
    history = None if rows.history is None else rows.history[:, -part.num_lags :, columns]
    own, smooth = Sequences(layout, Table("obs", [obs]), controls, history), _interpolated(obs)
    width, variances = obs.shape[1], smooth.var(0)
    covariance = np.where(variances > 0, variances, 1.0)
    emissions = GaussianEmissions(
        [smooth.mean(0)],
        [covariance if part._part.factors is None else np.diag(covariance)],
        np.zeros((1, width, len(read))) if read else None,
        lag_weights=np.zeros((1, width, width * part.num_lags)),
    )
    pilot = HMM([1.0], [[1.0]], emissions)
    for data, count in ((_with_obs(own, smooth), 1), (own, PILOT_ITERATIONS)):
        pilot = iterate(pilot, data, read_settings(None, count, True, None, False)).model
    return _drawn(pilot, own, seed)


def completed(template: Any, rows: Sequences, model: Any, seed: int) -> Sequences:
    """With draws from `model` in the gaps or, if that is None, from a single state."""
    assert rows.obs is not None
    if model is not None:
        obs = _drawn(model, rows, seed)
    else:
        obs = np.concatenate(rows.obs.for_core(), dtype=np.float64)
        for columns, part in template._parts.emissions._by_columns():
            own = slice(columns.start, columns.stop)
            if part.num_lags and np.isnan(obs[:, own]).any():
                obs[:, own] = _drawn_from_one_state(part, rows, obs, own, seed)
    new = _with_obs(rows, obs)
    if rows.history is not None:
        has_gaps = np.isnan(rows.history).any(axis=(1, 2), keepdims=True)
        new.history = np.where(has_gaps, np.nan, rows.history)
    return new
