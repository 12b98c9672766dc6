"""Fitting without a guess."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import _checks, _core
from .._checks import Array, Seed
from .._data.arguments import Wanted
from .._data.cluster import Cluster, read_source
from .._data.sequences import Sequences
from .._data.tables import Table, is_list_of_sequences
from .._inference import require_model, score
from .._models.abstract import AbstractHMM
from .._models.hmm import HMM
from .._parts.glm import GLMEmissions
from .._parts.logit import LogitTransitions
from .._parts.regression import column_list
from .diagnostics import require_evidence
from .em import Callback, Settings, conclude, iterate, read_settings, with_known_states
from .progress import Mode
from .result import FitResult
from .template import Description, build_template

# The search reads about this many rows, or so many for each coefficient of a state if that is more.
SEARCH_ROWS = 20_000
ROWS_PER_TERM = 400
# How far the winner is taken on a subsample, before the full data takes over.
SAMPLE_ATOL, SAMPLE_ITERATIONS = 1e-3, 100
MAX_RESTARTS = 100_000


def refuse_slips(obs: Any, source: Sequences | Cluster) -> None:
    """Two layouts that are legal, but far more often a mistake."""
    width = source.shape.num_outputs or 0
    if width > source.num_rows:
        raise ValueError(
            f"obs has {width} outputs but only {source.num_rows} rows. Rows are steps: "
            "if it is transposed, pass obs.T; "
            "if each row is a sequence, pass obs[..., None]; if the shape is meant, pass a guess"
        )
    if (
        is_list_of_sequences(obs)
        and np.ndim(obs[0]) == 1
        and len(obs) > len(obs[0])
        and len(set(map(len, obs))) == 1
    ):
        raise ValueError(
            f"obs is a list of {len(obs)} arrays of {len(obs[0])} numbers. "
            "If they are the rows of one sequence, "
            "pass np.stack(obs); if they are short sequences, pass np.stack(obs)[..., None]"
        )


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


def read_fit_data(
    model: AbstractHMM | Description,
    obs: Any,
    controls: Any,
    seq_ends: Any,
    groups: Any,
    history: Any,
) -> Sequences | Cluster:
    if isinstance(model, AbstractHMM):
        return read_source(model, obs, controls, seq_ends, groups, history)
    # A frame's other columns need not hold numbers if the ones to read are all named.
    wanted = None
    if model.emission_columns is not None and not isinstance(controls, np.ndarray):
        named = column_list(model.emission_columns) + column_list(model.transition_columns)
        if named and all(isinstance(column, str) for column in named):
            wanted = tuple(dict.fromkeys(named))
    reader = Wanted(_checks.whole_number(model.num_lags, "num_lags", 0), None, wanted)
    source = read_source(reader, obs, controls, seq_ends, groups, history)
    refuse_slips(obs, source)
    return source


def fit_settings(
    source: Sequences | Cluster,
    atol: Any = "auto",
    max_iterations: int = 1000,
    accelerate: bool = True,
    callback: Callback = None,
    progress: Mode = "auto",
) -> Settings:
    if isinstance(atol, str) and atol == "auto":
        atol = max(1e-8, 1e-10 * source.num_rows)
    return read_settings(atol, max_iterations, accelerate, callback, progress)


def _refuse_description(description: Description, guess: AbstractHMM) -> None:
    """A guess may go only with defaults, and with sizes that are its own."""
    for name, value, default in zip(description._fields, description, Description(), strict=True):
        is_redundant = name in ("num_states", "num_lags") and value == getattr(guess, name, None)
        value = tuple(value) if isinstance(value, (list, dict)) else value
        is_default = isinstance(value, (int, float, str, tuple, type(None))) and value == default
        if not (is_redundant or is_default):
            raise ValueError(f"{name} describes a model, and so cannot go with guess")


def fit(
    obs: Any,
    controls: Any = None,
    *,
    num_states: int | None = None,
    num_lags: int = 0,
    family: str | list[str] = "gaussian",
    covariance: Literal["full", "diag", "spherical"] = "full",
    intercept: bool = True,
    shared: Any = (),
    fixed: Any = (),
    prior: Any = None,
    emission_columns: Any = None,
    transition_columns: Any = (),
    init: Literal["auto", "stationary", "free"] = "auto",
    stickiness: float = 0.0,
    guess: AbstractHMM | None = None,
    restarts: int | Literal["auto"] = "auto",
    seed: Seed = 0,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    atol: float | Literal["auto"] | None = "auto",
    max_iterations: int = 1000,
    accelerate: bool = True,
    known_states: Any = None,
    callback: Callback = None,
    progress: Mode = "auto",
) -> FitResult:
    """Build a model, search starts made from the data, and run accelerated EM from the best.

    States come back in ascending order of the first output's posterior-weighted mean, unless
    `guess` or `known_states` pins the labels. `evolution`, `callback` and `max_iterations` concern
    the run from the winning start alone. The keywords from `max_iterations` on are those of
    `baum_welch`.

    Args:
        num_states: K, up to 1,024.
        num_lags: L, for Gaussian and Student's t outputs.
        family: `"gaussian"`, `"student_t"`, `"poisson"`, `"negative_binomial"`, `"gamma"`,
            `"bernoulli"` or `"categorical"`, or a list with one for each output.
        covariance: `"full"`, `"diag"` or `"spherical"`.
        intercept: If false, the biases are fixed at zero.
        shared: What is equal across states: names, or a dict from name to mask. A bare name means
            the emissions' parameter, a control column's name means its weights, and a path such
            as `"trans.control_weights"` means just that.
        fixed: What keeps its plain value: 0 for a coefficient, 1 for a variance, a shape or a
            dispersion, 5 for `dofs`. For other values, pass a `guess`.
        prior: A `MatrixNormalInverseWishart` for Gaussian outputs, or a ridge strength.
        emission_columns: The controls that emissions read. By default, all the others.
        transition_columns: The controls that drive `LogitTransitions`.
        init: `"stationary"`; `"free"`, for plain maximum likelihood; or `"auto"`, which is
            stationary for one sequence and for several adds one pseudo-sequence.
        stickiness: A pseudo-count on the diagonal of `trans`.
        guess: Any model, in place of all the arguments above. It is also one of the starts.
        restarts: The number of starts. `"auto"` grows with the number of states.
        seed: An int or a NumPy Generator.
        atol: `"auto"` is 1e-10 for each row, and at least 1e-8.
    """
    description = Description(
        num_states,
        num_lags,
        family,
        covariance,
        intercept,
        shared,
        fixed,
        prior,
        emission_columns,
        transition_columns,
        init,
        stickiness,
    )
    model: AbstractHMM | Description = description
    if guess is not None:
        model = require_model(guess, "guess")
        _refuse_description(description, guess)
    source = read_fit_data(model, obs, controls, seq_ends, groups, history)
    if known_states is not None:
        size = _checks.whole_number(model.num_states, "num_states", 1)
        source = with_known_states(source, known_states, size)
    settings = fit_settings(source, atol, max_iterations, accelerate, callback, progress)
    return search_and_fit(model, source, settings, restarts, seed)
