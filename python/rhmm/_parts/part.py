"""What every part of a model does, generic over the parameters that its kind declares."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from .. import _checks, _core
from .._checks import Array
from .._data.sequences import Sequences, Shape
from .constraints import Checked, Constraint, as_masks, read_constraint
from .frozen import Frozen, is_built_in

if TYPE_CHECKING:
    from typing_extensions import Self

declarations = cache(_core.declarations)


class Place(NamedTuple):
    """A part's attribute path in its model, and the columns of `obs` that it explains or lags."""

    path: str
    outputs: range


@dataclass
class Context:
    """What parts may ask while they are compiled, and what Python parts leave for the data."""

    # With no shape, the result is good only for what reads no data.
    shape: Shape | None
    num_states: int
    sequences: Sequences | None = None
    # Whether to check that hooks broadcast, and whether each first row has a transition into it.
    verify: bool = True
    resumed: bool = False
    log_starts: Array | None = None
    transitions: Array | None = None
    python_emissions: list[tuple[slice | None, Any]] = field(default_factory=list)


def column_list(columns: Any) -> tuple[Hashable, ...]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    return tuple(_checks.plain(column) for column in columns)


def column_positions(columns: Iterable[Hashable], shape: Shape, argument: str) -> list[int]:
    """Integers are positions, and anything else is a name."""
    count, names, positions = shape.num_controls or 0, shape.control_names or (), []
    for column in columns:
        if isinstance(column, numbers.Integral) and -count <= int(column) < count:
            positions.append(int(column) % count)
        elif column in names:
            if len(names) != count:
                raise ValueError(
                    f"controls must have the {len(names)} columns {list(names)}, got {count}"
                )
            positions.append(names.index(column))
        else:
            has = f"the columns {list(names)}" if names else f"{count} columns without names"
            raise ValueError(f"{argument} asks for the column {column!r}, but controls has {has}")
    return positions


def reordered(array: Array, axes: list[str], order: Array) -> Array:
    """An array that broadcasts to these axes, with its states renamed."""
    for axis in range(-array.ndim, 0):
        if axes[axis] in ("state", "destination"):
            array = array.take(order, axis)
    return array


class Part(Frozen):
    """Each declared parameter is an attribute. `_part` holds them as the core does."""

    # Its name in the core's registry, and the declared name of each attribute that differs.
    _kind: ClassVar[str]
    _aliases: ClassVar[dict[str, str]] = {}

    columns: tuple[Hashable, ...] | None = None
    fixed: Checked = ()
    shared: Checked = ()
    prior: Any = None
    # The Cholesky factors of full covariances. Factoring a floored matrix again loses the floor.
    _factors: Array | None = None

    def _define(
        self,
        arrays: dict[str, Any],
        *,
        columns: Any = None,
        fixed: Constraint = (),
        shared: Constraint = (),
        prior: Any = None,
        _factors: Any = None,
    ) -> None:
        """The body of a constructor."""
        self._set(**arrays)
        shapes = {name: array.shape for name, array in self._arrays().items()}
        self._set(
            columns=None if columns is None else column_list(columns),
            fixed=read_constraint(fixed, "fixed", shapes),
            shared=read_constraint(shared, "shared", shapes),
            prior=self._read_prior(prior),
            _factors=None if _factors is None else _checks.floats(_factors, "factors"),
        )
        self._set(**self._attributes(self._part))
        if self.columns is not None and len(self.columns) != self._size("control"):
            raise ValueError(
                f"columns must name one column for each of the {self._size('control')} "
                f"control_weights, got {len(self.columns)}"
            )

    def _read_prior(self, prior: Any) -> Any:
        return None if prior is None else _checks.nonnegative(prior, "prior (a strength)")

    def _name(self, declared: str) -> str:
        return next((own for own, name in self._aliases.items() if name == declared), declared)

    def _arrays(self) -> dict[str, Array]:
        names = (self._name(declaration.name) for declaration in declarations(self._kind))
        given = ((name, getattr(self, name, None)) for name in names)
        return {
            name: _checks.floats(value, name, finite=False)
            for name, value in given
            if value is not None
        }

    def _read(self, prior: Any) -> _core.Part:
        return _core.Part(
            self._kind,
            self._arrays(),
            aliases=self._aliases,
            fixed=as_masks(self.fixed),
            shared=as_masks(self.shared),
            prior=prior,
            factors=self._factors,
        )

    @cached_property
    def _part(self) -> _core.Part:
        return self._read(self.prior)

    def _shown(self, part: _core.Part, *, add: bool = False) -> dict[str, Any]:
        """The arrays of a part like its own. `add` sums the entries that one array entry ties."""
        arrays = part.arrays(add=add)
        return {self._name(name): own for name, own in arrays.items()} if self._aliases else arrays

    def _attributes(self, part: _core.Part) -> dict[str, Any]:
        return {**self._shown(part), "_factors": part.factors, "_part": part}

    def _with_part(self, part: _core.Part) -> Self:
        return self._replace(**self._attributes(part))

    def __copy__(self) -> Self:
        return self._replace(_part=self._part)

    def _arguments(self) -> dict[str, Any]:
        options = ("columns", "fixed", "shared", "prior", "_factors")
        given = {name: getattr(self, name) for name in options}
        children = {name: child._public() for name, child in self._children().items()}
        return (
            children | self._arrays() | {name: own for name, own in given.items() if _is_set(own)}
        )

    def _public(self) -> Any:
        """What users see in its place."""
        return self

    def _size(self, axis: str) -> int:
        """0 if none of its own parameters has that axis."""
        return self._part.size(axis)

    @property
    def num_states(self) -> int:
        return self._size("state") or next(iter(self._children().values())).num_states

    @property
    def _is_immutable(self) -> bool:
        """A user's subclass may change its parameters, and a hook its answers."""
        children = self._children().values()
        return is_built_in(type(self)) and all(child._is_immutable for child in children)

    def _num_parameters(self) -> int | None:
        """Of its own, without those of its children."""
        return self._part.num_free

    def _children(self) -> dict[str, Part]:
        """The parts inside it, by the next word of their paths."""
        return {}

    def _with_children(self, children: list[Part]) -> Self:
        return self._replace(**dict(zip(self._children(), children, strict=True)))

    def _inner(self, place: Place) -> list[tuple[Place, Part]]:
        children = self._children().items()
        return [(Place(f"{place.path}.{name}", place.outputs), child) for name, child in children]

    def _walk(self, place: Place) -> Iterator[tuple[Place, Part]]:
        yield place, self
        for inner, child in self._inner(place):
            yield from child._walk(inner)

    def _control_positions(self, shape: Shape | None) -> list[int]:
        count = self._size("control")
        if not count or shape is None:
            return list(range(count))
        if shape.num_controls is None:
            raise ValueError(
                f"controls are missing, but {type(self).__name__} reads {count} of them"
            )
        if self.columns is not None:
            return column_positions(self.columns, shape, "columns")
        if shape.num_controls != count:
            raise ValueError(
                f"controls must have {count} columns, "
                f"one for each of the control_weights; got {shape.num_controls}"
            )
        return list(range(count))

    def _compile(self, place: Place, context: Context) -> _core.Part | None:
        """None if another part speaks for it."""
        children = (child._compile(inner, context) for inner, child in self._inner(place))
        return self._part.placed(
            place.path,
            (place.outputs.start, place.outputs.stop),
            self._control_positions(context.shape),
            [child for child in children if child is not None],
        )

    def _absorb(self, parts: dict[str, _core.Part], path: str) -> Self:
        """With the parameters of a core model's parts."""
        new, children = self._with_part(parts[path]), self._children().items()
        inner = [child._absorb(parts, f"{path}.{name}") for name, child in children]
        return new._with_children(inner) if inner else new

    def _path_of(self, path: str, declared: str) -> str:
        """Where users find one of its parameters."""
        return f"{path}.{self._name(declared)}"

    def _draws_by_path(self, draws: dict[str, Array], path: str) -> dict[str, Array]:
        """Arrays by declared name, each with two more axes in front."""
        return {self._path_of(path, name): array for name, array in draws.items()}

    def _by_path(self, part: _core.Part, path: str, *, add: bool = False) -> dict[str, Any]:
        return {f"{path}.{name}": array for name, array in self._shown(part, add=add).items()}

    def _permuted(self, order: Array) -> Self:
        """With new state i as old state `order[i]`."""
        axes = {
            self._name(own.declaration.name): [
                axis for axis, shown in zip(own.declaration.axes, own.shown, strict=False) if shown
            ]
            for own in self._part.parameters
        }
        masks = {
            argument: {name: reordered(mask, axes[name], order) for name, mask in own.items()}
            for argument, own in (("fixed", self.fixed), ("shared", self.shared))
            if isinstance(own, dict)
        }
        attributes = self._attributes(self._part.permuted(order.tolist()))
        new = self._replace(**masks, **attributes, prior=self._permuted_prior(order))
        children = [child._permuted(order) for child in self._children().values()]
        return new._with_children(children) if children else new

    def _permuted_prior(self, order: Array) -> Any:
        return self.prior


def _is_set(option: Any) -> bool:
    return option is not None and not (isinstance(option, tuple) and not option)


class Initial(Part):
    """A distribution of the first step's state."""


class Transitions(Part):
    """The distribution of each step's state, given the one before."""

    def _counts(self, core: _core.Model, statistics: _core.Statistics) -> Any:
        """The `(K, K)` expected numbers of transitions."""
        return core.transition_counts(statistics)

    def _matrix(self) -> Any:
        """The one `(K, K)` matrix, dense or sparse, or None if it has to be worked out."""
        return None
