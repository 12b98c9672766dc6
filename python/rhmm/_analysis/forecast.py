"""The law of the steps after the data."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import _checks
from .._checks import Array, Seed
from .._data.arguments import prepare, prepare_future
from .._data.frames import frame_like, index_of
from .._data.future import continued, split_future
from .._data.sequences import Sequences
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .._models.sampling import draw, require_known
from .symbols import numeric_symbols, symbol_moments

NUM_PATHS = 10_000


def _as_given(values: Array, names: Any) -> Any:
    return values


class Forecast:
    """The law of the coming steps. Frames that went in give frames here, where there are two axes.

    The moments are exact for built-in emissions whose chain is not recurrent. Otherwise they come,
    like the quantiles, from 10,000 simulated paths. Scalar outputs have no D axes.
    """

    def __init__(
        self,
        model: AbstractHMM,
        future: Sequences,
        log_probs: Array | None,
        seed: Seed,
        wrap: Callable[[Array, Any], Any] = _as_given,
    ) -> None:
        """`log_probs` is the filtered law of the step before, or None if there was none."""
        self._model = model
        self._future = future
        self._seed = _checks.core_seed(seed)
        self._wrap, self._rows = wrap, future.layout.to_rows
        self._log_probs = None if log_probs is None else log_probs[None]
        bound = model._bind(future, densities=False, resumed=log_probs is not None)
        self._num_states, self._exact = bound.num_states, None
        if not model._num_lagged_outputs:
            native = model._native_emissions
            width = native.num_outputs if native is not None and native._families() else 0
            self._exact = (
                bound.per_row(bound.num_states),
                bound.per_row(width),
                bound.per_row(width, width),
            )
            data = bound.data
            if self._log_probs is not None:
                data = data.with_starts(self._log_probs, True)
            bound.core.forecast(data, self._exact)

    @cached_property
    def _paths(self) -> tuple[Array, Array]:
        return draw(
            self._model,
            self._future,
            NUM_PATHS,
            self._seed,
            self._log_probs,
            resumed=self._log_probs is not None,
        )

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        native = self._model._native_emissions
        numeric = numeric_symbols(self._future.schema.obs)
        if self._exact is not None and native is not None and native._families():
            state_probs, mean, covariance = self._exact
            if not numeric:
                return (
                    (mean[:, 0], covariance[:, 0, 0]) if native._is_scalar else (mean, covariance)
                )
            if native._is_scalar:
                return symbol_moments(native, 0, numeric[0], self._future, state_probs)
        outputs = self._paths[1].astype(float)
        for column, symbols in numeric.items():
            cells = np.atleast_3d(outputs)[..., column]
            cells[:] = symbols[cells.astype(np.intp)]
        gaps = outputs - outputs.mean(0)
        products = np.einsum("nt,nt->t" if gaps.ndim == 2 else "nti,ntj->tij", gaps, gaps)
        return outputs.mean(0), products / (NUM_PATHS - 1)

    @property
    def state_probs(self) -> Any:
        """`(steps, K)`."""
        if self._exact is not None:
            return self._wrap(self._rows(self._exact[0]), None)
        counts = [np.bincount(states, minlength=self._num_states) for states in self._paths[0].T]
        return self._wrap(self._rows(np.array(counts)) / NUM_PATHS, None)

    @property
    def mean(self) -> Any:
        """`(steps, D)`."""
        return self._wrap(self._rows(self._moments[0]), self._future.obs_names)

    @property
    def covariance(self) -> Array:
        """`(steps, D, D)`."""
        return self._rows(self._moments[1])

    def quantiles(self, q: Any) -> Any:
        """Each output's own: like `mean` for one level, and `(len(q), steps, D)` for several."""
        levels = _checks.floats(q, "q")
        _checks.require_shape(levels, "q", (), ("n",))
        _checks.require_all((levels > 0) & (levels < 1), levels, "q", "between 0 and 1")
        values = np.quantile(self._rows(self._paths[1], 1), levels, axis=0, method="inverted_cdf")
        values = self._future.schema.obs.decode(values.astype(float))
        return values if levels.ndim else self._wrap(values, self._future.obs_names)

    def __repr__(self) -> str:
        return f"Forecast(steps={self._future.layout.row_ends[-1]}, num_states={self._num_states})"


def future_steps(
    model: AbstractHMM,
    steps: Any,
    future_controls: Any,
    history: Array | None,
    *,
    needs_controls: bool,
    name: str = "obs",
    past: Any = None,
) -> Sequences:
    """One sequence's future. `history` is `(1, L, D)`, and `past` the pandas index of the data."""
    if future_controls is None and needs_controls:
        raise ValueError(
            "future_controls is missing: "
            "the model reads controls, so it needs a row of them for each step"
        )
    steps = _checks.whole_number(steps, "steps", 1)
    future = prepare_future(model._schema, steps, future_controls, past)
    if future.num_sequences > 1:
        raise ValueError(
            f"future_controls must be one sequence like the data, got {future.num_sequences}"
        )
    require_known(future, "future_controls")
    if future.controls is not None:
        # Paths are simulated on first use, when the user's array may hold something else.
        future.controls = future.controls.with_blocks([future.controls.joined().copy()])
    if (
        history is not None
        and model._emission_lags
        and np.isnan(history[:, -model._emission_lags :]).any()
    ):
        raise ValueError(
            f"a forecast needs the last {model._emission_lags} rows of {name} as lags, "
            "but a value in them is missing; "
            "end obs at its last complete rows, and forecast that many more steps"
        )
    future.history = history
    return future


def forecast(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    steps: int,
    future_controls: Any = None,
    seed: Seed = 0,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> Any:
    """A `Forecast` of the steps after the data, or a list of them for several sequences.

    Frames take the index of `future_controls`, or continue a regular one. Dated `future_controls`
    must start after the data ends.

    Args:
        steps: How many steps ahead.
        future_controls: A row for each of them; for several sequences a list, a batch, or a
            frame with the same groups.
        seed: For whatever is simulated.
    """
    steps = _checks.whole_number(steps, "steps", 1)
    sequences = prepare(require_model(model), obs, controls, seq_ends, groups, history)
    bound, layout = model._bind(sequences), sequences.layout
    last = bound.per_sequence(bound.num_states)
    bound.warn_of_gaps(bound.core.filter(bound.data, last=last)[2])
    lags = (
        sequences.lags(model.num_lags, layout.ends - 1, inclusive=True) if model.num_lags else None
    )
    named, results = model._with_schema(layout.schema), []
    for sequence, own in enumerate(split_future(future_controls, layout, groups, steps)):
        own_lags = None if lags is None else lags[sequence : sequence + 1]
        name = "obs" if layout.is_one_sequence else f"{layout.name_sequence(sequence)} of obs"
        frame, past = layout.own_frame(sequence), layout.own_index(sequence)
        future = future_steps(
            named, steps, own, own_lags, needs_controls=controls is not None, name=name, past=past
        )
        given = index_of(future.layout.own_frame(0))
        index = continued(past, steps) if given is None else given
        wrap = _as_given if frame is None else partial(_as_frame, frame, index)
        results.append(Forecast(named, future, last[sequence], seed, wrap))
    return results[0] if layout.is_one_sequence else results


def _as_frame(frame: Any, index: Any, values: Array, names: Any) -> Any:
    return frame_like(frame, values, names, index)
