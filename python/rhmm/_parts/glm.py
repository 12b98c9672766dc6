"""Emissions for counts, choices and positive values.

All take `control_weights`, `columns`, `fixed` and `shared` as `GaussianEmissions` does, and a ridge
strength on the weights as `prior`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _core
from .._checks import Array
from .._data.sequences import Shape
from .._errors import warn
from .constraints import Constraint
from .emissions import Family
from .regression import softmax_biases

if TYPE_CHECKING:
    from typing_extensions import Self

# How far from 1 the sum of probabilities that were rounded to two digits may be.
ROUNDED_SUM = 0.021


class GLMEmissions(Family):
    """Outputs that are independent given the state, each with one linear predictor."""

    # The family's name, in the core and in `fit`.
    _family: ClassVar[str]
    # The infinite biases that make sense: an outcome is then certain.
    _certain_biases: ClassVar[tuple[float, ...]] = ()

    def __init__(
        self,
        biases: ArrayLike,
        control_weights: ArrayLike | None = None,
        *,
        columns: Any = None,
        fixed: Constraint = (),
        shared: Constraint = (),
        prior: float | None = None,
        **second: ArrayLike,
    ) -> None:
        if set(second) != set(self._extras):
            raise TypeError(
                f"{type(self).__name__} takes no argument "
                f"{', '.join(set(second) - set(self._extras))}"
            )
        self._set_coefficients(self._read_biases(biases), control_weights, None, columns)
        self._set(
            **{
                name: _checks.positive(value, name, self.biases.shape, self.biases.shape[:1])
                for name, value in second.items()
            }
        )
        self._set_constraints(fixed, shared, prior)

    def _read_biases(self, biases: ArrayLike) -> Array:
        array = _checks.floats(biases, "biases", finite=False)
        _checks.require_shape(array, "biases", ("K",), ("K", "D"))
        _checks.require_all(
            np.isfinite(array) | np.isin(array, self._certain_biases), array, "biases", "finite"
        )
        return array

    @classmethod
    def _typical_biases(cls, obs: Array) -> Array:
        """The biases of one state that suits all of `obs` about equally."""
        return np.asarray(np.log(np.nanmean(obs, axis=0) + 1e-3 * cls._is_discrete))

    @classmethod
    def _features(cls, obs: Array) -> Array:
        """The outputs on a scale where Gaussian clusters make sense."""
        return np.sqrt(obs) if cls._is_discrete else np.log(obs)

    def _pack(self, arrays: dict[str, Array]) -> list[Array]:
        coefficients, *second = super()._pack(arrays)
        return [
            coefficients,
            *(
                np.broadcast_to(array.reshape(self.num_states, -1), coefficients.shape[:2])
                for array in second
            ),
        ]

    def _compile_part(self, shape: Shape | None, outputs: tuple[int, int]) -> _core.Part:
        coefficients, second = self._compile_regression(shape, outputs)
        return _core.Part.glm(self._family, coefficients, second[0] if second else None)


def _log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


class PoissonEmissions(GLMEmissions):
    """Counts with the rate `exp(eta)`. `biases` is `(K, D)`, or `(K,)` for a scalar output."""

    _family, _is_discrete, _certain_biases = "poisson", True, (-np.inf,)

    @classmethod
    def from_rates(cls, rates: ArrayLike, **options: Any) -> Self:
        """From the rates where all controls are zero."""
        array = _checks.floats(rates, "rates")
        _checks.require_all(array >= 0, array, "rates", "at least 0")
        return cls(_log(array), **options)


class NegativeBinomialEmissions(GLMEmissions):
    """Counts with the mean `exp(eta)` and the variance `mean + dispersions * mean**2`.

    `dispersions` has the shape of `biases`. Fitting keeps them from 1e-6 to 1e4.
    """

    _family, _is_discrete, _extras = "negative_binomial", True, ("dispersions",)

    dispersions: Array

    def __init__(
        self,
        biases: ArrayLike,
        dispersions: ArrayLike,
        control_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__(biases, control_weights, dispersions=dispersions, **options)


class GammaEmissions(GLMEmissions):
    """Positive values with the mean `exp(eta)` and the variance `mean**2 / shapes`.

    `shapes` has the shape of `biases`. Fitting keeps them from 1e-4 to 1e8.
    """

    _family, _extras = "gamma", ("shapes",)

    shapes: Array

    def __init__(
        self,
        biases: ArrayLike,
        shapes: ArrayLike,
        control_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__(biases, control_weights, shapes=shapes, **options)


class BernoulliEmissions(GLMEmissions):
    """0 or 1, with `P(y = 1) = sigmoid(eta)`. `biases` is `(K, D)`, or `(K,)` for a scalar."""

    _family, _is_discrete, _certain_biases = "bernoulli", True, (-np.inf, np.inf)

    @classmethod
    def from_probs(cls, probs: ArrayLike, **options: Any) -> Self:
        """From the probabilities of a 1 where all controls are zero."""
        array = _checks.floats(probs, "probs")
        _checks.require_all((array >= 0) & (array <= 1), array, "probs", "a probability")
        return cls(_log(array) - _log(1 - array), **options)

    @classmethod
    def _typical_biases(cls, obs: Array) -> Array:
        return np.zeros(obs.shape[1])


class CategoricalEmissions(GLMEmissions):
    """One output among C `categories`, with the distribution `softmax(eta)`.

    `biases` is `(K, C)`, where `-inf` is a structural zero, and `control_weights` is `(K, C, M)`.
    """

    _family, _is_discrete, _is_softmax = "categorical", True, True
    _is_scalar = True
    num_outputs = 1

    @classmethod
    def from_probs(cls, probs: ArrayLike, **options: Any) -> Self:
        """From the `(K, C)` probabilities where all controls are zero."""
        return cls(_log(_checks.probabilities(probs, "probs", ("K", "C"))), **options)

    def _read_biases(self, biases: ArrayLike) -> Array:
        array = softmax_biases(biases, ("K", "C"))
        if (array > 0).all() and np.allclose(array.sum(1), 1, rtol=0, atol=ROUNDED_SUM):
            warn(
                "biases are logits, but each row is a distribution; "
                "for probabilities, use CategoricalEmissions.from_probs",
                UserWarning,
            )
        return array

    @property
    def categories(self) -> list[Any]:
        """The symbol of each column of `biases`: those that `fit` met, or else 0 to C - 1."""
        return list(next(iter(self._schema.obs.labels), None) or range(self._num_rows))

    @classmethod
    def _features(cls, obs: Array) -> Array:
        symbols, counts = np.unique(obs[~np.isnan(obs)], return_counts=True)
        commonest = symbols[np.argsort(-counts, kind="stable")[:32]]
        return np.where(np.isnan(obs), np.nan, obs == commonest)

    def _compile_part(self, shape: Shape | None, outputs: tuple[int, int]) -> _core.Part:
        return _core.Part.categorical(
            self._compile_regression(shape, outputs)[0], not (self.fixed or self.shared)
        )
