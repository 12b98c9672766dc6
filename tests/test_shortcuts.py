"""Each shortcut that the core takes for speed gives the answer of the plain algorithm."""

import numpy as np
import pytest

import oracle
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact
from oracle import normalized
from routes import assert_promised_precision, each_kernel, shortcuts_of, using


def decayed_chain(rng, size):
    """Like a long fit's: most transitions are zero or far below 1e-100."""
    logs = rng.choice([0, -8, -120, -300, -600, -np.inf], (size, size)) * rng.uniform(0.5, 1)
    return normalized(np.exp(logs) + 5 * np.eye(size))


@pytest.mark.parametrize("seed", range(24))
def test_decayed_chains_on_data_that_takes_their_unlikely_transitions(seed):
    rng = np.random.default_rng(seed)
    size, length = rng.choice([2, 3, 6]), rng.choice([150, 1500, 6000])
    means = rng.choice([0.5, 4, 30]) * np.arange(size)
    model = zoo.levels(means, decayed_chain(rng, size))
    source = model if seed % 3 == 0 else zoo.levels(means, 0.995 * np.eye(size) + 0.005 / size)
    obs = source.sample(int(length), seed=seed).obs
    obs[rng.integers(length, size=seed % 2 * 3)] += 40
    with using(["segments", "states"][seed // 6 % 2]):
        assert_inference_is_exact(model, [obs])
        assert_promised_precision(model, [obs[:1500]])


@each_kernel
@pytest.mark.parametrize("is_likely", [True, False])
def test_extended_range_takes_over_only_when_a_lost_state_returns(kernel, is_likely):
    model = zoo.levels([0, 8, 16], [[0.98, 0.02, 0], [0, 0.98, 0.02], [0, 0, 1]], [1, 0, 0])
    means = np.repeat([0, 8, 16] if is_likely else [0, 16, 0], [30, 30, 140])
    obs = [means + zoo.noise(200, seed=seed) for seed in range(5)]
    plain = {"segments": {"UnderflowBound"}, "states": {"StatesInLanes"}}[kernel]
    extended = {"ExtendedRange"} | plain - {"UnderflowBound"}
    with using(kernel):
        assert shortcuts_of(rhmm.forward_backward, model, obs) == (plain if is_likely else extended)
        assert_promised_precision(model, obs)


@pytest.mark.parametrize("size", [9, 40])
@pytest.mark.parametrize("lead", [200, 280, 295, 340, 800])
def test_a_likelihood_leaves_plain_weights_only_if_their_floor_shows(size, lead):
    """State 0 falls behind by `lead`, and wins in the end. The raised floor lies near -286."""
    model = zoo.levels(np.arange(size), np.eye(size))
    obs = np.repeat([2.5, -1.5], [lead // 3, 20 * lead])
    behind = -0.5 * ((obs - np.arange(size)[:, None]) ** 2).cumsum(axis=1)
    with using("states"):
        taken = shortcuts_of(rhmm.log_likelihood, model, obs)
        found = rhmm.log_likelihood(model, obs)
    exact = np.logaddexp.reduce(behind[:, -1]) - np.log(size) - len(obs) * np.log(2 * np.pi) / 2
    assert_close(found, exact, 1e-13)
    if lead not in (280, 295):
        assert ("ExtendedRange" in taken) == (lead > 286)


def test_counts_that_skip_unlikely_visits_keep_each_row_and_gradient():
    """Some states are far from all the data, so that their rows rest on tiny weights."""
    rng, size = np.random.default_rng(0), 70
    trans = normalized(10 ** rng.uniform(-9, 0, (size, size)))
    model = zoo.levels(2.5 * np.arange(size), trans)
    obs = [2.5 * rng.integers(size - 5, size=n) + rng.normal(size=n) for n in (90, 61, 40)]
    with using("segments"):
        assert "PrunedCounts" in shortcuts_of(rhmm.expected_statistics, model, obs)
        counts = rhmm.forward_backward(model, obs, transitions="counts").transition_counts
    chains = (oracle.chain_of(model, rows) for rows in obs)
    exact = sum(oracle.by_recursion(chain).pairwise.sum(axis=0) for chain in chains)
    visits = exact.sum(axis=1, keepdims=True)
    assert visits.min() < 1e-15
    np.testing.assert_allclose(counts / trans / visits, exact / trans / visits, 1e-8, 1e-12)


@pytest.mark.parametrize("decayed", [False, True])
@pytest.mark.parametrize(("size", "lengths"), [(45, [60]), (45, [900, 300, 40]), (77, [50] * 9)])
def test_many_states_of_which_few_are_likely(decayed, size, lengths):
    rng = np.random.default_rng(0)
    trans = decayed_chain(rng, size) if decayed else normalized(rng.uniform(0.1, 1, (size, size)))
    model = zoo.levels(rng.permutation(size) * 2.5, trans)
    obs = [model.sample(n, seed=rng).obs for n in lengths]
    with using("segments"):
        taken = shortcuts_of(rhmm.expected_statistics, model, obs)
        assert_inference_is_exact(model, obs)
        assert_promised_precision(model, obs[-1:])
    # A decayed chain skips only weights of zero, which are too few among 45 states.
    if not decayed or (size >= 60 and "ExtendedRange" not in taken):
        assert "PrunedProduct" in taken
        assert ("PrunedCounts" in taken) == (size >= 60)


@pytest.mark.parametrize("size", range(1, 15))
def test_every_size_of_tile(size):
    """`size` states, and a full covariance of as many outputs."""
    model = rhmm.GaussianARHMM(size, size, 1, seed=size)
    assert_inference_is_exact(model, [model.sample(n, seed=n).obs for n in range(33, 42)])


@pytest.mark.parametrize("decayed", [False, True])
@pytest.mark.parametrize(("size", "symbols"), [(3, 5), (8, 20), (11, 400)])
def test_symbols_that_are_looked_up_and_counted(decayed, size, symbols):
    rng = np.random.default_rng(size)
    trans = decayed_chain(rng, size) if decayed else normalized(rng.uniform(0.1, 1, (size, size)))
    probs = normalized(rng.random((size, symbols)) * (rng.random((size, symbols)) < 0.8))
    model = rhmm.HMM(np.full(size, 1 / size), trans, rhmm.CategoricalEmissions.from_probs(probs))
    obs = [model.sample(n, seed=n).obs.astype(float) for n in range(130, 300, 10)]
    obs[0][77] = np.nan
    if not decayed:
        assert "RelativeDensities" in shortcuts_of(rhmm.log_likelihood, model, obs)
    assert_inference_is_exact(model, obs)

    posterior = np.concatenate(rhmm.forward_backward(model, obs).smoothed_probs)
    counts = posterior.T @ (np.concatenate(obs).reshape(-1, 1) == np.arange(symbols))
    fitted = rhmm.maximize(model, rhmm.expected_statistics(model, obs)).emissions
    assert_close(np.exp(fitted.biases), normalized(counts))


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize(("noise", "gap"), [(1, 1), (1, 40), (1e-4, 1)])
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("width", "num_controls"), [(3, 6), (1, 2), (9, 14)])
def test_a_wide_m_step_is_weighted_least_squares(offset, noise, gap, diagonal, width, num_controls):
    """The cases take residuals from moments or row by row, and gather rows or not."""
    rng, size = np.random.default_rng(1), 5
    covariances = noise**2 * np.array([np.ones(width) if diagonal else np.eye(width)] * size)
    weights = rng.normal(size=(size, width, num_controls))
    biases = offset + gap * rng.normal(size=(size, width))
    emissions = rhmm.GaussianEmissions(biases, covariances, control_weights=weights)
    model = rhmm.HMM(np.full(size, 0.2), 0.8 * np.eye(size) + 0.04, emissions)
    controls = rng.normal(size=(16, 300, num_controls))
    obs = model.sample(controls=controls, seed=0).obs
    fitted = rhmm.maximize(model, rhmm.expected_statistics(model, obs, controls)).emissions
    taken = shortcuts_of(rhmm.expected_statistics, model, obs, controls)
    if noise < 1 or gap * width > 100:
        assert "OutputMoments" not in taken
        assert "GatheredRows" in taken or width == 1
    elif width < 9:
        assert "OutputMoments" in taken

    posterior = rhmm.forward_backward(model, obs, controls).smoothed_probs.reshape(-1, size)
    design = np.column_stack([controls.reshape(-1, num_controls), np.ones(16 * 300)])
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


def test_known_states_bind_symbols_that_are_looked_up():
    rng = np.random.default_rng(0)
    probs, trans = (normalized(rng.uniform(0.1, 1, shape)) for shape in [(3, 5), (3, 3)])
    model = rhmm.HMM(np.full(3, 1 / 3), trans, rhmm.CategoricalEmissions.from_probs(probs))
    states, obs = model.sample(3000, seed=0)
    taken = shortcuts_of(rhmm.baum_welch, model, obs, known_states=states, max_iterations=0)
    assert "RelativeDensities" not in taken
    pinned = rhmm.baum_welch(model, obs, known_states=states, max_iterations=0)
    expected = oracle.path_log_probability(oracle.chain_of(model, obs), states)
    assert_close(pinned.log_likelihood, expected, 1e-11)
