"""Awkward inputs against usual ones, and what threads, sparsity and vector levels are worth."""

import compileall
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import rhmm
from rhmm import _core

from .families import PythonRegression
from .harness import Skip, in_fresh_process, main, timed
from .layouts import CONTAINERS, arrange
from .workloads import (
    EM_ITERATIONS,
    WORKLOADS,
    Workload,
    em,
    operations,
    time_iteration,
    time_operations,
)

USUAL = Workload(8, 4, 100, 10_000)
quick_times = partial(time_operations, budget=0.1, iterations=3)


def ratios(numerators, denominators):
    return {name: numerators[name] / denominators[name] for name in numerators}


def band(states, width):
    """A ring in which each state stays, or passes to one of the next `width - 1`."""
    others = sum(np.roll(np.eye(states), step, axis=1) for step in range(1, width))
    return 0.9 * np.eye(states) + 0.1 * others / (width - 1)


def decayed_transitions():
    base = Workload(20, 4, 20, 5000, spread=3).model
    truth = rhmm.HMM(base.init, (1 - 20e-9) * band(20, 4) + 1e-9, base.emissions)
    obs = truth.sample(5000, num_samples=20, seed=0).obs
    late = em(truth, obs, iterations=199).model
    assert np.mean(late.trans < 1e-100) > 0.25, "too few transitions decayed"
    return ratios(*(quick_times(operations(model, obs), iterations=1) for model in (late, truth)))


def left_to_right():
    return ratios(quick_times(replace(USUAL, chain="left-right").calls), quick_times(USUAL.calls))


def missing_cells(workload, share, dead=()):
    obs = np.where(
        np.random.default_rng(0).random(workload.obs.shape) < share, np.nan, workload.obs
    )
    obs[..., list(dead)] = np.nan
    return ratios(quick_times(operations(workload.model, obs)), quick_times(workload.calls))


def ring_in_one():
    ring = WORKLOADS["ring"]
    pieces = operations(ring.model, ring.obs.reshape(100, -1, 1))
    return ratios(quick_times(ring.calls), quick_times(pieces))


def gap_at_an_eighth():
    workload = Workload(4, 1, 1, 1_000_000)

    def with_gap(share):
        obs = workload.obs[0].copy()
        obs[int(share * len(obs)) :][:5000] = np.nan
        return quick_times(operations(workload.model, obs))

    return ratios(with_gap(1 / 8), with_gap(1 / 4))


def logit_states():
    def for_each_entry(states):
        base, rng = Workload(states, 1, 20, 1000, spread=states / 4).model, np.random.default_rng(0)
        weights = 0.3 * rng.standard_normal((states, states, 2))
        trans = rhmm.LogitTransitions(np.log(base.trans), control_weights=weights)
        model, controls = rhmm.HMM(base.init, trans, base.emissions), rng.normal(size=(20, 1000, 2))
        obs = model.sample(controls=controls, seed=0).obs
        times = quick_times(operations(model, obs, controls))
        return {name: seconds / states**2 for name, seconds in times.items()}

    return ratios(for_each_entry(32), for_each_entry(4))


def pairs():
    """The cost of a step of the awkward case over that of the usual one. At most 4 is allowed."""

    def changed(change):
        rows = USUAL.obs.reshape(USUAL.rows, -1)
        obs, keywords = change(rows)
        usual = quick_times(USUAL.calls)
        return ratios(quick_times(operations(USUAL.model, obs, **keywords)), usual)

    def cut(lengths, rows):
        return rows, {"seq_ends": np.cumsum(lengths)}

    def shifted(share, shift, rows):
        hit = np.random.default_rng(0).random((len(rows), 1)) < share
        return arrange("batch", np.where(hit, rows + shift, rows), USUAL.sequences)

    yield "iteration 200 of 20 states", decayed_transitions
    yield "left-to-right", left_to_right
    changes = {
        "200,000 sequences of 5": partial(cut, [5] * 200_000),
        "one of 500,000 among 5,000 of 100": partial(cut, [100] * 2500 + [500_000] + [100] * 2500),
        "1% outliers": partial(shifted, 0.01, 50),
        "10% missing rows": partial(shifted, 0.1, np.nan),
    }
    for layout in (*CONTAINERS, "list"):
        changes[layout] = partial(arrange, layout, sequences=USUAL.sequences)
    for name, change in changes.items():
        yield name, partial(changed, change)
    yield "10 outputs, 5% of cells missing", partial(missing_cells, Workload(8, 10, 20, 5000), 0.05)
    yield "60 outputs, 1% of cells missing", partial(missing_cells, WORKLOADS["channels"], 0.01)
    yield "60 outputs, one dead", partial(missing_cells, WORKLOADS["channels"], 0, [7])
    yield "ring as one sequence", ring_in_one
    yield "a gap at one eighth", gap_at_an_eighth
    yield "logit with 32 states", logit_states


def threads():
    """The speed of two threads over that of one."""

    def measure(workload):
        before, times = rhmm.get_num_threads(), []
        try:
            for count in (1, 2):
                rhmm.set_num_threads(count)
                times.append(quick_times(workload.calls))
        finally:
            rhmm.set_num_threads(before)
        return ratios(*times)

    for name, workload in WORKLOADS.items():
        if name != "tiny":
            yield name, partial(measure, workload)


def sparsity():
    """The speed of 1,000 states with 3 non-zeros a row over that of the same with no zeros."""
    trans = band(1000, 3)

    def measure(sequences, length, form):
        base = Workload(1000, 1, 1, 1, spread=64).model
        sparse, dense = (
            rhmm.HMM(base.init, matrix, base.emissions)
            for matrix in (form(trans), 0.99 * trans + 0.01 / 1000)
        )
        obs = sparse.sample(length, num_samples=sequences, seed=0).obs
        return ratios(*(quick_times(operations(model, obs)) for model in (dense, sparse)))

    yield "32 x 200, SciPy sparse", partial(measure, 32, 200, csr_array)
    for sequences, length in ((32, 200), (8, 250), (1, 4000)):
        yield f"{sequences} x {length:,}, with zeros", partial(measure, sequences, length, np.array)


def python_emissions():
    """Milliseconds for an EM iteration with vectorised Python emissions."""
    workload = WORKLOADS["regression"]

    def once():
        model, PythonRegression.hook_seconds = PythonRegression.like(workload.model), 0.0
        total = timed(partial(em, model, workload.obs, workload.inputs))[0]
        return total - PythonRegression.hook_seconds, PythonRegression.hook_seconds

    def measure():
        overhead, hooks = 1e3 * np.array(min(once() for _ in range(5))) / EM_ITERATIONS
        return {"In the user's code": hooks, "Beyond it": overhead}

    yield "regression", measure


def peak_megabytes(function, workload):
    """How far one call lifts the peak resident memory, in a process that has done nothing else."""
    status = Path("/proc/self/status")
    if not status.exists():
        raise Skip("needs Linux")

    def kilobytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", status.read_text())[1])

    model, shape = workload.model, (workload.sequences, workload.length, 1)
    obs = np.random.default_rng(0).standard_normal(shape)
    if workload.chain == "left-right":
        for stretch, level in zip(
            np.split(obs, workload.states, 1), model.emissions.biases, strict=True
        ):
            stretch += level
    before = kilobytes("VmRSS")
    function(model, obs)
    return (kilobytes("VmHWM") - before) * 1024 / 1e6


def memory():
    """Megabytes beyond the data."""
    functions = {"baum_welch": partial(em, iterations=1), "log_likelihood": rhmm.log_likelihood}

    def measure(workload):
        used = {
            name: in_fresh_process(peak_megabytes, f, workload) for name, f in functions.items()
        }
        return {**used, "Allowed": 100 + 16 * workload.sequences / 1e6}

    for sequences in (1, 5000, 5_000_000):
        workload = Workload(8, 1, sequences, 50_000_000 // sequences)
        yield f"8 states, {sequences:,} x {workload.length:,}", partial(measure, workload)
    change_points = Workload(200, 1, 1, 20_000_000, "diag", chain="left-right")
    yield "200 states left to right, 1 x 20,000,000", partial(measure, change_points)


def startup():
    """Milliseconds to import, once NumPy is loaded."""
    code = (
        "import numpy, time; start = time.perf_counter(); "
        "import rhmm; print(1e3 * (time.perf_counter() - start))"
    )

    def once():
        compileall.compile_dir(Path(rhmm.__file__).parent, quiet=1)  # as an installer does
        return float(subprocess.check_output([sys.executable, "-c", code]))

    yield "import rhmm", lambda: {"Best of 7": min(once() for _ in range(7))}


def vector_levels():
    """Milliseconds for an EM iteration at each vector level, and the ratio to the fastest."""

    def measure(workload):
        times = {}
        for level in _core.vector_levels():
            _core.set_vector_level(level)
            times[level] = 1e3 * time_iteration(workload.calls, 0.1, iterations=3)
        return {level: f"{t:.3g} ({t / min(times.values()):.1f})" for level, t in times.items()}

    for name, workload in WORKLOADS.items():
        yield name, partial(measure, workload)


if __name__ == "__main__":
    # vector_levels comes last because it leaves the level changed.
    main(__doc__, pairs, threads, sparsity, python_emissions, memory, startup, vector_levels)
