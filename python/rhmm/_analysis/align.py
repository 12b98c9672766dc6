"""Matching the states of two models."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._checks import Array
from .._data.arguments import prepare_unobserved
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences
from .._data.tables import Table
from .._models.hmm import HMM
from .._models.sampling import draw, require_known

Model = TypeVar("Model", bound=HMM)

ROWS_PER_STATE = 200


def _normal_controls(reference: HMM, model: HMM, count: int, rng: np.random.Generator) -> Sequences:
    parts = [part for each in (reference, model) for part in each._regressions()]
    columns = [column for part in parts for column in part.columns or range(part._num_controls)]
    names = (
        reference._schema.controls.coded_names
        or tuple(dict.fromkeys(c for c in columns if isinstance(c, str)))
        or None
    )
    width = max([len(names or ()), *(column + 1 for column in columns if isinstance(column, int))])
    controls = rng.standard_normal((count, width)) if width else None
    return prepare_unobserved(Schema(controls=Columns(names)), count, controls)


def _fresh_rows(reference: HMM, model: HMM, controls: Any) -> Sequences:
    """Rows drawn from each state of `reference` in turn, at standard normal lags."""
    size, rng = reference.num_states, np.random.default_rng(0)
    count = size * ROWS_PER_STATE
    if controls is None:
        rows, picks = _normal_controls(reference, model, count, rng), np.arange(count)
    else:
        rows = prepare_unobserved(reference._schema, None, controls, reads_times=False)
        require_known(rows)
        picks = rng.integers(rows.num_rows, size=count)
    rows = rows.select(picks, picks + 1, 0)
    if num_lags := max(reference.num_lags, model.num_lags):
        rows.history = rng.standard_normal((count, num_lags, reference.num_outputs or 1))
    certain = np.where(np.repeat(np.eye(size, dtype=bool), ROWS_PER_STATE, axis=0), 0.0, -np.inf)
    outputs = draw(reference, rows, 1, rng, certain, resumed=False)[1][0]
    return Sequences(rows.layout, Table("obs", [outputs]), rows.controls, rows.history)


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
    rows, native = _fresh_rows(reference, model, controls), model._native_emissions
    logs: Array = (
        model._densities(rows, size, True) if native is None else native._log_likelihoods(rows)
    )
    scores = np.maximum(logs, -1e12).reshape(size, ROWS_PER_STATE, size).mean(1)
    return model.permute(_core.best_assignment(scores))
