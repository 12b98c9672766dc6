"""Immutable objects, and those among them that hold parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._checks import Array

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "rhmm"


@cache
def _user_attributes(kind: type) -> frozenset[str]:
    return frozenset(name for base in kind.__mro__ if not is_built_in(base) for name in vars(base))


def overrides(kind: type, *methods: str) -> bool:
    """Whether a user's class supplies one of these methods."""
    return not _user_attributes(kind).isdisjoint(methods)


def _freeze(values: dict[str, Any]) -> None:
    for value in values.values():
        if type(value) is np.ndarray:
            value.setflags(write=False)
        elif type(value) is dict:
            _freeze(value)


def _summarize(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size > 12:
            return f"<array {value.shape}>"
        text = np.array2string(value, separator=", ", formatter={"float_kind": "{:.4g}".format})
        return " ".join(text.split())
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{name!r}: {_summarize(mask)}" for name, mask in value.items()) + "}"
        )
    return f"<sparse {value.shape}>" if hasattr(value, "tocsr") else repr(value)


class Frozen:
    """Built-in classes refuse assignment. A user's subclass may keep attributes of its own."""

    _cache: dict[Any, Any]

    def _set(self, **attributes: Any) -> None:
        _freeze(attributes)
        vars(self).update(attributes, _cache={})

    def __setattr__(self, name: str, value: Any) -> None:
        if is_built_in(type(self)):
            raise AttributeError(
                f"{type(self).__name__} is immutable; build a new one to change {name}"
            )
        object.__setattr__(self, name, value)
        vars(self)["_cache"] = {}

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable; {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def _cached(self, key: Any, compute: Callable[[], T]) -> T:
        known: dict[Any, T] = self._cache
        if key not in known:
            known[key] = compute()
        return known[key]

    def _replace(self, **attributes: Any) -> Self:
        """A copy with new attributes, which are trusted."""
        new = object.__new__(type(self))
        _freeze(attributes)
        vars(new).update(vars(self), _cache={}, **attributes)
        return new

    def _arguments(self) -> dict[str, Any]:
        """The keywords with which the constructor would build this object again."""
        raise NotImplementedError

    def __repr__(self) -> str:
        given = {
            name: value
            for name, value in self._arguments().items()
            if value is not None and name[0] != "_" and not (isinstance(value, tuple) and not value)
        }
        shown = ", ".join(f"{name}={_summarize(value)}" for name, value in given.items())
        return f"{type(self).__name__}({shown})"


class Component(Frozen):
    """Named parameter arrays, which the core holds rearranged as a list of flat ones."""

    def _arrays(self) -> dict[str, Array]:
        raise NotImplementedError

    def _ids(self) -> dict[str, Array]:
        """For each entry, a number that shared entries have in common, or -1 if it is fixed."""
        raise NotImplementedError

    def _pack(self, arrays: dict[str, Array]) -> list[Array]:
        """The core's arrays. It only moves entries, so it serves for values and positions alike."""
        return list(arrays.values())

    def _present(self, arrays: dict[str, Array]) -> dict[str, Any]:
        """Arrays like `_arrays`, with the names and shapes that users see."""
        return {name: array for name, array in arrays.items() if name[0] != "_"}

    def _positions(self) -> dict[str, Array]:
        """Each entry's position among all of this component's."""
        positions, count = {}, 0
        for name, array in self._arrays().items():
            positions[name] = np.arange(count, count + array.size).reshape(array.shape)
            count += array.size
        return positions

    def _sources(self) -> tuple[dict[str, Array], list[Array]]:
        """The positions, and the position that each of the core's entries comes from."""

        def find() -> tuple[dict[str, Array], list[Array]]:
            positions = self._positions()
            return positions, [array.ravel() for array in self._pack(positions)]

        return self._cached("sources", find)

    def _unpack(self, flats: Iterator[Array], *, add: bool = False) -> dict[str, Array]:
        """The reverse of `_pack`. Entries that the core holds several times are added if `add`."""
        positions, sources = self._sources()
        values = np.zeros(sum(array.size for array in positions.values()))
        for source, flat in zip(sources, flats, strict=False):
            if add:
                np.add.at(values, source, flat)
            else:
                values[source] = flat
        return {name: values[array] for name, array in positions.items()}

    def _absorb(self, flats: Iterator[Array]) -> Self:
        return self._replace(**self._unpack(flats))

    def _free_ids(self) -> Array:
        """The ids end to end, in the order of the positions."""
        return np.concatenate([ids.ravel() for ids in self._ids().values()])

    def _num_parameters(self) -> int:
        ids = self._free_ids()
        return int(np.count_nonzero(np.bincount(ids[ids >= 0])))
