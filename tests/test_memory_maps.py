"""Memory-mapped files are used where they lie."""

import tracemalloc

import numpy as np
import pytest

import rhmm
import zoo
from checks import assert_same_parameters, iterate


def mapped(values, path):
    np.save(path, values)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_list_of_maps_gives_the_bits_of_arrays(dtype, tmp_path):
    model, *data = zoo.several("lags_and_controls", (9000, 40, 700))
    arrays = [[values.astype(dtype) for values in sequences] for sequences in data]
    maps = [
        [mapped(values, tmp_path / f"{kind}_{b}.npy") for b, values in enumerate(sequences)]
        for kind, sequences in enumerate(arrays)
    ]
    assert rhmm.log_likelihood(model, *maps) == rhmm.log_likelihood(model, *arrays)
    assert_same_parameters(iterate(model, *maps).model, iterate(model, *arrays).model)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_array_the_size_of_the_file_is_made(dtype, tmp_path):
    model, obs, _ = zoo.one("gaussian_full", 2_000_000)
    obs = mapped(obs.astype(dtype), tmp_path / "obs.npy")
    rhmm.fit(obs[:200], num_states=2)  # Lazy imports must not count.
    # tracemalloc sees NumPy's allocations, where a conversion or a NaN mask would show.
    tracemalloc.start()
    try:
        at_truth = rhmm.log_likelihood(model, obs)
        fit = rhmm.fit(obs, num_states=2)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert fit.log_likelihood > at_truth - 1
    assert peak < obs.nbytes / 5
