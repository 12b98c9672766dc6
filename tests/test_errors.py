"""Bad input gets an error that names the argument and the position."""

import re

import numpy as np
import pandas as pd
import pytest

import rhmm
import zoo
from checks import assert_close
from zoo import TRANS, levels, noise


def spoiled(value, fill=1.0):
    obs = np.full(50, fill)
    obs[37] = value
    return obs


def score(obs, controls=None, model="gaussian_scalar", **keywords):
    return rhmm.log_likelihood(zoo.MODELS[model](), obs, controls, **keywords)


def fit(**options):
    return rhmm.fit(zoo.blocks(), **{"num_states": 2} | options)


# Each mistake, with the words that its message must hold.
MISTAKES = {
    "row_sum": (lambda: levels([0, 1], [[0.9, 0.1], [0.3, 0.3]]), "trans 1"),
    "column_for_matrix": (lambda: levels([0, 1, 2], np.ones((3, 1))), "trans"),
    "negative_probability": (lambda: levels([0, 1], init=[1.2, -0.2]), "init"),
    "nan_probability": (lambda: levels([0, 1], [[0.9, 0.1], [np.nan, 1]]), "trans 1"),
    "unknown_start": (lambda: levels([0, 1], init="steady"), "init"),
    "states_disagree": (lambda: zoo.hmm(levels([0, 1, 2]).emissions), "emissions"),
    "indefinite_covariance": (
        lambda: rhmm.GaussianEmissions(zoo.MEANS, [np.eye(2), [[1, 2], [2, 1]]]),
        "covariances 1",
    ),
    "negative_variance": (lambda: rhmm.GaussianEmissions([0, 1], [1, -1]), "covariances 1"),
    "ragged_lags": (lambda: zoo.gaussian(lag_weights=np.zeros((2, 2, 3))), "lag_weights"),
    "unknown_fixed_name": (lambda: zoo.gaussian(fixed=("means",)), "means"),
    "zero_dofs": (lambda: rhmm.StudentTEmissions([0, 1], [1, 1], [4, 0]), "dofs"),
    "infinite_obs": (lambda: score(spoiled(np.inf)), "obs 37"),
    "complex_obs": (lambda: score(noise(5) + 1j), "obs"),
    "text_obs": (lambda: score(np.array(["low", "high"])), "obs"),
    "no_rows": (lambda: score(np.zeros(0)), "obs"),
    "empty_sequence": (lambda: score([noise(4), noise(5), noise(0)]), "2"),
    "wrong_width": (lambda: score(noise(9, 3), model="gaussian_full"), "obs 2 3"),
    "seq_ends_short": (lambda: score(noise(50), seq_ends=[20, 45]), "seq_ends 45 50"),
    "seq_ends_falling": (lambda: score(noise(50), seq_ends=[30, 20, 50]), "seq_ends"),
    "groups_short": (lambda: score(noise(50), groups=np.zeros(49)), "groups"),
    "two_layouts": (lambda: score(noise(2), seq_ends=[2], groups=[0, 0]), "seq_ends groups"),
    "no_controls": (lambda: score(noise(9, 2), model="regression"), "controls"),
    "controls_short": (lambda: score(noise(9, 2), noise(8, 2), "regression"), "controls 8 9"),
    "infinite_controls": (
        lambda: score(noise(50, 2), np.c_[noise(50), spoiled(np.inf)], "regression"),
        "controls 37",
    ),
    "indexes_differ": (
        lambda: score(
            pd.DataFrame(noise(9, 2)), pd.DataFrame(noise(9, 2), index=range(1, 10)), "regression"
        ),
        "controls index",
    ),
    "history_shape": (
        lambda: score(noise(9, 2), model="gaussian_arhmm", history=noise(5, 3)),
        "history",
    ),
    "sampling_without_controls": (lambda: zoo.MODELS["linear_gaussians"]().sample(9), "controls"),
    "state_out_of_range": (lambda: levels([0, 1]).log_probability([0, 2], noise(2)), "states"),
    "not_a_permutation": (lambda: levels([0, 1]).permute([1, 1]), "order"),
    "unknown_transitions": (
        lambda: rhmm.forward_backward(levels([0, 1]), noise(5), transitions="all"),
        "transitions",
    ),
    "no_states": (lambda: fit(num_states=0), "num_states"),
    "negative_lags": (lambda: fit(num_lags=-1), "num_lags"),
    "unknown_family": (lambda: fit(family="cauchy"), "family"),
    "unknown_covariance": (lambda: fit(covariance="banded"), "covariance"),
    "unknown_shared_name": (lambda: fit(shared=("variance",)), "variance"),
    "known_state_too_high": (lambda: fit(known_states=np.full(400, 2)), "known_states"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_message_names_the_mistake(name):
    call, words = MISTAKES[name]
    with pytest.raises((ValueError, TypeError)) as caught:
        call()
    for word in words.split():
        assert re.search(rf"\b{word}", str(caught.value))


@pytest.mark.parametrize(
    ("emissions", "value"),
    [
        (lambda: rhmm.PoissonEmissions([0, 1]), -1),
        (lambda: rhmm.PoissonEmissions([0, 1]), 1.5),
        (lambda: rhmm.NegativeBinomialEmissions([0, 1], [1, 1]), -2),
        (lambda: rhmm.GammaEmissions([0, 1], [2, 2]), 0),
        (lambda: rhmm.BernoulliEmissions([0, 1]), 2),
        (lambda: rhmm.CategoricalEmissions(np.zeros((2, 3))), 3),
        (lambda: rhmm.CategoricalEmissions(np.zeros((2, 3))), 0.5),
    ],
)
def test_a_value_outside_the_support_names_its_row(emissions, value):
    with pytest.raises(ValueError, match=r"\b37\b"):
        rhmm.log_likelihood(zoo.hmm(emissions()), spoiled(value))


@pytest.mark.parametrize(
    "trans", [np.full((3, 3), 0.3333), np.full((3, 3), 1 / 3, dtype=np.float32)]
)
def test_rounded_probabilities_are_accepted_and_normalised(trans):
    model = levels([0, 0, 0], trans, trans[0])
    expected = rhmm.log_likelihood(levels([0]), noise(100))
    assert_close(rhmm.log_likelihood(model, noise(100)), expected)


def test_built_in_models_are_immutable():
    trans = TRANS.copy()
    model = levels([0, 1], trans)
    trans[0] = 0.5
    assert_close(model.trans, TRANS)
    with pytest.raises(AttributeError):
        model.trans = trans
    for values in (model.init, model.trans, model.emissions.biases, model.emissions.covariances):
        assert not values.flags.writeable
