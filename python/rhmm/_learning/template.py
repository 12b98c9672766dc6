"""The model that `fit`'s arguments describe, with parameters that every start will replace."""

from __future__ import annotations

from collections.abc import Callable, Hashable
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
from .._parts.mean_adjusted import MeanAdjustedEmissions
from .._parts.mixture import MixtureEmissions
from .._parts.part import Part, column_list, column_positions, declarations
from .._parts.prior import MatrixNormalInverseWishart
from .._parts.zero_inflated import INFLATABLE, ZeroInflatedEmissions
from .chain_template import (
    allowed_transitions,
    plain_start,
    require_sound_chain,
    semi_markov_parts,
    sticky_matrix,
)
from .diagnostics import warn_of_degrees

MAX_STATES = 1024
MAX_COMPONENTS = 1024
INFLATED = "zero_inflated_"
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
    durations: Any = None
    lag_form: Any = "intercept"

    def unconstrained(self, is_absent: Callable[[str], bool]) -> Description:
        """Without the constraints on parameters that it lacks."""
        shared, fixed = (
            {
                name: mask
                for name, mask in as_mapping(getattr(self, argument), argument).items()
                if not is_absent(str(name))
            }
            for argument in ("shared", "fixed")
        )
        return self._replace(shared=shared, fixed=fixed)

    def without_durations(self) -> Description:
        prefixes = ("trans.durations.", "trans.jumps")
        return self._replace(durations=None).unconstrained(lambda name: name.startswith(prefixes))


def _families() -> dict[str, Any]:
    """The class of regression behind each name of a family."""
    plain = {
        kind._kind: kind
        for kind in SAVED_CLASSES.values()
        if issubclass(kind, Family) and "_kind" in vars(kind) and not kind._reads_past_states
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


def _require_sound_lag_form(description: Description) -> None:
    _checks.one_of(description.lag_form, "lag_form", ["intercept", "mean"])
    conflicts = {
        'any family but "gaussian"': column_list(description.family) != ("gaussian",),
        "num_components above 1": description.num_components > 1,
        "durations": description.durations is not None,
        "a conjugate prior": isinstance(description.prior, MatrixNormalInverseWishart),
    }
    for conflict, is_there in conflicts.items():
        if is_there and description.lag_form == "mean":
            raise ValueError(f'lag_form="mean" cannot go with {conflict}; "intercept" can')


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
    require_sound_chain(description)
    _require_sound_lag_form(description)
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
        is_adjusted = description.lag_form == "mean" and description.num_lags
        kind = MeanAdjustedEmissions if is_adjusted else _families()[family]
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
    description: Description,
    source: Sequences | Cluster,
    whole: Sequences | Cluster,
    obs: Array,
    longest_visit: int = 1,
) -> HMM:
    """`whole` gives the categories, and `obs`, some `(n, D)` rows of `source`, gives the scale.

    `longest_visit` is the width of a table of durations.
    """
    require_sound(description, source)
    size, allowed = description.num_states, allowed_transitions(description)
    sticky = sticky_matrix(allowed)
    parts, outputs = _plain_parts(description, source, whole.schema, sticky)
    if description.durations is not None and size > 1:
        parts |= semi_markov_parts(description.durations, allowed, longest_visit)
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
        if isinstance(part, LogitTransitions):
            arguments["prior"] = description.transition_prior
            if "biases" in shared[path]:
                arguments["biases"] = np.where(allowed, 0.0, -np.inf)
        arguments["fixed"] = _plainest(fixed[path])
        if shared[path]:
            if any(own.domain == "simplex" for own in declarations(part._kind)):
                raise ValueError(f"shared cannot name the rows of probabilities in {path}")
            arguments["shared"] = _plainest(shared[path])
        own = type(part)(**arguments)
        if path in outputs:
            own = own._with_part(own._part.typical_of(obs[:, outputs[path]]))
            warn_of_degrees(own, obs[:, outputs[path]])
        parts[path] = own

    families = [_assembled(parts, path.removesuffix(".part")) for path in outputs]
    init, init_prior = (
        (parts["init"], None) if "init" in parts else plain_start(description, source.num_sequences)
    )
    return HMM(
        init,
        _assembled(parts, "trans") if "trans" in parts else sticky,
        _emissions(families, description.num_components),
        fixed=_plainest(fixed[""]),
        init_prior=init_prior,
        trans_prior=1 + description.stickiness * np.eye(size) if description.stickiness else None,
    )._with_schema(whole.schema)
