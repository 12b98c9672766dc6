"""What the model expected of each row, given the rows before it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .. import _checks
from .._checks import Seed
from .._compiled.predictive import Predictive, read_levels
from .._data.arguments import prepare
from .._data.sequences import Sequences
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .symbols import numeric_symbols, symbol_moments


class OneStepAhead:
    """Each row's prediction from the earlier rows and its own controls.

    Means, residuals and quantiles are NaN where a control is missing, or a lag that cannot be
    integrated out. For a Python model they need `mean()` and `cdf(obs)` on its distributions, or
    `mean(controls)` and `cdf(obs, controls)` on its emissions.

    Attributes:
        log_densities: `(T,)`. They sum to the log-likelihood, and are zero where not scored.
    """

    def __init__(self, model: AbstractHMM, sequences: Sequences, seed: Seed) -> None:
        compiled, emissions = model._compile(sequences), model._parts.emissions
        core = compiled.core.by_emitting_state()
        found = core.filter(compiled.data, predicted=True, log_densities=True)
        compiled.warn_of_gaps(found.has_gaps)
        self._layout, self._outputs = sequences.layout, sequences.schema.obs
        self.log_densities: Any = self._layout.restore(found.log_densities, ["log_density"])
        self._predictive = Predictive(emissions, compiled, found.predicted, _checks.core_seed(seed))
        for column, symbols in numeric_symbols(self._outputs).items():
            means = self._predictive.mean.reshape(sequences.num_rows, -1)[:, column]
            own, _ = symbol_moments(emissions, column, symbols, sequences, found.predicted)
            np.copyto(means, own, where=~np.isnan(means))

    @cached_property
    def mean(self) -> Any:
        """`(T, D)`."""
        return self._layout.restore(self._predictive.mean, self._outputs.names)

    @cached_property
    def residuals(self) -> Any:
        """`(T, D)` quantile residuals, each output's own: standard normal if the model is right.

        A discrete output's is drawn from within the step of its distribution function.
        """
        return self._layout.restore(self._predictive.residuals, self._outputs.names)

    def quantiles(self, q: Any) -> Any:
        """Each output's own: like `mean` for one level, and `(len(q), T, D)` for several."""
        levels = read_levels(q)
        values = self._predictive.quantiles(levels.ravel())
        if self._outputs.is_coded:
            labels = self._outputs.decode(np.nan_to_num(values))
            gap: Any = np.nan if labels.dtype.kind in "iuf" else None
            values = np.where(np.isnan(values), gap, labels)
        if levels.ndim:
            return self._layout.restore_samples(values)
        return self._layout.restore(values[0], self._outputs.names)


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
