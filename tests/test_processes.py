"""Threads, fork, Ctrl-C and requests too large for memory.

What could hang or end the interpreter runs in a new one.
"""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rhmm
import zoo
from checks import assert_same_parameters, iterate, run_python


@pytest.fixture(autouse=True)
def restore_the_thread_count():
    count = rhmm.get_num_threads()
    yield
    rhmm.set_num_threads(count)


def on_threads(count, job):
    rhmm.set_num_threads(count)
    assert rhmm.get_num_threads() == count
    return job()


@pytest.mark.parametrize("name", ["lags_and_controls", "scipy_sparse", "logit", "gamma"])
@pytest.mark.parametrize("lengths", [[60_000], range(900, 960)], ids=["long", "many"])
def test_results_have_the_same_bits_at_any_thread_count(name, lengths):
    data = zoo.several(name, lengths)

    def job():
        return [
            iterate(*data, times=3).evolution,
            data[0].sample(lengths[0], zoo.rows(data[2], 0), seed=0, num_samples=4).obs,
            np.concatenate(rhmm.forward_backward(*data).smoothed_probs),
            np.concatenate(rhmm.viterbi(*data).states),
            np.concatenate(rhmm.sample_posterior(*data, seed=0)),
        ]

    for single, *others in zip(*(on_threads(count, job) for count in (1, 2, 3)), strict=True):
        for other in others:
            assert_array_equal(other, single)


def search(seed=0):
    obs = zoo.levels([-5, 0, 5]).sample(20_000, seed=0).obs
    return rhmm.fit(obs, num_states=3, seed=seed).model


@pytest.mark.parametrize("seed", range(3))
def test_the_search_has_the_same_bits_at_any_thread_count(seed):
    assert_same_parameters(*(on_threads(count, lambda: search(seed)) for count in (1, 2)))


@pytest.mark.parametrize("variable", ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"])
def test_the_environment_sets_the_thread_count(variable, monkeypatch):
    for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(variable, "1")
    assert run_python("-c", "import rhmm; print(rhmm.get_num_threads())").strip() == "1"


def test_threadpoolctl_limits_the_thread_count():
    code = (
        "import threadpoolctl, rhmm; rhmm.set_num_threads(2)\n"
        "with threadpoolctl.threadpool_limits(1): print(rhmm.get_num_threads())\n"
        "print(rhmm.get_num_threads())"
    )
    assert run_python("-c", code).split() == ["1", "2"]


def fit_in_a_forked_child():
    parent = on_threads(2, search)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_parameters(pool.apply_async(search).get(timeout=60), parent)


def interrupt_a_long_e_step():
    # Left alone, this one E-step would far outlast the timeout of `run_python`.
    guess, obs = zoo.levels(np.linspace(-3, 3, 1500)), [zoo.noise(1000)] * 10_000
    before = rhmm.log_likelihood(guess, obs[0][:5])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        iterate(guess, obs, times=1)
    assert rhmm.log_likelihood(guess, obs[0][:5]) == before


def fit_from_two_python_threads():
    cases = [zoo.several(name, [2000] * 10) for name in ("python_emissions", "lags_and_controls")]
    rhmm.set_num_threads(2)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda case: iterate(*case, times=10), cases))
    for case, fit in zip(cases, together, strict=True):
        assert_same_parameters(fit.model, iterate(*case, times=10).model)


def ask_for_more_than_memory_holds():
    model = zoo.levels(np.arange(2000))
    with pytest.raises((MemoryError, ValueError)):
        rhmm.forward_backward(model, np.zeros(1_000_000), transitions="pairwise")
    with pytest.raises((MemoryError, ValueError)):
        rhmm.fit(zoo.blocks(), num_states=1_000_000)
    with pytest.raises((MemoryError, ValueError)):
        rhmm.GaussianARHMM(1_000_000, 1, 1, seed=0)
    assert np.isfinite(rhmm.log_likelihood(model, np.zeros(3)))


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param(
            fit_in_a_forked_child,
            marks=pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork"),
        ),
        interrupt_a_long_e_step,
        fit_from_two_python_threads,
        ask_for_more_than_memory_holds,
    ],
)
def test_the_interpreter_carries_on(scenario):
    code = f"import {__name__}; {__name__}.{scenario.__name__}(); print('alive')"
    assert run_python("-c", code).strip() == "alive"
