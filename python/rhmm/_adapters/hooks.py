"""Calling the user's Python code, by block or by row, and checking what comes back."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks
from .._checks import Array
from .._data.sequences import Sequences
from .._errors import HookResultError
from .blocks import Block

# A hook that shares its noise shows it on copies of one row: they agree, but differ between calls.
NOISE_ROWS, NOISE_TRIES = 64, 12


def takes(method: Callable[..., Any], argument: str | None = None) -> bool:
    """Whether a bound method has that parameter or, if none is named, any."""
    parameters = inspect.signature(method).parameters
    return bool(parameters) if argument is None else argument in parameters


def call(method: Callable[..., Any], controls: Any, **lags: Any) -> Any:
    """Call a hook whose `controls` parameter is optional."""
    return method(controls, **lags) if takes(method) else method()


def is_discrete(distribution: Any) -> bool:
    """SciPy's newer distributions all have both methods, so their class has to tell."""
    return hasattr(distribution, "logpmf") and (
        not hasattr(distribution, "logpdf")
        or any("Discrete" in kind.__name__ for kind in type(distribution).__mro__)
    )


def log_density(distribution: Any, obs: Any) -> Any:
    if not is_discrete(distribution) and not hasattr(distribution, "logpdf"):
        raise TypeError(
            "obs_distributions must return objects with logpdf or logpmf, "
            f"got {type(distribution).__name__}"
        )
    if type(distribution).__name__ == "dirichlet_frozen":
        obs = np.transpose(obs)  # unlike SciPy's others, it takes a point in each column
    return distribution.logpmf(obs) if is_discrete(distribution) else distribution.logpdf(obs)


def _numbers(result: Any, name: str) -> Array:
    array = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must return real numbers, got {type(result).__name__} of {array.dtype}"
        )
    return array.astype(np.float64, copy=False)


def _wrong_shape(name: str, expected: str, array: Array) -> ValueError:
    return ValueError(
        f"{name} must return shape {expected}, got {array.shape}. "
        "If it is written for one row at a time, set the class attribute vectorized = False"
    )


def _verify(name: str, function: Callable[[Block], Any], block: Block, results: Array) -> None:
    """Refuse a hook that mixes rows up, as one written for a single row may do silently."""
    is_single = any(array is not None and array.dtype == np.float32 for array in block)
    tolerance = 1e-3 if is_single else 1e-6
    count = len(results)
    for row in sorted({0, 1, count // 2, count - 1}) if count > 1 else ():
        alone = function(block.take(slice(row, row + 1)))
        if not np.allclose(alone[0], results[row], rtol=tolerance, atol=tolerance, equal_nan=True):
            raise ValueError(
                f"{name} answers differently for a block of rows than for its row {row} alone. "
                "Make it broadcast over the first axis, "
                "or set the class attribute vectorized = False"
            )


def per_row(
    name: str, hooks: Callable[[Block], list[Any]], block: Block, *, vectorized: bool, verify: bool
) -> Array:
    """`(n, len(hooks(...)))` from hooks that each give one number for a row."""

    def on_block(block: Block, count: int) -> Array:
        results = [_numbers(result, name) for result in hooks(block)]
        for result in results:
            if result.size != count or result.shape[:1] not in ((), (count,), (1,)):
                raise _wrong_shape(name, f"({count},)", result)
        if len(results) == 1:
            return results[0].reshape(count, 1)
        return np.array([result.reshape(count) for result in results]).T

    count = len(block.obs)
    if not vectorized:
        return np.concatenate([on_block(block.take(row), 1) for row in range(count)])
    results = on_block(block, count)
    if verify:
        _verify(name, lambda row: on_block(row, 1), block, results)
    return results


def checked_densities(name: str, densities: Array, rows: Any, sequences: Sequences) -> Array:
    if not densities.max(initial=0.0) < np.inf:
        at, column = np.argwhere(~(densities < np.inf))[0]
        where = sequences.layout.name_row(np.arange(sequences.num_rows)[rows][at])
        raise HookResultError(
            f"{name} returned {densities[at, column]} for {where}; expected a log density"
        )
    return densities


def probabilities(
    name: str,
    hook: Callable[[Any], Any],
    controls: Any,
    axes: int,
    *,
    vectorized: bool,
    verify: bool,
) -> Array:
    """Probabilities with `axes` axes, with one more in front if they vary with the controls."""

    def on_block(block: Block) -> Array:
        result, count = _numbers(hook(block.controls), name), len(block.controls)
        if result.ndim != axes and result.shape[: result.ndim - axes] != (count,):
            own = "K, K" if axes == 2 else "K"
            raise _wrong_shape(name, f"({own}) or ({count}, {own})", result)
        return result

    if controls is None:
        return _numbers(hook(None), name)
    if not vectorized:
        results = np.array([_numbers(hook(row), name) for row in controls])
        return results[0] if (results == results[0]).all() else results
    block = Block(None, controls, None)
    results = on_block(block)
    if verify:
        own = results.shape[results.ndim - axes :]
        _verify(
            name,
            lambda row: on_block(row).reshape(1, *own),
            block,
            np.broadcast_to(results, (len(controls), *own)),
        )
    return results


def checked_probabilities(name: str, results: Array, *shapes: tuple[int | str, ...]) -> Array:
    _checks.require_shape(results, f"the result of {name}", *shapes)
    try:
        return _checks.probabilities(results, f"{name}()", *shapes)
    except ValueError as error:
        raise HookResultError(str(error)) from None


def require_own_noise(name: str, hook: Callable[[Block], Any], block: Block) -> None:
    """Refuse a sampling hook that draws once and shares the draw among a block's rows."""
    repeated, seen = block.take(np.zeros(NOISE_ROWS, dtype=int)), []
    for _ in range(NOISE_TRIES):
        result = np.asarray(hook(repeated))
        if result.shape[:1] != (NOISE_ROWS,) or (result != result[0]).any():
            return
        seen.append(result[0])
    if any(np.any(draw != seen[0]) for draw in seen):
        raise ValueError(
            f"{name} gives all rows of a block the same noise. "
            "Draw once for each row, or set the class attribute vectorized = False"
        )


def draws(
    name: str, hook: Callable[[Block], Any], block: Block, count: int, *, vectorized: bool
) -> Array:
    """`count` rows from a sampling hook. With no controls or lags it gives one row a call."""
    if vectorized and (block.controls is not None or block.history is not None):
        result = np.asarray(hook(block))
        if count == 1 and result.shape[:1] != (1,):
            return result[None]  # SciPy drops the axis of a single draw
        if result.shape[:1] != (count,):
            raise _wrong_shape(name, f"({count},) or ({count}, D)", result)
        if count > 1:
            require_own_noise(name, hook, block)
        return result
    result = np.array([hook(block.take(row)) for row in range(count)])
    # Some of SciPy's multivariate distributions give a single draw as (1, D).
    return result[:, 0] if result.ndim == 3 and result.shape[1] == 1 else result


def draw_from(
    name: str,
    distribution_of: Callable[[Block], Any],
    block: Block,
    count: int,
    rng: np.random.Generator,
    *,
    vectorized: bool,
) -> Array:
    """`count` rows from SciPy distributions, or from any with `sample(rng=...)`."""

    def draw(block: Block) -> Any:
        distribution = distribution_of(block)
        return (
            distribution.rvs(random_state=rng)
            if hasattr(distribution, "rvs")
            else distribution.sample(rng=rng)
        )

    if vectorized and count > 1:
        distribution = distribution_of(block)
        if hasattr(distribution, "rvs"):
            # One draw shows whether the distribution is one row's or already a block's.
            one = np.shape(draw(block.take(slice(1))))
            whole = np.asarray(distribution.rvs(random_state=rng))
            return (
                whole
                if whole.shape != one
                else np.asarray(distribution.rvs(size=count, random_state=rng))
            )
        vectorized = np.shape(draw(block.take(slice(1)))) != np.shape(draw(block))
        if not vectorized:
            return np.array([distribution.sample(rng=rng) for _ in range(count)])
    return draws(name, draw, block, count, vectorized=vectorized)
