"""The model that is put together from an initial law, transitions and emissions."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks, _core
from .._data.arguments import oldest_first, prepare, prepare_unobserved
from .._data.frames import values_of
from .._data.rows import named_row, read_by_name
from .._data.schema import Columns
from .._data.sequences import Sequences
from .._data.tables import Table, is_list_of_sequences
from .._parts.constraints import Constraint, read_constraint
from .._parts.controlled import ControlledEmission, LinearGaussians
from .._parts.emissions import Emissions
from .._parts.frozen import overrides
from .._parts.logit import LogitTransitions
from .._parts.probabilities import Probabilities, is_sparse
from . import hooks, listed
from .binding import Binding
from .bound import Bound, HookPosterior
from .hooks import Block

if TYPE_CHECKING:
    from typing_extensions import Self


def _read_emissions(emissions: Any) -> Emissions | tuple[Any, ...]:
    if isinstance(emissions, Emissions):
        return emissions
    if not isinstance(emissions, (list, tuple)):
        raise TypeError(
            "emissions must be an emissions object, or a list with one for each state; "
            f"got {type(emissions).__name__}"
        )
    items = tuple(emissions)
    listed.require_emissions(items)
    return LinearGaussians(items) if items and LinearGaussians.can_hold(items) else items


# Each thread's workspace takes about 10 kB for a state.
MAX_STATES = 100_000


class HMM(Binding):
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
        emissions = _read_emissions(emissions)
        size = len(emissions) if isinstance(emissions, tuple) else emissions.num_states
        _checks.whole_number(size, "the number of states of emissions", 1, MAX_STATES)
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
        start = None
        if not isinstance(init, str):
            init = _checks.floats(init, "init")
            _checks.require_shape(init, f"init, for emissions with {size} states,", (size,))
            start = Probabilities("init", init, masks.get("init", False), init_prior)
        if not is_logit:
            trans = Probabilities("trans", trans, masks.get("trans", False), trans_prior)
        self._set(
            _init=start,
            _trans=trans,
            _emissions=emissions,
            num_states=size,
            fixed=fixed,
            init_prior=None if init_prior is None else _checks.floats(init_prior, "init_prior"),
            trans_prior=None if trans_prior is None else _checks.floats(trans_prior, "trans_prior"),
        )
        self._set_lags()
        if isinstance(emissions, Emissions) and (schema := emissions._schema).is_coded:
            if overrides(type(self), "initialization", "transition_matrix", "obs_distributions"):
                raise TypeError(
                    "emissions were fitted on factors or labelled symbols, which hooks do not get; "
                    "build them anew from their arrays, and pass dummies and codes"
                )
            vars(self).update(vars(self._with_schema(schema)))
        if self._init is None and not is_logit:
            HMM.initialization(self)

    @property
    def init(self) -> Any:
        return "stationary" if self._init is None else self._init.public()

    @property
    def trans(self) -> Any:
        return self._trans.public() if isinstance(self._trans, Probabilities) else self._trans

    @property
    def emissions(self) -> Any:
        emissions = self._emissions
        if isinstance(emissions, LinearGaussians):
            return list(emissions.items)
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
        if None in counts:
            return None
        return int(sum(counts)) + sum(part._num_parameters() for part in self._components())

    def initialization(self, controls: Any = None) -> Any:
        """`(K,)`, the law of step 0.

        A stationary start under `LogitTransitions` is that of the first row's matrix, so it needs
        the sequence's controls.
        """
        if self._init is not None:
            return self.init
        matrices = HMM.transition_matrix(self, controls)
        matrices = matrices.toarray() if is_sparse(matrices) else matrices
        if isinstance(matrices, list) or matrices.ndim > 3:
            raise ValueError(f"controls must be one sequence, got {len(matrices)}")
        if matrices.ndim == 3:
            matrices = matrices[self._starting_row(controls)]
        return _core.stationary_distribution(matrices)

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
            sequences = prepare(self, obs, controls, history=history)
            varies = logit._num_controls + logit._num_lagged > 0
        else:
            controls, names = controls if logit._num_controls else None, self.control_columns
            own = tuple(column for column in logit.columns or () if isinstance(column, str))
            row = named_row(controls, "controls", names or own)
            if row is not controls:
                is_row, names = True, names or own
            elif controls is None or is_list_of_sequences(controls):
                is_row = False
            else:
                width = len(self._schema.controls.labels) or logit._num_controls
                is_row = np.ndim(row) <= (width > 1 or np.size(row) == len(names or ()) > 1)
            varies = controls is not None and not is_row
            sequences = prepare_unobserved(
                self._schema.named(None, names),
                None if varies else 1,
                values_of(row).reshape(1, -1) if is_row else controls,
                reads_times=False,
            )
            missing = np.full((sequences.num_rows, self._num_lagged_outputs or 1), np.nan)
            sequences.obs = Table("obs", [missing])
        matrices = self._move_probabilities(sequences)
        return sequences.layout.restore(matrices) if varies else matrices[0]

    def obs_distributions(self, controls: Any = None, history: Any = None) -> list[Any]:
        """Each state's law of one row, or of a block of rows. `history` is zeros by default."""
        emissions = self._emissions
        if hasattr(history, "columns"):
            history = oldest_first(history, Columns(self.obs_columns))
        if not isinstance(emissions, tuple):
            if not emissions.num_lags:
                history = None
            elif np.ndim(history) > 1:
                history = values_of(history)[..., -emissions.num_lags :, :]
            return [emissions.distribution(k, controls, history) for k in range(self.num_states)]
        if controls is not None and self.control_columns:
            controls = read_by_name(controls, "controls", self._schema.controls)
        if history is None and self._emission_lags:
            history = np.zeros((*np.shape(controls)[:1], self.num_lags, self.num_outputs or 1))
        return [listed.law(item, Block(None, controls, history)) for item in emissions]

    def m_step(self, obs: Any, posterior: Any, controls: Any = None) -> Self:
        """The model after one M-step. An override may call it with what it was given."""
        if not isinstance(posterior, HookPosterior):
            raise TypeError(
                "posterior must be the one that EM passes to m_step; "
                "elsewhere use expected_statistics and maximize"
            )
        bound, emissions = posterior.bound, self._emissions
        flats = iter(bound.core.maximize(posterior.with_scales()).parameters())
        if self._native_emissions is not None and not overrides(type(emissions), "m_step"):
            return self._absorb(flats)
        if isinstance(emissions, tuple):
            block, rows = hooks.evidence(bound.sequences, self._emission_lags)
            weights = posterior.smoothed_probs[rows].T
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
            return array if np.ndim(array) == 0 else array[np.ix_(*[order] * array.ndim)]

        emissions = self._emissions
        if isinstance(emissions, tuple):
            emissions = tuple(emissions[k] for k in order)
        else:
            emissions = emissions._permuted(order)
        fixed = self.fixed
        if isinstance(fixed, dict):
            fixed = {name: reordered(mask) for name, mask in fixed.items()}
        return self._replace(
            _init=self._init and self._init._permuted(order),
            _trans=self._trans._permuted(order),
            _emissions=emissions,
            fixed=fixed,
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
        shown = ", ".join(f"{name}={fact}" for name, fact in facts.items() if fact)
        return f"{type(self).__name__}({shown})"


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

    def _bind(self, sequences: Sequences, **options: bool) -> Bound:
        if sequences.controls is None:
            raise ValueError("controls are missing, but a ControlledEmissionHMM always needs them")
        return super()._bind(sequences, **options)
