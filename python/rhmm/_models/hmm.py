"""The model that is put together from an initial distribution, transitions and emissions."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .. import _checks, _core
from .._adapters.blocks import data_keywords, whole_block
from .._adapters.overrides import DATA_HOOKS, with_overrides
from .._adapters.per_state import PerStateEmissions, read_emissions
from .._checks import Array
from .._compiled import chain
from .._compiled.model import CompiledModel, ModelParts
from .._compiled.posterior import HookPosterior
from .._data.arguments import oldest_first, prepare
from .._data.rows import read_by_name
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences
from .._parts.constraints import Checked, Constraint, as_masks, read_constraint
from .._parts.controlled import ControlledEmission
from .._parts.emissions import Emissions
from .._parts.frozen import Frozen, overrides, saved
from .._parts.part import Initial, Transitions, reordered
from .._parts.precomputed import PrecomputedEmissions
from .._parts.probabilities import (
    InitialProbabilities,
    Probabilities,
    StationaryStart,
    TransitionMatrix,
    is_sparse,
)
from .abstract import AbstractHMM

if TYPE_CHECKING:
    from typing_extensions import Self

# Each thread's workspace takes about 10 kB for a state.
MAX_STATES = 100_000


def _read_chain(name: str, given: Any, size: int, fixed: Array | None, prior: Any) -> Any:
    """`init` or `trans`, as a part."""
    is_init, label = name == "init", f"{name}, for emissions with {size} states,"
    if isinstance(given, str) and is_init:
        _checks.one_of(given, "init", ["stationary"])
        given, fixed = StationaryStart(), None
    elif not isinstance(given, Initial if is_init else Transitions):
        given = given if is_sparse(given) and not is_init else _checks.floats(given, name)
        _checks.require_shape(given, label, (size,) if is_init else (size, size))
        return (InitialProbabilities if is_init else TransitionMatrix)(given, fixed, prior)
    elif given.num_states != size:
        raise ValueError(f"{label} must have as many, got {given.num_states}")
    if prior is not None:
        raise ValueError(f"{name}_prior is for probabilities, and cannot go with this {name}")
    if fixed is not None:
        raise ValueError(
            f"fixed names {name!r}, but {type(given).__name__} takes its own fixed argument"
        )
    return given


def _described(part: Initial | Transitions) -> str | None:
    if isinstance(part, Probabilities):
        return None
    return "'stationary'" if isinstance(part, StationaryStart) else type(part).__name__


@saved
class HMM(Frozen, AbstractHMM):
    """A hidden Markov model. It is immutable, and its arrays are read-only.

    Zeros in `init` and `trans` stay zero in a fit.

    Args:
        init: `(K,)`, the initial distribution; `"stationary"`; or `LogitInitial`.
        trans: `(K, K)` with `trans[i, j] = P(next = j | now = i)`, dense or SciPy sparse;
            `LogitTransitions`; or `SemiMarkovTransitions`.
        emissions: An emissions object, or a list with a `ControlledEmission` or a distribution
            for each state. Fitting leaves plain distributions as they are.
        fixed: `"init"` or `"trans"` if fitting should leave them alone, or a dict of masks.
        init_prior: Dirichlet concentrations, each at least 1.
        trans_prior: Likewise, for each row of `trans`.
    """

    num_outputs: int | None
    fixed: Checked
    _init: Initial
    _trans: Transitions
    _emissions: Emissions

    def __init__(
        self,
        init: Any,
        trans: Any,
        emissions: Any,
        *,
        fixed: Constraint = (),
        init_prior: Any = None,
        trans_prior: Any = None,
    ) -> None:
        emissions = read_emissions(emissions, "emissions")
        size = emissions.num_states
        _checks.whole_number(size, "the number of states of emissions", 1, MAX_STATES)
        fixed = read_constraint(fixed, "fixed", {"init": (size,), "trans": (size, size)})
        masks = as_masks(fixed)
        self._set(
            _init=_read_chain("init", init, size, masks.get("init"), init_prior),
            _trans=_read_chain("trans", trans, size, masks.get("trans"), trans_prior),
            _emissions=emissions,
            fixed=fixed,
            num_states=size,
            num_outputs=emissions.num_outputs or None,
        )
        self._set(num_lags=self._own_parts.num_lags)
        if self._trans._size("lag") and isinstance(emissions, PrecomputedEmissions):
            raise ValueError(
                "trans.lag_weights needs outputs, "
                "but PrecomputedEmissions has only their log-likelihoods"
            )
        if (schema := emissions._schema).is_coded:
            if not emissions._is_built_in or overrides(type(self), *DATA_HOOKS):
                raise TypeError(
                    "emissions were fitted on factors or labelled symbols, which hooks do not get; "
                    "build them anew from their arrays, and pass dummies and codes"
                )
            self._become(self._with_schema(schema))
        reads_past = self._trans._size("lag") or emissions._reads_past_states
        if isinstance(self._init, StationaryStart) or reads_past:
            # The core checks what holds only of the parts together.
            self._own_parts.core(None)

    @property
    def init(self) -> Any:
        return self._init._public()

    @property
    def trans(self) -> Any:
        return self._trans._public()

    @property
    def emissions(self) -> Any:
        return self._emissions._public()

    @property
    def init_prior(self) -> Any:
        return self._init.prior if isinstance(self._init, Probabilities) else None

    @property
    def trans_prior(self) -> Any:
        return self._trans.prior if isinstance(self._trans, Probabilities) else None

    @property
    def num_parameters(self) -> int | None:
        """The number of free parameters, or None if a Python emission does not state its own."""
        counts: list[Any] = [part._num_parameters() for _, part in self._own_parts.walk()]
        return None if None in counts else int(sum(counts))

    def initialization(self, controls: Any = None) -> Any:
        """`(K,)`, the initial distribution.

        It needs the sequence's controls under `LogitInitial`, and for a stationary start under
        `LogitTransitions`, which is that of the first row's matrix.
        """
        if isinstance(self._init, Probabilities):
            return self.init
        return chain.initial_probabilities(self._own_parts, self._schema, controls)

    def transition_matrix(
        self, controls: Any = None, *, obs: Any = None, history: Any = None
    ) -> Any:
        """`(K, K)`, or `(T, K, K)` with the matrix of the transition into each step if it varies.

        A recurrent chain takes its lags from `obs` and `history`. Without them they add nothing.
        """
        if (matrix := self._trans._matrix()) is not None:
            return matrix
        sequences = None if obs is None else prepare(self, obs, controls, history=history)
        return chain.transition_matrices(self._own_parts, self._schema, controls, sequences)

    def obs_distributions(self, controls: Any = None, history: Any = None) -> list[Any]:
        """Each state's distribution of one row, or of a block. `history` is zeros by default."""
        if hasattr(history, "columns"):
            history = oldest_first(history, Columns(self.obs_columns))
        if controls is not None and self.control_columns and isinstance(self.emissions, list):
            controls = read_by_name(controls, "controls", self._schema.controls)
        return self._emissions._distributions(controls, history)

    def m_step(self, obs: Any, posterior: Any, controls: Any = None) -> Self:
        """The model after one M-step. An override may call it with what it was given."""
        if not isinstance(posterior, HookPosterior):
            raise TypeError(
                "posterior must be the one that EM passes to m_step; "
                "elsewhere use expected_statistics and maximize"
            )
        core, _, sequences, _ = posterior.compiled
        new, own = self._absorb(core.maximize(posterior.with_scales())), self._emissions
        if overrides(type(own), "m_step"):
            keywords = data_keywords(sequences, own.num_lags)
            emissions = copy.deepcopy(own).m_step(obs, posterior, controls, **keywords)
        elif self._parts.emissions is own or isinstance(own, PerStateEmissions):
            emissions = new._emissions._with_hooks_fitted(sequences, posterior.smoothed_probs)
        else:
            emissions = own._fitted(sequences, posterior.smoothed_probs)
        return new._replace(_emissions=emissions)

    def log_prior(self) -> float:
        """The log density of the priors, up to a constant for a ridge or a pseudo-count."""
        return self._own_parts.core(None).log_prior()

    def permute(self, order: Any) -> Self:
        """The same model with its states renamed: new state i is old state `order[i]`."""
        order = _checks.floats(order, "order")
        _checks.require_shape(order, "order", (self.num_states,))
        order = _checks.state_path(order, "order", 0, self.num_states)
        if len(set(order.tolist())) < self.num_states:
            raise ValueError(f"order must hold each state once, got {order.tolist()}")
        fixed = self.fixed
        if isinstance(fixed, dict):
            fixed = {name: reordered(mask, ["state"] * 2, order) for name, mask in fixed.items()}
        parts = {f"_{at.path}": part._permuted(order) for at, part in self._own_parts.places()}
        return self._replace(fixed=fixed, **parts)

    @cached_property
    def _own_parts(self) -> ModelParts:
        parts = self._init, self._trans, self._emissions
        return ModelParts(*parts, is_native=self._emissions._is_built_in)

    @cached_property
    def _parts(self) -> ModelParts:
        return with_overrides(self, self._own_parts)

    def _count_states(self, sequences: Sequences) -> int:
        return self.num_states

    def _absorb(self, core: _core.Model) -> Self:
        """With a core model's parameters, in the parts that no hook stands in for."""
        found, used = core.parts(), self._parts
        parts = {
            f"_{place.path}": part._absorb(found, place.path)
            for place, part in self._own_parts.places()
            if getattr(used, place.path) is part
        }
        return self._replace(**parts)

    def _rebased(self) -> Self:
        """The same model, with zeros for the first destination of each softmax over states."""
        parts = {"_init": self._init, "_trans": self._trans}.items()
        logits = {name: part for name, part in parts if part._part.link == "softmax"}
        return self._replace(
            **{n: own._with_part(own._part.rebased()) for n, own in logits.items()}
        )

    def _stepped(self, posterior: HookPosterior) -> Self:
        if overrides(type(self), "m_step"):
            return super()._stepped(posterior)
        obs, controls, _ = whole_block(posterior.compiled.sequences, 0)
        return self.m_step(obs, posterior, controls)

    def _with_schema(self, schema: Schema) -> Self:
        if schema == self._schema == self._emissions._schema:
            return self  # and so keeps its compiled cores
        new = super()._with_schema(schema)
        return new._replace(_emissions=self._emissions._with_schema(schema))

    def _arguments(self) -> dict[str, Any]:
        names = ("init", "trans", "emissions", "fixed", "init_prior", "trans_prior")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        emissions, parts = self.emissions, self._own_parts.walk()
        kinds = dict.fromkeys(
            type(item).__name__
            for item in (emissions if isinstance(emissions, list) else [emissions])
        )
        facts = {
            "num_states": self.num_states,
            "num_outputs": self.num_outputs,
            "num_controls": max(part._size("control") for _, part in parts),
            "num_lags": self.num_lags,
            "init": _described(self._init),
            "trans": _described(self._trans),
            "emissions": "|".join(kinds),
        }
        shown = ", ".join(f"{name}={fact}" for name, fact in facts.items() if fact)
        return f"{type(self).__name__}({shown})"


@saved
class ControlledEmissionHMM(HMM):
    """An `HMM` with one `ControlledEmission` for each state. It always needs controls."""

    def __init__(self, init: Any, trans: Any, dists: Any, **options: Any) -> None:
        if not isinstance(dists, (list, tuple)):
            raise TypeError(
                "dists must be a list with a ControlledEmission for each state, "
                f"got {type(dists).__name__}"
            )
        for state, item in enumerate(dists):
            if not isinstance(item, ControlledEmission):
                raise TypeError(
                    f"dists[{state}] must be a ControlledEmission, got {type(item).__name__}"
                )
        super().__init__(init, trans, dists, **options)

    @property
    def dists(self) -> list[Any]:
        return list(self.emissions)

    def _compile(self, sequences: Sequences, **options: bool) -> CompiledModel:
        if sequences.controls is None:
            raise ValueError("controls are missing, but a ControlledEmissionHMM always needs them")
        return super()._compile(sequences, **options)
