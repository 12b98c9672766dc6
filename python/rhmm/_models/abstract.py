"""The protocol of a model, which users can write for themselves."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks
from .._adapters import hooks
from .._adapters.blocks import whole_block
from .._adapters.chain import HookedInitial, HookedTransitions
from .._adapters.emissions import HookedEmissions
from .._checks import Array, Seed
from .._compiled.drawing import Sample, draw, require_known
from .._compiled.model import CompiledModel, ModelParts
from .._compiled.posterior import HookPosterior
from .._data.arguments import prepare, prepare_unobserved, read_history
from .._data.schema import HasSchema
from .._data.sequences import Sequences
from .._errors import HookResultError

if TYPE_CHECKING:
    from typing_extensions import Self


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

    def initialization(self) -> Any:
        """`(K,)`, the initial distribution. A `controls` parameter gets each first row."""
        raise NotImplementedError(f"{type(self).__name__} must define initialization()")

    def transition_matrix(self, controls: Any = None) -> Any:
        """`(K, K)`, or `(n, K, K)` with the matrix of the transition into each row."""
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
        count = _checks.whole_number(num_samples, "num_samples", 1, _checks.MAX_COUNT)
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
        parts = self._parts
        if sequences.history is not None and parts.emissions.num_lags:
            needed = sequences.history[:, -parts.emissions.num_lags :]
            _checks.require_all(~np.isnan(needed), needed, "history", "known in order to sample")
        firsts = None if initial_state is None else self._first_states(initial_state, sequences)
        each = count if sequences.layout is layout else 1
        drawn = draw(parts, sequences, each, seed, first_states=firsts)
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

    def _first_states(self, initial_state: Any, sequences: Sequences) -> Array:
        size = self._count_states(sequences)
        states = _checks.floats(initial_state, "initial_state")
        _checks.require_shape(states, "initial_state", (), (sequences.num_sequences,))
        states = _checks.state_path(states, "initial_state", 0, size)
        return np.broadcast_to(states, sequences.num_sequences)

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
        compiled = self._compile(sequences.with_states(states, "states", 0, size))
        found = compiled.core.log_likelihood(compiled.data, scores=True)
        compiled.warn_of_gaps(found.has_gaps)
        is_one = sequences.layout.is_one_sequence and seq_ends is None
        return found.log_likelihood if is_one else found.scores

    @property
    def _parts(self) -> ModelParts:
        """Each asks a hook. `HMM` keeps its own parts where no hook is overridden."""
        emissions = HookedEmissions(self, self.num_lags)
        return ModelParts(HookedInitial(self), HookedTransitions(self), emissions)

    def _compile(self, sequences: Sequences, **options: bool) -> CompiledModel:
        return self._parts.compile(sequences, **options)

    def _count_states(self, sequences: Sequences) -> int:
        """Unlike `num_states`, it works where `initialization` needs controls."""
        return int(HookedInitial(self).probabilities(sequences, "K", False).shape[-1])

    def _stepped(self, posterior: HookPosterior) -> Self:
        """The result of `m_step` on a private copy."""
        num_lags = self.num_lags if hooks.takes(self.m_step, "history") else 0
        block = whole_block(posterior.compiled.sequences, num_lags)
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
