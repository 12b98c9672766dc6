"""Each instruction set that this processor has gives the scalar code's answers."""

import numpy as np
import pytest

import rhmm
import zoo
from checks import assert_close, assert_same_parameters, iterate
from rhmm import _core
from routes import using

LEVELS = list(_core.vector_levels())


@pytest.fixture(autouse=True)
def restore_the_best_level():
    yield
    _core.set_vector_level(LEVELS[-1])


def wide():
    """Odd sizes, which leave a remainder after every tile."""
    model = rhmm.GaussianARHMM(11, 5, 3, seed=0)
    return model, [model.sample(length, seed=length).obs for length in (9001, 300, 7)], None


def ten_states():
    """The largest size that kernels are compiled for."""
    model = rhmm.GaussianARHMM(10, 2, 1, seed=0)
    return model, [model.sample(length, seed=length).obs for length in (4001, 300, 7)], None


def underflowing():
    model = zoo.levels([0, 50, 100], zoo.RING, [1, 0, 0])
    return model, [50.0 * (np.arange(900) // 7 * 2 % 3) + zoo.noise(900)], None


def test_scalar_comes_first_and_unknown_levels_are_refused():
    assert LEVELS[0] == "scalar"
    with pytest.raises(ValueError, match="abacus"):
        _core.set_vector_level("abacus")


@pytest.mark.parametrize("level", LEVELS[1:])
@pytest.mark.parametrize("name", [*zoo.BUILT_IN, "wide", "ten_states", "underflowing"])
def test_level_equals_scalar(name, level):
    special = {"wide": wide, "ten_states": ten_states, "underflowing": underflowing}
    lengths = (700, 1, 2, *range(30, 47))
    data = special[name]() if name in special else zoo.several(name, lengths)

    def results(level):
        _core.set_vector_level(level)
        return iterate(*data, times=2), [
            rhmm.log_likelihood(*data),
            rhmm.viterbi(*data).log_probabilities,
            np.concatenate(rhmm.forward(*data).filtered_probs),
            np.concatenate(rhmm.forward_backward(*data).smoothed_probs),
        ]

    (fit, arrays), (scalar_fit, scalar_arrays) = results(level), results("scalar")
    for actual, expected in zip(arrays, scalar_arrays, strict=True):
        assert_close(actual, expected, 1e-10)
    assert_same_parameters(fit.model, scalar_fit.model, 1e-6)


@pytest.mark.parametrize("level", LEVELS[1:])
@pytest.mark.parametrize("case", [wide, underflowing])
def test_states_in_lanes_equal_scalar_segments_in_lanes(case, level):
    def results(level, kernel):
        _core.set_vector_level(level)
        with using(kernel):
            posterior = rhmm.forward_backward(*case(), transitions="counts")
            best = rhmm.viterbi(*case()).log_probabilities
        return np.concatenate(posterior.smoothed_probs), posterior.transition_counts, best

    pairs = zip(results(level, "states"), results("scalar", "segments"), strict=True)
    for actual, expected in pairs:
        assert_close(actual, expected, 1e-10)
