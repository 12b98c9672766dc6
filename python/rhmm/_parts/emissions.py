"""The methods that every emissions object has."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _core
from .._checks import Array
from .._compiled.model import ModelParts
from .._data.arguments import prepare
from .._data.frames import values_of
from .._data.schema import HasSchema
from .._data.sequences import Sequences, Shape
from .constraints import Constraint
from .distribution import Distribution
from .part import Part, Place
from .probabilities import NoTransitions, even_start

if TYPE_CHECKING:
    from typing_extensions import Self

# A subclass that overrides one of these takes over that part of the work.
HOOKS = ("distribution", "log_likelihoods", "m_step")


class Emissions(Part, HasSchema):
    """The distribution of the outputs in each state."""

    # Whether it may be a component of a mixture, or one of several independent parts.
    _can_be_inner = True
    # Whether a row depends on the states and the controls of its lags.
    _reads_past_states = False

    @property
    def num_outputs(self) -> int:
        return self._size("output") or 1

    @property
    def num_lags(self) -> int:
        own = self._size("lag") // self.num_outputs
        return max([own, *(child.num_lags for child in self._inner_emissions())])

    def _inner_emissions(self) -> list[Emissions]:
        return [child for child in self._children().values() if isinstance(child, Emissions)]

    @property
    def _is_built_in(self) -> bool:
        return all(child._is_built_in for child in self._inner_emissions())

    @property
    def _is_scalar(self) -> bool:
        """Whether its outputs have no D axis."""
        return any(self._has_no_output_axis(own) for own in self._part.parameters[:1])

    @staticmethod
    def _has_no_output_axis(parameter: _core.Parameter) -> bool:
        axes = parameter.declaration.axes
        return "output" not in axes or not parameter.shown[axes.index("output")]

    @property
    def _family(self) -> Emissions:
        """The regression that says what kind of values its outputs are."""
        return self

    @property
    def _title(self) -> str:
        """What a summary calls it."""
        name = type(self).__name__.removesuffix("Emissions") if self._is_built_in else "Python"
        return name.replace("LinearGaussians", "Gaussian")

    @property
    def _link(self) -> str | None:
        return self._family._part.link

    @property
    def _is_discrete(self) -> bool:
        return self._link in ("rate", "logit", "softmax")

    def _by_columns(self) -> list[tuple[range, Emissions]]:
        """The emissions that share out the columns of `obs`."""
        return [(range(self.num_outputs), self)]

    def _regressions(self) -> list[Part]:
        """Those with control weights, among itself and the parts inside."""
        parts = self._walk(Place("emissions", range(self.num_outputs)))
        return [part for _, part in parts if part._size("control")]

    def _require_outputs(self, shape: Shape | None) -> None:
        width = self.num_outputs
        if shape and shape.num_outputs not in (None, width):
            raise ValueError(
                f"obs must have {width} column{'s' * (width > 1)}, "
                "one for each output of the model; "
                f"got {shape.num_outputs}. One sequence is (T, D), and a batch is (B, T, D). "
                "To make one sequence of a list of rows, use np.stack"
                + ". If each row is a sequence, pass obs[..., None]"
                * (width == 1)
            )

    def _require_distribution(self) -> None:
        """Refuse if it cannot predict or draw outputs."""

    def _with_tables(self, data: _core.Data, sequences: Sequences) -> _core.Data:
        return data

    def _alone_with(self, num_states: int) -> ModelParts:
        """In a model whose chain plays no role."""
        return ModelParts(even_start(num_states), NoTransitions(num_states), self)

    @cached_property
    def _alone(self) -> ModelParts:
        return self._alone_with(self.num_states)

    def _shaped(self, outputs: Array) -> Array:
        """Drawn `(..., D)` outputs, with the axes and dtype that users expect."""
        outputs = outputs[..., 0] if self._is_scalar else outputs
        is_whole = self._is_discrete and outputs.max() < 2.0**63
        return outputs.astype(np.int64) if is_whole else outputs

    def _distributions(self, controls: Any, history: Any) -> list[Any]:
        if not self.num_lags:
            history = None
        elif np.ndim(history) > 1:
            history = values_of(history)[..., -self.num_lags :, :]
        return [self.distribution(state, controls, history) for state in range(self.num_states)]

    def _log_likelihoods(self, sequences: Sequences) -> Array:
        compiled = self._alone.compile(sequences)
        # Of the runs of states, the first K are those that stay in one.
        return compiled.core.log_densities(compiled.data)[:, : self.num_states or None]

    def _with_hooks_fitted(self, sequences: Sequences, weights: Array) -> Self:
        """After the M-step of the Python emissions inside it."""
        return self

    def _fitted(self, sequences: Sequences, weights: Array) -> Self:
        _checks.require_shape(
            weights, "the posterior's smoothed_probs", (sequences.num_rows, self.num_states)
        )
        _checks.require_all(
            np.isfinite(weights) & (weights >= 0), weights, "weights", "finite and at least 0"
        )
        core, data, _, _ = self._alone.compile(sequences, densities=False)
        statistics = core.expect_given_weights(data.with_table("posterior", [weights]))
        parts = core.maximize(statistics.with_scales(data.scales())).parts()
        return self._absorb(parts, "emissions")._with_hooks_fitted(sequences, weights)

    def distribution(self, state: int, controls: Any = None, history: Any = None) -> Distribution:
        """The distribution of one output row in `state`, or of a block of rows.

        Args:
            state: The state.
            controls: `(M,)`, or `(n, M)` for a block.
            history: `(L, D)`, or `(n, L, D)` for a block. Zeros by default.
        """
        return Distribution(
            self, _checks.whole_number(state, "state", 0, self.num_states - 1), controls, history
        )

    def log_likelihoods(
        self,
        obs: Any,
        controls: Any = None,
        *,
        seq_ends: Any = None,
        groups: Any = None,
        history: Any = None,
    ) -> Any:
        """`(T, K)` log densities, zero where a step is not scored."""
        sequences = prepare(self, obs, controls, seq_ends, groups, history)
        return sequences.layout.restore(self._log_likelihoods(sequences))

    def m_step(
        self,
        obs: Any,
        posterior: Any,
        controls: Any = None,
        *,
        seq_ends: Any = None,
        groups: Any = None,
        history: Any = None,
    ) -> Self:
        """New emissions, given what `forward_backward` returned for this data.

        Families with no closed form take one damped Newton step.
        """
        sequences = prepare(self, obs, controls, seq_ends, groups, history)
        if sequences.layout.is_one_sequence and len(getattr(posterior, "seq_ends", ())) > 1:
            sequences = prepare(self, obs, controls, posterior.seq_ends, None, history)
        return self._fitted(sequences, sequences.rows_of(posterior.smoothed_probs, "posterior"))


class Family(Emissions):
    """Emissions that are one regression, and have no parameter but its coefficients."""

    biases: Array
    control_weights: Array | None = None
    lag_weights: Array | None = None

    def __init__(
        self,
        biases: ArrayLike,
        control_weights: ArrayLike | None = None,
        *,
        columns: Any = None,
        fixed: Constraint = (),
        shared: Constraint = (),
        prior: float | None = None,
    ) -> None:
        arrays = dict(biases=biases, control_weights=control_weights)
        self._define(arrays, columns=columns, fixed=fixed, shared=shared, prior=prior)
