"""Von Mises emissions, and initial distributions that read controls."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import rhmm
import zoo


def test_one_state_of_angles_has_the_fit_of_scipy():
    angles = stats.vonmises.rvs(2.5, 3.0, size=500, random_state=0)
    concentration, direction, _ = stats.vonmises.fit(angles, fscale=1)

    emissions = rhmm.fit(angles, num_states=1, family="von_mises").model.emissions

    np.testing.assert_allclose(emissions.biases, [[direction]], rtol=1e-6)
    np.testing.assert_allclose(emissions.concentrations, [[concentration]], rtol=1e-5)


def test_a_fit_of_angles_does_not_depend_on_where_the_circle_is_cut():
    truth = zoo.hmm(rhmm.VonMisesEmissions([np.pi, 0.5], [4.0, 2.0]))
    angles = truth.sample(1500, seed=0).obs

    scores = [
        rhmm.fit(own, num_states=2, family="von_mises").log_likelihood
        for own in (angles, angles % (2 * np.pi), angles + 1)
    ]

    np.testing.assert_allclose(scores, scores[0], atol=1e-5, rtol=0)
    assert scores[0] > rhmm.log_likelihood(truth, angles)


def test_initial_columns_give_the_logistic_regression_of_the_first_states():
    truth = zoo.levels([-20, 20], init=rhmm.LogitInitial([0.0, 0.5], [[0.0], [1.5]]))
    controls = zoo.noise(400, 3, 1)
    states, obs = truth.sample(controls=controls, seed=0)
    signs, first = 2 * states[:, 0] - 1, controls[:, 0, 0]
    best = optimize.minimize(
        lambda w: -special.log_expit(signs * (w[0] + w[1] * first)).sum(), [0, 0]
    )

    result = rhmm.fit(obs, controls, num_states=2, initial_columns=[0])

    init = result.model.init
    np.testing.assert_allclose([init.biases[1], init.control_weights[1, 0]], best.x, atol=1e-4)
    assert result.num_parameters == 8
    assert "Log odds of the first state" in str(result.summary())
    assert result.model.initialization(controls[0])[1] == pytest.approx(
        special.expit(best.x @ [1, first[0]]), abs=1e-4
    )


def test_a_forecast_of_angles_has_circular_moments():
    model, obs, _ = zoo.one("von_mises")
    ahead = rhmm.forecast(model, obs, steps=3)
    emissions = model.emissions
    lengths = special.i1(emissions.concentrations) / special.i0(emissions.concentrations)
    resultants = ahead.state_probs @ (lengths * np.exp(1j * emissions.biases))

    np.testing.assert_allclose(ahead.mean, np.angle(resultants), rtol=1e-9)
    np.testing.assert_allclose(ahead.covariance, -2 * np.log(np.abs(resultants)), rtol=1e-9)


def test_angles_in_degrees_are_named():
    with pytest.warns(UserWarning, match="degrees"):
        rhmm.fit(np.arange(-170.0, 170, 7), num_states=1, family="von_mises")
