"""Fitting without a guess."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import _checks
from .._checks import Seed
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .em import Callback, Settings, read_settings, with_known_states
from .progress import Mode
from .reading import read_fit_data
from .result import FitResult
from .search import Choices, search_and_fit
from .template import Description


def fit_settings(
    atol: Any = "auto",
    max_iterations: int = 1000,
    accelerate: bool = True,
    callback: Callback = None,
    progress: Mode = "auto",
) -> Settings:
    is_auto = isinstance(atol, str) and atol == "auto"
    settings = read_settings(
        None if is_auto else atol, max_iterations, accelerate, callback, progress
    )
    return settings._replace(has_auto_atol=is_auto)


def _refuse_description(description: Description, guess: AbstractHMM) -> None:
    """A guess may go only with defaults, and with sizes that are its own."""
    for name, value, default in zip(description._fields, description, Description(), strict=True):
        is_redundant = name in ("num_states", "num_lags") and value == getattr(guess, name, None)
        value = value.tolist() if isinstance(value, (np.generic, np.ndarray)) else value
        value = tuple(value) if isinstance(value, (list, dict, set)) else value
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
    initial_columns: Any = (),
    init: Literal["auto", "stationary", "free"] = "auto",
    stickiness: float = 0.0,
    allowed_transitions: Any = None,
    transition_prior: float | None = None,
    num_components: int = 1,
    durations: Literal["poisson", "negative_binomial", "tabulated"] | None = None,
    lag_form: Literal["intercept", "mean"] = "intercept",
    order_by: Literal["mean", "variance"] = "mean",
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
    """Build a model, search for its best maximum, and run accelerated EM to the top of it.

    `guess`, `known_states` and `allowed_transitions` pin the labels of the states; otherwise
    `order_by` numbers them. A probability or rate that reads no regressor stays at 0.001 / rows or
    more. `evolution`, `callback` and `max_iterations` concern the last run alone, which begins
    where the search ends. The keywords from `max_iterations` on are those of `baum_welch`.

    Args:
        num_states: K, up to 1,024.
        num_lags: L, for Gaussian and Student's t outputs.
        family: `"gaussian"`, `"student_t"`, `"poisson"`, `"negative_binomial"`, `"gamma"`,
            `"weibull"`, `"beta"`, `"bernoulli"`, `"categorical"` or `"von_mises"`, or a list with
            one for each output. `"zero_inflated_"` may go before the five from `"poisson"` on.
        covariance: `"full"`, `"diag"` or `"spherical"`.
        intercept: If false, the biases are fixed at zero, and every level of a factor has a dummy.
        shared: What is equal across states: names, or a dict from name to mask. A bare name means
            the emissions' parameter, a control column's name means its weights, and a path such
            as `"trans.control_weights"` means just that.
        fixed: What keeps its plain value: 0 for a coefficient, 1 for a variance, a shape or a
            dispersion, 5 for `dofs`. For other values, pass a `guess`.
        prior: A `MatrixNormalInverseWishart` for Gaussian outputs, or a ridge strength on the
            weights. For probabilities and rates with no weights, a number is a pseudo-count.
        emission_columns: The controls that emissions read. By default, all the others.
        transition_columns: The controls that drive `LogitTransitions`.
        initial_columns: The controls that drive `LogitInitial`, from each sequence's first row.
        init: `"stationary"`; `"free"`, for plain maximum likelihood; or `"auto"`, which is
            stationary for one sequence and for several adds one pseudo-sequence.
        stickiness: A pseudo-count on the diagonal of `trans`.
        allowed_transitions: `"left_to_right"`, to start in state 0 and then stay or advance; or
            a `(K, K)` boolean mask, under which `init="auto"` is free.
        transition_prior: A ridge strength for the slopes on `transition_columns`.
        num_components: Above 1, each state's outputs are a mixture of so many components, to each
            of which `shared`, `fixed` and `prior` apply.
        durations: The family of the lengths of visits, for `SemiMarkovTransitions`. A table reaches
            a quarter beyond the longest visit that a fit without durations finds.
        lag_form: `"intercept"` regresses on the lags themselves. `"mean"` is Hamilton's form,
            `MeanAdjustedEmissions`, which regresses on their deviations from their states' levels.
        order_by: `"mean"` for the first output's posterior-weighted mean, or `"variance"` for its
            entry in `covariances` or, in other families, its posterior-weighted variance.
        guess: Any model, in place of all the arguments above. It is also one of the starts, and
            the fit never ends below it.
        restarts: The number of starts. `"auto"` is 26 or fewer, down to 1 for large models, and
            adds some while the best maximum has been met only once.
        seed: An int or a NumPy Generator.
        atol: `"auto"` is 1e-10 for each row, and at least 1e-8. With P > 100 parameters it is
            at least 1e-9 P², up to 1e-6 for each row.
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
        initial_columns,
        init,
        stickiness,
        allowed_transitions,
        transition_prior,
        num_components,
        durations,
        lag_form,
    )
    model: AbstractHMM | Description = description
    if guess is not None:
        model = require_model(guess, "guess")
        _refuse_description(description, guess)
    source = read_fit_data(model, obs, controls, seq_ends, groups, history)
    if known_states is not None:
        size = _checks.whole_number(model.num_states, "num_states", 1)
        source = with_known_states(source, known_states, size)
    settings = fit_settings(atol, max_iterations, accelerate, callback, progress)
    return search_and_fit(model, source, settings, Choices(restarts, seed, order_by))
