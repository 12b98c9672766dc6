"""Choosing the numbers of states and lags."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhmm
import zoo
from checks import assert_close


@pytest.fixture(scope="module")
def obs():
    emissions = rhmm.GaussianEmissions([-1.5, 1.5], [1, 1], lag_weights=[[0.6], [-0.4]])
    return zoo.hmm(emissions, zoo.STICKY).sample(1000, seed=0).obs


def test_bic_finds_the_true_size_with_all_candidates_on_the_same_rows(obs):
    table = rhmm.select(obs, num_states=[1, 2, 3], num_lags=[0, 1, 2])
    assert len({(row["num_states"], row["num_lags"]) for row in table.rows}) == 9
    assert (table.best.model.num_states, table.best.model.num_lags) == (2, 1)
    for row in table.rows:
        assert row["num_observations"] == 998
        assert_close(row["bic"], np.log(998) * row["num_parameters"] - 2 * row["log_likelihood"])


@pytest.mark.parametrize("criterion", ["aic", "bic", "heldout"])
def test_the_best_model_wins_its_criterion(obs, criterion):
    table = rhmm.select(obs, num_states=[1, 2], num_lags=[0, 1], criterion=criterion)
    winner = (max if criterion == "heldout" else min)(table.rows, key=lambda row: row[criterion])
    assert (winner["num_states"], winner["num_lags"]) == (2, 1)
    assert (table.best.model.num_states, table.best.model.num_lags) == (2, 1)
    assert criterion in str(table).lower().replace("-", "")


@pytest.mark.parametrize(
    "split", [lambda y: y, lambda y: np.split(y, 5)], ids=["rows", "sequences"]
)
def test_held_out_data_never_reaches_a_fit(obs, split):
    changed = np.concatenate([obs[:800], obs[800:] + 5])
    (before,), (after,) = (
        rhmm.select(split(y), num_states=[2], criterion="heldout", validation=0.2).rows
        for y in (obs, changed)
    )
    assert_allclose(after["log_likelihood"], before["log_likelihood"], rtol=1e-12)
    assert after["heldout"] < before["heldout"]


def test_keywords_reach_fit():
    _, obs, _ = zoo.one("poisson", 300)
    model = rhmm.select(obs, num_states=[1, 2], family="poisson").best.model
    assert isinstance(model.emissions, rhmm.PoissonEmissions)
    assert model.num_states == 2


def test_an_unknown_criterion_is_refused(obs):
    with pytest.raises(ValueError, match="criterion"):
        rhmm.select(obs, num_states=[1], criterion="r2")
