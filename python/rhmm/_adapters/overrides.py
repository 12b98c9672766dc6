"""The one place that decides whether a part of an `HMM` is built in or Python."""

from __future__ import annotations

from typing import Any

from .._compiled.model import ModelParts
from .._parts.frozen import overrides
from .._parts.probabilities import StationaryStart
from .chain import HookedInitial, HookedTransitions
from .emissions import HookedEmissions, HookedLikelihoods

# The hooks of a model that get rows of the data.
DATA_HOOKS = ("initialization", "transition_matrix", "obs_distributions")


def with_overrides(model: Any, own: ModelParts) -> ModelParts:
    """A model's parts, with an adapter for each that its class or its emissions' takes over."""
    kind, init, trans, emissions = type(model), own.init, own.trans, own.emissions
    if overrides(kind, "initialization"):
        init = HookedInitial(model)
    if overrides(kind, "transition_matrix"):
        if own.num_lagged_outputs:
            raise TypeError(
                f"{kind.__name__} overrides transition_matrix, which gets only the controls, so "
                "trans.lag_weights would go unread; drop the override, or pass the lagged outputs "
                "as controls"
            )
        trans = HookedTransitions(model)
        trans._set(_must_be_constant=isinstance(init, StationaryStart))
    if overrides(kind, "obs_distributions"):
        emissions = HookedEmissions(model, emissions.num_lags, emissions)
    elif overrides(type(emissions), "log_likelihoods"):
        emissions = HookedLikelihoods(model, emissions.num_lags, emissions)
    elif overrides(type(emissions), "distribution"):
        emissions = HookedEmissions(model, emissions.num_lags, emissions)
    is_own = init is own.init and trans is own.trans and emissions is own.emissions
    fits_itself = overrides(kind, "m_step", "log_prior") or overrides(type(emissions), "m_step")
    return own if is_own and not fits_itself else ModelParts(init, trans, emissions)
