"""Cutting long sequences and packing ragged ones into lanes never changes an answer."""

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy import sparse

import oracle
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, assert_same_parameters, iterate
from routes import each_kernel, shortcuts_of, using
from zoo import levels, noise

LONG = 30_000


def ring(size, advance):
    return (1 - advance) * np.eye(size) + advance * np.roll(np.eye(size), 1, axis=1)


def left_to_right(size, advance):
    trans = ring(size, advance)
    trans[-1] = np.eye(size)[-1]
    return trans


CHAINS = {
    "slow_mixing": lambda: levels([0, 0.05, 0.1], ring(3, 1e-4)),
    "never_mixing": lambda: levels([0, 0.01], np.eye(2)),
    "periodic": lambda: levels([0, 0.02, 0.04], ring(3, 1.0)),
    "left_to_right": lambda: levels(np.arange(6), left_to_right(6, 2e-4), np.eye(6)[0]),
    "sparse": lambda: levels(np.arange(9), sparse.csr_array(ring(9, 0.05))),
    "far_apart": lambda: levels([0, 60, 120], ring(3, 0.01)),
    "tiny_transitions": lambda: levels([0, 2], [[1, 1e-150], [1e-3, 1 - 1e-3]], [0, 1]),
}


@each_kernel
@pytest.mark.parametrize("name", CHAINS)
def test_chains_that_are_slow_to_forget(name, kernel):
    model = CHAINS[name]()
    with using(kernel):
        assert_inference_is_exact(model, [model.sample(LONG // 2, seed=1).obs])


@pytest.mark.parametrize("name", ["never_mixing", "periodic", "left_to_right"])
def test_a_chain_that_never_forgets_is_not_cut(name):
    model = CHAINS[name]()
    assert "StatesInLanes" in shortcuts_of(iterate, model, model.sample(LONG, seed=1).obs, times=1)


def test_a_left_to_right_chain_is_not_probed_in_any_order_of_its_states():
    model = CHAINS["left_to_right"]().permute([3, 0, 5, 1, 4, 2])
    obs = model.sample(LONG, seed=1).obs
    assert shortcuts_of(rhmm.forward_backward, model, obs) == {"StatesInLanes"}


@pytest.mark.parametrize("size", [3, 8, 11, 41])
def test_symbols_are_looked_up_with_states_in_the_lanes(size):
    logits = np.random.default_rng(size).normal(size=(size, 4))
    logits[::2, 0] = -np.inf
    model = rhmm.HMM(np.eye(size)[0], ring(size, 0.05), rhmm.CategoricalEmissions(logits))
    obs = [model.sample(n, seed=n).obs.astype(float) for n in (1501, 3, 70)]
    obs[2][5] = np.nan
    with using("states"):
        assert "RelativeDensities" in shortcuts_of(rhmm.viterbi, model, obs)
        assert_inference_is_exact(model, obs)


@pytest.mark.parametrize("start", [1 / 8, 1 / 4])
def test_a_long_gap_is_repaired_wherever_it_lies(start):
    model = levels([0, 2, 4], 0.997 * np.eye(3) + 0.001)
    obs = np.array(model.sample(200_000, seed=0).obs)
    obs[int(start * len(obs)) - 10 :][:5000] = np.nan
    assert shortcuts_of(rhmm.forward_backward, model, obs) == {"GuessedCuts", "RepairedCuts"}


@pytest.mark.parametrize("name", ["gaussian_arhmm", "lags_and_controls", "categorical", "poisson"])
def test_the_kernels_fit_alike(name):
    model, obs, controls = zoo.several(name, [9001, 1, 2, 700], gaps=True)
    with using("segments"):
        expected = iterate(model, obs, controls, times=2).model
    with using("states"):
        assert_same_parameters(iterate(model, obs, controls, times=2).model, expected, 1e-9)


@pytest.mark.parametrize("name", ["lags_and_controls", "logit", "recurrent"])
def test_lags_and_controls_reach_across_cuts(name):
    assert_inference_is_exact(*zoo.several(name, [LONG + 1], gaps=True))


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 40])
def test_any_number_of_states(size):
    rng = np.random.default_rng(size)
    trans = 0.7 * np.eye(size) + 0.3 * rng.dirichlet(np.ones(size), size)
    model = levels(rng.normal(0, 2, size), trans)
    lengths = [min(LONG // 2, 100_000 // size), *rng.integers(1, 40, 10)]
    assert_inference_is_exact(model, [model.sample(int(n), seed=rng).obs for n in lengths])


def test_long_and_short_sequences_together():
    lengths = [3, 12_001, 1, 1, 4097, 255, 256, 257, 2, *range(5, 45)]
    assert_inference_is_exact(*zoo.several("gaussian_arhmm", lengths))


def test_a_long_gap_and_a_wild_row():
    model = levels([0, 2], ring(2, 1e-4))
    obs = np.array(model.sample(LONG, seed=2).obs)
    obs[4000:19_000], obs[25_000] = np.nan, 500
    assert_inference_is_exact(model, [obs])


def test_impossible_row_deep_in_a_sequence_is_located():
    model = zoo.hmm(rhmm.PrecomputedEmissions(2))
    obs = noise(LONG, 2)
    obs[[21_234, 29_000]] = -np.inf
    with pytest.raises(rhmm.ImpossibleDataError, match=r"21,?234"):
        rhmm.forward_backward(model, obs)


@pytest.mark.parametrize("name", ["slow_mixing", "left_to_right"])
def test_an_em_iteration_counts_every_row_once(name):
    model = CHAINS[name]()
    obs = model.sample(LONG, seed=1).obs
    answer = oracle.by_recursion(oracle.chain_of(model, obs))
    fitted = iterate(model, obs, times=1).model
    assert_close(fitted.trans, oracle.normalized(answer.pairwise.sum(axis=0)), 1e-8)
    assert_close(fitted.emissions.biases, oracle.normalized(answer.smoothed.T) @ obs, 1e-8)


def test_near_identical_states_that_almost_never_switch():
    model = levels([0, 0.01], ring(2, 1e-6))
    obs = 0.01 * (np.arange(300_000) > 140_000) + noise(300_000)
    uncut = GaussianHMM(2, implementation="scaling")
    uncut.startprob_, uncut.transmat_ = zoo.EVEN, ring(2, 1e-6)
    uncut.means_, uncut.covars_ = np.array([[0], [0.01]]), np.ones((2, 1))
    log_likelihood, smoothed = uncut.score_samples(obs[:, None])

    assert_close(rhmm.log_likelihood(model, obs), log_likelihood, 1e-11)
    assert_close(rhmm.forward_backward(model, obs).smoothed_probs, smoothed, 1e-8)
    assert_close(rhmm.viterbi(model, obs).log_probabilities[0], uncut.decode(obs[:, None])[0])
