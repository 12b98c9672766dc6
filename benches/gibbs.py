"""Posterior sampling: the cost of a sweep, and the states that the sticky HDP keeps."""

from functools import partial

import numpy as np

import rhmm

from .datasets import read
from .harness import best_time, main, timed
from .simulated import pose

HDP = rhmm.StickyHDP(alpha=5, gamma=5, kappa=100)


def sweeps():
    """A sweep at 100 states, 10 outputs and 3 lags."""

    def measure(used, rows, hdp):
        truth, obs, _, _ = pose(used, rows, seed=3)
        guess = truth if used == 100 else rhmm.GaussianARHMM(100, 10, 3, seed=0)
        if used < 100:
            guess = rhmm.gibbs(guess, obs, num_samples=1, burn_in=40, hdp=hdp).models[0]
        run = partial(rhmm.gibbs, guess, obs, burn_in=0, hdp=hdp)
        few, many = (best_time(partial(run, num_samples=count)) for count in (1, 11))
        sweep, score = (many - few) / 10, best_time(lambda: rhmm.log_likelihood(guess, obs))
        return {"Sweep, ms": 1e3 * sweep, "In calls of log_likelihood": sweep / score}

    for used, rows, hdp in [(100, 30_000, None), (100, 200_000, None), (20, 50_000, HDP)]:
        name = f"{rows:,} rows of {used} states{', HDP' * bool(hdp)}"
        yield name, partial(measure, used, rows, hdp)


def recovery(guess, obs, labels, hdp, **data):
    seconds, found = timed(lambda: rhmm.gibbs(guess, obs, num_samples=1, hdp=hdp, **data))
    states = np.hstack(found.states[0])[labels >= 0]
    table = np.zeros((guess.num_states, labels.max() + 1))
    np.add.at(table, (states, labels[labels >= 0]), 1)
    from scipy.optimize import linear_sum_assignment

    return {
        "States with 0.2% of the rows": int((table.sum(1) > 0.002 * len(states)).sum()),
        "Rows matched one to one": table[linear_sum_assignment(-table)].sum() / len(states),
        "Seconds": seconds,
    }


def shrinkage():
    """The last path of a default run from 100 random states (40 for motion capture)."""

    def simulated(used, rows):
        truth, obs, _, _ = pose(used, rows, seed=5)
        labels = np.hstack(rhmm.viterbi(truth, obs).states)
        return recovery(rhmm.GaussianARHMM(100, 10, 3, seed=0), obs, labels, HDP)

    def motion_capture(seed):
        table = read("mocap6")
        labels = table["action_name"].where(table["tstep_id"] >= 0).factorize()[0]
        obs = table.drop(columns=["seq_id", "tstep_id", "action_name"]).to_numpy()
        guess = rhmm.GaussianARHMM(40, 12, 1, seed=seed)
        return recovery(guess, obs, labels, HDP, groups=table["seq_id"].to_numpy(), seed=seed)

    for used, rows in [(8, 15_000), (20, 50_000)]:
        yield f"poses, {used} states", partial(simulated, used, rows)
    for seed in range(3):
        yield f"motion capture, 12 actions, seed {seed}", partial(motion_capture, seed)


if __name__ == "__main__":
    main(__doc__, sweeps, shrinkage)
