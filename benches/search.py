"""How often `rhmm.fit` finds the best optimum, and what its search costs."""

import time
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

import rhmm

from .datasets import PROBLEMS, read
from .harness import main, timed
from .workloads import Workload, stable_lags, sticky_chain, time_iteration

fit = partial(rhmm.fit, progress=False)


def ar_hmm(states, outputs, differing, seed):
    """A one-lag model whose states differ in "everything", only "dynamics" or only "variance"."""
    rng = np.random.default_rng(seed)
    biases, weights = np.zeros((states, outputs)), stable_lags(rng, states, outputs, 1)
    variances = np.ones((states, outputs))
    if differing == "everything":
        biases = rng.standard_normal(biases.shape)
    elif differing == "variance":
        weights[:] = weights[0]
        levels = np.geomspace(1, 30, states)
        variances = rng.permuted(np.tile(levels, (outputs, 1)), axis=1).T
    covariances = variances[:, :, None] * np.eye(outputs)
    emissions = rhmm.GaussianEmissions(biases, covariances, lag_weights=weights)
    return rhmm.HMM("stationary", sticky_chain(rng, states, stay=0.95), emissions)


def recovery():
    """Runs in which `fit` ends within 0.01 of EM from the true parameters, or above it."""

    def measure(states, outputs, differing, runs=10):
        gaps, seconds = [], []
        for seed in range(runs):
            truth = ar_hmm(states, outputs, differing, seed)
            obs = truth.sample(600 * states, seed=seed).obs
            best = rhmm.baum_welch(truth, obs, accelerate=True, max_iterations=1000, progress=False)
            elapsed, found = timed(partial(fit, obs, num_states=states, num_lags=1))
            gaps.append(best.log_likelihood - found.log_likelihood)
            seconds.append(elapsed)
        return {
            "Successes": f"{sum(gap < 0.01 for gap in gaps)} of {runs}",
            "Worst shortfall": max(0.0, *gaps),
            "Median fit, ms": 1e3 * np.median(seconds),
        }

    for differing in ("everything", "dynamics", "variance"):
        for states, outputs in ((3, 2), (8, 3), (20, 4)):
            yield f"{differing} K={states}", partial(measure, states, outputs, differing)


def cost():
    """A whole `fit` on a million rows, in seconds and in EM iterations over the full data.
    The search is all that comes before the second iteration of the last run."""

    def measure(workload):
        iteration = time_iteration(workload.calls)
        keywords = {"num_states": workload.states, "num_lags": workload.lags}
        marks = [time.perf_counter()]
        keywords["callback"] = lambda *_: marks.append(time.perf_counter())
        seconds, found = timed(partial(fit, workload.obs, **keywords))
        shortfall = rhmm.log_likelihood(workload.model, workload.obs) - found.log_likelihood
        return {
            "Seconds": seconds,
            "Search, iterations": (marks[1] - marks[0]) / iteration,
            "Whole fit, iterations": seconds / iteration,
            "Below the truth": shortfall,
        }

    for states, outputs, sequences in ((3, 1, 1), (5, 2, 1), (20, 4, 100)):
        workload = Workload(states, outputs, sequences, 1_000_000 // sequences, lags=1)
        yield f"K={states} D={outputs}", partial(measure, workload)


def seeds():
    """Seeds that end within 0.001 of the best known log-likelihood, or else of the best seed's."""

    def measure(load, count=20):
        problem = load()
        found = np.array([problem.fit(seed).log_likelihood for seed in range(count)])
        target = problem.optimum or found.max()
        return {
            "Successes": f"{np.sum(found > target - 0.001)} of {count}",
            "Target": f"{target:.3f}",
            "Worst": f"{found.min():.3f}",
        }

    for name, load in PROBLEMS.items():
        yield name, partial(measure, load)


def motion_capture():
    """The share of frames that a 12-state sticky AR-HMM labels as Fox et al. (2014) did."""

    def measure(seed):
        table = read("mocap6")
        obs, groups = table.iloc[:, 2:-1].to_numpy(), table["seq_id"].to_numpy()
        keywords = {"num_states": 12, "num_lags": 1, "stickiness": 100.0, "seed": seed}
        seconds, found = timed(partial(fit, obs, groups=groups, **keywords))
        states = rhmm.viterbi(found.model, obs, groups=groups).states
        actions, names = table["action_name"].factorize()
        labelled = actions >= 0
        overlap = np.zeros((12, len(names)))
        np.add.at(overlap, (states[labelled], actions[labelled]), 1)
        matched = overlap[linear_sum_assignment(overlap, maximize=True)].sum()
        return {"Best one-to-one match": matched / labelled.sum(), "Seconds": seconds}

    for seed in range(3):
        yield f"seed {seed}", partial(measure, seed)


if __name__ == "__main__":
    main(__doc__, recovery, cost, seeds, motion_capture)
