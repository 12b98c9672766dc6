"""Emissions written one state at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _core
from .._checks import Array
from .._data.arguments import Wanted, prepare
from .emissions import Emissions
from .frozen import Frozen, is_built_in, overrides, saved
from .gaussian import GaussianEmissions

if TYPE_CHECKING:
    from typing_extensions import Self


class ControlledEmission:
    """One state's distribution of the outputs given the controls. Subclass it to write your own.

    Hooks get a block of n rows, with the rank and dtype that the user passed. Rows that are not
    scored never reach them.

    Attributes:
        vectorized: If false, `logpdf` and `sample` get one row at a time.
        num_lags: If above 0, every hook also gets `history=`, `(n, L, D)`.
        num_parameters: Optional. The number of free parameters, for AIC and BIC.
    """

    vectorized: bool = True
    num_lags: int = 0

    def logpdf(self, obs: Any, controls: Any) -> Any:
        """`(n,)` log densities."""
        raise NotImplementedError(f"{type(self).__name__} must define logpdf(obs, controls)")

    def sample(self, rng: np.random.Generator, controls: Any) -> Any:
        """`(n,)` or `(n, D)` draws."""
        raise NotImplementedError(
            f"{type(self).__name__} must define sample(rng, controls) to be sampled"
        )

    def fit(self, obs: Any, controls: Any, weights: Any) -> ControlledEmission:
        """The emission that maximises `weights @ logpdf`. It is called on a private copy."""
        raise NotImplementedError(
            f"{type(self).__name__} must define fit(obs, controls, weights) to be fitted"
        )


@saved
class LinearGaussian(Frozen, ControlledEmission):
    """Normal with the mean `weights @ u + bias`. A list of them runs wholly in the core.

    Args:
        weights: `(D, M)`. For a scalar output, `(M,)` or a number.
        bias: `(D,)`, or a number.
        covariance: `(D, D)`, or a variance.
    """

    weights: Array
    bias: Array
    covariance: Array
    _factor: Array | None

    def __init__(
        self,
        *,
        weights: ArrayLike,
        bias: ArrayLike,
        covariance: ArrayLike,
        _factor: Array | None = None,
    ) -> None:
        slopes, offset, spread = (
            _checks.floats(v, n)
            for v, n in ((weights, "weights"), (bias, "bias"), (covariance, "covariance"))
        )
        _checks.require_shape(offset, "bias", (), ("D",))
        _checks.require_shape(
            slopes, "weights", (*offset.shape, "M"), *([] if offset.ndim else [()])
        )
        _checks.require_shape(spread, "covariance", offset.shape * 2)
        if _factor is None:
            _checks.cholesky(_checks.symmetric(np.atleast_2d(spread), "covariance"), "covariance")
        self._set(weights=slopes, bias=offset, covariance=spread, _factor=_factor)

    @property
    def num_parameters(self) -> int:
        return self._alone._part.num_free

    def _arguments(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "bias": self.bias,
            "covariance": self.covariance,
            "_factor": self._factor,
        }

    @cached_property
    def _alone(self) -> LinearGaussians:
        return LinearGaussians([self])

    def mean(self, controls: Any) -> Any:
        return self._alone.distribution(0, controls).mean()

    def logpdf(self, obs: Any, controls: Any) -> Any:
        return self._alone.distribution(0, controls).logpdf(obs)

    def cdf(self, obs: Any, controls: Any) -> Any:
        """Each output's own distribution function."""
        deviations = np.sqrt(np.diagonal(np.atleast_2d(self.covariance)))
        outputs = np.asarray(obs, dtype=float)
        means = np.reshape(self.mean(controls), (-1, len(deviations)))
        gaps = outputs.reshape(-1, len(deviations)) - means
        erfc = np.vectorize(math.erfc, otypes=[float])
        below = erfc(-gaps / (deviations * math.sqrt(2))) / 2
        return below.reshape(outputs.shape) if below.size == outputs.size else below

    def sample(self, rng: np.random.Generator, controls: Any) -> Any:
        return self._alone.distribution(0, controls).sample(rng)

    def fit(self, obs: Any, controls: Any, weights: Any) -> LinearGaussian:
        sequences = prepare(Wanted(), obs, controls)
        return self._alone._fitted(sequences, sequences.rows_of(weights, "weights")).items[0]


def stack(items: Sequence[LinearGaussian]) -> dict[str, Any]:
    """The arrays of all states, by the names that `GaussianEmissions` has for them."""
    bias_shape = np.shape(items[0].bias)
    weights = [np.reshape(item.weights, (*np.shape(item.bias), -1)) for item in items]
    for index, own in enumerate(weights):
        _checks.require_shape(own, f"the weights of emission {index}", weights[0].shape)
    factors: list[Any] = [item._factor for item in items]
    return {
        "biases": np.reshape([item.bias for item in items], (len(items), *bias_shape)),
        "covariances": np.array([item.covariance for item in items]),
        "control_weights": np.array(weights),
        "_factors": None if any(factor is None for factor in factors) else np.array(factors),
    }


class LinearGaussians(Emissions):
    """A list of `LinearGaussian`, as the one regression that it is."""

    _kind = "gaussian"

    items: tuple[LinearGaussian, ...]

    def __init__(self, items: Sequence[LinearGaussian]) -> None:
        self._set(items=tuple(items))
        self._set(_stacked=self._stack())

    @staticmethod
    def can_hold(items: Sequence[Any]) -> bool:
        return all(
            isinstance(item, LinearGaussian)
            and not overrides(type(item), "logpdf", "sample", "fit")
            for item in items
        )

    def _stack(self) -> _core.Part:
        return GaussianEmissions(**stack(self.items))._part

    _stacked = cached_property(_stack)

    @property
    def _part(self) -> _core.Part:
        return self._stacked if self._is_immutable else self._stack()

    @property
    def _is_immutable(self) -> bool:
        return all(is_built_in(type(item)) for item in self.items)

    def _public(self) -> list[LinearGaussian]:
        return list(self.items)

    def _of_states(self, arrays: dict[str, Array]) -> list[dict[str, Array]]:
        return [
            {
                "weights": arrays["control_weights"][state].reshape(np.shape(item.weights)),
                "bias": arrays["biases"][state, ...],
                "covariance": arrays["covariances"][state, ...],
            }
            for state, item in enumerate(self.items)
        ]

    def _with_part(self, part: _core.Part) -> Self:
        arrays = self._attributes(part)
        factors = [None] * len(self.items) if arrays["_factors"] is None else arrays["_factors"]
        fields = zip(self.items, self._of_states(arrays), factors, strict=True)
        items = tuple(item._replace(**own, _factor=factor) for item, own, factor in fields)
        return self._replace(items=items, _stacked=part)

    def _permuted(self, order: Array) -> Self:
        return self._replace(items=tuple(self.items[state] for state in order))

    def _draws_by_path(self, draws: dict[str, Array], path: str) -> dict[str, Array]:
        declared = {"weights": "control_weights", "bias": "biases", "covariance": "covariances"}
        return {
            f"{path}.{state}.{name}": draws[own][:, :, state].reshape(
                draws[own].shape[:2] + np.shape(getattr(item, name))
            )
            for state, item in enumerate(self.items)
            for name, own in declared.items()
        }

    def _by_path(self, part: _core.Part, path: str, *, add: bool = False) -> dict[str, Any]:
        states = enumerate(self._of_states(self._shown(part, add=add)))
        return {f"{path}.{k}.{name}": array for k, own in states for name, array in own.items()}
