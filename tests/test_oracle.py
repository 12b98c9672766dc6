"""The two references agree with each other and with hmmlearn, so they can judge the library."""

from types import SimpleNamespace

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from numpy.testing import assert_allclose

import oracle


@pytest.mark.parametrize("seed", range(40))
def test_recursion_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    steps, states = rng.integers(1, 6), rng.integers(1, 4)

    def log_laws(*shape):
        weights = rng.choice([0, 1e-200, 0.3, 1], (*shape, states))
        weights[..., rng.integers(states)] = 1
        return oracle.log(oracle.normalized(weights))

    log_obs = rng.choice([-np.inf, -5000, -3, -1, 0, 700], (steps, states))
    chain = oracle.Chain(log_laws(), log_laws(steps, states), log_obs)
    for left, right in zip(oracle.by_recursion(chain), oracle.by_enumeration(chain), strict=True):
        assert (left is None) == (right is None)
        if left is not None:
            assert_allclose(left, right, atol=1e-10, equal_nan=False)


def test_recursion_equals_hmmlearn():
    rng = np.random.default_rng(0)
    peer = GaussianHMM(3, covariance_type="full")
    peer.startprob_, peer.transmat_ = rng.dirichlet([1, 1, 1]), rng.dirichlet([1, 1, 1], 3)
    roots = rng.normal(size=(3, 2, 4))
    peer.means_, peer.covars_ = rng.normal(size=(3, 2)), roots @ roots.transpose(0, 2, 1)
    obs, _ = peer.sample(300, random_state=0)
    emissions = SimpleNamespace(kind="Gaussian", biases=peer.means_, covariances=peer.covars_)
    model = SimpleNamespace(init=peer.startprob_, trans=peer.transmat_, emissions=emissions)

    answer = oracle.by_recursion(oracle.chain_of(model, obs))

    assert_allclose(answer.log_likelihood, peer.score(obs), rtol=1e-12)
    assert_allclose(answer.best_log_probability, peer.decode(obs)[0], rtol=1e-12)
    assert_allclose(answer.smoothed, peer.predict_proba(obs), atol=1e-10)
