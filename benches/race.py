"""Race rhmm against dynamax, hmmlearn and statsmodels on sixteen workloads and four operations."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from .harness import Report, arguments, best_time, cell, hardware, print_table, settle, timed
from .workloads import FIRST_NINE, OPERATIONS, SEVEN_MORE, WORKLOADS, time_operations

FLOAT32_PEER = "d32"
# Peers that compile nothing first try this share of the rows, in case they are far behind.
TRIAL_PEERS, TRIAL_SHARE = ("hl", "sm"), 1 / 16
# The seconds for which a call is repeated.
BUDGET = 0.3


def peers():
    """Each peer's `operations`, imported late so that `--rhmm-only` needs none of them."""
    from .peers import dynamax, hmmlearn, statsmodels

    return {
        FLOAT32_PEER: partial(dynamax.operations, bits=32),
        "d64": partial(dynamax.operations, bits=64),
        "hl": hmmlearn.operations,
        "sm": statsmodels.operations,
    }


def answers(calls):
    """rhmm's results in the form that the peers give theirs."""
    return {
        "EM iteration": calls["EM iteration"](iterations=1).model.trans,
        "Log-likelihood": calls["Log-likelihood"](),
        "Smoothing": calls["Smoothing"]().smoothed_probs,
        "Viterbi": calls["Viterbi"]().states,
    }


def check(peer, operation, ours, theirs):
    """Refuse to compare the times of different answers."""
    ours, theirs = np.ravel(ours), np.ravel(theirs).astype(float)
    if operation == "Log-likelihood":
        error = abs(theirs.sum() / ours.sum() - 1)
    elif operation == "Viterbi":
        error = np.mean(ours != theirs)
    else:
        error = np.abs(ours - theirs).sum() / ours.sum()
    # float32 drifts over long sequences, and statsmodels counts a transition into the first row.
    loose = peer == FLOAT32_PEER or (peer, operation) == ("sm", "EM iteration")
    if not error < (0.1 if loose else 1e-6):
        raise AssertionError(f"{operation}: rhmm and {peer} differ by {error:.2g}")


def shortened(workload):
    if workload.sequences * TRIAL_SHARE >= 1:
        return replace(workload, sequences=int(workload.sequences * TRIAL_SHARE))
    return replace(workload, length=int(workload.length * TRIAL_SHARE))


def is_far_behind(seconds, times):
    """Whether a peer is so slow that it cannot set a ratio, and is not worth more time."""
    rivals = [time for name, time in times.items() if name != FLOAT32_PEER]
    return seconds > max(2 * min(rivals, default=np.inf), BUDGET)


def measure(workload, entrants):
    """Seconds by operation and then by library."""
    expected = answers(workload.calls) if entrants else {}
    seconds = {operation: {} for operation in OPERATIONS}
    for peer, operations in entrants.items():
        trials = operations(shortened(workload)) if peer in TRIAL_PEERS else {}
        for operation, call in operations(workload).items():
            times = seconds[operation]
            if trials and is_far_behind(best_time(trials[operation], 0) / TRIAL_SHARE, times):
                continue
            settle()
            first, answer = timed(call)
            check(peer, operation, expected[operation], answer)
            is_final = first > 3 * BUDGET or is_far_behind(first, times)
            times[peer] = first if is_final else min(first, best_time(call, BUDGET))
    for operation, ours in time_operations(workload.calls, BUDGET).items():
        seconds[operation]["rhmm"] = ours
    return seconds


def fastest_peer(times, without=()):
    """The name of the fastest peer in one cell."""
    return min((name for name in times if name not in ("rhmm", *without)), key=times.get)


def ratio(times, without=()):
    """The fastest peer's time over rhmm's."""
    return times[fastest_peer(times, without)] / times["rhmm"]


def mean_ratio(runs, operation, without=()):
    """The geometric mean of a workload's ratios over the seeds."""
    return geometric_mean(ratio(run[operation], without) for run in runs)


def describe(runs, operation):
    cells = [run[operation] for run in runs]
    ours = cell(1e3 * geometric_mean(times["rhmm"] for times in cells))
    if len(cells[0]) == 1:
        return ours
    names = ", ".join(sorted(set(map(fastest_peer, cells))))
    theirs = cell(1e3 * geometric_mean(times[fastest_peer(times)] for times in cells))
    return f"{names} {theirs} / {ours} = **{cell(mean_ratio(runs, operation))}**"


def race(entrants, seeds, results):
    """Milliseconds, as geometric means over the seeds: the fastest peer / rhmm = the ratio. The
    peers are dynamax in float32 (d32) and float64 (d64), hmmlearn (hl) and statsmodels (sm)."""

    def row(name):
        results[name] = [measure(WORKLOADS[name].jittered(seed), entrants) for seed in seeds]
        return {operation: describe(results[name], operation) for operation in OPERATIONS}

    for name in WORKLOADS:
        yield name, partial(row, name)


def summary(results):
    sets = {"The first nine": FIRST_NINE, "Seven more": SEVEN_MORE, "All sixteen": WORKLOADS}
    for title, names in sets.items():
        if names.keys() <= results.keys():
            means = {
                operation: geometric_mean(mean_ratio(results[name], operation) for name in names)
                for operation in OPERATIONS
            }
            worst, *where = min(
                (mean_ratio(results[name], operation, [FLOAT32_PEER]), name, operation)
                for name in names
                for operation in OPERATIONS
            )
            worst_cell = f"{cell(worst)} ({', '.join(where)})"
            yield {"Workloads": title, **means, "Worst against float64 peers": worst_cell}


if __name__ == "__main__":
    options = {
        "--rhmm-only": {"action": "store_true", "help": "leave out the peers"},
        "--seeds": {"type": int, "nargs": "+", "default": [1, 2], "help": "0 has no jitter"},
        "--json": {"type": Path, "metavar": "FILE", "help": "also write all the times here"},
    }
    args, results = arguments(__doc__, options), {}
    with Report(args) as report:
        report.table(race, {} if args.rhmm_only else peers(), args.seeds, results)
        if not args.rhmm_only:
            print_table("Geometric means of the ratios.", summary(results))
        if args.json:
            args.json.write_text(json.dumps({"hardware": hardware(), "seconds": results}, indent=1))
