"""The methods that every emissions object has."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .._data.arguments import prepare
from .._data.schema import HasSchema
from .._data.sequences import Sequences, Shape
from .distribution import Distribution
from .frozen import Frozen
from .probabilities import even_start
from .regression import Regression

if TYPE_CHECKING:
    from typing_extensions import Self


def require_outputs(shape: Shape | None, num_outputs: int) -> None:
    if shape and shape.num_outputs not in (None, num_outputs):
        raise ValueError(
            f"obs must have {num_outputs} column{'s' * (num_outputs > 1)}, "
            "one for each output of the model; "
            f"got {shape.num_outputs}. One sequence is (T, D), and a batch is (B, T, D). "
            "To make one sequence of a list of rows, use np.stack"
            + ". If each row is a sequence, pass obs[..., None]"
            * (num_outputs == 1)
        )


class Emissions(Frozen, HasSchema):
    """The law of the outputs in each state."""

    # Whether outputs have no D axis, and whether they are whole numbers.
    _is_scalar: bool = False
    _is_discrete: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def num_states(self) -> int: ...
        @property
        def num_outputs(self) -> int: ...

    def _families(self) -> list[Family]:
        """The regressions inside, in the order of their columns."""
        raise NotImplementedError

    def _with_families(self, families: list[Family]) -> Self:
        raise NotImplementedError

    def _paths(self, arrays: list[dict[str, Any]]) -> dict[str, Any]:
        """Arrays for each family, by their attribute paths from this object."""
        return arrays[0]

    @property
    def num_lags(self) -> int:
        return max(
            (family._num_lagged // family.num_outputs for family in self._families()), default=0
        )

    def _compile(self, shape: Shape | None) -> list[_core.Part]:
        """With no `shape`, the parts are good only for what reads no data."""
        require_outputs(shape, self.num_outputs)
        parts, first = [], 0
        for family in self._families():
            parts.append(family._compile_part(shape, (first, first + family.num_outputs)))
            first += family.num_outputs
        return parts

    def _alone(self, shape: Shape) -> _core.Model:
        """A core model for work in which the chain plays no role."""
        start = even_start(self.num_states)
        return self._cached(
            shape, lambda: _core.Model(*start, _core.Transitions.given(), self._compile(shape))
        )

    def _core_data(self, sequences: Sequences) -> _core.Data:
        return sequences.core()

    def _absorb_parts(self, flats: Any) -> Self:
        return self._with_families([family._absorb(flats) for family in self._families()])

    def _permuted(self, order: Array) -> Self:
        return self._with_families([family._permuted(order) for family in self._families()])

    def _shaped(self, outputs: Array) -> Array:
        """Drawn `(..., D)` outputs, with the axes and dtype that users expect."""
        outputs = outputs[..., 0] if self._is_scalar else outputs
        is_whole = self._is_discrete and outputs.max() < 2.0**63
        return outputs.astype(np.int64) if is_whole else outputs

    def _log_likelihoods(self, sequences: Sequences) -> Array:
        table = np.empty((sequences.num_rows, self.num_states))
        self._alone(sequences.shape).tabulate(self._core_data(sequences), None, table)
        return table

    def _fitted(self, sequences: Sequences, weights: Array) -> Self:
        _checks.require_shape(
            weights, "the posterior's smoothed_probs", (sequences.num_rows, self.num_states)
        )
        _checks.require_all(
            np.isfinite(weights) & (weights >= 0), weights, "weights", "finite and at least 0"
        )
        core, data = self._alone(sequences.shape), self._core_data(sequences)
        statistics = core.expect_given_weights(data.with_table("posterior", [weights]))
        statistics = statistics.with_scales(data.scales())
        return self._absorb_parts(iter(core.maximize(statistics).parameters()[2:]))

    def distribution(self, state: int, controls: Any = None, history: Any = None) -> Distribution:
        """The law of one output row in `state`, or of a block of rows.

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
        """`(T, K)` log densities, zero where a step carries no evidence."""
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


class Family(Regression, Emissions):
    """Emissions that are one regression."""

    @property
    def num_outputs(self) -> int:
        return self._num_rows

    @property
    def _is_scalar(self) -> bool:  # type: ignore[override]
        return self.biases.ndim == 1

    def _families(self) -> list[Family]:
        return [self]

    def _with_families(self, families: list[Any]) -> Any:
        return families[0]

    def _compile_part(self, shape: Shape | None, outputs: tuple[int, int]) -> _core.Part:
        raise NotImplementedError
