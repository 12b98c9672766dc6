"""Emissions for counts, choices, positive values and proportions.

All take `control_weights`, `columns`, `fixed` and `shared` as `GaussianEmissions` does. `prior` is
a ridge strength on the weights. For probabilities and rates with no weights it is a pseudo-count.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._checks import Array
from .._errors import warn
from .emissions import Family
from .frozen import saved

if TYPE_CHECKING:
    from typing_extensions import Self

# How far from 1 the sum of probabilities that were rounded to two digits may be.
ROUNDED_SUM = 0.021


def _log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


@saved
class PoissonEmissions(Family):
    """Counts with the rate `exp(eta)`. `biases` is `(K, D)`, or `(K,)` for a scalar output."""

    _kind = "poisson"

    @classmethod
    def from_rates(cls, rates: ArrayLike, **options: Any) -> Self:
        """From the rates where all controls are zero."""
        array = _checks.floats(rates, "rates")
        _checks.require_all(array >= 0, array, "rates", "at least 0")
        return cls(_log(array), **options)


@saved
class NegativeBinomialEmissions(Family):
    """Counts with the mean `exp(eta)` and the variance `mean + dispersions * mean**2`.

    `dispersions` has the shape of `biases`. Fitting keeps them from 1e-6 to 1e4.
    """

    _kind = "negative_binomial"

    dispersions: Array

    def __init__(
        self,
        biases: ArrayLike,
        dispersions: ArrayLike,
        control_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        arrays = dict(biases=biases, dispersions=dispersions, control_weights=control_weights)
        self._define(arrays, **options)


@saved
class GammaEmissions(Family):
    """Positive values with the mean `exp(eta)` and the variance `mean**2 / shapes`.

    `shapes` has the shape of `biases`. Fitting keeps them from 1e-4 to 1e8.
    """

    _kind = "gamma"

    shapes: Array

    def __init__(
        self,
        biases: ArrayLike,
        shapes: ArrayLike,
        control_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        self._define(dict(biases=biases, shapes=shapes, control_weights=control_weights), **options)


@saved
class WeibullEmissions(Family):
    """Positive values that exceed y with the probability `exp(-(y / exp(eta)) ** shapes)`.

    `shapes` has the shape of `biases`. Fitting keeps them from 0.01 to 1e4.
    """

    _kind = "weibull"

    shapes: Array

    def __init__(
        self,
        biases: ArrayLike,
        shapes: ArrayLike,
        control_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        self._define(dict(biases=biases, shapes=shapes, control_weights=control_weights), **options)


@saved
class BetaEmissions(Family):
    """Values above 0 and below 1, with the mean `sigmoid(eta)`.

    `precisions` has the shape of `biases`, and holds the sum of the distribution's two shape
    parameters. Fitting keeps them from 1e-4 to 1e6.
    """

    _kind = "beta"

    precisions: Array

    def __init__(
        self,
        biases: ArrayLike,
        precisions: ArrayLike,
        control_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        arrays = dict(biases=biases, precisions=precisions, control_weights=control_weights)
        self._define(arrays, **options)


@saved
class BernoulliEmissions(Family):
    """0 or 1, with `P(y = 1) = sigmoid(eta)`. `biases` is `(K, D)`, or `(K,)` for a scalar."""

    _kind = "bernoulli"

    @classmethod
    def from_probs(cls, probs: ArrayLike, **options: Any) -> Self:
        """From the probabilities of a 1 where all controls are zero."""
        array = _checks.floats(probs, "probs")
        _checks.require_all((array >= 0) & (array <= 1), array, "probs", "a probability")
        return cls(_log(array) - _log(1 - array), **options)


@saved
class CategoricalEmissions(Family):
    """One output among C `categories`, with the distribution `softmax(eta)`.

    `biases` is `(K, C)`, where `-inf` is a structural zero, and `control_weights` is `(K, C, M)`.
    """

    _kind = "categorical"

    @classmethod
    def from_probs(cls, probs: ArrayLike, **options: Any) -> Self:
        """From the `(K, C)` probabilities where all controls are zero."""
        return cls(_log(_checks.probabilities(probs, "probs", ("K", "C"))), **options)

    def _define(self, arrays: dict[str, Any], **options: Any) -> None:
        super()._define(arrays, **options)
        if (self.biases > 0).all() and np.allclose(self.biases.sum(1), 1, rtol=0, atol=ROUNDED_SUM):
            warn(
                "biases are logits, but each row is a distribution; "
                "for probabilities, use CategoricalEmissions.from_probs",
                UserWarning,
            )

    @property
    def categories(self) -> list[Any]:
        """The symbol of each column of `biases`: those that `fit` met, or else 0 to C - 1."""
        return list(next(iter(self._schema.obs.labels), None) or range(self._size("class")))
