"""What the model expected of each row, given the rows before it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .. import _checks, _core
from .._checks import Array, Seed
from .._data.arguments import prepare
from .._data.sequences import Sequences
from .._inference import require_model
from .._models import hooks
from .._models.abstract import AbstractHMM
from .symbols import numeric_symbols, symbol_moments


def _mean(law: Any, obs: Any) -> Any:
    """SciPy's multivariate normal has its mean as an attribute."""
    return law.mean() if callable(law.mean) else law.mean


def _cdf(law: Any, obs: Any) -> Any:
    below = law.cdf(obs)
    if np.size(below) != np.size(obs):
        raise TypeError(
            f"residuals need a cdf for each output, of shape {np.shape(obs)}; "
            f"the model's distributions give {np.shape(below)}"
        )
    return below


def _like(obs: Any, values: Any) -> Array:
    if np.size(values) == np.size(obs):
        return np.reshape(values, np.shape(obs))
    return np.broadcast_to(values, np.shape(obs))


class OneStepAhead:
    """Each row's prediction from the earlier rows and its own controls.

    Means and residuals are NaN where a lag or a control is missing. For a Python model they need
    `mean()` and `cdf(obs)` on its distributions, or `mean(controls)` and `cdf(obs, controls)` on
    its emissions.

    Attributes:
        log_densities: `(T,)`. They sum to the log-likelihood, and are zero without evidence.
    """

    def __init__(self, model: AbstractHMM, sequences: Sequences, seed: Seed) -> None:
        bound = model._bind(sequences)
        self._model = model
        self._sequences = sequences
        self._seed = _checks.core_seed(seed)
        self._predicted, logs = bound.per_row(bound.num_states), bound.per_row()
        bound.warn_of_gaps(
            bound.core.filter(bound.data, predicted=self._predicted, log_densities=logs)[2]
        )
        self.log_densities: Any = sequences.layout.restore(logs, ["log_density"])
        self._native, native = None, model._native_emissions
        if native is not None and native._families():
            means, residuals = bound.per_row(native.num_outputs), bound.per_row(native.num_outputs)
            bound.core.predict(
                bound.data.with_table("posterior", [self._predicted]), self._seed, means, residuals
            )
            for column, symbols in numeric_symbols(sequences.schema.obs).items():
                own, _ = symbol_moments(native, column, symbols, sequences, self._predicted)
                means[:, column] = np.where(np.isnan(means[:, column]), np.nan, own)
            self._native = [
                array[:, 0] if native._is_scalar else array for array in (means, residuals)
            ]

    @cached_property
    def mean(self) -> Any:
        """`(T, D)`."""
        values = self._native[0] if self._native else self._mixed("mean", _mean, needs_obs=False)
        return self._sequences.layout.restore(values, self._sequences.obs_names)

    @cached_property
    def residuals(self) -> Any:
        """`(T, D)` quantile residuals, each output's own: standard normal if the model is right.

        A discrete output's is drawn from within the step of its distribution function.
        """
        if self._native:
            return self._sequences.layout.restore(self._native[1], self._sequences.obs_names)
        below = self._mixed("cdf", _cdf, needs_obs=True)
        mass = self._mixed(
            "cdf",
            lambda law, obs: np.exp(law.logpmf(obs)) if hooks.is_discrete(law) else 0.0,
            needs_obs=True,
        )
        scores = _core.normal_scores(
            below - mass * _checks.generator(self._seed).random(below.shape)
        )
        return self._sequences.layout.restore(scores, self._sequences.obs_names)

    def _mixed(self, method: str, value: Any, *, needs_obs: bool) -> Array:
        """The average over the predicted states of something that the hooks' distributions give."""
        model, sequences = self._model, self._sequences
        block, rows = hooks.usable_rows(sequences, model._emission_lags, needs_obs=needs_obs)
        emissions = getattr(model, "_emissions", None)
        items = emissions if isinstance(emissions, tuple) else ()
        is_vectorized = all(getattr(each, "vectorized", True) for each in (model, *items))

        def of_states(block: hooks.Block) -> Array:
            laws = model._laws(block)
            if not all(hasattr(law, method) for law in laws):
                raise TypeError(f"this needs the method {method} on the model's distributions")
            return np.array(
                [_like(block.obs, value(law, block.obs)) for law in laws],
                dtype=float,
            )

        values = (
            of_states(block)
            if is_vectorized
            else np.stack([of_states(block.take(row)) for row in range(len(block.obs))], axis=1)
        )
        mixed = np.full((sequences.num_rows, *block.obs.shape[1:]), np.nan)
        mixed[rows] = np.einsum("tk,kt...->t...", self._predicted[rows], values)
        return mixed


def one_step_ahead(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    seed: Seed = 0,
) -> OneStepAhead:
    """Predict each row from those before it. `seed` is for the residuals of discrete outputs."""
    return OneStepAhead(
        model, prepare(require_model(model), obs, controls, seq_ends, groups, history), seed
    )
