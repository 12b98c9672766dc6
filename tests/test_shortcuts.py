"""Each shortcut that the core takes for speed gives the answer of the plain algorithm."""

import numpy as np
import pytest

import oracle
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact
from oracle import normalized


def decayed_chain(rng, size):
    """Like a long fit's: most moves are zero or far below 1e-100."""
    logs = rng.choice([0, -8, -120, -300, -600, -np.inf], (size, size)) * rng.uniform(0.5, 1)
    return normalized(np.exp(logs) + 5 * np.eye(size))


@pytest.mark.parametrize("seed", range(24))
def test_decayed_chains_on_data_that_takes_their_unlikely_moves(seed):
    rng = np.random.default_rng(seed)
    size, length = rng.choice([2, 3, 6]), rng.choice([150, 1500, 6000])
    means = rng.choice([0.5, 4, 30]) * np.arange(size)
    model = zoo.levels(means, decayed_chain(rng, size))
    source = model if seed % 3 == 0 else zoo.levels(means, 0.995 * np.eye(size) + 0.005 / size)
    obs = source.sample(int(length), seed=seed).obs
    obs[rng.integers(length, size=seed % 2 * 3)] += 40
    assert_inference_is_exact(model, [obs])


@pytest.mark.parametrize("decayed", [False, True])
@pytest.mark.parametrize("lengths", [[60], [900, 300, 40]])
def test_many_states_of_which_few_are_likely(decayed, lengths):
    rng = np.random.default_rng(0)
    trans = decayed_chain(rng, 45) if decayed else normalized(rng.uniform(0.1, 1, (45, 45)))
    model = zoo.levels(rng.permutation(45) * 2.5, trans)
    assert_inference_is_exact(model, [model.sample(n, seed=n).obs for n in lengths])


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize(("noise", "gap"), [(1, 1), (1, 40), (1e-4, 1)])
@pytest.mark.parametrize("diagonal", [False, True])
def test_a_wide_m_step_is_weighted_least_squares(offset, noise, gap, diagonal):
    """The cases take residuals from moments or row by row, and gather rows or not."""
    rng, size, width = np.random.default_rng(1), 5, 3
    covariances = noise**2 * (np.ones((size, 3)) if diagonal else np.tile(np.eye(3), (size, 1, 1)))
    weights = rng.normal(size=(size, width, 6))
    biases = offset + gap * rng.normal(size=(size, width))
    emissions = rhmm.GaussianEmissions(biases, covariances, control_weights=weights)
    model = rhmm.HMM(np.full(size, 0.2), 0.8 * np.eye(size) + 0.04, emissions)
    controls = rng.normal(size=(16, 300, 6))
    obs = model.sample(controls=controls, seed=0).obs
    fitted = rhmm.maximize(model, rhmm.expected_statistics(model, obs, controls)).emissions

    posterior = rhmm.forward_backward(model, obs, controls).smoothed_probs.reshape(-1, size)
    design = np.column_stack([controls.reshape(-1, 6), np.ones(16 * 300)])
    for state, root in enumerate(np.sqrt(posterior.T)[..., None]):
        targets = root * (oracle.as_rows(obs.reshape(-1, width)) - biases[state])
        solution = np.linalg.lstsq(root * design, targets, rcond=None)[0]
        residuals = (targets - root * design @ solution) / noise
        covariance = residuals.T @ residuals / np.sum(root**2)
        # The rows themselves are rounded at the size of the offset.
        tolerance = 1e-10 + 1e-15 * offset / noise
        assert_close(fitted.control_weights[state], solution[:-1].T, tolerance)
        expected = np.diag(covariance) if diagonal else covariance
        assert_close(fitted.covariances[state] / noise**2, expected, tolerance)
