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
# A call that may be slow first runs on this share of the rows, in case it is far behind. That is
# any call of the peers that compile nothing, and dynamax's Viterbi beyond so many rows times pairs
# of states.
TRIAL_SHARE, UNCOMPILED_PEERS, HEAVY = 1 / 16, ("hl", "sm"), 2e8
# The seconds for which a call is repeated.
BUDGET = 0.2
# A slower call is left out if it can neither be the fastest peer nor give the worst cell. It must
# seem to take this many times as long as another peer, and as rhmm.
BEHIND_PEER, BEHIND_RHMM = 1.5, 10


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
    """rhmm's results in the form that the peers give theirs, and each state's expected rows."""
    smoothed = calls["Smoothing"]().smoothed_probs
    return {
        "EM iteration": calls["EM iteration"](iterations=1).model.trans,
        "Log-likelihood": calls["Log-likelihood"](),
        "Smoothing": smoothed,
        "Viterbi": calls["Viterbi"]().states,
        "visits": smoothed.reshape(-1, smoothed.shape[-1]).sum(axis=0),
    }


def check(peer, operation, expected, theirs):
    """Refuse to compare the times of different answers."""
    ours, theirs = np.ravel(expected[operation]), np.ravel(theirs).astype(float)
    if operation == "Log-likelihood":
        error = abs(theirs.sum() / ours.sum() - 1)
    elif operation == "Viterbi":
        error = np.mean(ours != theirs)
    else:
        # The transitions out of a state that is never visited are arbitrary.
        visits = expected["visits"]
        weights = np.repeat(visits, len(visits)) if operation == "EM iteration" else 1
        error = np.sum(weights * np.abs(ours - theirs)) / np.sum(weights * ours)
    # float32 drifts over long sequences, and statsmodels counts a transition into the first row.
    loose = peer == FLOAT32_PEER or (peer, operation) == ("sm", "EM iteration")
    if not error < (0.05 if loose else 1e-6):
        raise AssertionError(f"{operation}: rhmm and {peer} differ by {error:.2g}")


def shortened(workload):
    if workload.sequences * TRIAL_SHARE >= 1:
        return replace(workload, sequences=int(workload.sequences * TRIAL_SHARE))
    return replace(workload, length=int(workload.length * TRIAL_SHARE))


def estimates(workload, entrants):
    """Seconds by operation and then by peer, as the trials foretell them."""
    seconds = {operation: {} for operation in OPERATIONS}
    is_heavy, trial = workload.rows * workload.states**2 > HEAVY, shortened(workload)
    for peer, operations in entrants.items():
        if peer in UNCOMPILED_PEERS or (is_heavy and peer == FLOAT32_PEER):
            for operation, call in operations(trial).items():
                if peer in UNCOMPILED_PEERS or operation == "Viterbi":
                    getattr(call, "compile", lambda: None)()
                    first = timed(call)[0]
                    best = first if first > BUDGET else min(first, timed(call)[0])
                    seconds[operation][peer] = best / TRIAL_SHARE
    return seconds


def is_far_behind(peer, times, ours):
    """Whether a peer is so slow that it cannot set a ratio, and is not worth more time."""
    if peer == "d64":  # on a slow call, dynamax gains nothing from the longer numbers
        return times.get(FLOAT32_PEER, 0) > max(BEHIND_RHMM * ours, BUDGET)
    rival = min((time for name, time in times.items() if name != peer), default=np.inf)
    return times.get(peer, 0) > max(BEHIND_PEER * rival, BEHIND_RHMM * ours, BUDGET)


def measure(workload, entrants):
    """Seconds by operation and then by library."""
    expected = answers(workload.calls) if entrants else {}
    ours = time_operations(workload.calls, 2 * BUDGET)
    seconds = {operation: {"rhmm": ours[operation]} for operation in OPERATIONS}
    known = estimates(workload, entrants)
    for peer, operations in entrants.items():
        for operation, call in operations(workload).items():
            if is_far_behind(peer, known[operation], ours[operation]):
                continue
            getattr(call, "compile", lambda: None)()
            settle()
            first, answer = timed(call)
            check(peer, operation, expected, answer)
            best = first if first > 5 * BUDGET else min(first, best_time(call, BUDGET))
            known[operation][peer] = seconds[operation][peer] = best
    return seconds


def fastest_peer(times, without=()):
    """The name of the fastest peer in one cell. Where d64 was left out, d32 stands in for it."""
    without = without if "d64" in times else ()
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
