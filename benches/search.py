"""How often `rhmm.fit` finds the best optimum, and what its search costs."""

from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

import rhmm

from . import simulated
from .datasets import PROBLEMS, mouse_choices, mouse_poses, read
from .harness import best_time, main, timed
from .workloads import stable_lags, sticky_chain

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


def scale():
    """Default fits to simulated data. The shortfall is in nats a row below EM from the true
    parameters, and the cost in calls of `log_likelihood` on the same data."""

    def measure(simulate, states, rows, seeds):
        shortfalls, costs, seconds = [], [], []
        for seed in seeds:
            truth, obs, controls, keywords = simulate(states, rows, seed)
            options = {"atol": 1e-6 * rows, "accelerate": True, "progress": False}
            best = rhmm.baum_welch(truth, obs, controls, **options)
            one_pass = best_time(partial(rhmm.log_likelihood, truth, obs, controls))
            elapsed, found = timed(partial(fit, obs, controls, **keywords))
            shortfalls.append((best.log_likelihood - found.log_likelihood) / rows)
            costs.append(elapsed / one_pass)
            seconds.append(elapsed)
        return {
            "Data sets": len(seeds),
            "Worst shortfall": f"{max(0, *shortfalls):.4f}",
            "Median cost": np.median(costs),
            "Highest cost": max(costs),
            "Median seconds": np.median(seconds),
        }

    for simulate, states, rows, count in (
        (simulated.pose, 16, 33_000, 5),
        (simulated.pose, 29, 43_000, 5),
        (simulated.pose, 42, 210_000, 2),
        (simulated.pose, 96, 480_000, 1),
        (simulated.neurons, 20, 30_000, 3),
        (simulated.channels, 7, 24_000, 5),
        (simulated.choices, 8, 60_000, 5),
    ):
        name = f"{simulate.__name__} K={states}, {rows:,} rows"
        yield name, partial(measure, simulate, states, rows, range(100, 100 + count))


def mice():
    """Real mouse poses under an AR(3), in nats a row, and the pooled choices of 37 mice."""

    def measure(load, per_row, count=5):
        problem = load()
        runs = [timed(partial(problem.fit, seed)) for seed in range(100, 100 + count)]
        seconds, fits = zip(*runs, strict=True)
        scores = [own.log_likelihood / (own.num_observations if per_row else 1) for own in fits]
        return {
            "Median log-likelihood": f"{np.median(scores):.3f}",
            "Worst": f"{min(scores):.3f}",
            "Median seconds": np.median(seconds),
        }

    for states in (8, 11, 15, 20):
        yield f"poses K={states}", partial(measure, partial(mouse_poses, states), True)
    yield "choices K=3", partial(measure, mouse_choices, False)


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
    main(__doc__, recovery, scale, mice, seeds, motion_capture)
