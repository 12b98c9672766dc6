"""Choosing a kernel for the recursions, and seeing which shortcuts a call takes."""

from contextlib import contextmanager

import numpy as np
import pytest

import oracle
import rhmm
from rhmm import _core

each_kernel = pytest.mark.parametrize("kernel", ["segments", "states"])


@contextmanager
def using(kernel):
    _core.set_kernel(kernel)
    try:
        yield
    finally:
        _core.set_kernel("cheaper")


def shortcuts_of(function, *arguments, **options):
    _core.shortcuts_taken()
    function(*arguments, **options)
    return set(_core.shortcuts_taken())


def assert_promised_precision(model, obs):
    """Smoothed probabilities hold in ratio down to 1e-17, and filtered ones much further.

    The ratio's tolerance is the oracle's own, whose logs run into the millions.
    """
    smoothed = rhmm.forward_backward(model, obs).smoothed_probs
    filtered = rhmm.forward(model, obs).filtered_probs
    trans = model.transition_matrix()
    least = 1e-90 if trans.min() >= 1e-60 else 1e-290
    for index, rows in enumerate(obs):
        exact = oracle.by_recursion(oracle.chain_of(model, rows))
        np.testing.assert_allclose(smoothed[index], exact.smoothed, rtol=1e-8, atol=1e-17)
        np.testing.assert_allclose(filtered[index], exact.filtered, rtol=1e-8, atol=least)
        np.testing.assert_allclose(smoothed[index].sum(axis=1), 1, rtol=1e-12)
