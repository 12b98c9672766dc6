"""Checks of arguments, with errors that name the argument, the position and what came."""

from __future__ import annotations

import numbers
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = "int | np.random.Generator | None"

MAX_COUNT = 2**62


def whole_number(value: Any, name: str, least: int, most: float = np.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if not least <= int(value) <= most:
        bounds = f"at least {least}" if most == np.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {bounds}, got {value}")
    return int(value)


def nonnegative(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be finite and at least 0, got {value}")
    return float(value)


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def one_of(value: Any, name: str, options: Collection[Any]) -> None:
    value = plain(value)
    if not any(type(value) is type(option) and value == option for option in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")


def generator(seed: Seed) -> np.random.Generator:
    if seed is not None and not isinstance(seed, np.random.Generator):
        seed = whole_number(seed, "seed", 0)
    return np.random.default_rng(seed)


def core_seed(seed: Seed) -> int:
    """The seed of the core's own random streams."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(generator(seed).integers(2**63))
    return whole_number(seed, "seed", 0) % 2**64


def require_all(good: Any, values: Array, name: str, expected: str) -> None:
    """Refuse the first entry of `values` that is not `good`."""
    if not np.all(good):
        at = np.unravel_index(np.argmin(good), np.shape(good))
        place = f"[{', '.join(map(str, at))}]" if at else ""
        raise ValueError(f"{name}{place} must be {expected}, got {values[at]}")


def is_masked(value: Any) -> bool:
    """NumPy's own test also says yes to pandas' nullable arrays, which lack its methods."""
    return isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))


def floats(value: Any, name: str, *, finite: bool = True) -> Array:
    """A private float64 copy."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array of numbers") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must hold real numbers, got {type(value).__name__} of {array.dtype}"
        )
    array = np.array(array, dtype=np.float64, order="C")
    if is_masked(value):
        array[np.ma.getmaskarray(value)] = np.nan
    if finite:
        require_all(np.isfinite(array), array, name, "finite")
    return array


def require_shape(array: Any, name: str, *shapes: tuple[int | str, ...]) -> None:
    """A letter in a shape stands for any positive size."""

    def fits(shape: tuple[int | str, ...]) -> bool:
        sizes = zip(array.shape, shape, strict=False)
        return array.ndim == len(shape) and all(
            a > 0 if isinstance(b, str) else a == b for a, b in sizes
        )

    if not any(map(fits, shapes)):
        expected = " or ".join(str(shape).replace("'", "") for shape in shapes)
        raise ValueError(f"{name} must have shape {expected}, got {array.shape}")


def probabilities(value: Any, name: str, *shapes: tuple[int | str, ...]) -> Array:
    """Distributions along the last axis, made to sum to 1 if they do so up to typing."""
    array = floats(value, name)
    require_shape(array, name, *shapes)
    return _core.probabilities(name, array).reshape(array.shape)


def symmetric(array: Array, name: str) -> Array:
    """Matrices on the last two axes, made symmetric if they are so up to single precision."""
    mirrored, scale = array.swapaxes(-1, -2), np.sqrt(np.abs(np.diagonal(array, 0, -1, -2)))
    close = np.abs(array - mirrored) <= 1e-6 * scale[..., :, None] * scale[..., None, :]
    require_all(close, array, name, "equal to its mirror image in a symmetric matrix")
    return np.where(array == mirrored, array, array / 2 + mirrored / 2)


def cholesky(matrices: Array, name: str) -> Array:
    """The lower factors of one matrix or of a stack."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        lowest = np.linalg.eigvalsh(matrices)[..., 0]
        place = f"[{np.argmin(lowest)}]" if lowest.ndim else ""
        message = (
            f"{name}{place} must be positive definite, got an eigenvalue of {lowest.min():.3g}"
        )
        raise ValueError(message) from None


def state_path(values: Array, name: str, least: int, num_states: int) -> Array:
    good = (values >= least) & (values < num_states) & (values == np.round(values))
    require_all(good, values, name, f"a whole number from {least} to {num_states - 1}")
    return values.astype(np.int64)
