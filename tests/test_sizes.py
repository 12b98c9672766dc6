"""Large models cost by what they hold, and what cannot fit is refused."""

import io
import zipfile

import numpy as np
import pytest
from scipy import sparse

import rhmm
import zoo


def test_a_large_sparse_chain_costs_by_its_non_zeros():
    size = 40_000
    ring = 0.75 * sparse.eye(size) + 0.25 * (sparse.eye(size, k=1) + sparse.eye(size, k=1 - size))
    model, obs = zoo.levels(np.arange(size), sparse.csr_array(ring)), np.arange(5.0)

    counts = rhmm.forward_backward(model, obs, transitions="counts").transition_counts

    assert sparse.issparse(counts) and counts.sum() == pytest.approx(4)
    np.testing.assert_allclose(rhmm.expected_durations(model), 4)
    np.testing.assert_allclose(np.diff(rhmm.forecast(model, obs, steps=3).mean), 0.25)
    with pytest.raises(ValueError, match="limited to 2048 states"):
        rhmm.stationary_distribution(model)


def test_results_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(MemoryError):
        rhmm.sample_posterior(zoo.levels([0, 1]), [0.0, 1.0], num_samples=10**13)
    with pytest.raises(MemoryError):
        zoo.levels([0, 1]).sample(10**15)


def test_logit_transitions_between_a_thousand_states_are_refused():
    with pytest.raises(ValueError, match="too large to fit"):
        rhmm.fit(zoo.noise(2000), zoo.noise(2000, seed=1), num_states=1000, transition_columns=[0])


@pytest.mark.parametrize("shape", [(10**13,), (2**62, 4)])
def test_a_file_that_claims_a_huge_array_is_damaged(tmp_path, shape):
    rhmm.save(zoo.levels([0, 1]), tmp_path / "sound")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    with (
        zipfile.ZipFile(tmp_path / "sound") as sound,
        zipfile.ZipFile(tmp_path / "bad", "w") as bad,
    ):
        for name in sound.namelist():
            bad.writestr(name, header.getvalue() if name == "0.npy" else sound.read(name))

    with pytest.raises(ValueError, match="damaged"):
        rhmm.load(tmp_path / "bad")
