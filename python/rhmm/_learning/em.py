"""Running the core's EM driver on any model and any data."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _checks, _core
from .._adapters.per_state import PerStateEmissions
from .._checks import Array
from .._data.cluster import Cluster, read_source
from .._data.sequences import Sequences
from .._errors import warn
from .._inference import require_model, score
from .._models.abstract import AbstractHMM
from .._parts.frozen import overrides
from .._parts.logit import LogitTransitions
from .diagnostics import warn_of_columns, warn_of_convergence, warn_of_gaps, warn_of_states
from .hooked import HookedProblem
from .progress import Mode, Progress
from .result import FitResult
from .statistics import expect_all

Callback: TypeAlias = "Callable[[int, Any, float], object] | None"


class Settings(NamedTuple):
    atol: float | None
    max_iterations: int
    accelerate: bool
    callback: Callback
    progress: Progress
    # Whether `atol` is left for a search to set, once the size of the model is known.
    has_auto_atol: bool = False


def read_settings(
    atol: Any, max_iterations: Any, accelerate: Any, callback: Callback, progress: Mode
) -> Settings:
    if callback is not None and not callable(callback):
        raise TypeError(
            f"callback must be a function of (iteration, model, objective), got {callback!r}"
        )
    return Settings(
        None if atol is None else _checks.nonnegative(atol, "atol"),
        _checks.whole_number(max_iterations, "max_iterations", 0, 2**62),
        bool(accelerate),
        callback,
        Progress(progress),
    )


class Outcome(NamedTuple):
    model: Any
    fitted: _core.Fitted
    # The last E-step, and a core model with its layout.
    statistics: _core.Statistics
    core: _core.Model


def _scales(sequences: Sequences) -> list[float]:
    return sequences.core(controls=False).scales()


def _plain_states(model: AbstractHMM) -> list[int]:
    if model._parts.is_native or overrides(type(model), "m_step"):
        return []
    lists = [part for _, part in model._parts.walk() if isinstance(part, PerStateEmissions)]
    return sorted({state for part in lists for state in part._plain_states()})


def iterate(
    guess: Any,
    source: Sequences | Cluster,
    settings: Settings,
    search: _core.Search | None = None,
) -> Outcome:
    """EM from `guess` or, with `search`, from the best of many starts."""
    if plain := _plain_states(guess):
        warn(
            f"the emissions of states {plain} are plain distributions, which EM leaves alone; "
            "write a ControlledEmission with a fit method to learn them",
            UserWarning,
        )
    names = (source.obs_names, source.shape.control_names)

    def to_python(model: Any) -> Any:
        if isinstance(model, _core.Model):
            model = guess._absorb(model)
        return model._named(*names)

    atol, max_iterations, accelerate, callback, progress, _ = settings

    def relay(iteration: int, model: Any, objective: float) -> None:
        assert callback is not None
        callback(iteration, to_python(model), objective)

    on_iteration = None if callback is None else relay
    on_progress = progress if progress.is_on else None
    fitting = _core.Fitting(atol, max_iterations, accelerate, on_iteration, on_progress, search)
    try:
        if isinstance(source, Cluster):
            if not guess._parts.is_native:
                raise TypeError(
                    "a model with Python parts cannot be fitted on a bag: "
                    "its hooks need all the rows in one place"
                )
            core = guess._parts.core(source.shape)
            scales = reduce(_core.merge_scales, source.map(_scales)) if core.num_outputs else []
            fitted = fitting.remote(
                core,
                lambda core: expect_all(source, to_python(core)),
                lambda core: sum(own for own, _, _ in source.map(score, to_python(core))),
                scales,
            )
        elif guess._parts.is_native:
            compiled = guess._compile(source)
            fitted = fitting.native(compiled.core, compiled.data)
        else:
            size = guess._count_states(source)
            fitted = fitting.hooked(guess, HookedProblem(guess, source), size)
        model, statistics, evolution = fitted.model, fitted.statistics, fitted.evolution
        progress("EM", len(evolution) - 1, evolution[-1])
    finally:
        progress.close()
    if isinstance(model, _core.Model):
        core = model
    else:
        core, statistics = statistics.compiled.core, statistics.with_scales()
    model = to_python(model) if len(evolution) > 1 or search else guess._named(*names)
    return Outcome(model, fitted, statistics, core)


def diverging_states(outcome: Outcome, source: Sequences | Cluster) -> list[int]:
    """The last run may have left the maximum that the search took for finite."""
    model, parts = outcome.model, outcome.model._parts
    has_slopes = parts.is_native and isinstance(parts.trans, LogitTransitions)
    if not (has_slopes and outcome.fitted.optima and isinstance(source, Sequences)):
        return outcome.fitted.diverging
    compiled = model._compile(source)
    return _core.diverging_origins(compiled.core, compiled.data)


def conclude(
    outcome: Outcome,
    guess: AbstractHMM,
    source: Sequences | Cluster,
    settings: Settings,
    order: Array | None = None,
    restarts: Any = "auto",
) -> FitResult:
    """Warn of whatever went wrong, and put the states in `order`."""
    health = outcome.core.health(outcome.statistics)
    model, fitted, diverging = outcome.model, outcome.fitted, diverging_states(outcome, source)
    if order is not None:
        model, health = model.permute(order), [health[k] for k in order]
        diverging = sorted(np.argsort(order)[diverging].tolist())
    redundant = outcome.core.redundant_regressors(outcome.statistics)
    result = FitResult(
        model,
        fitted.log_likelihood,
        np.array(fitted.evolution),
        fitted.converged and not diverging,
        outcome.statistics.num_observations,
        fitted.optima,
    )
    vars(result).update(
        _guess=guess,
        _source=source,
        _restarts=restarts,
        _num_redundant=sum(own.num_free for own in redundant),
        _occupancy=[state.occupancy for state in health],
    )
    warn_of_gaps(result, outcome.statistics.has_gaps)
    warn_of_convergence(result, settings.atol, fitted.stalled, diverging)
    warn_of_states(health)
    warn_of_columns(result, redundant, outcome.core.dependent_outputs(outcome.statistics))
    return result


def with_known_states(
    source: Sequences | Cluster, known_states: Any, num_states: int
) -> Sequences | Cluster:
    if isinstance(source, Cluster):
        raise ValueError("known_states must be None with a bag")
    return source.with_states(known_states, "known_states", -1, num_states)


def baum_welch(
    guess: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    atol: float | None = 1e-5,
    max_iterations: int = 100,
    accelerate: bool = False,
    known_states: Any = None,
    callback: Callback = None,
    progress: Mode = "auto",
) -> FitResult:
    """EM from exactly `guess`. The fitted model has its class, constraints and priors.

    Args:
        atol: Stop once the objective gains less than this. None runs every iteration.
        max_iterations: The most M-steps whose result is kept.
        accelerate: Extrapolate along the path of EM where that gains. Only built-in models can.
        known_states: A state for each row, or -1 where it is unknown. The log-likelihood is then
            that of the outputs and the known states together.
        callback: Called as `callback(iteration, model, objective)` after each iteration, from 1.
        progress: Whether to show a bar. `"auto"` does for long work in a terminal or a notebook.
    """
    settings = read_settings(atol, max_iterations, accelerate, callback, progress)
    source = read_source(require_model(guess, "guess"), obs, controls, seq_ends, groups, history)
    if known_states is not None:
        source = with_known_states(source, known_states, guess.num_states)
    return conclude(iterate(guess, source, settings), guess, source, settings)
