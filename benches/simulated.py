"""Models with many similar states, and data drawn from them, for measuring the search."""

from typing import Any, NamedTuple

import numpy as np

import rhmm


class Simulation(NamedTuple):
    """The truth, its data, and the keywords with which `fit` describes it."""

    truth: rhmm.HMM
    obs: list[np.ndarray]
    controls: list[np.ndarray] | None
    keywords: dict[str, Any]


def uneven_chain(rng: np.random.Generator, states: int, duration: float) -> np.ndarray:
    """Visits of about `duration` rows. Use falls off as in Zipf's law, so some states are rare."""
    popularity = 1 / (np.arange(states) + 3)
    jumps = rng.dirichlet(popularity * states / (2 * popularity.sum()), states) + 1e-4
    jumps *= 1 - np.eye(states)
    leave = 1 / duration
    return (1 - leave) * np.eye(states) + leave * jumps / jumps.sum(1, keepdims=True)


def smooth_dynamics(rng: np.random.Generator, outputs: int) -> np.ndarray:
    """Stable weights on three lags, oldest first: a damped glide with a slight turn."""
    identity = np.eye(outputs)
    while True:
        turn, near, far = rng.standard_normal((3, outputs, outputs))
        lags = [0.05 * identity, 0.01 * far - 0.55 * identity, 1.4 * identity + 0.01 * near]
        lags[2] += 0.02 * (turn - turn.T)
        weights = np.hstack(lags)
        companion = np.vstack([np.eye(3 * outputs)[outputs:], weights])
        if np.abs(np.linalg.eigvals(companion)).max() < 0.98:
            return weights


def mixed_covariances(
    rng: np.random.Generator, states: int, outputs: int, mix: float
) -> np.ndarray:
    roots = np.eye(outputs) + mix * rng.standard_normal((states, outputs, outputs))
    return roots @ roots.swapaxes(1, 2)


def draw(rng, trans, emissions, rows, length, num_controls=0, **keywords) -> Simulation:
    """About `rows` rows, in sequences of about `length`."""
    truth = rhmm.HMM(np.full(len(trans), 1 / len(trans)), trans, emissions)
    shares = rng.uniform(0.6, 1.4, max(round(rows / length), 1))
    lengths = (rows * shares / shares.sum()).astype(int).tolist()
    controls = [rng.standard_normal((n, num_controls)) for n in lengths] if num_controls else None
    if controls:
        obs = [truth.sample(controls=own, seed=rng).obs for own in controls]
    else:
        obs = [truth.sample(n, seed=rng).obs for n in lengths]
    return Simulation(truth, obs, controls, {"num_states": len(trans), **keywords})


def pose(states: int, rows: int, seed: int, outputs: int = 10) -> Simulation:
    """Like the principal components of an animal's pose: AR(3) states that differ a little."""
    rng = np.random.default_rng(seed)
    sizes = 0.01 * rng.uniform(0.6, 1.6, (states, 1, 1))
    emissions = rhmm.GaussianEmissions(
        0.05 * rng.standard_normal((states, outputs)),
        sizes * mixed_covariances(rng, states, outputs, 0.15),
        lag_weights=[smooth_dynamics(rng, outputs) for _ in range(states)],
    )
    return draw(rng, uneven_chain(rng, states, 12), emissions, rows, 10_000, num_lags=3)


def neurons(states: int, rows: int, seed: int, outputs: int = 200) -> Simulation:
    """Sparse spike counts, whose log rates lie near -2 and move by about 0.5 between states."""
    rng = np.random.default_rng(seed)
    log_rates = rng.normal(-2, 0.7, outputs) + rng.normal(0, 0.5, (states, outputs))
    emissions = rhmm.PoissonEmissions(log_rates)
    return draw(rng, uneven_chain(rng, states, 12), emissions, rows, 1000, family="poisson")


def channels(states: int, rows: int, seed: int, outputs: int = 60) -> Simulation:
    """Channels of mean zero, whose states differ only in covariance."""
    rng = np.random.default_rng(seed)
    covariances = mixed_covariances(rng, states, outputs, 0.25 / np.sqrt(outputs))
    emissions = rhmm.GaussianEmissions(np.zeros((states, outputs)), covariances)
    return draw(rng, uneven_chain(rng, states, 20), emissions, rows, 2000)


def choices(states: int, rows: int, seed: int, num_controls: int = 4) -> Simulation:
    """A GLM-HMM: one binary choice, under a logistic regression for each state."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, 2, (states, 1, num_controls))
    emissions = rhmm.BernoulliEmissions(rng.standard_normal((states, 1)), control_weights=weights)
    trans = uneven_chain(rng, states, 50)
    return draw(rng, trans, emissions, rows, 500, num_controls, family="bernoulli")


def symbols(states: int, rows: int, seed: int, num_symbols: int = 20) -> Simulation:
    """One categorical output, of which each state favours a few symbols."""
    rng = np.random.default_rng(seed)
    probs = rng.dirichlet(np.full(num_symbols, 0.5), states)
    emissions = rhmm.CategoricalEmissions.from_probs(probs)
    return draw(rng, uneven_chain(rng, states, 20), emissions, rows, 1000, family="categorical")
