"""Timing, the command line and Markdown tables, for all the benchmarks.

A *section* is a generator of `(name, measure)` pairs, and its docstring heads a table. `measure()`
does the work and returns the row as a dict, so a row that the filter drops costs nothing.
"""

import argparse
import inspect
import multiprocessing
import os
import platform
import re
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


class Skip(Exception):
    """A row cannot be measured on this machine."""


def settle():
    """Wait up to a second for the threads of JAX or BLAS to stop spinning."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def timed(call):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call, budget=0.3):
    """The seconds of the fastest of the calls that fit in `budget`, or of one or two slow ones."""
    settle()
    deadline = time.perf_counter() + budget
    best = timed(call)[0]
    if best < 10 * budget:  # a first call may import or allocate what later ones reuse
        best = min(best, timed(call)[0])
    while time.perf_counter() < deadline:
        best = min(best, timed(call)[0])
    return best


def versus(ours, theirs):
    """The usual columns of a comparison, from two times in seconds."""
    return {"rhmm, ms": 1e3 * ours, "Peer, ms": 1e3 * theirs, "Ratio": theirs / ours}


def in_fresh_process(function, *args):
    """Call `function` in a new interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def hardware():
    """One line that describes this machine."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def cell(value):
    """A value as table text, with three significant digits for floats."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "-" if value is None else str(value)


def print_table(title, rows):
    """Print dicts as a Markdown table while they arrive, and return them."""
    printed = []
    for row in rows:
        if not printed:
            print(f"\n{title}\n\n| {' | '.join(row)} |\n|---|{'--:|' * (len(row) - 1)}")
        print(f"| {' | '.join(map(cell, row.values()))} |", flush=True)
        printed.append(row)
    return printed


def arguments(description, options=None):
    """Parse the command line. `options` maps further flags to keywords of `add_argument`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("filters", nargs="*", help="regular expressions to find in 'section/row'")
    for flag, keywords in (options or {}).items():
        parser.add_argument(flag, **keywords)
    return parser.parse_args()


class Report:
    """Prints the rows that pass the filters. If any row fails, so does the process."""

    def __init__(self, args):
        self.filters = args.filters or [""]
        self.failures = []
        self.matched = False

    def __enter__(self):
        warnings.simplefilter("ignore")
        print(hardware())
        return self

    def __exit__(self, error_type, *_):
        if error_type is None and self.failures:
            sys.exit(f"Failed: {', '.join(self.failures)}")
        if error_type is None and not self.matched:
            sys.exit(f"No row matches {self.filters}")

    def table(self, section, *args):
        """Measure and print one section, and return its rows."""
        return print_table(inspect.getdoc(section), self._rows(section, args))

    def _rows(self, section, args):
        for name, measure in section(*args):
            path = f"{section.__name__}/{name}"
            if not any(re.search(pattern, path) for pattern in self.filters):
                continue
            self.matched = True
            try:
                yield {"Case": name, **measure()}
            except Skip as reason:
                print(f"Skipped {path}: {reason}", file=sys.stderr)
            except Exception:
                traceback.print_exc()
                self.failures.append(path)


def main(description, *sections):
    """Run a benchmark that has no options of its own."""
    with Report(arguments(description)) as report:
        for section in sections:
            report.table(section)
