"""The search for the best start."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _checks, _core
from .._checks import Array, Seed
from .._data.cluster import Cluster
from .._data.sequences import Sequences
from .._data.tables import Table
from .._inference import score
from .._models.abstract import AbstractHMM
from .._models.hmm import HMM
from .._parts.glm import GLMEmissions
from .._parts.logit import LogitTransitions
from .diagnostics import require_evidence
from .em import Settings, conclude, iterate
from .result import FitResult
from .template import Description, build_template

# The search reads about this many rows, or so many for each coefficient of a state if that is more.
SEARCH_ROWS = 20_000
ROWS_PER_TERM = 400
# How far the winner is taken on a subsample, before the full data takes over.
SAMPLE_ATOL, SAMPLE_ITERATIONS = 1e-3, 100
MAX_RESTARTS = 100_000


def _numbers(table: Table | None, num_rows: int) -> Array:
    """The table as floats, with a code for each value that is not a number."""
    if table is None:
        return np.empty((num_rows, 0))
    rows = table.joined().reshape(num_rows, -1)
    if rows.dtype.kind in "biuf":
        return rows.astype(np.float64)
    codes = np.unique(rows.astype(str), return_inverse=True)[1]
    return codes.reshape(rows.shape).astype(np.float64)


def _features(
    model: AbstractHMM, sample: Sequences, has_guess: bool, restarts: int | None, seed: Seed
) -> _core.Features:
    obs = _numbers(sample.obs, sample.num_rows)
    controls = _numbers(sample.controls, sample.num_rows)
    blocks, is_discrete = [obs], [bool(np.unique(column[:2000]).size <= 20) for column in obs.T]
    if (native := model._native_emissions) is not None and (families := native._families()):
        columns = np.split(obs, np.cumsum([family.num_outputs for family in families])[:-1], axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            blocks = [
                f._features(own) if isinstance(f, GLMEmissions) else own
                for f, own in zip(families, columns, strict=True)
            ]
        is_discrete = [
            f._is_discrete for f, block in zip(families, blocks, strict=True) for _ in block.T
        ]
        read = {column for f in families for column in f._control_positions(sample.shape)}
        controls = controls[:, sorted(read)]
    outputs = np.concatenate(blocks, axis=1)
    history = sample.history if outputs.shape == obs.shape else None
    rows = Sequences(sample.layout, Table("obs", [outputs]), Table("controls", [controls]), history)
    known = np.empty(0, np.int64) if sample.known is None else sample.known
    data, lags, core_seed = rows.core(), model._emission_lags, _checks.core_seed(seed)
    return _core.Features(data, lags, is_discrete, known, has_guess, restarts, core_seed)


def _level_sums(sequences: Sequences, model: AbstractHMM) -> Array:
    bound = model._bind(sequences)
    return np.array(bound.core.level_sums(bound.data))


def _ascending(model: AbstractHMM, source: Sequences | Cluster) -> Array:
    weights, sums = np.sum(source.map(_level_sums, model), axis=0).T
    means = np.divide(sums, weights, out=np.full_like(sums, np.inf), where=weights > 0)
    return np.argsort(means, kind="stable")


def search_and_fit(
    model: AbstractHMM | Description,
    source: Sequences | Cluster,
    settings: Settings,
    restarts: Any,
    seed: Seed,
    whole: Sequences | Cluster | None = None,
) -> FitResult:
    """`whole` is the data that `source` was cut from. It says only which categories exist."""
    num_starts = None
    if not (isinstance(restarts, str) and restarts == "auto"):
        num_starts = max(_checks.whole_number(restarts, "restarts", 0, MAX_RESTARTS), 1)
    shape = source.shape
    size = (
        _checks.whole_number(model.num_states, "num_states", 1)
        if model.num_states is not None
        else 1
    )
    num_terms = 1 + (shape.num_outputs or 0) * (1 + model.num_lags) + (shape.num_controls or 0)
    share = max(SEARCH_ROWS, ROWS_PER_TERM * size * num_terms) / source.num_rows
    sample = source.subsample(share if share < 0.7 else 1, model.num_lags)

    has_guess = isinstance(model, AbstractHMM)
    if isinstance(model, Description):
        assert sample.obs is not None
        rows = np.concatenate(sample.obs.for_core(), dtype=np.float64)
        rows[:, np.isnan(rows).all(0)] = 1.0
        model = build_template(
            model, source, whole or source, np.where(np.isinf(rows), np.nan, rows)
        )
    # This also finds any bad value, while rows still have the numbers that the user knows.
    require_evidence(sum(count for _, count, _ in source.map(score, model)))

    search = _features(model, sample, has_guess, num_starts, seed)
    if sample is source:
        outcome = iterate(model, source, settings, search)
    else:
        search_only = Settings(SAMPLE_ATOL, SAMPLE_ITERATIONS, True, None, settings.progress)
        start = iterate(model, sample, search_only, search).model
        if isinstance(start, HMM):
            start = start._revived(model, 1 / sample.num_rows)
        outcome = iterate(start, source, settings)
    if has_guess or getattr(source, "known", None) is not None:
        return conclude(outcome, model, source, settings)
    result = conclude(outcome, model, source, settings, _ascending(outcome.model, source))
    trans = result.model.trans
    if (
        isinstance(trans, LogitTransitions)
        and not trans.fixed
        and not isinstance(trans.shared, dict)
    ):
        vars(result)["model"] = result.model._replace(_trans=trans._rebased())
    return result
