"""The model that `fit`'s arguments describe, with parameters that every start will replace."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .. import _checks
from .._checks import Array
from .._data.cluster import Cluster
from .._data.schema import Columns, Schema
from .._data.sequences import Sequences, Shape
from .._data.survey import MAX_WIDTH
from .._models.hmm import HMM
from .._parts.constraints import as_mapping
from .._parts.emissions import Family
from .._parts.frozen import SAVED_CLASSES
from .._parts.gaussian import GaussianEmissions
from .._parts.independent import IndependentEmissions
from .._parts.logit import LogitInitial, LogitTransitions
from .._parts.mixture import MixtureEmissions
from .._parts.part import Part, column_list, column_positions, declarations
from .._parts.prior import MatrixNormalInverseWishart
from .._parts.zero_inflated import INFLATABLE, ZeroInflatedEmissions

MAX_STATES = 1024
MAX_COMPONENTS = 1024
INFLATED = "zero_inflated_"
# A template stays in its state with this probability, and else draws one evenly.
STAY = 0.8
CHAIN = ("init", "trans")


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
    initial_columns: Any = ()
    init: Any = "auto"
    stickiness: Any = 0.0
    allowed_transitions: Any = None
    transition_prior: Any = None
    num_components: Any = 1


def _families() -> dict[str, Any]:
    """The class of regression behind each name of a family."""
    plain = {
        kind._kind: kind
        for kind in SAVED_CLASSES.values()
        if issubclass(kind, Family) and "_kind" in vars(kind)
    }
    return plain | {INFLATED + name: plain[name] for name in INFLATABLE}


def _split_outputs(family: Any, width: int) -> list[tuple[str, slice]]:
    """The family of each part, and its columns."""
    names = [family] if isinstance(family, str) else list(family)
    for name in names:
        _checks.one_of(name, "family", _families())
    if isinstance(family, str) and (family != "categorical" or width == 1):
        return [(family, slice(0, width))]
    names = names * width if isinstance(family, str) else names
    if len(names) != width:
        raise ValueError(
            f"family must name one family for each of the {width} outputs, got {len(names)}"
        )
    return [(name, slice(column, column + 1)) for column, name in enumerate(names)]


def _plain_arrays(kind: Any, sizes: dict[str, int], covariance: str) -> dict[str, Array]:
    """The parameters as they are when fixed: no level, unit spread."""
    arrays = {}
    for declared in declarations(kind._kind):
        shape = [sizes[axis] for axis in declared.axes]
        if declared.domain == "covariance":
            shape = shape[: {"full": 3, "diag": 2, "spherical": 1}[covariance]]
        if all(shape):
            is_matrix = declared.domain == "covariance" and len(shape) == 3
            arrays[declared.name] = np.full(
                shape, np.eye(shape[1]) if is_matrix else declared.plain
            )
    return arrays


def _constraints(
    constraint: Any, argument: str, parts: dict[str, Part], shape: Shape, controls: Columns
) -> dict[str, dict[str, Any]]:
    """For each part's path, and for the model itself under "", a mask for each parameter."""
    masks: dict[str, dict[str, Any]] = {path: {} for path in ("", *parts)}
    for key, mask in as_mapping(constraint, argument).items():
        matches: list[tuple[str, str, Any]] = (
            [("", key, mask)] if argument == "fixed" and key in CHAIN else []
        )
        for path, part in parts.items():
            is_emission = path.startswith("emissions")
            for name in part._arrays():
                if key == f"{path}.{name}" or (is_emission and key in (name, f"emissions.{name}")):
                    matches.append((path, name, mask))
        if not matches and key in (*(controls.names or ()), *(shape.control_names or ())):
            columns = _positions([key], shape, controls, argument)
            read = {
                path: np.isin(part._control_positions(shape), columns)
                for path, part in parts.items()
            }
            readers = [path for path, chosen in read.items() if chosen.any()]
            for path in [path for path in readers if path not in CHAIN] or readers:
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
                name if path.startswith("emissions") else f"{path}.{name}"
                for path, part in parts.items()
                for name in part._arrays()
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


class Readers(NamedTuple):
    """The positions of the controls that each part reads."""

    init: list[int]
    trans: list[int]
    emissions: list[int]


def control_positions(description: Description, source: Sequences | Cluster) -> Readers:
    shape, controls = source.shape, source.schema.controls
    chain = [
        _positions(getattr(description, argument), shape, controls, argument)
        for argument in ("initial_columns", "transition_columns")
    ]
    if description.emission_columns is None:
        taken = {*chain[0], *chain[1]}
        emitting = [column for column in range(shape.num_controls or 0) if column not in taken]
    else:
        emitting = _positions(description.emission_columns, shape, controls, "emission_columns")
    if controls.coding == "indicators":
        # The chain keeps its biases, so it leaves out each factor's first level.
        factors = [controls.terms(column) for column in range(len(controls.labels))]
        firsts = {terms[0] for terms in factors if len(terms) > 1}
        chain = [
            [at for at in own if (shape.control_names or ())[at] not in firsts] for own in chain
        ]
    return Readers(chain[0], chain[1], emitting)


def _columns(columns: list[int], shape: Shape) -> list[Hashable] | None:
    """The `columns` argument of a part that reads these."""
    if not columns or columns == list(range(shape.num_controls or 0)):
        return None
    names = shape.control_names
    return [names[at] if names and isinstance(names[at], str) else at for at in columns]


def require_sound(description: Description, source: Sequences | Cluster) -> None:
    if description.num_states is None:
        raise TypeError("fit needs num_states, or a guess")
    _checks.whole_number(description.num_states, "num_states", 1, MAX_STATES)
    if description.num_states > source.num_rows:
        raise ValueError(
            f"num_states must be at most the number of rows, {source.num_rows}; "
            f"got {description.num_states}"
        )
    most = min(MAX_COMPONENTS, source.num_rows // description.num_states)
    _checks.whole_number(description.num_components, "num_components", 1, most)
    _checks.one_of(description.covariance, "covariance", ["full", "diag", "spherical"])
    _checks.one_of(description.init, "init", ["auto", "stationary", "free"])
    if column_list(description.initial_columns) and (
        description.init == "stationary" or isinstance(description.allowed_transitions, str)
    ):
        raise ValueError("initial_columns cannot go with a stationary or a left-to-right start")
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


def _plain_parts(
    description: Description, source: Sequences | Cluster, schema: Schema, trans: Array
) -> tuple[dict[str, Part], dict[str, slice]]:
    """Each part by its path, with no constraints yet, and the columns of each family."""
    size, shape, readers = len(trans), source.shape, control_positions(description, source)
    parts: dict[str, Part] = {}
    if readers.init:
        weights = np.zeros((size, len(readers.init)))
        parts["init"] = LogitInitial(np.zeros(size), weights, columns=_columns(readers.init, shape))
    if readers.trans:
        with np.errstate(divide="ignore"):
            logits = np.log(trans / trans[np.arange(size), (trans > 0).argmax(1), None])
        weights = np.zeros((size, size, len(readers.trans)))
        parts["trans"] = LogitTransitions(logits, weights, columns=_columns(readers.trans, shape))
    split, outputs = _split_outputs(description.family, shape.num_outputs or 0), {}
    for index, (family, columns) in enumerate(split):
        path, width = (
            f"emissions.{index}" if len(split) > 1 else "emissions",
            columns.stop - columns.start,
        )
        sizes = {
            "state": size,
            "output": width,
            "class": len(next(iter(schema.obs.labels[columns]), None) or ()),
            "control": len(readers.emissions),
            "lag": width * description.num_lags,
        }
        kind = _families()[family]
        arrays = _plain_arrays(kind, sizes, description.covariance)
        part = kind(**arrays, columns=_columns(readers.emissions, shape))
        if family.startswith(INFLATED):
            arrays = _plain_arrays(ZeroInflatedEmissions, sizes, description.covariance)
            parts[path], path = ZeroInflatedEmissions(part, arrays["zero_probs"]), f"{path}.part"
        parts[path], outputs[path] = part, columns
    if description.num_lags and not any(part._size("lag") for part in parts.values()):
        raise ValueError(
            "num_lags needs a Gaussian or Student's t output; "
            "for other families, pass lagged outputs as controls"
        )
    return parts, outputs


def _assembled(parts: dict[str, Part], path: str) -> Any:
    """The part at this path, with its children as `parts` has them."""
    children = [parts[f"{path}.{name}"] for name in parts[path]._children()]
    return parts[path]._with_children(children) if children else parts[path]


def _emissions(families: list[Any], num_components: int) -> Any:
    emissions = families[0] if len(families) == 1 else IndependentEmissions(families)
    if num_components == 1:
        return emissions
    weights = np.full((emissions.num_states, num_components), 1 / num_components)
    return MixtureEmissions([emissions] * num_components, weights)


def build_template(
    description: Description, source: Sequences | Cluster, whole: Sequences | Cluster, obs: Array
) -> HMM:
    """`whole` gives the categories, and `obs`, some `(n, D)` rows of `source`, gives the scale."""
    require_sound(description, source)
    size, allowed = description.num_states, _allowed_transitions(description)
    sticky = allowed * (STAY * np.eye(size) + (1 - STAY) / size)
    sticky /= sticky.sum(1, keepdims=True)
    parts, outputs = _plain_parts(description, source, whole.schema, sticky)
    is_wishart = isinstance(description.prior, MatrixNormalInverseWishart)
    if is_wishart and not any(isinstance(part, GaussianEmissions) for part in parts.values()):
        raise TypeError("prior must be a ridge strength, since no output is Gaussian")

    fixed, shared = (
        _constraints(getattr(description, name), name, parts, source.shape, source.schema.controls)
        for name in ("fixed", "shared")
    )
    for path, part in parts.items():
        arguments = part._arguments()
        if path in outputs and not description.intercept:
            fixed[path]["biases"] = True
        if path in outputs and (not is_wishart or isinstance(part, GaussianEmissions)):
            arguments["prior"] = description.prior
        if path == "trans":
            arguments["prior"] = description.transition_prior
            if "biases" in shared[path]:
                arguments["biases"] = np.where(allowed, 0.0, -np.inf)
        arguments.update(fixed=_plainest(fixed[path]), shared=_plainest(shared[path]))
        own = type(part)(**arguments)
        if path in outputs:
            own = own._with_part(own._part.typical_of(obs[:, outputs[path]]))
        parts[path] = own

    families = [_assembled(parts, path.removesuffix(".part")) for path in outputs]
    init, init_prior = (parts["init"], None) if "init" in parts else _start(description, source)
    return HMM(
        init,
        parts.get("trans", sticky),
        _emissions(families, description.num_components),
        fixed=_plainest(fixed[""]),
        init_prior=init_prior,
        trans_prior=1 + description.stickiness * np.eye(size) if description.stickiness else None,
    )._with_schema(whole.schema)
