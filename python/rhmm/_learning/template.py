"""The model that `fit`'s arguments describe, with parameters that every start will replace."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .. import _checks
from .._checks import Array
from .._data.cluster import Cluster
from .._data.schema import Columns
from .._data.sequences import Sequences, Shape
from .._data.survey import MAX_WIDTH
from .._models.hmm import HMM
from .._parts import glm
from .._parts.combined import IndependentEmissions
from .._parts.constraints import as_mapping
from .._parts.emissions import Family
from .._parts.gaussian import GaussianEmissions, StudentTEmissions
from .._parts.logit import LogitTransitions
from .._parts.prior import MatrixNormalInverseWishart
from .._parts.regression import Regression, column_list, column_positions

FAMILIES: dict[str, Any] = {
    "gaussian": GaussianEmissions,
    "student_t": StudentTEmissions,
    **{kind._family: kind for kind in glm.GLMEmissions.__subclasses__()},
}
MAX_STATES = 1024
STAY = 0.8


class Description(NamedTuple):
    """The arguments of `fit` that describe a model, with their defaults."""

    num_states: Any = None
    num_lags: Any = 0
    family: Any = "gaussian"
    covariance: Any = "full"
    intercept: Any = True
    shared: Any = ()
    fixed: Any = ()
    prior: Any = None
    emission_columns: Any = None
    transition_columns: Any = ()
    init: Any = "auto"
    stickiness: Any = 0.0
    allowed_transitions: Any = None
    transition_prior: Any = None


def _split_outputs(family: Any, width: int) -> list[tuple[Any, slice]]:
    """The class of each part, and its columns."""
    names = [family] if isinstance(family, str) else list(family)
    for name in names:
        _checks.one_of(name, "family", FAMILIES)
    if isinstance(family, str) and (family != "categorical" or width == 1):
        return [(FAMILIES[family], slice(0, width))]
    names = names * width if isinstance(family, str) else names
    if len(names) != width:
        raise ValueError(
            f"family must name one family for each of the {width} outputs, got {len(names)}"
        )
    return [(FAMILIES[name], slice(column, column + 1)) for column, name in enumerate(names)]


def _covariance(variances: Array, form: str) -> Array:
    if form == "spherical":
        return np.asarray(variances.mean())
    return np.diag(variances) if form == "full" else variances


def _plain_arrays(
    kind: Any, width: int, num_rows: int, description: Description
) -> dict[str, Array]:
    """One state's parameters as they are when fixed: no level, unit spread."""
    arrays = {"biases": np.zeros(num_rows)}
    if issubclass(kind, GaussianEmissions):
        arrays["covariances"] = _covariance(np.ones(width), description.covariance)
        if description.num_lags:
            arrays["lag_weights"] = np.zeros((width, width * description.num_lags))
        return arrays | ({"dofs": np.array(5.0)} if kind is StudentTEmissions else {})
    return arrays | {name: np.ones(width) for name in kind._extras}


def _typical_arrays(kind: Any, obs: Array, description: Description) -> dict[str, Array]:
    """One state's parameters at the scale of the data."""
    if kind is glm.CategoricalEmissions:
        return {}
    if not issubclass(kind, GaussianEmissions):
        return {"biases": kind._typical_biases(obs)}
    centres = np.nanmedian(obs, axis=0)
    variances = np.nanmean((obs - centres) ** 2, axis=0)
    variances = np.where(variances > 0, np.clip(variances, 1e-290, 1e290), 1.0)
    return {"biases": centres, "covariances": _covariance(variances, description.covariance)}


def _constraints(
    constraint: Any, argument: str, parts: dict[str, Regression], shape: Shape, controls: Columns
) -> dict[str, dict[str, Any]]:
    """For each part's path, and for the model itself under "", a mask for each parameter."""
    masks: dict[str, dict[str, Any]] = {path: {} for path in ("", *parts)}
    for key, mask in as_mapping(constraint, argument).items():
        matches: list[tuple[str, str, Any]] = (
            [("", key, mask)] if argument == "fixed" and key in ("init", "trans") else []
        )
        for path, part in parts.items():
            is_emission = path != "trans"
            for name in part._present(part._arrays()):
                if key == f"{path}.{name}" or (is_emission and key in (name, f"emissions.{name}")):
                    matches.append((path, name, mask))
        if not matches and key in (*(controls.names or ()), *(shape.control_names or ())):
            columns = _positions([key], shape, controls, argument)
            read = {
                path: np.isin(part._control_positions(shape), columns)
                for path, part in parts.items()
            }
            readers = [path for path, chosen in read.items() if chosen.any()]
            for path in [path for path in readers if path != "trans"] or readers:
                chosen = np.logical_and(np.asarray(mask)[..., None], read[path])
                matches.append((path, "control_weights", chosen))
        if not matches and key == "trans":
            raise ValueError(
                "shared cannot name 'trans' as a whole. With transition_columns, write "
                "shared=['trans.biases', 'trans.control_weights']. For a mixture, whose matrix has "
                "equal rows, pass a guess with "
                "LogitTransitions(np.zeros((K, K)), shared=['biases'])"
            )
        if not matches:
            names = dict.fromkeys(
                name if path != "trans" else f"trans.{name}"
                for path, part in parts.items()
                for name in part._present(part._arrays())
            )
            raise ValueError(
                f"{argument} names {key!r}, "
                f"which is none of {[*names, *(shape.control_names or ())]}"
            )
        for path, name, own in matches:
            masks[path][name] = masks[path][name] | own if name in masks[path] else own
    return masks


def _plainest(masks: dict[str, Any]) -> Any:
    return tuple(masks) if all(mask is True for mask in masks.values()) else masks


def _positions(asked: Any, shape: Shape, controls: Columns, argument: str) -> list[int]:
    """The core's columns behind the user's. A factor stands for all its dummies."""
    if not controls.is_coded:
        return column_positions(column_list(asked), shape, argument)
    coded = controls.coded_names or ()
    own_shape = Shape(None, len(controls.labels), controls.names)
    terms: list[Hashable] = []
    for name in column_list(asked):
        is_term = isinstance(name, str) and name in coded
        terms += (
            [name] if is_term else controls.terms(*column_positions([name], own_shape, argument))
        )
    return [coded.index(term) for term in terms]


def control_positions(
    description: Description, source: Sequences | Cluster
) -> tuple[list[int], list[int]]:
    """The positions of the controls that emissions read, and of those that transitions read."""
    shape, controls = source.shape, source.schema.controls
    driving = _positions(description.transition_columns, shape, controls, "transition_columns")
    if description.emission_columns is None:
        emitting = [column for column in range(shape.num_controls or 0) if column not in driving]
    else:
        emitting = _positions(description.emission_columns, shape, controls, "emission_columns")
    if controls.coding == "indicators":
        # Transitions keep their biases, so they leave out each factor's first level.
        factors = [controls.terms(column) for column in range(len(controls.labels))]
        firsts = {terms[0] for terms in factors if len(terms) > 1}
        driving = [at for at in driving if (shape.control_names or ())[at] not in firsts]
    return emitting, driving


def _weights(columns: list[int], shape: Shape, *leading: int) -> dict[str, Any]:
    if not columns:
        return {}
    names: tuple[Hashable, ...] = shape.control_names or ()
    named = [
        names[column] if names and isinstance(names[column], str) else column for column in columns
    ]
    return {
        "control_weights": np.zeros((*leading, len(columns))),
        "columns": None if columns == list(range(shape.num_controls or 0)) else named,
    }


def require_sound(description: Description, source: Sequences | Cluster) -> None:
    if description.num_states is None:
        raise TypeError("fit needs num_states, or a guess")
    _checks.whole_number(description.num_states, "num_states", 1, MAX_STATES)
    if description.num_states > source.num_rows:
        raise ValueError(
            f"num_states must be at most the number of rows, {source.num_rows}; "
            f"got {description.num_states}"
        )
    _checks.one_of(description.covariance, "covariance", ["full", "diag", "spherical"])
    _checks.one_of(description.init, "init", ["auto", "stationary", "free"])
    stickiness = _checks.nonnegative(description.stickiness, "stickiness")
    if stickiness and column_list(description.transition_columns):
        raise ValueError(
            "stickiness is a prior on a constant matrix, and cannot go with transition_columns"
        )
    if description.transition_prior is not None:
        _checks.nonnegative(description.transition_prior, "transition_prior")
        if not column_list(description.transition_columns):
            raise ValueError(
                "transition_prior is a ridge on the slopes of transition_columns, and there are "
                "none; for a constant matrix use stickiness"
            )
    if description.num_lags and description.num_lags >= source.num_rows:
        raise ValueError(
            f"num_lags must be below the number of rows, {source.num_rows}; "
            f"got {description.num_lags}"
        )
    shape = source.shape
    _split_outputs(description.family, shape.num_outputs or 0)
    width = (shape.num_outputs or 0) * (1 + description.num_lags) + (shape.num_controls or 0)
    if width > MAX_WIDTH:
        raise ValueError(
            f"outputs, lagged outputs and controls may number {MAX_WIDTH} together, got {width}"
        )


def _allowed_transitions(description: Description) -> Array:
    allowed, size = description.allowed_transitions, description.num_states
    if allowed is None:
        return np.ones((size, size), dtype=bool)
    if isinstance(allowed, str):
        _checks.one_of(allowed, "allowed_transitions", ["left_to_right"])
        if description.init == "stationary":
            raise ValueError(
                "a left-to-right chain starts in state 0, so init cannot be stationary"
            )
        return np.eye(size, dtype=bool) | np.eye(size, k=1, dtype=bool)
    mask = _checks.floats(allowed, "allowed_transitions")
    _checks.require_shape(mask, "allowed_transitions", (size, size))
    _checks.require_all((mask == 0) | (mask == 1), mask, "allowed_transitions", "True or False")
    if not mask.any(1).all():
        raise ValueError(
            f"allowed_transitions must allow some transition from state {mask.any(1).argmin()}"
        )
    return mask.astype(bool)


def _start(description: Description, source: Sequences | Cluster) -> tuple[Any, Array | None]:
    """The initial distribution, and its prior."""
    size, allowed = description.num_states, description.allowed_transitions
    if isinstance(allowed, str):
        return np.eye(size)[0], None
    is_auto = description.init == "auto" and allowed is None
    if description.init == "stationary" or (is_auto and source.num_sequences == 1):
        return "stationary", None
    return np.full(size, 1 / size), np.full(size, 1 + 1 / size) if is_auto else None


def build_template(
    description: Description, source: Sequences | Cluster, whole: Sequences | Cluster, obs: Array
) -> HMM:
    """`whole` gives the categories, and `obs`, some `(n, D)` rows of `source`, gives the scale."""
    require_sound(description, source)
    size, shape = description.num_states, source.shape
    emitting, driving = control_positions(description, source)
    allowed = _allowed_transitions(description)
    sticky = allowed * (STAY * np.eye(size) + (1 - STAY) / size)
    sticky /= sticky.sum(1, keepdims=True)
    parts: dict[str, Regression] = {}
    if driving:
        odds = sticky / sticky[np.arange(size), allowed.argmax(1), None]
        logits = np.log(odds, out=np.full_like(odds, -np.inf), where=allowed)
        parts["trans"] = LogitTransitions(logits, **_weights(driving, shape, size, size))
    split, typical = _split_outputs(description.family, obs.shape[1]), {}
    for index, (kind, columns) in enumerate(split):
        path = f"emissions.{index}" if len(split) > 1 else "emissions"
        width = columns.stop - columns.start
        is_symbols = kind is glm.CategoricalEmissions
        num_rows = len(whole.schema.obs.labels[columns.start] or ()) if is_symbols else width
        arrays = _plain_arrays(kind, width, num_rows, description)
        parts[path] = kind(
            **{name: np.repeat(array[None], size, 0) for name, array in arrays.items()},
            **_weights(emitting, shape, size, num_rows),
        )
        with np.errstate(all="ignore"):
            typical[path] = _typical_arrays(kind, obs[:, columns], description)
    if description.num_lags and not any(part._num_lagged for part in parts.values()):
        raise ValueError(
            "num_lags needs a Gaussian or Student's t output; "
            "for other families, pass lagged outputs as controls"
        )
    is_wishart = isinstance(description.prior, MatrixNormalInverseWishart)
    if is_wishart and not any(isinstance(part, GaussianEmissions) for part in parts.values()):
        raise TypeError("prior must be a ridge strength, since no output is Gaussian")

    fixed, shared = (
        _constraints(getattr(description, name), name, parts, shape, source.schema.controls)
        for name in ("fixed", "shared")
    )
    for path, part in parts.items():
        if isinstance(part, Family) and not description.intercept:
            fixed[path]["biases"] = True
        arguments = {name: value for name, value in part._arguments().items() if name[0] != "_"}
        for name, values in typical.get(path, {}).items():
            if name not in fixed[path] and np.isfinite(values).all():
                arguments[name] = np.broadcast_to(values, arguments[name].shape)
        if path == "trans" and "biases" in shared[path]:
            arguments["biases"] = np.where(allowed, 0.0, -np.inf)
        takes_prior = isinstance(part, GaussianEmissions if is_wishart else Family)
        other_prior = description.transition_prior if path == "trans" else None
        arguments.update(
            fixed=_plainest(fixed[path]),
            shared=_plainest(shared[path]),
            prior=description.prior if takes_prior else other_prior,
        )
        parts[path] = type(part)(**arguments)

    trans = parts.pop("trans", sticky)
    families = [part for part in parts.values() if isinstance(part, Family)]
    init, init_prior = _start(description, source)
    return HMM(
        init,
        trans,
        families[0] if len(families) == 1 else IndependentEmissions(families),
        fixed=_plainest(fixed[""]),
        init_prior=init_prior,
        trans_prior=1 + description.stickiness * np.eye(size) if description.stickiness else None,
    )._with_schema(whole.schema)
