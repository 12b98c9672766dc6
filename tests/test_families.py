"""The emission objects on their own, and the autoregressive classes built from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oracle
import rhmm
import zoo
from checks import (
    ALLOW_AWKWARD_DATA,
    assert_close,
    assert_never_falls,
    assert_same_parameters,
    assert_valid_fit,
    iterate,
)
from zoo import COVARIANCES, MEANS, TWO_LAGS, noise

FAMILIES = [
    *("gaussian_diagonal", "lags_and_controls", "gaussian_arhmm", "student_t_regression"),
    *("poisson_regression", "negative_binomial", "gamma", "bernoulli", "independent"),
]


@pytest.mark.parametrize("name", [*FAMILIES, "categorical_regression"])
def test_densities_equal_scipy(name):
    model, obs, controls = zoo.one(name, 40)
    expected = oracle.log_densities(model.emissions, obs, controls)
    assert_close(model.emissions.log_likelihoods(obs, controls), expected)
    history = oracle.as_rows(obs)[9 - model.num_lags : 9] if model.num_lags else None
    law = model.emissions.distribution(1, zoo.rows(controls, 9), history)
    assert_close(law.logpdf(obs[9]), expected[9, 1])


@pytest.mark.parametrize("name", FAMILIES)
def test_draws_from_a_distribution_average_to_its_mean(name):
    law = zoo.MODELS[name]().emissions.distribution(1, zoo.rows(zoo.controls_for(name, 1), 0))
    rng = np.random.default_rng(0)
    draws = np.array([law.sample(rng=rng) for _ in range(400)], dtype=float)
    assert (np.abs(draws.mean(axis=0) - law.mean()) < 4.5 * draws.std(axis=0) / 20).all()


@pytest.mark.parametrize("name", ["gaussian_spherical", "lags_and_controls", "gaussian_arhmm"])
def test_m_step_is_the_emission_half_of_an_iteration(name):
    model, obs, controls = zoo.several(name)
    posterior = rhmm.forward_backward(model, obs, controls)
    expected = iterate(model, obs, controls, times=1).model.emissions
    assert_same_parameters(model.emissions.m_step(obs, posterior, controls), expected, 1e-9)


@pytest.mark.parametrize("name", [*FAMILIES, "gaussian_scalar", "gaussian_spherical", "logit"])
def test_fitting_keeps_the_shapes_that_the_constructor_took(name):
    guess, obs, controls = zoo.one(name)
    before, after = (
        {path: values.shape for path, values in oracle.parameters(model).items()}
        for model in (guess, iterate(guess, obs, controls, times=1).model)
    )
    assert before == after


@ALLOW_AWKWARD_DATA
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("rates", [(0, 0), (0, 5), (1e6, 2e6)], ids=["zero", "half_zero", "huge"])
def test_extreme_counts_give_a_finite_fit(family, rates):
    obs, controls = np.random.default_rng(0).poisson(np.repeat(rates, 100)), noise(200)
    fit = rhmm.fit(obs, controls, num_states=2, family=family)
    assert_valid_fit(fit, obs, controls)
    assert_never_falls(fit.evolution)
    assert_allclose(np.exp(fit.model.emissions.biases[:, 0]), rates, rtol=0.15, atol=0.01)


@ALLOW_AWKWARD_DATA
@pytest.mark.parametrize("bias", [-15.0, 15.0])
@pytest.mark.parametrize("name", ["poisson_regression", "gamma", "negative_binomial"])
def test_newton_steps_never_fall_from_a_wild_guess(name, bias):
    truth, obs, controls = zoo.one(name, 300)
    extra = [] if name == "poisson_regression" else [[1.0, 1.0]]
    wild = type(truth.emissions)([bias, 0.0], *extra, control_weights=-6 * zoo.SLOPES)
    evolution = iterate(zoo.hmm(wild), obs, controls, times=40).evolution
    assert_never_falls(evolution)
    assert evolution[-1] > evolution[0] + 100


def test_degrees_of_freedom_are_learned():
    obs = np.random.default_rng(0).standard_t(3, 5000)
    dofs = rhmm.fit(obs, num_states=1, family="student_t").model.emissions.dofs
    assert_allclose(dofs, [3], atol=0.4)


def test_structural_zeros_of_a_softmax_survive_fitting():
    trans = rhmm.LogitTransitions(oracle.log(zoo.RING), control_weights=noise(3, 3, 1))
    guess, controls = zoo.levels([-3, 0, 3], trans), noise(400, seed=1)
    model = iterate(guess, guess.sample(controls=controls, seed=0).obs, controls).model
    matrices = model.transition_matrix(controls)
    assert matrices.shape == (400, 3, 3)
    assert ((matrices == 0) == (zoo.RING == 0)).all()


def test_every_way_to_write_an_autoregression_agrees():
    expected, obs, _ = zoo.one("gaussian_arhmm")
    states = [
        rhmm.LinearGaussian(weights=weights, bias=bias, covariance=covariance)
        for weights, bias, covariance in zip(TWO_LAGS, MEANS, COVARIANCES, strict=True)
    ]
    for emissions in (
        rhmm.AutoregressiveEmissions(2, TWO_LAGS, MEANS, COVARIANCES),
        rhmm.AutoregressiveEmissions(2, emissions_distribution=states),
    ):
        model = rhmm.AutoregressiveHMM(2, zoo.INIT, zoo.TRANS, emissions)
        assert_close(rhmm.log_likelihood(model, obs), rhmm.log_likelihood(expected, obs))
        mean = model.emissions_distribution(1, history=obs[:2]).mean()
        assert_close(mean, MEANS[1] + TWO_LAGS[1] @ obs[:2].ravel())


@pytest.mark.parametrize("seed", range(5))
def test_a_random_autoregression_is_stable_and_follows_its_seed(seed):
    model = rhmm.GaussianARHMM(3, 2, 3, seed=seed)
    assert_same_parameters(model, rhmm.GaussianARHMM(3, 2, 3, seed=seed))
    assert model.emission_weights.shape == (3, 2, 6)
    for weights in model.emission_weights:
        companion = np.vstack([np.eye(6)[2:], weights])
        assert np.abs(np.linalg.eigvals(companion)).max() < 1


def test_a_list_of_controls_samples_a_list_of_sequences():
    model = zoo.MODELS["regression"]()
    states, obs = model.sample(controls=[noise(4, 2), noise(9, 2)], seed=0, initial_state=1)
    assert [y.shape for y in obs] == [(4, 2), (9, 2)]
    assert [path[0] for path in states] == [1, 1]
