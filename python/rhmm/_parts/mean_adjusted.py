"""Hamilton's form of a switching autoregression."""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.typing import ArrayLike

from .._checks import Array
from .._data.sequences import Sequences
from .emissions import Family
from .frozen import saved


@saved
class MeanAdjustedEmissions(Family):
    """An autoregression in each row's deviation from its level, which a switch moves at once.

    With `m[t] = biases[z[t]] + control_weights[z[t]] @ u[t]`, the deviation `y[t] - m[t]` is
    `lag_weights[z[t]]` times the last L deviations, plus normal noise with `covariances[z[t]]`.
    The cost of a row grows as `K ** (L + 1)`.

    Rows of `history` count as having the controls of the first row. They have its state too, except
    in inference under a stationary start and a constant matrix, which say what their states may be.
    `distribution` and `log_likelihoods` take the lags to be in the state that they are asked about.

    Args:
        biases: `(K, D)`.
        covariances: `(K, D, D)`, `(K, D)` for diagonal or `(K,)` for spherical.
        control_weights: `(K, D, M)`.
        lag_weights: `(K, D, D*L)`, oldest lag first.
        **options: `columns`, `fixed` and `shared`, as for `GaussianEmissions`, and a ridge
            strength as `prior`.
    """

    _kind = "mean_adjusted"
    _can_be_inner = False
    _reads_past_states = True

    covariances: Array

    def __init__(
        self,
        biases: ArrayLike,
        covariances: ArrayLike,
        control_weights: ArrayLike | None = None,
        lag_weights: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        arrays = dict(biases=biases, covariances=covariances, control_weights=control_weights)
        self._define(arrays | dict(lag_weights=lag_weights), **options)

    @property
    def _title(self) -> str:
        return "mean-adjusted Gaussian"

    def _fitted(self, sequences: Sequences, weights: Array) -> NoReturn:
        raise TypeError(
            "MeanAdjustedEmissions learn from the probabilities of runs of states, which those of "
            "single states do not give; use baum_welch, or expected_statistics and maximize"
        )
