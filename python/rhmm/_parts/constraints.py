"""`fixed` and `shared`: reading them, and turning them into an id for each entry."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._checks import Array, require_all

Constraint: TypeAlias = "str | Iterable[str] | Mapping[str, Any]"
Checked: TypeAlias = "tuple[str, ...] | dict[str, Array]"


def as_mapping(constraint: Any, argument: str) -> dict[Any, Any]:
    if isinstance(constraint, Mapping):
        return dict(constraint)
    if not isinstance(constraint, Iterable):
        raise TypeError(
            f"{argument} must be names, or a dict from name to mask; got {constraint!r}"
        )
    return dict.fromkeys([constraint] if isinstance(constraint, str) else constraint, True)


def read_mask(mask: Any, name: str, shape: tuple[int, ...]) -> Array:
    mask = np.asarray(mask)
    if mask.dtype != bool:
        raise TypeError(f"{name} must be a boolean mask, got {mask.dtype}")
    try:
        return np.broadcast_to(mask, shape).copy()
    except ValueError:
        # Models from `fit` keep the D axes of a scalar output, which its masks may leave out.
        if np.squeeze(mask).shape == tuple(size for size in shape if size != 1):
            return np.array(mask).reshape(shape)
        raise ValueError(f"{name} must be a mask of shape {shape}, got {mask.shape}") from None


def read_constraint(
    constraint: Constraint, argument: str, shapes: dict[str, tuple[int, ...]]
) -> Checked:
    masks = as_mapping(constraint, argument)
    for name in masks:
        if name not in shapes:
            raise ValueError(
                f"{argument} names {name!r}, "
                f"but the parameters here are {', '.join(shapes) or 'none'}"
            )
    if not isinstance(constraint, Mapping):
        return tuple(masks)
    return {
        name: read_mask(mask, f"{argument}[{name!r}]", shapes[name]) for name, mask in masks.items()
    }


def mask_of(constraint: Checked, name: str, shape: tuple[int, ...]) -> Array:
    if isinstance(constraint, dict) and name in constraint:
        return constraint[name]
    return np.full(shape, name in constraint)


def first_shared(values: Array, shared: Array) -> Array:
    """Each entry's value in the first state that shares it."""
    return np.where(shared, np.take_along_axis(values, shared.argmax(0)[None], 0), values)


def equalized(values: Array, shared: Array, name: str) -> Array:
    """Refuse shared entries that differ between states by more than rounding."""
    equal = first_shared(values, shared)
    require_all(
        np.isclose(values, equal, rtol=1e-12, atol=0),
        values,
        name,
        "the same in every state that shares it",
    )
    return equal


def tie(positions: Array, fixed: Array, shared: Array) -> Array:
    """An entry that is shared with a fixed one is fixed too."""
    fixed = fixed | (shared & (fixed & shared).any(0))
    return np.where(fixed, -1, first_shared(positions, shared))


def reference_ids(ids: Array, possible: Array) -> list[int]:
    """The ids to hold still so that a softmax is identified. `ids` is `(K, classes, terms)`.

    Adding a number to a term of all classes changes nothing, so the first class is the reference.
    """
    references = []
    for term in np.moveaxis(ids, 2, 0):
        is_shared = np.bincount(term.ravel() + 1)[term + 1] > 1
        linked = (is_shared & (term >= 0) & possible).any(1)
        anchored = ((term < 0) & possible).any(1)
        needs_one = ~anchored & ~linked
        if linked.any() and not anchored[linked].any():
            needs_one[linked.argmax()] = True
        references += term[np.arange(len(term)), possible.argmax(1)][needs_one].tolist()
    return references
