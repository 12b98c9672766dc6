"""Nanoseconds a row as each size varies, odd sizes included, to show up dips."""

from dataclasses import replace
from functools import partial

from .harness import main
from .workloads import Workload, time_operations


def cost(workload):
    # The copy takes its cached data with it when the row is done.
    calls = replace(workload).calls
    seconds = time_operations(calls, budget=0.05, iterations=3)
    return {name: 1e9 * value / workload.rows for name, value in seconds.items()}


def states():
    """Nanoseconds a row, by the number of states, with one output."""
    for k in (2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 24, 31, 32, 33, 50, 64, 65, 127, 256, 512):
        yield f"K={k}", partial(cost, Workload(k, 1, 32, min(8000, 200_000 // k), spread=k / 4))


def outputs():
    """Nanoseconds a row, by the number of outputs, with 8 states."""
    for kind in ("full", "diag"):
        for d in (1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 32, 33, 64):
            yield f"{kind} D={d}", partial(cost, Workload(8, d, 32, 2000, kind))


def lags():
    """Nanoseconds a row, by the number of lags, with 5 states."""
    for d in (1, 3):
        for count in range(11):
            yield f"D={d} L={count}", partial(cost, Workload(5, d, 32, 4000, lags=count))


def lengths():
    """Nanoseconds a row, by sequences x length, with 4 states and 2 outputs."""
    sizes = (5, 17, 100, 333, 1000, 4097, 10_000, 33_333, 100_000, 1_000_000, 10_000_000)
    shapes = [(1, length) for length in sizes]
    shapes += [(1_000_000 // length, length) for length in sizes[:-2]]
    shapes += [(sequences, 10_000) for sequences in (2, 3, 7, 9, 17)]
    for sequences, length in shapes:
        yield f"{sequences} x {length}", partial(cost, Workload(4, 2, sequences, length))


if __name__ == "__main__":
    main(__doc__, states, outputs, lags, lengths)
