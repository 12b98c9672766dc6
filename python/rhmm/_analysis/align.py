"""Matching the states of two models."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._checks import Array
from .._compiled.drawing import draw, require_known
from .._data.arguments import prepare_unobserved
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences, equal_sequences
from .._models.hmm import HMM

Model = TypeVar("Model", bound=HMM)

# Each state draws so many short runs, which drift towards its own level.
RUNS_PER_STATE, RUN_LENGTH = 10, 20
ROWS_PER_STATE = RUNS_PER_STATE * RUN_LENGTH
# A block of states has about this many log densities.
BLOCK_CELLS = 2_000_000
# An impossible row counts as this unlikely.
LEAST_LOG_DENSITY = -1e12


def _typical_controls(models: list[HMM], controls: Any, rng: np.random.Generator) -> Sequences:
    if controls is not None:
        rows = prepare_unobserved(models[0]._schema, None, controls, reads_times=False)
        require_known(rows)
        return rows
    parts = [part for model in models for _, part in model._own_parts.walk()]
    columns = [column for own in parts for column in own.columns or range(own._size("control"))]
    named = tuple(dict.fromkeys(column for column in columns if isinstance(column, str)))
    names = models[0]._schema.controls.coded_names or named or None
    width = max([len(names or ()), *(column + 1 for column in columns if isinstance(column, int))])
    normal = rng.standard_normal((ROWS_PER_STATE, width)) if width else None
    return prepare_unobserved(Schema(controls=Columns(names)), ROWS_PER_STATE, normal)


def _resting_lags(models: list[HMM], typical: Sequences) -> Array | None:
    """`(L, D)` outputs at which the states of both models are most nearly at rest."""
    num_lags, width = max(model.num_lags for model in models), models[0].num_outputs or 1
    if not num_lags:
        return None
    parts = [model._parts.emissions for model in models]
    cores = [own._alone.core(typical.shape) for own in parts if own._is_built_in]
    has_controls = any(core.reads_controls for core in cores) and typical.controls
    row = np.concatenate(has_controls.for_core()).mean(0).tolist() if has_controls else []
    return np.tile(_core.resting_point([(core, row) for core in cores], width), (num_lags, 1))


def _scores(model: HMM, reference: HMM, controls: Any) -> Array:
    """The mean log density, in each state of `model`, of rows from each state of `reference`."""
    size, rng = reference.num_states, np.random.default_rng(0)
    typical = _typical_controls([reference, model], controls, rng)
    lags, scores = _resting_lags([reference, model], typical), np.empty((size, size))
    source, scorer = reference._parts.emissions, model._parts.emissions
    per_block = max(BLOCK_CELLS // (ROWS_PER_STATE * size), 1)
    for states in np.split(np.arange(size), range(per_block, size, per_block)):
        count = len(states) * RUNS_PER_STATE
        picks = rng.integers(typical.num_rows, size=count * RUN_LENGTH)
        inputs = None if typical.controls is None else typical.controls.take(picks)
        history = None if lags is None else np.broadcast_to(lags, (count, *lags.shape))
        runs = equal_sequences(typical.schema, RUN_LENGTH, count, None, inputs, history)
        outputs = draw(source._alone, runs, 1, rng, first_states=states.repeat(RUNS_PER_STATE)).obs
        runs = equal_sequences(typical.schema, RUN_LENGTH, count, outputs[0], inputs, history)
        logs = np.maximum(scorer._log_likelihoods(runs), LEAST_LOG_DENSITY)
        scores[states] = logs.reshape(len(states), ROWS_PER_STATE, size).mean(1)
    return scores


def align(model: Model, reference: HMM, controls: Any = None) -> Model:
    """`model`, with its states renamed to match those of `reference`.

    The match is the one-to-one map under which `model` best explains rows drawn from each state of
    `reference`, so the two may differ in their lags or the form of their covariances.

    Args:
        controls: Typical rows of controls to draw at, by default standard normal ones. Python
            emissions that read controls need them.
    """
    for name, each in (("model", model), ("reference", reference)):
        if not isinstance(each, HMM):
            raise TypeError(
                f"{name} must be an HMM, whose states can be permuted; got {type(each).__name__}"
            )
    size = reference.num_states
    if model.num_states != size:
        raise ValueError(f"model must have the {size} states of reference, got {model.num_states}")
    return model.permute(_core.best_assignment(_scores(model, reference, controls)))
