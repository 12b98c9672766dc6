"""Bags of sequences, on a real cluster of worker processes on loopback."""

import os

import numpy as np
import psutil
import pytest
from dask import bag as db
from dask import config
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import rhmm
import zoo
from checks import assert_close, assert_same_parameters, iterate

LENGTHS = (150, 1, 90, 200, 35, 120)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def bag_of(obs, controls=None):
    items = obs if controls is None else list(zip(obs, controls, strict=True))
    return db.from_sequence(items, npartitions=3)


def test_the_local_scheduler_serves_without_a_cluster():
    model, obs, _ = zoo.several("gaussian_full", LENGTHS)
    with config.set(scheduler="synchronous"):
        assert_same_parameters(iterate(model, bag_of(obs)).model, iterate(model, obs).model, 1e-8)


@pytest.mark.parametrize(
    "name",
    [
        "stationary_start",
        "lags_and_controls",
        "logit",
        "gamma",
        "zero_inflated_gamma",
        "mixture",
        "poisson_durations",
        "mean_adjusted_regression",
    ],
)
def test_em_equals_the_in_memory_fit(client, name):
    model, obs, controls = zoo.several(name, LENGTHS)
    spread, local = iterate(model, bag_of(obs, controls), times=3), iterate(model, obs, controls, 3)
    assert_close(spread.evolution, local.evolution)
    assert_same_parameters(spread.model, local.model, 1e-7)
    assert spread.num_observations == local.num_observations


def test_fit_searches_a_bag(client):
    _, obs, controls = zoo.several("regression", LENGTHS)
    spread = rhmm.fit(bag_of(obs, controls), num_states=2)
    local = rhmm.fit(obs, controls, num_states=2)
    assert_allclose(spread.log_likelihood, local.log_likelihood, rtol=0, atol=0.01)


def test_inference_returns_bags_in_order(client):
    model, obs, controls = zoo.several("lags_and_controls", LENGTHS)
    bag = bag_of(obs, controls)
    assert_close(rhmm.log_likelihood(model, bag), rhmm.log_likelihood(model, obs, controls))
    for algorithm, field in [
        (rhmm.viterbi, "states"),
        (rhmm.forward, "filtered_probs"),
        (rhmm.forward_backward, "smoothed_probs"),
    ]:
        results = algorithm(model, bag)
        assert isinstance(results, db.Bag)
        expected = getattr(algorithm(model, obs, controls), field)
        for result, values in zip(results.compute(), expected, strict=True):
            assert_close(getattr(result, field), values)


def test_each_sequence_is_loaded_once(client, tmp_path):
    model, obs, _ = zoo.several("gaussian_full", LENGTHS)

    def load(index):
        with open(tmp_path / str(index), "a") as record:
            record.write("x")
        return obs[index]

    iterate(model, db.from_sequence(range(6), npartitions=3).map(load))
    assert [record.read_text() for record in tmp_path.iterdir()] == ["x"] * 6


def test_bad_data_on_a_worker_names_its_sequence(client):
    model, obs, _ = zoo.several("gaussian_full", LENGTHS)
    obs[5][37, 0] = np.inf
    with pytest.raises(ValueError, match=r"(?s)(?=.*\b5\b)(?=.*\b37\b)"):
        iterate(model, bag_of(obs))


def test_workers_do_not_oversubscribe_the_cores(client):
    assert set(client.run(rhmm.get_num_threads).values()) == {1}


def test_a_worker_killed_in_mid_fit_changes_nothing(client):
    model, obs, _ = zoo.several("gaussian_arhmm", LENGTHS)
    pids = client.run(os.getpid)

    def kill_a_worker_that_holds_data(iteration, model, objective):
        if iteration == 2:
            held = client.has_what()
            psutil.Process(pids[max(held, key=lambda worker: len(held[worker]))]).kill()

    fit = iterate(model, bag_of(obs), callback=kill_a_worker_that_holds_data)
    assert_same_parameters(fit.model, iterate(model, obs).model, 1e-8)
    client.wait_for_workers(2, timeout=60)
    assert set(client.run(os.getpid).values()) != set(pids.values())
