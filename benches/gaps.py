"""Autoregressive models on data with gaps: their error, what they recover, and their cost.

python -m benches.gaps
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rhmm

from . import simulated
from .datasets import FOLDER
from .harness import Skip, best_time, main, timed
from .workloads import Workload

# The mean number of rows for which a burst hides a column.
BURST = 15
PATTERNS = ("scattered", "bursts")


def hidden_cells(shape, share, pattern, rng):
    """Cells at random, or runs of one column, or runs of whole rows. The first rows are spared."""
    if pattern == "scattered":
        hidden = rng.random(shape) < share
    else:
        hidden = np.zeros(shape, bool)
        while hidden.mean() < share:
            for _ in range(10):
                start, column = rng.integers(shape[0]), rng.integers(shape[1])
                columns = column if pattern == "bursts" else slice(None)
                hidden[start : start + rng.integers(1, 2 * BURST), columns] = True
    hidden[:5] = False
    return hidden


def with_gaps(sequences, share, pattern):
    rng = np.random.default_rng(0)
    return [np.where(hidden_cells(y.shape, share, pattern, rng), np.nan, y) for y in sequences]


def interpolated(obs):
    return pd.DataFrame(obs).interpolate(limit_direction="both").to_numpy()


def restoration(imputed, obs, whole, hidden):
    errors = [(own - whole)[hidden] for own in (imputed.mean, interpolated(obs))]
    ours, theirs = (np.sqrt(np.mean(own**2)) for own in errors)
    covered = np.abs(errors[0]) < 1.96 * imputed.std[hidden]
    return {
        "impute's error": ours,
        "Over interpolation's": ours / theirs,
        "In 95% bands, %": 100 * covered.mean(),
    }


def exactness():
    """Against a Kalman filter along every path: 30 random models, 20% of cells missing."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import oracle
    import oracle_gaps

    def measure(states, outputs, lags, length):
        errors, rng = [], np.random.default_rng(0)
        for seed in range(30):
            model = Workload(states, outputs, 1, length, lags=lags, spread=0.5, seed=seed).model
            obs = model.sample(length, seed=seed).obs
            obs[lags:][rng.random(obs[lags:].shape) < 0.2] = np.nan
            part = oracle.linear_part(model.emissions, obs)
            exact, smoothed = oracle_gaps.along_every_path(part, model.init, model.trans, obs)
            found = rhmm.forward_backward(model, obs)
            gaps = np.abs(found.smoothed_probs - smoothed)
            errors.append([gaps.mean(), gaps.max(), abs(found.sequence_log_likelihoods[0] - exact)])
        mean, worst, of_likelihood = np.transpose(errors)
        return {
            "Mean error of probabilities": mean.mean(),
            "Largest": worst.max(),
            "Of the log-likelihood": of_likelihood.mean(),
        }

    for sizes in [(2, 1, 1, 9), (2, 2, 2, 9), (3, 3, 1, 6)]:
        yield "K = {}, D = {}, L = {}, T = {}".format(*sizes), partial(measure, *sizes)


def decoding():
    """Simulated poses under the true model: 20 states, 10 outputs, 3 lags, 20,000 rows."""

    def measure(share, pattern):
        truth = simulated.pose(20, 100, 0).truth
        states, whole = truth.sample(20_000, seed=0)
        (obs,) = with_gaps([whole], share, pattern)
        rows = {"No gaps": whole, "Gaps": obs, "Interpolated": interpolated(obs)}
        right = {
            f"{name}, % right": 100 * np.mean(rhmm.viterbi(truth, y).states == states)
            for name, y in rows.items()
        }
        return right | restoration(rhmm.impute(truth, obs), obs, whole, np.isnan(obs))

    for pattern in (*PATTERNS, "whole rows"):
        for share in (0.05, 0.2):
            yield f"{share:.0%}, {pattern}", partial(measure, share, pattern)


def recovery():
    """`fit` on simulated poses: 8 states, 10 outputs, 3 lags, 20,000 rows."""

    def measure(share, pattern):
        truth = simulated.pose(8, 100, 0).truth
        states, whole = truth.sample(20_000, seed=0)
        (obs,) = with_gaps([whole], share, pattern)
        seconds, fit = timed(lambda: rhmm.fit(obs, num_states=8, num_lags=3))
        model = rhmm.align(fit.model, truth)
        ours, true = model.emissions, truth.emissions
        return {
            "Seconds": seconds,
            "Above the truth": fit.log_likelihood - rhmm.log_likelihood(truth, obs),
            "% right": 100 * np.mean(rhmm.viterbi(model, obs).states == states),
            "Error of lag weights": np.sqrt(np.mean((ours.lag_weights - true.lag_weights) ** 2)),
            "Variances over the truth": np.einsum(
                "kii->ki", ours.covariances / true.covariances
            ).mean(),
        }

    yield "no gaps", partial(measure, 0, "scattered")
    for pattern in PATTERNS:
        for share in (0.05, 0.2):
            yield f"{share:.0%}, {pattern}", partial(measure, share, pattern)


def mouse():
    """Mouse poses, with points under 0.5 confidence missing, and 5% of the good ones hidden."""

    def measure(pattern, family):
        if not (FOLDER / "mouse_pose.csv.gz").exists():
            raise Skip("needs mouse_pose.csv.gz")
        table = pd.read_csv(FOLDER / "mouse_pose.csv.gz")
        points = table.drop(columns="clip").to_numpy().reshape(len(table), -1, 3)
        whole = np.where(points[..., 2:] < 0.5, np.nan, points[..., :2]).reshape(len(table), -1)
        hidden = hidden_cells(points.shape[:2], 0.05, pattern, np.random.default_rng(0))
        hidden = hidden.repeat(2, axis=1) & ~np.isnan(whole)
        obs, clips = np.where(hidden, np.nan, whole), table["clip"].to_numpy()
        seconds, fit = timed(
            lambda: rhmm.fit(obs, num_states=8, num_lags=2, family=family, groups=clips)
        )
        found = restoration(rhmm.impute(fit.model, obs, groups=clips), obs, whole, hidden)
        return {"Missing, %": 100 * np.isnan(whole).mean(), "Fit, s": seconds} | found

    for pattern in PATTERNS:
        for family in ("gaussian", "student_t"):
            yield f"{pattern}, {family}", partial(measure, pattern, family)


def cost():
    """An EM iteration with 5% of cells missing, over one on complete data. 100,000 rows."""

    def measure(states, outputs):
        truth, whole, _, _ = simulated.pose(states, 100_000, 0, outputs)

        def seconds(obs):
            iterate = partial(rhmm.baum_welch, truth, obs, atol=None, max_iterations=2)
            return best_time(iterate, 0.1) / 3

        base = seconds(whole)
        ratios = {
            own: seconds(with_gaps(whole, 0.05, own)) / base for own in (*PATTERNS, "whole rows")
        }
        return (
            {"Complete, ms": 1e3 * base}
            | ratios
            | {"0.01% scattered": seconds(with_gaps(whole, 1e-4, "scattered")) / base}
        )

    for sizes in [(3, 2), (8, 10), (20, 10), (50, 10)]:
        yield "K = {}, D = {}, L = 3".format(*sizes), partial(measure, *sizes)


if __name__ == "__main__":
    main(__doc__, exactness, decoding, recovery, mouse, cost)
