"""The protocol of a model, and how one that is written in Python reaches the core."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks, _core
from .._checks import Array, Seed
from .._data.arguments import prepare, prepare_unobserved, read_history
from .._data.schema import HasSchema
from .._data.sequences import Sequences, missing_rows
from .._errors import HookResultError
from .._parts.emissions import Emissions
from .._parts.probabilities import Probabilities
from . import hooks
from .bound import Bound, HookPosterior
from .hooks import Block
from .sampling import Sample, draw, require_known

if TYPE_CHECKING:
    from typing_extensions import Self

# The law of step 0, its fixed entries and prior unless it is stationary, and each sequence's own.
Start = tuple[Array, "tuple[Array, Array] | None", "Array | None"]


class AbstractHMM(HasSchema):
    """A hidden Markov model. Subclass it to write your own.

    Hooks get a block of n rows, as arrays of the rank and dtype that the user passed, and use
    broadcasting. The core still runs the recursions.

    Attributes:
        vectorized: If false, hooks get one row at a time.
        num_lags: If above 0, `obs_distributions` also gets `history=`, `(n, L, D)`.
        num_parameters: Optional. The number of free parameters, for AIC and BIC.
        obs_columns: The columns that are picked from a frame of outputs, or None for all.
        control_columns: Likewise for the controls.
    """

    vectorized: bool = True
    num_lags: int = 0

    # The emissions, if the core can do all their work.
    _native_emissions: Emissions | None = None
    # Whether the core can run a whole EM iteration.
    _is_native = False
    # The number of outputs that the transitions take lags of.
    _num_lagged_outputs = 0

    def initialization(self) -> Any:
        """`(K,)`, the law of step 0. A `controls` parameter gets each sequence's first row."""
        raise NotImplementedError(f"{type(self).__name__} must define initialization()")

    def transition_matrix(self, controls: Any = None) -> Any:
        """`(K, K)`, or `(n, K, K)` with the matrix of the move into each row."""
        raise NotImplementedError(f"{type(self).__name__} must define transition_matrix(controls)")

    def obs_distributions(self, controls: Any = None) -> Any:
        """K objects with `logpdf` or `logpmf`, and `rvs` or `sample`, such as SciPy's."""
        raise NotImplementedError(f"{type(self).__name__} must define obs_distributions(controls)")

    def m_step(self, obs: Any, posterior: Any, controls: Any = None) -> Self:
        """The updated model. It is called on a private copy, with all rows end to end."""
        raise NotImplementedError(
            f"{type(self).__name__} must define m_step(obs, posterior, controls) to be fitted"
        )

    def log_prior(self) -> float:
        """What EM adds to the log-likelihood."""
        return 0.0

    @cached_property
    def num_states(self) -> int:
        if not hooks.takes(self.initialization):
            return len(self.initialization())
        try:
            return int(np.shape(hooks.call(self.initialization, None))[-1])
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise AttributeError(
                "initialization needs controls, so set num_states on the model"
            ) from error

    def __len__(self) -> int:
        return self.num_states

    def __bool__(self) -> bool:
        """Or Python would ask for the length, which a model may be unable to tell."""
        return True

    def sample(
        self,
        num_steps: int | None = None,
        controls: Any = None,
        *,
        seed: Seed = None,
        num_samples: int = 1,
        initial_state: Any = None,
        history: Any = None,
    ) -> Sample:
        """Draw states and outputs.

        Args:
            num_steps: The length. Controls set it too.
            controls: One sequence of controls, or a batch or list of them.
            seed: An int or a NumPy Generator.
            num_samples: Above 1, results are `(num_samples, T)` and `(num_samples, T, D)`.
            initial_state: The state of step 0, or one for each sequence or sample.
            history: The `(L, D)` rows before step 0. Zeros by default.
        """
        if num_steps is None and controls is None:
            raise ValueError("sample needs num_steps or controls")
        count = _checks.whole_number(num_samples, "num_samples", 1)
        if num_steps is not None:
            num_steps = _checks.whole_number(num_steps, "num_steps", 1)
        sequences = prepare_unobserved(self._schema, num_steps, controls)
        require_known(sequences)
        layout = sequences.layout
        # A history or a state for each sample makes each a sequence of its own.
        if (
            layout.is_one_sequence
            and count > 1
            and (np.ndim(history) == 3 or np.ndim(initial_state) == 1)
        ):
            sequences = sequences.select(
                np.zeros(count, np.int64), np.full(count, sequences.num_rows), 0
            )
        width = getattr(self, "num_outputs", None)
        if history is None and self.num_lags:
            history = self._schema.obs.decode(np.zeros((self.num_lags, width or 1)))
        sequences.history = read_history(
            history, sequences.num_sequences, self.num_lags, width, self._schema.obs
        )
        if sequences.history is not None and self._emission_lags:
            needed = sequences.history[:, -self._emission_lags :]
            _checks.require_all(~np.isnan(needed), needed, "history", "known in order to sample")
        log_starts = (
            None if initial_state is None else self._certain_starts(initial_state, sequences)
        )
        each = count if sequences.layout is layout else 1
        drawn = draw(self, sequences, each, seed, log_starts, resumed=False)
        states, outputs = (array.reshape(count, -1, *array.shape[2:]) for array in drawn)
        outputs = self._schema.obs.decode(outputs)
        if count == 1:
            return Sample(
                layout.restore(states[0], ["state"]), layout.restore(outputs[0], self.obs_columns)
            )
        states, outputs = (layout.to_rows(array, 1) for array in (states, np.atleast_3d(outputs)))
        if layout.kind == "single":
            return Sample(states, outputs)
        bounds = layout.row_ends[:-1]
        return Sample(*(np.split(array, bounds, axis=1) for array in (states, outputs)))

    def _certain_starts(self, initial_state: Any, sequences: Sequences) -> Array:
        size = self._count_states(sequences)
        states = _checks.floats(initial_state, "initial_state")
        _checks.require_shape(states, "initial_state", (), (sequences.num_sequences,))
        states = np.broadcast_to(
            _checks.state_path(states, "initial_state", 0, size), sequences.num_sequences
        )
        return np.where(states[:, None] == np.arange(size), 0.0, -np.inf)

    def log_probability(
        self,
        states: Any,
        obs: Any,
        controls: Any = None,
        *,
        seq_ends: Any = None,
        groups: Any = None,
        history: Any = None,
    ) -> Any:
        """`log p(states, obs)`: a float for one sequence, else `(B,)`."""
        sequences = prepare(self, obs, controls, seq_ends, groups, history)
        size = self._count_states(sequences)
        bound = self._bind(sequences.with_states(states, "states", 0, size))
        scores = bound.per_sequence()
        bound.warn_of_gaps(bound.core.log_likelihood(bound.data, scores)[2])
        return float(scores[0]) if sequences.layout.is_one_sequence and seq_ends is None else scores

    # Each piece below asks a hook. `HMM` answers from the core where no hook is overridden.

    @property
    def _emission_lags(self) -> int:
        return self.num_lags

    def _count_states(self, sequences: Sequences) -> int:
        """Unlike `num_states`, it works where `initialization` needs controls."""
        return len(self._start(sequences, False)[0])

    def _start(self, sequences: Sequences, verify: bool) -> Start:
        controls = hooks.controls_of(sequences) if hooks.takes(self.initialization) else None
        if controls is not None:
            controls = controls[sequences.layout.starts]
        name = "initialization"
        laws = hooks.laws(
            name,
            lambda rows: hooks.call(self.initialization, rows),
            controls,
            1,
            vectorized=self.vectorized,
            verify=verify,
        )
        if laws.ndim == 2 and controls is not None and (missing := missing_rows(controls)).any():
            row = sequences.layout.starts[missing.argmax()]
            raise ValueError(
                f"controls is missing at {sequences.layout.name_row(row)}, "
                "which initialization needs"
            )
        laws = hooks.checked_laws(name, laws, ("K",), (sequences.num_sequences, "K"))
        rule = (np.ones(laws.shape[-1], dtype=bool), np.empty(0))
        with np.errstate(divide="ignore"):
            return (laws, rule, None) if laws.ndim == 1 else (laws[0], rule, np.log(laws))

    def _moves(
        self, sequences: Sequences, size: int, verify: bool, resumed: bool
    ) -> tuple[_core.Transitions, Array | None]:
        name, controls = "transition_matrix", hooks.controls_of(sequences)
        laws = hooks.laws(
            name,
            lambda rows: hooks.call(self.transition_matrix, rows),
            controls,
            2,
            vectorized=self.vectorized,
            verify=verify,
        )
        if laws.shape == (sequences.num_rows, size, size) and controls is not None:
            missing = missing_rows(controls)
            laws = np.where(missing[:, None, None], 1 / size, laws) if missing.any() else laws
            missing[sequences.layout.starts] &= resumed
            if missing.any():
                raise ValueError(
                    f"controls is missing at {sequences.layout.name_row(int(missing.argmax()))}, "
                    "which the move into it needs"
                )
        laws = hooks.checked_laws(name, laws, (size, size), (sequences.num_rows, size, size))
        if laws.ndim == 3:
            return _core.Transitions.given(), laws.reshape(len(laws), -1)
        return Probabilities("trans", laws).transitions(), None

    def _laws(self, block: Block, size: int | None = None) -> list[Any]:
        laws = list(
            hooks.call(self.obs_distributions, block.controls, **block.lags(self._emission_lags))
        )
        if size not in (None, len(laws)):
            raise ValueError(
                f"obs_distributions must return {size} distributions, one for each state; "
                f"got {len(laws)}"
            )
        return laws

    def _hook_densities(
        self, block: Block, rows: Any, sequences: Sequences, size: int, verify: bool
    ) -> Array:
        def densities(block: Block) -> list[Any]:
            return [hooks.log_density(law, block.obs) for law in self._laws(block, size)]

        name = "the logpdf of obs_distributions"
        table = hooks.per_row(name, densities, block, vectorized=self.vectorized, verify=verify)
        return hooks.checked_densities(name, table, rows, sequences)

    def _densities(self, sequences: Sequences, size: int, verify: bool) -> Array:
        """`(T, K)`, NaN where a row carries no evidence."""
        block, rows = hooks.evidence(sequences, self._emission_lags)
        if isinstance(rows, slice):
            return self._hook_densities(block, rows, sequences, size, verify)
        table = np.full((sequences.num_rows, size), np.nan)
        if len(rows):
            table[rows] = self._hook_densities(block, rows, sequences, size, verify)
        return table

    def _draw(self, state: int, block: Block, count: int, rng: np.random.Generator) -> Array:
        return hooks.draw_from(
            "obs_distributions",
            lambda rows: self._laws(rows)[state],
            block,
            count,
            rng,
            vectorized=self.vectorized,
        )

    def _draw_moves(
        self, states: Array, block: Block, sequences: Sequences, rng: np.random.Generator
    ) -> Array:
        raise NotImplementedError

    def _core_data(self, sequences: Sequences) -> _core.Data:
        return sequences.core(obs=False, controls=False)

    def _bind(
        self,
        sequences: Sequences,
        *,
        densities: bool = True,
        verify: bool = True,
        resumed: bool = False,
    ) -> Bound:
        """`verify` checks that hooks broadcast. `resumed` says that each first row has a move."""
        init, rule, log_starts = self._start(sequences, verify)
        transitions, moves = self._moves(sequences, len(init), verify, resumed)
        native, data = self._native_emissions, self._core_data(sequences)
        parts = [] if native is None else native._compile(sequences.shape)
        core = _core.Model(init, rule, transitions, parts)
        if log_starts is not None:
            data = data.with_starts(log_starts, False)
        if moves is not None:
            data = data.with_table("moves", [moves])
        if native is not None or not densities:
            return Bound(core, data, sequences, len(init))
        data = data.with_table("densities", [self._densities(sequences, len(init), verify)])
        return Bound(core, data, sequences, len(init), self._emission_lags)

    def _stepped(self, posterior: HookPosterior) -> Self:
        """The result of `m_step` on a private copy."""
        num_lags = self.num_lags if hooks.takes(self.m_step, "history") else 0
        block = hooks.whole_block(posterior.bound.sequences, num_lags)
        updated = copy.deepcopy(self).m_step(
            block.obs, posterior, block.controls, **block.lags(num_lags)
        )
        if not isinstance(updated, AbstractHMM):
            raise TypeError(f"m_step must return the updated model, got {type(updated).__name__}")
        return updated

    def _checked_log_prior(self) -> float:
        log_prior = float(self.log_prior())
        if not log_prior < np.inf:
            raise HookResultError(f"log_prior returned {log_prior}; expected a log density")
        return log_prior
