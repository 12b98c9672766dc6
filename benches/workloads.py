"""Random models, the data drawn from them, and the four operations that are timed on them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

import rhmm

from .harness import best_time

OPERATIONS = ("EM iteration", "Log-likelihood", "Smoothing", "Viterbi")
EM_ITERATIONS = 10
# A seed scales each size by up to this share, so that no tuning fits one size alone.
JITTER = 0.15


def sticky_chain(rng, states, stay=0.9):
    """A dense transition matrix with `stay` on its diagonal."""
    others = rng.uniform(0.1, 1, (states, states)) * (1 - np.eye(states))
    return stay * np.eye(states) + (1 - stay) * others / others.sum(axis=1, keepdims=True)


def left_to_right(states, advance):
    """Each state but the last passes to the next with probability `advance`."""
    trans = (1 - advance) * np.eye(states) + advance * np.eye(states, k=1)
    trans[-1, -1] = 1
    return trans


def ring(states):
    """Each state stays, or passes 1 or 7 on."""
    steps = {0: 0.99, 1: 0.008, 7: 0.002}
    return sum(p * np.roll(np.eye(states), step, axis=1) for step, p in steps.items())


def stable_lags(rng, states, outputs, lags):
    """Lag weights whose norms sum to 0.9, which is stable under any switching."""
    blocks = rng.standard_normal((states, lags, outputs, outputs))
    blocks *= 0.9 / np.linalg.norm(blocks, 2, axis=(2, 3), keepdims=True).sum(1, keepdims=True)
    return blocks.transpose(0, 2, 1, 3).reshape(states, outputs, lags * outputs)


@dataclass(frozen=True)
class Workload:
    """A model's sizes and the shape of its data. Both are drawn on first use."""

    states: int
    outputs: int
    sequences: int
    length: int
    kind: str = "full"  # or "diag", "categorical", "poisson"
    controls: int = 0
    lags: int = 0
    spread: float = 1.0  # the standard deviation of the means
    centre: float = 0.0  # their mean
    symbols: int = 20
    chain: str = "sticky"  # or "left-right", "ring"
    seed: int = 0

    @property
    def rows(self):
        return self.sequences * self.length

    def jittered(self, seed):
        """A neighbour of other sizes and draws. Seed 0 keeps the sizes, and sizes up to 3 stay."""
        if seed == 0:
            return self
        rng, sizes = np.random.default_rng([seed, self.states, self.length]), {}
        for name in ("states", "outputs", "sequences", "length"):
            size = getattr(self, name)
            reach = round(JITTER * size)
            sizes[name] = size + int(rng.integers(-reach, reach + 1))
        return replace(self, seed=seed, **sizes)

    @cached_property
    def model(self):
        rng = np.random.default_rng(self.seed)
        if self.chain == "left-right":
            trans = left_to_right(self.states, self.states / self.length)
            return rhmm.HMM(np.eye(self.states)[0], trans, self._emissions(rng))
        if self.chain == "ring":
            even = np.full(self.states, 1 / self.states)
            return rhmm.HMM(even, ring(self.states), self._emissions(rng))
        trans = sticky_chain(rng, self.states)
        # statsmodels places the start a step earlier; a stationary one suits both readings.
        init = np.linalg.matrix_power(trans, 1024)[0]
        return rhmm.HMM(init / init.sum(), trans, self._emissions(rng))

    def _emissions(self, rng):
        k, d = self.states, self.outputs
        if self.kind == "categorical":
            return rhmm.CategoricalEmissions(rng.standard_normal((k, self.symbols)))
        biases = self.centre + self.spread * rng.standard_normal((k, d))
        if self.kind == "poisson":
            return rhmm.PoissonEmissions(biases)
        weights = {}
        if self.controls:
            weights["control_weights"] = rng.standard_normal((k, d, self.controls))
        if self.lags:
            weights["lag_weights"] = stable_lags(rng, k, d, self.lags)
        covariances = np.ones((k, d)) if self.kind == "diag" else np.tile(np.eye(d), (k, 1, 1))
        return rhmm.GaussianEmissions(biases, covariances, **weights)

    @cached_property
    def inputs(self):
        """The controls, `(B, T, M)`, or None."""
        shape = (self.sequences, self.length, self.controls)
        return np.random.default_rng([self.seed, 1]).normal(size=shape) if self.controls else None

    @cached_property
    def obs(self):
        """The outputs, `(B, T, D)`."""
        if self.controls:
            draws = [self.model.sample(controls=u, seed=i).obs for i, u in enumerate(self.inputs)]
        else:
            draws = self.model.sample(self.length, num_samples=self.sequences, seed=self.seed).obs
        obs = np.reshape(draws, (self.sequences, self.length, self.outputs))
        return obs.astype(np.int64) if self.kind == "poisson" else obs

    @property
    def calls(self):
        """The four operations on this data. Lags start from zeros, as they do for the peers."""
        history = np.zeros((self.lags, self.outputs)) if self.lags else None
        data = (self.obs, self.inputs)
        if self.sequences == 1:  # nobody wraps a lone sequence in a batch
            data = [None if array is None else array[0] for array in data]
        return operations(self.model, *data, history=history)


FIRST_NINE = {
    "regression": Workload(2, 1, 1000, 150, controls=3),
    "regression-long": Workload(3, 1, 1, 1_000_000, controls=1),
    "ar-small": Workload(5, 2, 1, 200_000, lags=1),
    "ar-pose": Workload(50, 10, 20, 5000, lags=3),
    "gauss-diag": Workload(8, 10, 500, 400, "diag"),
    "gauss-full": Workload(16, 8, 20, 10_000),
    "categorical": Workload(8, 1, 100, 5000, "categorical"),
    "many-states": Workload(256, 1, 10, 2000, spread=64),
    "tiny": Workload(2, 1, 1, 250, controls=2),
}
SEVEN_MORE = {
    "left-right-few": Workload(5, 1, 1, 200_000, "diag", chain="left-right"),
    "left-right-many": Workload(100, 1, 1, 60_000, "diag", chain="left-right"),
    "ring": Workload(200, 1, 1, 100_000, "categorical", symbols=4, chain="ring"),
    "overlap": Workload(64, 1, 20, 3000),
    "spikes": Workload(10, 200, 25, 1000, "poisson", spread=0.5, centre=-2),
    "channels": Workload(6, 60, 8, 2000, spread=0.2),
    "utterances": Workload(5, 13, 3000, 25, "diag", chain="left-right"),
}
WORKLOADS = FIRST_NINE | SEVEN_MORE


def em(model, *data, iterations=EM_ITERATIONS, **keywords):
    """Run exactly `iterations` of plain EM."""
    return rhmm.baum_welch(
        model, *data, atol=None, max_iterations=iterations, progress=False, **keywords
    )


def operations(model, *data, **keywords):
    """rhmm's public call for each operation."""
    functions = (em, rhmm.log_likelihood, rhmm.forward_backward, rhmm.viterbi)
    return {
        name: partial(function, model, *data, **keywords)
        for name, function in zip(OPERATIONS, functions, strict=True)
    }


def time_iteration(calls, budget=0.3, iterations=EM_ITERATIONS):
    """The seconds for one EM iteration, as its share of a call that runs several."""
    return best_time(partial(calls["EM iteration"], iterations=iterations), budget) / iterations


def time_operations(calls, budget=0.3, iterations=EM_ITERATIONS):
    """The seconds for each operation."""
    others = {name: best_time(calls[name], budget) for name in OPERATIONS[1:]}
    return {"EM iteration": time_iteration(calls, budget, iterations), **others}
