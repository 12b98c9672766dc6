"""The model that is put together from an initial law, transitions and emissions."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .._data.arguments import prepare, prepare_unobserved
from .._data.layout import Layout
from .._data.sequences import Sequences, Shape
from .._data.tables import Table
from .._parts.combined import HOOKS
from .._parts.constraints import Checked, Constraint, read_constraint
from .._parts.controlled import ControlledEmission, LinearGaussians
from .._parts.emissions import Emissions
from .._parts.frozen import Component, Frozen, overrides
from .._parts.logit import LogitTransitions
from .._parts.probabilities import Probabilities, is_sparse
from . import hooks, listed
from .abstract import AbstractHMM, Start
from .bound import Bound, HookPosterior
from .hooks import Block

if TYPE_CHECKING:
    from typing_extensions import Self


class HMM(Frozen, AbstractHMM):
    """A hidden Markov model. It is immutable, and its arrays are read-only.

    Zeros in `init` and `trans` stay zero in a fit.

    Args:
        init: `(K,)`, the law of step 0, or `"stationary"`.
        trans: `(K, K)` with `trans[i, j] = P(next = j | now = i)`, dense or SciPy sparse; or
            `LogitTransitions`.
        emissions: An emissions object, or a list with a `ControlledEmission` or a distribution
            for each state. Fitting leaves plain distributions as they are.
        fixed: `"init"` or `"trans"` if fitting should leave them alone, or a dict of masks.
        init_prior: Dirichlet concentrations, each at least 1.
        trans_prior: Likewise, for each row of `trans`.
    """

    num_outputs: int | None
    _own_emission_lags: int
    fixed: Checked
    init_prior: Array | None
    trans_prior: Array | None
    # None if the start is stationary.
    _init: Probabilities | None
    _trans: Probabilities | LogitTransitions
    _emissions: Emissions | tuple[Any, ...]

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
        if isinstance(emissions, (list, tuple)):
            listed.require_emissions(emissions := tuple(emissions))
            emissions = (
                LinearGaussians(emissions)
                if emissions and LinearGaussians.can_hold(emissions)
                else emissions
            )
        elif not isinstance(emissions, Emissions):
            raise TypeError(
                f"emissions must be an emissions object, or a list with one for each state; got {type(emissions).__name__}"
            )
        size = len(emissions) if isinstance(emissions, tuple) else emissions.num_states
        if isinstance(init, str):
            _checks.one_of(init, "init", ["stationary"])
        is_logit = isinstance(trans, LogitTransitions)
        if not is_logit and not is_sparse(trans):
            trans = _checks.floats(trans, "trans")
        _checks.require_shape(
            trans.biases if is_logit else trans,
            f"trans, for emissions with {size} states,",
            (size, size),
        )
        for name, prior, applies in (
            ("init", init_prior, not isinstance(init, str)),
            ("trans", trans_prior, not is_logit),
        ):
            if prior is not None and not applies:
                raise ValueError(
                    f"{name}_prior is for probabilities, and cannot go with this {name}"
                )
        fixed = read_constraint(fixed, "fixed", {"init": (size,), "trans": (size, size)})
        masks = fixed if isinstance(fixed, dict) else dict.fromkeys(fixed, np.True_)
        if is_logit and "trans" in masks:
            raise ValueError(
                "fixed names 'trans', but LogitTransitions takes its own fixed argument"
            )
        if not isinstance(init, str):
            _checks.require_shape(
                _checks.floats(init, "init"), f"init, for emissions with {size} states,", (size,)
            )
        self._set(
            _init=None
            if isinstance(init, str)
            else Probabilities("init", init, masks.get("init", False), init_prior),
            _trans=trans
            if is_logit
            else Probabilities("trans", trans, masks.get("trans", False), trans_prior),
            _emissions=emissions,
            num_states=size,
            fixed=fixed,
            init_prior=None if init_prior is None else _checks.floats(init_prior, "init_prior"),
            trans_prior=None if trans_prior is None else _checks.floats(trans_prior, "trans_prior"),
        )
        self._set_lags()
        if self._init is None and not is_logit:
            HMM.initialization(self)

    def _set_lags(self) -> None:
        emissions, logit = self._emissions, self._trans
        width = (
            max((getattr(item, "num_outputs", 0) for item in emissions), default=0)
            if isinstance(emissions, tuple)
            else emissions.num_outputs
        )
        lags = (
            max(map(listed.num_lags, emissions))
            if isinstance(emissions, tuple)
            else emissions.num_lags
        )
        self._set(num_outputs=width or None, num_lags=lags, _own_emission_lags=lags)
        if isinstance(logit, LogitTransitions) and logit._num_lagged:
            if isinstance(emissions, Emissions) and not emissions._families():
                raise ValueError(
                    "trans.lag_weights needs outputs, but PrecomputedEmissions has only their log-likelihoods"
                )
            self._set(
                num_lags=max(lags, logit._num_lags(width or 1)), _num_lagged_outputs=width or 1
            )

    @property
    def init(self) -> Any:
        return "stationary" if self._init is None else self._init.public()

    @property
    def trans(self) -> Any:
        return self._trans.public() if isinstance(self._trans, Probabilities) else self._trans

    @property
    def emissions(self) -> Any:
        emissions = (
            self._emissions.items
            if isinstance(self._emissions, LinearGaussians)
            else self._emissions
        )
        return list(emissions) if isinstance(emissions, tuple) else emissions

    @property
    def num_parameters(self) -> int | None:
        """The number of free parameters, or None if a Python emission does not state its own."""
        items = self._emissions if isinstance(self._emissions, tuple) else ()
        counts: list[Any] = [
            getattr(item, "num_parameters", None)
            for item in items
            if isinstance(item, ControlledEmission)
        ]
        return (
            None
            if None in counts
            else sum(counts) + sum(part._num_parameters() for part in self._components())
        )

    def initialization(self, controls: Any = None) -> Any:
        """`(K,)`, the law of step 0.

        A stationary start under `LogitTransitions` is that of the first move, so it needs the
        sequence's controls.
        """
        if self._init is not None:
            return self.init
        matrices = HMM.transition_matrix(self, controls)
        matrices = matrices.toarray() if is_sparse(matrices) else matrices
        return _core.stationary_distribution(matrices if matrices.ndim == 2 else matrices[:2][-1])

    def transition_matrix(
        self, controls: Any = None, *, obs: Any = None, history: Any = None
    ) -> Any:
        """`(K, K)`, or `(T, K, K)` with the matrix of the move into each step if it varies.

        A recurrent chain takes its lags from `obs` and `history`. Without them they add nothing.
        """
        logit = self._trans
        if isinstance(logit, Probabilities):
            return self.trans
        if obs is not None:
            sequences, varies = (
                prepare(self, obs, controls, history=history),
                logit._num_controls + logit._num_lagged > 0,
            )
        else:
            controls = controls if logit._num_controls else None
            is_row = controls is not None and np.ndim(controls) <= (logit._num_controls > 1)
            varies = controls is not None and not is_row
            sequences = prepare_unobserved(
                self, None if varies else 1, np.reshape(controls, (1, -1)) if is_row else controls
            )
            sequences.obs = Table(
                "obs", [np.full((sequences.num_rows, self._num_lagged_outputs or 1), np.nan)]
            )
        matrices = self._move_probabilities(sequences)
        return sequences.layout.restore(matrices) if varies else matrices[0]

    def _move_probabilities(self, sequences: Sequences) -> Array:
        size = self.num_states
        transitions = self._native_moves(sequences.shape)
        core = _core.Model(
            np.full(size, 1 / size), (np.ones(size, dtype=bool), np.empty(0)), transitions, []
        )
        logs, data = np.empty((size, sequences.num_rows, size)), sequences.core()
        for origin in range(size):
            core.tabulate(data, origin, logs[origin])
        return np.ascontiguousarray(np.exp(logs, out=logs).swapaxes(0, 1))

    def obs_distributions(self, controls: Any = None, history: Any = None) -> list[Any]:
        """Each state's law of one row, or of a block of rows. `history` is zeros by default."""
        emissions = self._emissions
        if not isinstance(emissions, tuple):
            history = (
                np.asarray(history)[..., -emissions.num_lags :, :]
                if emissions.num_lags and np.ndim(history) > 1
                else history
            )
            return [
                emissions.distribution(k, controls, history if emissions.num_lags else None)
                for k in range(self.num_states)
            ]
        if history is None and self._emission_lags:
            history = np.zeros((*np.shape(controls)[:1], self.num_lags, self.num_outputs or 1))
        return [listed.law(item, Block(None, controls, history)) for item in emissions]

    def m_step(self, obs: Any, posterior: Any, controls: Any = None) -> Self:
        """The model after one M-step. A subclass's own `m_step` may call it with what it was given."""
        if not isinstance(posterior, HookPosterior):
            raise TypeError(
                "posterior must be the one that EM passes to m_step; elsewhere use expected_statistics and maximize"
            )
        bound, emissions = posterior.bound, self._emissions
        flats = iter(
            bound.core.maximize(posterior.statistics.with_units(bound.data.units())).parameters()
        )
        if self._native_emissions is not None and not overrides(type(emissions), "m_step"):
            return self._absorb(flats)
        if isinstance(emissions, tuple):
            block, rows = hooks.evidence(bound.sequences, self._emission_lags)
            weights = np.ascontiguousarray(posterior.smoothed_probs[rows].T)
            emissions = tuple(
                listed.fitted(item, block, own)
                for item, own in zip(emissions, weights, strict=True)
            )
        else:
            emissions = copy.deepcopy(emissions).m_step(
                obs, posterior, controls, **self._data_keywords(bound.sequences)
            )
        return self._absorb_chain(flats)._replace(_emissions=emissions)

    def log_prior(self) -> float:
        """The log density of the priors, up to a constant for a ridge."""
        parts = [] if isinstance(self._emissions, tuple) else self._emissions._compile(None)
        return _core.Model(*self._native_start(), self._native_moves(None), parts).log_prior()

    def permute(self, order: Any) -> Self:
        """The same model with its states renamed: new state i is old state `order[i]`."""
        order = _checks.floats(order, "order")
        _checks.require_shape(order, "order", (self.num_states,))
        order = _checks.state_path(order, "order", 0, self.num_states)
        if len(set(order.tolist())) < self.num_states:
            raise ValueError(f"order must hold each state once, got {order.tolist()}")

        def reordered(array: Any) -> Any:
            return (
                array
                if array is None
                else array[np.ix_(*[order] * array.ndim)]
                if array.ndim
                else array
            )

        emissions = self._emissions
        return self._replace(
            _init=self._init and self._init._permuted(order),
            _trans=self._trans._permuted(order),
            _emissions=tuple(emissions[k] for k in order)
            if isinstance(emissions, tuple)
            else emissions._permuted(order),
            fixed={name: reordered(mask) for name, mask in self.fixed.items()}
            if isinstance(self.fixed, dict)
            else self.fixed,
            init_prior=reordered(self.init_prior),
            trans_prior=reordered(self.trans_prior),
        )

    def _arguments(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("init", "trans", "emissions", "fixed", "init_prior", "trans_prior")
        }

    def __repr__(self) -> str:
        emissions, trans = self.emissions, self._trans
        kinds = dict.fromkeys(
            type(item).__name__
            for item in (emissions if isinstance(emissions, list) else [emissions])
        )
        facts = {
            "num_states": self.num_states,
            "num_outputs": self.num_outputs,
            "num_controls": max((part._num_controls for part in self._regressions()), default=0),
            "num_lags": self.num_lags,
            "init": self._init is None and "'stationary'",
            "trans": isinstance(trans, LogitTransitions) and type(trans).__name__,
            "emissions": "|".join(kinds),
        }
        return f"{type(self).__name__}({', '.join(f'{name}={fact}' for name, fact in facts.items() if fact)})"

    # The parameters, in the core's order.

    def _regressions(self) -> list[Any]:
        families = [] if isinstance(self._emissions, tuple) else self._emissions._families()
        return [*families, *([self._trans] if isinstance(self._trans, LogitTransitions) else [])]

    def _components(self) -> list[Component]:
        families = [] if isinstance(self._emissions, tuple) else self._emissions._families()
        return [*([self._init] if self._init else []), self._trans, *families]

    def _paths(self, arrays: list[dict[str, Array]]) -> dict[str, Any]:
        """Arrays for each component, by the attribute paths that users see."""
        shown = [
            component._present(own)
            for component, own in zip(self._components(), arrays, strict=True)
        ]
        paths = shown.pop(0) if self._init else {}
        prefix = "trans." if isinstance(self._trans, LogitTransitions) else ""
        paths |= {prefix + name: array for name, array in shown.pop(0).items()}
        if not isinstance(self._emissions, tuple):
            paths |= {
                f"emissions.{name}": array for name, array in self._emissions._paths(shown).items()
            }
        return paths

    def _revived(self, template: Any, share: float) -> Self:
        """Mixed with a little of the template's chain, for moves that a subsample never showed."""
        mixed = {
            name: own._replace(
                values=np.where(
                    own.fixed,
                    own.values,
                    own.values + share * (getattr(template, name).values - own.values),
                )
            )
            for name, own in (("_init", self._init), ("_trans", self._trans))
            if isinstance(own, Probabilities)
        }
        return self._replace(**mixed)

    def _absorb_chain(self, flats: Iterator[Array]) -> Self:
        init, trans = next(flats), next(flats)
        return self._replace(
            _init=self._init._absorb(iter([init]))
            if self._init and self._has_native_start
            else self._init,
            _trans=self._trans._absorb(iter([trans])) if self._has_native_moves else self._trans,
        )

    def _absorb(self, flats: Iterator[Array]) -> Self:
        """The model with the core's parameters."""
        assert not isinstance(self._emissions, tuple)
        return self._absorb_chain(flats)._replace(_emissions=self._emissions._absorb_parts(flats))

    # The pieces that the core takes, unless a subclass has put a hook in their place.

    @property
    def _has_native_moves(self) -> bool:
        return not overrides(type(self), "transition_matrix")

    @property
    def _has_native_start(self) -> bool:
        return not overrides(type(self), "initialization")

    @property
    def _native_emissions(self) -> Emissions | None:  # type: ignore[override]
        emissions = self._emissions
        if isinstance(emissions, tuple) or overrides(type(self), "obs_distributions"):
            return None
        return None if overrides(type(emissions), "distribution", "log_likelihoods") else emissions

    @property
    def _is_native(self) -> bool:  # type: ignore[override]
        methods = (
            "initialization",
            "transition_matrix",
            "obs_distributions",
            "m_step",
            "log_prior",
        )
        return not (
            isinstance(self._emissions, tuple)
            or overrides(type(self), *methods)
            or overrides(type(self._emissions), *HOOKS)
        )

    @property
    def _emission_lags(self) -> int:
        return self._own_emission_lags

    def _native_start(self) -> tuple[Array, tuple[Array, Array] | None]:
        if self._init is None:
            return np.full(self.num_states, 1 / self.num_states), None
        return self._init.values, (self._init.fixed, self._init.concentrations)

    def _native_moves(self, shape: Shape | None) -> _core.Transitions:
        trans = self._trans
        return (
            trans.transitions()
            if isinstance(trans, Probabilities)
            else trans._compile(shape, self._num_lagged_outputs)
        )

    def _start(self, sequences: Sequences, verify: bool) -> Start:
        return (
            (*self._native_start(), None)
            if self._has_native_start
            else super()._start(sequences, verify)
        )

    def _moves(
        self, sequences: Sequences, size: int, verify: bool, resumed: bool
    ) -> tuple[_core.Transitions, Array | None]:
        if self._has_native_moves:
            return self._native_moves(sequences.shape), None
        transitions, table = super()._moves(sequences, size, verify, resumed)
        if table is not None and self._init is None and self._has_native_start:
            raise ValueError(
                "init cannot be 'stationary' if an overridden transition_matrix varies; override initialization too"
            )
        return transitions, table

    def _data_keywords(self, sequences: Sequences) -> dict[str, Any]:
        ends = {"seq_ends": sequences.layout.ends} if sequences.num_sequences > 1 else {}
        has_history = sequences.history is not None and self._emission_lags
        return ends | (
            Block(None, None, sequences.history).lags(self._emission_lags) if has_history else {}
        )

    def _hook_densities(
        self, block: Block, rows: Any, sequences: Sequences, size: int, verify: bool
    ) -> Array:
        emissions: Any = self._emissions
        if isinstance(emissions, tuple) and not overrides(type(self), "obs_distributions"):
            return np.array(
                [
                    listed.log_densities(item, k, block, rows, sequences, verify)
                    for k, item in enumerate(emissions)
                ]
            ).T
        if overrides(type(emissions), "log_likelihoods") and not overrides(
            type(self), "obs_distributions"
        ):
            obs, controls, _ = hooks.whole_block(sequences, 0)
            table = np.asarray(
                emissions.log_likelihoods(obs, controls, **self._data_keywords(sequences)),
                dtype=float,
            )
            _checks.require_shape(
                table, "the result of log_likelihoods", (sequences.num_rows, size)
            )
            return hooks.checked_densities("log_likelihoods", table[rows], rows, sequences)
        return super()._hook_densities(block, rows, sequences, size, verify)

    def _draw(self, state: int, block: Block, count: int, rng: np.random.Generator) -> Array:
        if isinstance(self._emissions, tuple) and not overrides(type(self), "obs_distributions"):
            return listed.draw(self._emissions[state], block, count, rng)
        return super()._draw(state, block, count, rng)

    def _draw_moves(
        self, states: Array, block: Block, sequences: Sequences, rng: np.random.Generator
    ) -> Array:
        layout = Layout("single", np.arange(1, len(states) + 1, dtype=np.int64))
        layout.control_names = sequences.layout.control_names
        controls = None if block.controls is None else Table("controls", [block.controls])
        rows = Sequences(layout, Table("obs", [block.history[:, 0]]), controls, block.history)
        laws = self._move_probabilities(rows)[np.arange(len(states)), states]
        return np.asarray(rng.multinomial(1, laws).argmax(1))

    def _core_data(self, sequences: Sequences) -> _core.Data:
        if (native := self._native_emissions) is not None:
            return native._core_data(sequences)
        return sequences.core(
            obs=self._num_lagged_outputs > 0, controls=isinstance(self._trans, LogitTransitions)
        )

    def _compile(self, shape: Shape) -> _core.Model:
        def build() -> _core.Model:
            assert not isinstance(self._emissions, tuple)
            parts = self._emissions._compile(shape)
            if (
                shape.num_outputs
                and shape.num_controls
                and not any(part._num_controls for part in self._regressions())
            ):
                raise ValueError(
                    "controls were passed, but no part of the model has control_weights to read them"
                )
            return _core.Model(*self._native_start(), self._native_moves(shape), parts)

        return self._cached(shape, build)

    def _bind(
        self,
        sequences: Sequences,
        *,
        densities: bool = True,
        verify: bool = True,
        resumed: bool = False,
    ) -> Bound:
        if not self._cached("is native", lambda: self._is_native):
            return super()._bind(sequences, densities=densities, verify=verify, resumed=resumed)
        emissions: Any = self._emissions
        return Bound(
            self._compile(sequences.shape),
            emissions._core_data(sequences),
            sequences,
            self.num_states,
        )

    def _stepped(self, posterior: HookPosterior) -> Self:
        if overrides(type(self), "m_step"):
            return super()._stepped(posterior)
        obs, controls, _ = hooks.whole_block(posterior.bound.sequences, 0)
        return self.m_step(obs, posterior, controls)


class ControlledEmissionHMM(HMM):
    """An `HMM` with one `ControlledEmission` for each state. It always needs controls."""

    def __init__(self, init: Any, trans: Any, dists: Any, **options: Any) -> None:
        if not isinstance(dists, (list, tuple)):
            raise TypeError(
                f"dists must be a list with a ControlledEmission for each state, got {type(dists).__name__}"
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

    def _bind(self, sequences: Sequences, **options: bool) -> Bound:
        if sequences.controls is None:
            raise ValueError("controls are missing, but a ControlledEmissionHMM always needs them")
        return super()._bind(sequences, **options)
