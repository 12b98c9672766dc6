"""Assertions and helpers that several test files share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oracle
import rhmm
from zoo import rows

TESTS = Path(__file__).resolve().parent
ALLOW_AWKWARD_DATA = pytest.mark.filterwarnings(
    "ignore::rhmm.DegenerateStateWarning",
    "ignore::rhmm.CollinearityWarning",
    "ignore::rhmm.SkippedRowsWarning",
)


def assert_close(actual, expected, tolerance=1e-9):
    """Equal shapes, no NaN, and values within an absolute plus relative tolerance."""
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_same_parameters(actual, expected, tolerance=0):
    actual, expected = oracle.parameters(actual), oracle.parameters(expected)
    assert actual
    assert actual.keys() == expected.keys()
    for path, values in expected.items():
        assert_close(actual[path], values, tolerance)


def assert_never_falls(evolution):
    evolution = np.asarray(evolution)
    assert np.isfinite(evolution).all()
    assert (np.diff(evolution) >= -1e-9 * (1 + np.abs(evolution[1:]))).all()


def assert_valid_fit(fit, obs, controls=None):
    """The fit is finite, its laws are laws, and the algorithms accept it."""
    model = fit.model
    assert not any(np.isnan(values).any() for values in oracle.parameters(model).values())
    assert np.isfinite(fit.log_likelihood)
    assert_close(rhmm.log_likelihood(model, obs, controls), fit.log_likelihood, 1e-6)
    smoothed = rhmm.forward_backward(model, obs, controls).smoothed_probs
    for law in (model.initialization(), model.transition_matrix(), smoothed):
        assert (law >= 0).all()
        assert_allclose(law.sum(axis=-1), 1)
    assert np.isfinite(rhmm.viterbi(model, obs, controls).log_probabilities).all()


def assert_inference_is_exact(model, obs, controls=None, *, history=None, solve=None):
    """Check every algorithm against the oracle on a list of sequences."""
    chains = [oracle.chain_of(model, y, rows(controls, b), history) for b, y in enumerate(obs)]
    answers = [(solve or oracle.by_recursion)(chain) for chain in chains]
    likelihoods = np.array([answer.log_likelihood for answer in answers])

    def run(algorithm, **options):
        return algorithm(model, obs, controls, history=history, **options)

    assert_close(run(rhmm.log_likelihood), likelihoods.sum(), 1e-10)
    if likelihoods.sum() == -np.inf:
        for algorithm in (rhmm.forward, rhmm.forward_backward, rhmm.viterbi):
            with pytest.raises(rhmm.ImpossibleDataError):
                run(algorithm)
        return

    forward, decoded = run(rhmm.forward), run(rhmm.viterbi)
    counted = run(rhmm.forward_backward, transitions="counts")
    paired = run(rhmm.forward_backward, transitions="pairwise")
    assert_close(forward.sequence_log_likelihoods, likelihoods, 1e-10)
    assert_close(counted.sequence_log_likelihoods, likelihoods, 1e-10)
    assert_close(counted.initial_counts, sum(a.smoothed[0] for a in answers), 1e-8)
    assert_close(counted.transition_counts, sum(a.pairwise.sum(axis=0) for a in answers), 1e-8)
    for b, (chain, answer) in enumerate(zip(chains, answers, strict=True)):
        assert_close(forward.predicted_probs[b], answer.predicted, 1e-8)
        assert_close(forward.filtered_probs[b], answer.filtered, 1e-8)
        assert_close(counted.smoothed_probs[b], answer.smoothed, 1e-8)
        assert_close(paired.pairwise_probs[b], answer.pairwise, 1e-8)
        # Near ties may go either way, so the path is judged by its score.
        score = oracle.path_log_probability(chain, decoded.states[b])
        assert_close(score, answer.best_log_probability, 1e-11)
        assert_close(decoded.log_probabilities[b], score, 1e-10)


def iterate(guess, obs, controls=None, times=5, **options):
    """A set number of plain EM iterations."""
    return rhmm.baum_welch(guess, obs, controls, atol=None, max_iterations=times, **options)


def converge(guess, obs, controls=None, **options):
    """EM to a tolerance at which the gradient has vanished."""
    options = {"atol": 1e-9, "max_iterations": 3000, "accelerate": True} | options
    return rhmm.baum_welch(guess, obs, controls, **options)


def run_python(*arguments):
    """Run a new interpreter and return what it printed. The timeout only ends a hang."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
