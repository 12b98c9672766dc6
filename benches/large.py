"""A memory map under a heap limit, and a Dask cluster on loopback, against data in memory."""

import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import rhmm

from .harness import Skip, in_fresh_process, main, timed
from .workloads import WORKLOADS, Workload, em

HEAP_LIMIT = 256 * 2**20


def draw(seed, model, length):
    return model.sample(length, seed=seed).obs


def fit_file(path, states, mapped):
    """The seconds and log-likelihood of a fit, either in memory or mapped under the limit."""
    if mapped:
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (HEAP_LIMIT, HEAP_LIMIT))
    obs = np.load(path, mmap_mode="r" if mapped else None)
    seconds, result = timed(partial(rhmm.fit, obs, num_states=states, progress=False))
    return seconds, result.log_likelihood


def memory_map():
    """`rhmm.fit` on a file in the page cache, with the heap limited to 256 MiB."""

    def measure(dtype):
        if sys.platform != "linux":
            raise Skip("only Linux counts the whole heap against RLIMIT_DATA")
        model, length = Workload(4, 8, 1, 1).model, 100_000
        shape = (4 * HEAP_LIMIT // (length * 8 * np.dtype(dtype).itemsize) + 1, length, 8)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "obs.npy"
            file = np.lib.format.open_memmap(path, "w+", dtype, shape)
            for seed in range(len(file)):
                file[seed] = draw(seed, model, length)
            file.flush()
            (loaded, expected), (mapped, score) = (
                in_fresh_process(fit_file, path, model.num_states, flag) for flag in (False, True)
            )
        np.testing.assert_allclose(score, expected, rtol=1e-9)
        return {
            "File over heap": file.nbytes / HEAP_LIMIT,
            "In memory, s": loaded,
            "Mapped, s": mapped,
            "Relative speed": loaded / mapped,
        }

    for dtype in ("float64", "float32"):
        yield dtype, partial(measure, dtype)


def loopback_bytes():
    import psutil

    counters = psutil.net_io_counters(pernic=True)
    return sum(counters[name].bytes_sent for name in ("lo", "lo0") if name in counters)


def on_cluster(model, sequences, length, partitions, iterations):
    """Seconds and loopback bytes for an iteration on two workers, and the last log-likelihood."""
    import dask.bag
    from distributed import Client, LocalCluster, wait

    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    with (
        LocalCluster(**workers, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
    ):
        seeds = dask.bag.from_sequence(range(sequences), npartitions=partitions)
        bag = seeds.map(partial(draw, model=model, length=length)).persist()
        wait(bag)
        before = loopback_bytes()
        seconds, result = timed(partial(em, model, bag, iterations=iterations))
        traffic = loopback_bytes() - before
    return seconds / iterations, traffic / iterations, result.log_likelihood


def cluster():
    """An EM iteration shaped like gauss-full: two one-thread Dask workers against two threads.
    With few rows, the difference is the cost of scheduling. Traffic is all of loopback's."""

    def measure(sequences, length, partitions, iterations):
        model = WORKLOADS["gauss-full"].model
        spread, traffic, score = on_cluster(model, sequences, length, partitions, iterations)
        obs = [draw(seed, model, length) for seed in range(sequences)]
        rhmm.set_num_threads(2)
        seconds, result = timed(partial(em, model, obs, iterations=iterations))
        np.testing.assert_allclose(score, result.log_likelihood, rtol=1e-9)
        return {
            "In process, ms": 1e3 * seconds / iterations,
            "Dask, ms": 1e3 * spread,
            "Relative speed": seconds / iterations / spread,
            "Traffic, kB": traffic / 1e3,
            "Model, kB": len(pickle.dumps(model)) / 1e3,
            "Statistics, kB": len(pickle.dumps(rhmm.expected_statistics(model, obs[0]))) / 1e3,
        }

    yield "20 million rows, 8 partitions", partial(measure, 2000, 10_000, 8, 10)
    for partitions in (2, 100):
        yield f"10,000 rows, {partitions} partitions", partial(measure, 100, 100, partitions, 20)


if __name__ == "__main__":
    main(__doc__, memory_map, cluster)
