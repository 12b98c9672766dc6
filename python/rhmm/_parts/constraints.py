"""`fixed` and `shared`: names, or a mask for each name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._checks import Array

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


def as_masks(constraint: Checked) -> dict[str, Array]:
    return constraint if isinstance(constraint, dict) else dict.fromkeys(constraint, np.array(True))
