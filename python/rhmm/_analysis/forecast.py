"""The distribution of the steps after the data."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import _checks, _core
from .._adapters.blocks import controls_of
from .._checks import Array, Seed
from .._compiled.drawing import Sample, draw, require_known
from .._compiled.predictive import Predictive, read_levels
from .._data.arguments import prepare, prepare_future
from .._data.frames import frame_like, index_of
from .._data.future import continued, split_future
from .._data.sequences import Sequences, equal_sequences
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .symbols import numeric_symbols, symbol_moments

NUM_PATHS = 10_000


def _as_given(values: Array, names: Any) -> Any:
    return values


class Forecast:
    """The distribution of the coming steps. Frames give frames here, where there are two axes.

    The moments are exact for built-in emissions whose chain is not recurrent. So are the quantiles
    and shortfalls of the first step, and of every step of an output that no lag bears on. The rest
    comes from the simulated `paths`. Scalar outputs have no D axes.
    """

    def __init__(
        self,
        model: AbstractHMM,
        future: Sequences,
        log_probs: Array | None,
        seed: Seed,
        num_samples: int,
        wrap: Callable[[Array, Any], Any] = _as_given,
    ) -> None:
        """`log_probs` is the filtered distribution of the step before, if there was one."""
        self._parts, self._future, self._seed = model._parts, future, _checks.core_seed(seed)
        self._num_paths = _checks.whole_number(num_samples, "num_samples", 2, _checks.MAX_COUNT)
        self._wrap, self._rows = wrap, future.layout.to_rows
        self._log_probs = None if log_probs is None else log_probs[None]
        # A recurrent chain's probabilities are known only for its first step.
        self._is_recurrent = self._parts.num_lagged_outputs > 0
        self._num_exact = 1 if self._is_recurrent else future.num_rows
        steps = self._exact_steps(self._num_exact, None)
        core, data, _, _ = model._compile(steps, densities=False, resumed=log_probs is not None)
        if self._log_probs is not None:
            data = data.with_starts(self._log_probs, True)
        self._num_states, self._exact = core.num_states, core.by_emitting_state().forecast(data)

    def _exact_steps(self, count: int, obs: Array | None) -> Sequences:
        future, controls = self._future, controls_of(self._future)
        controls = None if controls is None else controls[:count]
        steps = equal_sequences(future.schema, count, 1, obs, controls, future.history)
        steps.edge = future.edge
        steps.past_controls = future.past_controls
        return steps

    @cached_property
    def _paths(self) -> Sample:
        count, log_probs = self._num_paths, self._log_probs
        return draw(self._parts, self._future, count, self._seed, log_filtered=log_probs)

    def _path_values(self) -> Array:
        """The paths' outputs as floats, with the symbols that are numbers for their codes."""
        outputs: Array = self._paths.obs.astype(float)
        for column, symbols in numeric_symbols(self._future.schema.obs).items():
            cells = np.atleast_3d(outputs)[..., column]
            cells[:] = symbols[cells.astype(np.intp)]
        return outputs

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        emissions, exact = self._parts.emissions, self._exact
        emissions._require_distribution()
        numeric = numeric_symbols(self._future.schema.obs)
        if emissions._is_built_in and not self._is_recurrent:
            if not numeric and emissions._is_scalar:
                return exact.means[:, 0], exact.covariances[:, 0, 0]
            if not numeric:
                return exact.means, exact.covariances
            if emissions._is_scalar:
                return symbol_moments(emissions, 0, numeric[0], self._future, exact.state_probs)
        outputs = self._path_values()
        gaps = outputs - outputs.mean(0)
        products = np.einsum("nt,nt->t" if gaps.ndim == 2 else "nti,ntj->tij", gaps, gaps)
        return outputs.mean(0), products / (self._num_paths - 1)

    def _of_mixtures(self, statistic: Callable[[Predictive], Array]) -> Array:
        """For each level and each of the first steps. It is NaN where a lag is yet to come."""
        emissions, weights = self._parts.emissions, self._exact.state_probs
        shape = (emissions.num_outputs,) if emissions._is_built_in else self._paths.obs.shape[2:]
        steps = self._exact_steps(self._num_exact, np.full((self._num_exact, *shape), np.nan))
        steps.edge = None
        compiled = emissions._alone_with(self._num_states).compile(steps, densities=False)
        compiled = compiled._replace(data=compiled.data.skipping_gaps())
        values = statistic(Predictive(emissions, compiled, weights))
        if self._future.edge is not None and self._log_probs is not None:
            first = self._exact_steps(1, np.full((1, *shape), np.nan))
            compiled = self._parts.compile(first, densities=False, resumed=True)
            compiled = compiled._replace(data=compiled.data.with_starts(self._log_probs, True))
            values[:, :1] = statistic(Predictive(emissions, compiled, weights[:1]))
        return values

    def _completed(self, exact: Array | None, simulate: Callable[[], Array]) -> Array:
        """For each level and step: the exact value if there is one, and else the simulated."""
        if exact is not None and not self._is_recurrent and not np.isnan(exact).any():
            return exact
        values = simulate()
        if exact is not None:
            np.copyto(values[:, : self._num_exact], exact, where=~np.isnan(exact))
        return values

    def _exact_quantiles(self, levels: Array) -> Array | None:
        try:
            return self._of_mixtures(lambda own: own.quantiles(levels))
        except (TypeError, ValueError, LookupError, ArithmeticError):
            if self._parts.emissions._is_built_in:
                raise
            return None  # the hooks have no distribution function for every real number

    @property
    def state_probs(self) -> Any:
        """`(steps, K)`."""
        # Runs of states that end in the same one lie K apart.
        probs = self._exact.state_probs.reshape(self._num_exact, -1, self._num_states).sum(1)
        if self._is_recurrent:
            later = [np.bincount(own, minlength=self._num_states) for own in self._paths.states.T]
            probs = np.concatenate([probs, np.array(later)[1:] / self._num_paths])
        return self._wrap(self._rows(probs), None)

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
        levels = read_levels(q)

        def simulate() -> Array:
            values = np.quantile(self._paths.obs, levels.ravel(), 0, method="inverted_cdf")
            return np.asarray(values, float)

        values = self._completed(self._exact_quantiles(levels.ravel()), simulate)
        values = self._future.schema.obs.decode(self._rows(values, 1))
        return values if levels.ndim else self._wrap(values[0], self._future.obs_names)

    def expected_shortfall(self, q: Any) -> Any:
        """Each output's mean over its lowest share `q`, in the shape of `quantiles`.

        For Python emissions, and for symbols that are numbers, it is always simulated.
        """
        levels, emissions = read_levels(q), self._parts.emissions
        emissions._require_distribution()

        def simulate() -> Array:
            outputs = self._path_values()
            quantiles = np.quantile(outputs, levels.ravel(), 0, method="inverted_cdf")
            pairs = zip(quantiles, levels.ravel(), strict=True)
            return np.array([top - np.maximum(top - outputs, 0).mean(0) / q for top, q in pairs])

        is_exact = emissions._is_built_in and not numeric_symbols(self._future.schema.obs)
        exact = self._of_mixtures(lambda own: own.shortfalls(levels.ravel())) if is_exact else None
        values = self._rows(self._completed(exact, simulate), 1)
        return values if levels.ndim else self._wrap(values[0], self._future.obs_names)

    @property
    def paths(self) -> Array:
        """`(num_samples, steps, D)` draws of the whole future, for questions across steps."""
        return self._future.schema.obs.decode(self._rows(self._paths.obs.copy(), 1))

    def __repr__(self) -> str:
        return f"Forecast(steps={self._future.layout.row_ends[-1]}, num_states={self._num_states})"


def future_steps(
    model: AbstractHMM,
    steps: Any,
    future_controls: Any,
    history: Array | None,
    edge: _core.Edge | None,
    *,
    needs_controls: bool,
    name: str = "obs",
    past: Any = None,
    past_controls: Array | None = None,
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
    emissions = model._parts.emissions
    future.history, future.edge = history, edge if emissions._is_built_in else None
    if history is not None and _lacks_lags(emissions, history[0], future.edge):
        raise ValueError(
            f"a forecast needs the last {emissions.num_lags} rows of {name} as lags, "
            "but a value in them is missing, and the model cannot infer it; "
            "end obs at its last complete rows, and forecast that many more steps"
        )
    if past_controls is not None and future.controls is not None:
        read = emissions._control_positions(future.shape)
        if np.isnan(past_controls.reshape(emissions.num_lags, -1)[:, read]).any():
            raise ValueError(
                f"a forecast in the mean-adjusted form needs the controls of the last "
                f"{emissions.num_lags} rows of {name}, but a value in them is missing"
            )
        future.past_controls = past_controls.reshape(1, -1)
    return future


def _lacks_lags(emissions: Any, history: Array, edge: _core.Edge | None) -> bool:
    """Whether the emissions read a cell that is missing and has no distribution."""
    is_unknown = np.isnan(history)
    if edge is not None:
        is_unknown.flat[edge.positions] = False
    parts = emissions._by_columns() if emissions._is_built_in else [(slice(None), emissions)]
    return any(is_unknown[::-1, columns][: part.num_lags].any() for columns, part in parts)


def forecast(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    steps: int,
    future_controls: Any = None,
    num_samples: int = NUM_PATHS,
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
        num_samples: The number of paths, which are drawn only once something needs them.
        seed: For whatever is simulated.
    """
    steps = _checks.whole_number(steps, "steps", 1)
    sequences = prepare(require_model(model), obs, controls, seq_ends, groups, history)
    compiled, layout = model._compile(sequences), sequences.layout
    found = compiled.core.filter(compiled.data, last=True)
    compiled.warn_of_gaps(found.has_gaps)
    lags = (
        sequences.lags(model.num_lags, layout.ends - 1, inclusive=True) if model.num_lags else None
    )
    emissions = model._parts.emissions
    before = sequences.controls_before(
        layout.ends, emissions.num_lags * emissions._reads_past_states
    )
    named, results = model._with_schema(layout.schema), []
    for sequence, own in enumerate(split_future(future_controls, layout, groups, steps)):
        own_lags = None if lags is None else lags[sequence : sequence + 1]
        name = "obs" if layout.is_one_sequence else f"{layout.name_sequence(sequence)} of obs"
        frame, past = layout.own_frame(sequence), layout.own_index(sequence)
        future = future_steps(
            named,
            steps,
            own,
            own_lags,
            found.edges.get(sequence),
            needs_controls=controls is not None,
            name=name,
            past=past,
            past_controls=None if before is None else before[sequence],
        )
        given = index_of(future.layout.own_frame(0))
        index = continued(past, steps) if given is None else given
        wrap = _as_given if frame is None else partial(_as_frame, frame, index)
        results.append(Forecast(named, future, found.last[sequence], seed, num_samples, wrap))
    return results[0] if layout.is_one_sequence else results


def _as_frame(frame: Any, index: Any, values: Array, names: Any) -> Any:
    return frame_like(frame, values, names, index)
