"""`fit` builds the model it is asked for and finds its optimum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
import rhmm
import zoo
from checks import assert_close, assert_never_falls, assert_same_parameters, converge, iterate
from zoo import blocks, levels, noise

DESCRIPTIONS = {
    "gaussian_full": {},
    "gaussian_diagonal": {"covariance": "diag"},
    "gaussian_spherical": {"covariance": "spherical"},
    "gaussian_arhmm": {"num_lags": 2},
    "lags_and_controls": {"num_lags": 2},
    "chosen_column": {"emission_columns": [1]},
    "student_t": {"family": "student_t"},
    "poisson_regression": {"family": "poisson"},
    "negative_binomial": {"family": "negative_binomial"},
    "gamma": {"family": "gamma"},
    "bernoulli": {"family": "bernoulli"},
    "categorical": {"family": "categorical"},
    "logit": {"transition_columns": [0, 1]},
}


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_search_ends_as_high_as_em_from_the_truth(name):
    truth, obs, controls = zoo.several(name, [150] * 8)
    fit = rhmm.fit(obs, controls, num_states=2, init="free", **DESCRIPTIONS[name])
    assert fit.converged
    assert_never_falls(fit.evolution)
    # The search may end a little higher: it does not know the truth's structural zeros.
    assert -0.02 < fit.log_likelihood - converge(truth, obs, controls).log_likelihood < 5


@pytest.mark.parametrize(
    ("lag_weights", "variances"),
    [([0.9, 0.0, -0.9], [1, 1, 1]), ([0.5, 0.5, 0.5], [0.1, 1, 10])],
    ids=["dynamics", "variance"],
)
def test_states_with_one_mean_are_told_apart(lag_weights, variances):
    emissions = rhmm.GaussianEmissions(np.zeros(3), variances, lag_weights=np.c_[lag_weights])
    truth = rhmm.HMM("stationary", 0.97 * np.eye(3) + 0.01, emissions)
    obs = truth.sample(3000, seed=0).obs
    fit = rhmm.fit(obs, num_states=3, num_lags=1)
    assert fit.log_likelihood > converge(truth, obs).log_likelihood - 0.02


@pytest.mark.parametrize("name", ["regression", "python_emissions", "python_hmm"])
def test_a_guess_gives_the_structure_and_one_start(name):
    guess, obs, controls = zoo.one(name, 300)
    fit = rhmm.fit(obs, controls, guess=guess, restarts=2)
    assert type(fit.model) is type(guess)
    assert fit.log_likelihood > iterate(guess, obs, controls, times=20).log_likelihood - 1e-3


def test_the_search_escapes_a_guess_that_em_cannot():
    guess = levels([1.5, 1.5])
    stuck = rhmm.baum_welch(guess, blocks())
    assert rhmm.fit(blocks(), guess=guess).log_likelihood > stuck.log_likelihood + 50


def test_labels_ascend_for_every_seed_and_global_randomness_is_untouched():
    obs = levels([-5, 0, 5]).sample(600, seed=0).obs
    before = np.random.get_state()
    for seed in range(20):
        biases = rhmm.fit(obs, num_states=3, seed=seed).model.emissions.biases
        assert_allclose(biases, [[-5], [0], [5]], atol=0.3)
    np.testing.assert_equal(np.random.get_state(), before)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 2 + 4 + 8 + 6),
        ({"init": "free"}, 1 + 2 + 4 + 8 + 6),
        ({"covariance": "diag"}, 2 + 4 + 8 + 4),
        ({"covariance": "spherical"}, 2 + 4 + 8 + 2),
        ({"intercept": False}, 2 + 8 + 6),
        ({"num_lags": 1}, 2 + 4 + 8 + 8 + 6),
        ({"shared": ("covariances", "control_weights")}, 2 + 4 + 4 + 3),
        ({"transition_columns": [0]}, 4 + 4 + 4 + 6),
    ],
)
def test_criteria_count_what_is_free(options, expected):
    _, obs, controls = zoo.one("regression", 300)
    fit = rhmm.fit(obs, controls, num_states=2, restarts=1, **options)
    num_rows = 300 - options.get("num_lags", 0)
    assert (fit.num_parameters, fit.num_observations) == (expected, num_rows)
    assert_close(fit.aic, 2 * expected - 2 * fit.log_likelihood)
    assert_close(fit.bic, np.log(num_rows) * expected - 2 * fit.log_likelihood)


def test_the_default_start_is_stationary_for_one_sequence_and_smoothed_for_several():
    single = rhmm.fit(blocks(), num_states=2).model
    assert_close(single.initialization(), oracle.stationary(single.trans))
    obs = [8 * np.repeat([0, 1], 40) + noise(80, seed=seed) for seed in range(3)]
    assert_close(rhmm.fit(obs, num_states=2).model.init, [3.5 / 4, 0.5 / 4], 1e-4)


def test_stickiness_is_a_pseudo_count_on_the_diagonal():
    obs = blocks()
    model = rhmm.fit(obs, num_states=2, init="free", stickiness=500.0, atol=1e-9).model
    counts = rhmm.forward_backward(model, obs, transitions="counts").transition_counts
    assert_close(model.trans, oracle.normalized(counts + 500 * np.eye(2)), 1e-5)


def test_known_states_pin_the_labels():
    known = np.full(400, -1)
    known[:10], known[50:60] = 1, 0
    model = rhmm.fit(blocks(), num_states=2, known_states=known).model
    assert_allclose(model.emissions.biases, [[3], [0]], atol=0.25)


def test_a_control_is_shared_by_its_name():
    _, obs, controls = zoo.one("regression", 300)
    controls = pd.DataFrame(controls, columns=["price", "rain"])
    model = rhmm.fit(pd.DataFrame(obs), controls, num_states=2, shared=("rain",)).model
    first, second = model.emissions.control_weights
    assert_array_equal(first == second, [[False, True], [False, True]])


def test_a_list_of_families_gives_each_output_its_own():
    _, obs, _ = zoo.one("independent", 1500)
    fit = rhmm.fit(obs, num_states=2, family=["gaussian", "gaussian", "bernoulli", "poisson"])
    assert_close(fit.log_likelihood, oracle.log_likelihood(fit.model, obs))
    assert_allclose(np.exp(fit.model.emissions.parts[-1].biases), [[3], [1]], atol=0.25)


def test_a_seed_repeats_the_fit_and_nothing_is_printed(capfd):
    first, again = (rhmm.fit(blocks(), num_states=3, seed=5).model for _ in range(2))
    assert_same_parameters(first, again)
    assert tuple(capfd.readouterr()) == ("", "")


def test_the_callback_sees_each_iteration():
    calls = []
    fit = iterate(levels([1, 2]), blocks(), times=3, callback=lambda *call: calls.append(call))
    iterations, models, objectives = zip(*calls, strict=True)
    assert iterations == (1, 2, 3)
    assert_close(objectives, fit.evolution[1:])
    assert_same_parameters(models[-1], fit.model)


def test_acceleration_reaches_the_same_optimum_in_fewer_iterations():
    truth = levels([0, 1])
    obs = truth.sample(2000, seed=0).obs
    fast, plain = (converge(truth, obs, accelerate=flag) for flag in (True, False))
    assert_allclose(fast.log_likelihood, plain.log_likelihood, rtol=0, atol=1e-4)
    assert fast.num_iterations < plain.num_iterations
