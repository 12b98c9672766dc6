"""Autoregressive models, under the names that ssm-jax has for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._checks import Array, Seed
from .._parts.controlled import LinearGaussian, stack
from .._parts.frozen import saved
from .._parts.gaussian import GaussianEmissions
from .._parts.prior import MatrixNormalInverseWishart
from .hmm import HMM

# A dense transition matrix of this size takes half a gigabyte.
MAX_DRAWN_STATES = 8192
MOST_DOUBLINGS = 512


@saved
class AutoregressiveEmissions(GaussianEmissions):
    """`GaussianEmissions` whose lag weights are called `weights`.

    Args:
        num_states: K.
        weights: `(K, D, D*L)`, oldest lag first.
        biases: `(K, D)`. Zeros by default.
        covariances: `(K, D, D)`, `(K, D)` or `(K,)`. Identities by default.
        emissions_distribution: A `LinearGaussian` on the lags for each state, in place of arrays.
        emissions_distribution_prior: The prior.
        **options: The other keywords of `GaussianEmissions`.
    """

    _aliases: ClassVar[dict[str, str]] = {"weights": "lag_weights"}

    weights: Array

    def __init__(
        self,
        num_states: int,
        weights: ArrayLike | None = None,
        biases: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        emissions_distribution: Sequence[LinearGaussian] | None = None,
        emissions_distribution_prior: MatrixNormalInverseWishart | None = None,
        **options: Any,
    ) -> None:
        size = _checks.whole_number(num_states, "num_states", 1)
        if emissions_distribution is not None:
            if not (weights is None and biases is None and covariances is None):
                raise ValueError(
                    "pass emissions_distribution or the arrays weights, biases and covariances, "
                    "not both"
                )
            if not all(isinstance(item, LinearGaussian) for item in emissions_distribution):
                raise TypeError("emissions_distribution must be a list of LinearGaussian")
            biases, covariances, weights, options["_factors"] = stack(
                emissions_distribution
            ).values()
        if weights is None:
            raise ValueError("AutoregressiveEmissions needs weights or emissions_distribution")
        lag_weights = _checks.floats(weights, "weights")
        _checks.require_shape(
            lag_weights, "weights", (size, "D", "D*L"), (size, "L"), (size,), (size, "D", 0)
        )
        outputs = lag_weights.shape[1:2] if lag_weights.ndim == 3 else ()
        if covariances is None:
            covariances = np.broadcast_to(
                np.eye(*outputs) if outputs else 1.0, (size, *outputs, *outputs)
            )
        if emissions_distribution_prior is not None:
            options["prior"] = emissions_distribution_prior
        super().__init__(
            np.zeros((size, *outputs)) if biases is None else biases,
            covariances,
            lag_weights=lag_weights,
            **options,
        )

    @property
    def lag_weights(self) -> Array:  # type: ignore[override]
        return self.weights

    @property
    def emissions_distribution_prior(self) -> Any:
        return self.prior

    def _arguments(self) -> dict[str, Any]:
        return {"num_states": self.num_states, **super()._arguments()}


@saved
class AutoregressiveHMM(HMM):
    """An `HMM` whose `log_probability` conditions on zeros if it is given no history."""

    def __init__(
        self,
        num_states: int,
        initial_condition: Any,
        transitions: Any,
        emissions: Any,
        **options: Any,
    ) -> None:
        super().__init__(initial_condition, transitions, emissions, **options)
        if _checks.whole_number(num_states, "num_states", 1) != self.num_states:
            raise ValueError(
                f"num_states must be that of the emissions, {self.num_states}; got {num_states}"
            )

    def emissions_distribution(self, state: int, controls: Any = None, history: Any = None) -> Any:
        """The distribution of the next output in `state`. `history` is zeros by default."""
        state = _checks.whole_number(state, "state", 0, self.num_states - 1)
        return self.obs_distributions(controls, history)[state]

    def log_probability(
        self,
        states: Any,
        obs: Any,
        controls: Any = None,
        *,
        seq_ends: Any = None,
        groups: Any = None,
        history: Any = None,
    ) -> Any:
        """`log p(states, obs)`: a float, or `(B,)` for several. `history` is zeros by default."""
        if history is None and self.num_lags:
            history = self._schema.obs.decode(np.zeros((self.num_lags, self.num_outputs or 1)))
        return super().log_probability(
            states, obs, controls, seq_ends=seq_ends, groups=groups, history=history
        )


def _size(name: str, given: int | None, found: int | None, least: int) -> int:
    if given is None and found is None:
        raise ValueError(f"{name} is needed, since no array shows it")
    if given is not None and found not in (None, given):
        raise ValueError(f"{name} is {given}, but the arrays have {found}")
    return _checks.whole_number(found if given is None else given, name, least)


def _stable_weights(size: int, lags: int, width: int, rng: np.random.Generator) -> Array:
    """`(K, D, L, D)`. Scaled rotations whose scales sum to less than 1 cannot blow up."""
    # Each lag counts twice as much as the one before it, as far back as floats can tell.
    concentrations = 2.0 ** np.maximum(np.arange(1, lags + 1) - max(lags - MOST_DOUBLINGS, 0), 0)
    shares = rng.dirichlet(concentrations, size) if lags else np.empty((size, 0))
    if width > 1:
        rotations = np.linalg.qr(rng.standard_normal((size, lags, width, width)))[0]
    else:
        rotations = rng.uniform(-1, 1, (size, lags, 1, 1))
    return np.asarray(0.9 * shares[..., None, None] * rotations).swapaxes(1, 2)


@saved
class GaussianARHMM(AutoregressiveHMM):
    """`y[t] ~ Normal(emission_weights[k] @ lags + emission_biases[k], emission_covariances[k])`.

    What is not given is drawn from `seed`, with stable dynamics and a sticky chain.

    Args:
        num_states: K.
        num_emission_dims: D, unless an array shows it.
        num_lags: L, unless the weights show it.
        initial_state_probs: `(K,)`.
        transition_matrix: `(K, K)`.
        emission_weights: `(K, D, D*L)`, oldest lag first.
        emission_biases: `(K, D)`.
        emission_covariances: `(K, D, D)`.
        seed: An int or a NumPy Generator.
    """

    def __init__(
        self,
        num_states: int,
        num_emission_dims: int | None = None,
        num_lags: int | None = None,
        initial_state_probs: Any = None,
        transition_matrix: Any = None,
        emission_weights: Any = None,
        emission_biases: Any = None,
        emission_covariances: Any = None,
        seed: Seed = None,
    ) -> None:
        size = _checks.whole_number(
            num_states, "num_states", 1, MAX_DRAWN_STATES if transition_matrix is None else np.inf
        )
        shapes = [
            np.shape(array) for array in (emission_weights, emission_biases, emission_covariances)
        ]
        is_scalar = len(shapes[0]) in (1, 2) or len(shapes[1]) == 1
        shown_width = 1 if is_scalar else next((s[1] for s in shapes if len(s) > 1), None)
        width = _size("num_emission_dims", num_emission_dims, shown_width, 1)
        shown_lags = int(np.prod(shapes[0][1:])) // width**2 if shapes[0] else None
        lags = _size("num_lags", num_lags, shown_lags, 0)
        rng, axes = _checks.generator(seed), () if is_scalar else (width,)
        if emission_weights is None:
            weights = _stable_weights(size, lags, width, rng)
            emission_weights = weights.reshape(size, *axes, width * lags)
        if emission_biases is None:
            emission_biases = rng.standard_normal((size, *axes))
        if transition_matrix is None:
            transition_matrix = 0.9 * np.eye(size) + 0.1 / size
        emissions = AutoregressiveEmissions(
            size, emission_weights, emission_biases, emission_covariances
        )
        super().__init__(
            size,
            np.full(size, 1 / size) if initial_state_probs is None else initial_state_probs,
            transition_matrix,
            emissions,
        )

    @property
    def emission_weights(self) -> Any:
        return self.emissions.weights

    @property
    def emission_biases(self) -> Any:
        return self.emissions.biases

    @property
    def emission_covariances(self) -> Any:
        return self.emissions.covariances
