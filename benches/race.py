"""Race rhmm against dynamax, hmmlearn and statsmodels on nine workloads and four operations."""

import json
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from .harness import Report, arguments, best_time, cell, hardware, print_table, settle, timed
from .workloads import OPERATIONS, WORKLOADS, time_operations

FLOAT32_PEER = "d32"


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
    # float32 drifts over a million steps, and statsmodels' M-step counts a move into the first row.
    loose = peer == FLOAT32_PEER or (peer, operation) == ("sm", "EM iteration")
    if not error < (0.05 if loose else 1e-6):
        raise AssertionError(f"{operation}: rhmm and {peer} differ by {error:.2g}")


def measure(workload, entrants):
    """Seconds by operation and then by library."""
    expected = answers(workload.calls) if entrants else {}
    seconds = {operation: {} for operation in OPERATIONS}
    for peer, operations in entrants.items():
        for operation, call in operations(workload).items():
            settle()
            first, answer = timed(call)
            check(peer, operation, expected[operation], answer)
            # A peer that is far behind cannot set the ratio, so it is not worth repeating.
            rivals = [t for name, t in seconds[operation].items() if name != FLOAT32_PEER]
            behind = first > max(3 * min(rivals, default=np.inf), 0.1)
            seconds[operation][peer] = first if behind else min(first, best_time(call, 0.5))
    for operation, ours in time_operations(workload.calls, 0.5).items():
        seconds[operation]["rhmm"] = ours
    return seconds


def fastest_peer(times, without=()):
    """The name of the fastest peer in one cell."""
    return min((name for name in times if name not in ("rhmm", *without)), key=times.get)


def ratio(times, without=()):
    """The fastest peer's time over rhmm's."""
    return times[fastest_peer(times, without)] / times["rhmm"]


def describe(times):
    ours = cell(1e3 * times["rhmm"])
    if len(times) == 1:
        return ours
    peer = fastest_peer(times)
    return f"{peer} {cell(1e3 * times[peer])} / {ours} = **{cell(ratio(times))}**"


def race(entrants, results):
    """Milliseconds: the fastest peer / rhmm = the ratio. The peers are dynamax in float32 (d32) and
    float64 (d64), hmmlearn (hl) and statsmodels (sm)."""

    def row(name):
        results[name] = measure(WORKLOADS[name], entrants)
        return {operation: describe(times) for operation, times in results[name].items()}

    for name in WORKLOADS:
        yield name, partial(row, name)


def summary(results):
    for operation in OPERATIONS:
        cells = {name: row[operation] for name, row in results.items()}
        worst, name = min((ratio(times, [FLOAT32_PEER]), name) for name, times in cells.items())
        yield {
            "Operation": operation,
            "Geometric mean": geometric_mean(map(ratio, cells.values())),
            "Worst against float64 peers": f"{cell(worst)} ({name})",
        }


if __name__ == "__main__":
    options = {
        "--rhmm-only": {"action": "store_true", "help": "leave out the peers"},
        "--json": {"type": Path, "metavar": "FILE", "help": "also write all the times here"},
    }
    args, results = arguments(__doc__, options), {}
    with Report(args) as report:
        report.table(race, {} if args.rhmm_only else peers(), results)
        if results and not args.rhmm_only:
            print_table(f"Ratios over {len(results)} workloads.", summary(results))
        if args.json:
            args.json.write_text(json.dumps({"hardware": hardware(), "seconds": results}, indent=1))
