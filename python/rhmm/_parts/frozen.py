"""Immutable objects, which can say how to build them again."""

from __future__ import annotations

from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

if TYPE_CHECKING:
    from typing_extensions import Self

Class = TypeVar("Class", bound=type)

# The only classes that a file can name.
SAVED_CLASSES: dict[str, Any] = {}


def saved(kind: Class) -> Class:
    """Register a class for `save` and `load` and, if it is a family, for `fit`."""
    SAVED_CLASSES[kind.__name__] = kind
    return kind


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
    """Built-in classes refuse assignment. A user's subclass may keep attributes of its own.

    What a private `cached_property` worked out is left behind by every change, copy and pickle.
    """

    _derived: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        members = (member for base in cls.__mro__ for member in vars(base).items())
        cached = (name for name, value in members if isinstance(value, cached_property))
        cls._derived = frozenset(name for name in cached if name[0] == "_")

    def _set(self, **attributes: Any) -> None:
        _freeze(attributes)
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        if is_built_in(type(self)):
            raise AttributeError(
                f"{type(self).__name__} is immutable; build a new one to change {name}"
            )
        for derived in self._derived:
            vars(self).pop(derived, None)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable; {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        for name in self._derived:
            state.pop(name, None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def _replace(self, **attributes: Any) -> Self:
        """A copy with new attributes, which are trusted."""
        new = object.__new__(type(self))
        vars(new).update(Frozen.__getstate__(self))
        new._set(**attributes)
        return new

    def _become(self, other: Self) -> None:
        """For a constructor that ends with a changed copy."""
        vars(self).clear()
        vars(self).update(vars(other))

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
