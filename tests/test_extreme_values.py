"""Values at the edge of what floats, or a family's formulas, can hold."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import rhmm
import zoo


def autoregression(levels, weights, variances):
    weights = np.array(weights)
    return rhmm.GaussianEmissions(np.multiply(levels, 1 - weights), variances, lag_weights=weights)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1000, 1), (1e6, 1e-3), (-50, 1e4)])
def test_align_does_not_depend_on_offset_or_units(offset, unit):
    rng = np.random.default_rng(0)
    for _ in range(10):
        model, reference = (
            zoo.hmm(
                autoregression(
                    unit * (offset + np.array([0, 8]) + rng.normal(0, 0.3, 2)),
                    rng.normal(0.5, 0.05, 2),
                    [unit**2] * 2,
                )
            )
            for _ in range(2)
        )
        aligned = rhmm.align(model.permute([1, 0]), reference)
        np.testing.assert_array_equal(aligned.emissions.biases, model.emissions.biases)


@pytest.mark.parametrize("far", [1e6, 1e12])
@pytest.mark.parametrize("family", ["bernoulli", "categorical", "poisson", "negative_binomial"])
def test_one_far_control_that_agrees_with_the_rest_changes_no_weight(family, far):
    rng = np.random.default_rng(0)
    controls = rng.standard_normal(1000)
    is_binary = family in ("bernoulli", "categorical")
    obs = (
        rng.random(1000) < special.expit(2 * controls)
        if is_binary
        else rng.poisson(np.exp(-controls))
    )
    clean = rhmm.fit(obs[1:].astype(int), controls[1:], num_states=1, family=family)
    controls[0], obs[0] = far, is_binary

    result = rhmm.fit(obs.astype(int), controls, num_states=1, family=family)

    assert result.converged
    weights = (own.model.emissions.control_weights for own in (result, clean))
    np.testing.assert_allclose(*weights, atol=2e-3)


@pytest.mark.parametrize("far", [1e6, 1e12])
def test_one_far_control_changes_no_weight_of_the_transitions(far):
    truth = zoo.levels([-3, 3], rhmm.LogitTransitions([[0, -1], [0, 1]], [[[0], [2]], [[0], [2]]]))
    controls = zoo.noise(1000)
    controls[500] = 30
    obs = truth.sample(controls=controls, seed=0).obs
    clean = rhmm.fit(obs, controls, num_states=2, transition_columns=[0])
    controls[500] = far

    result = rhmm.fit(obs, controls, num_states=2, transition_columns=[0])

    weights = (own.model.trans.control_weights for own in (result, clean))
    np.testing.assert_allclose(*weights, atol=2e-3)


def test_an_event_that_a_state_never_showed_keeps_a_floor():
    rng = np.random.default_rng(0)
    obs = rng.poisson(np.repeat([[5, 0, 0.5], [0, 5, 0.5]], 200, axis=0))

    result = rhmm.fit(obs, num_states=2, family="poisson")

    assert np.exp(result.model.emissions.biases).min() == pytest.approx(0.001 / 400)


def test_a_prior_on_plain_probabilities_is_a_pseudo_count():
    guess = rhmm.CategoricalEmissions.from_probs([[0.4, 0.3, 0.3]], prior=2.0)

    fitted = rhmm.baum_welch(rhmm.HMM([1.0], [[1.0]], guess), [0, 0, 0, 1]).model

    np.testing.assert_allclose(special.softmax(fitted.emissions.biases[0]), [0.5, 0.3, 0.2])


def test_limits_of_shape_parameters_give_the_limiting_families():
    counts, reals = np.random.default_rng(0).poisson(6, 1000), zoo.noise(1000)
    nearly_poisson = rhmm.NegativeBinomialEmissions([np.log(6)], [1e-12])
    nearly_normal = rhmm.StudentTEmissions([0.0], [1.0], [1e15])

    totals = [
        nearly_poisson.log_likelihoods(counts).sum(),
        nearly_normal.log_likelihoods(reals).sum(),
    ]

    expected = [stats.poisson.logpmf(counts, 6).sum(), stats.norm.logpdf(reals).sum()]
    np.testing.assert_allclose(totals, expected, atol=1e-7, rtol=0)


def test_a_shape_stops_at_its_bound_and_has_no_error_there():
    obs = np.random.default_rng(0).uniform(size=500)

    model = rhmm.fit(obs, num_states=1, family="student_t").model

    assert model.emissions.dofs[0] == 1e5
    assert np.isnan(rhmm.standard_errors(model, obs)["emissions.dofs"][0])


def test_an_infinite_variance_stays_in_its_own_output():
    parts = [autoregression([0.0], [0.5], [1.0]), rhmm.StudentTEmissions([0.0], [1.0], [1.5])]
    model = rhmm.HMM([1.0], [[1.0]], rhmm.IndependentEmissions(parts))

    covariance = rhmm.forecast(model, np.zeros((3, 2)), steps=3).covariance

    np.testing.assert_allclose(covariance[:, 0, 0], [1, 1.25, 1.3125])
    assert np.isposinf(covariance[:, 1, 1]).all() and not covariance[:, 0, 1].any()


@pytest.mark.parametrize("weight", [None, 0.5])
@pytest.mark.parametrize("level", [0.001, 0.5, 0.999])
def test_forecast_quantiles_are_roots_of_the_mixture(weight, level):
    centres, scales, dofs = np.array([-1.0, 2.0]), np.array([1.0, 2.0]), [3.0, 8.0]
    model = zoo.hmm(rhmm.StudentTEmissions(centres, scales**2, dofs, None, weight and [weight] * 2))
    ahead = rhmm.forecast(model, [0.3, 1.0], steps=3)

    for step in range(1 if weight else 3):
        states = stats.t(dofs, centres + (weight or 0), scales)
        probs = ahead.state_probs[step]
        root = optimize.brentq(lambda x, s=states, p=probs: s.cdf(x) @ p - level, -99, 99)
        assert ahead.quantiles(level)[step] == pytest.approx(root, rel=1e-8)


def test_an_autoregression_far_from_zero_keeps_its_weight():
    obs = rhmm.HMM([1.0], [[1.0]], autoregression([0.0], [0.8], [1.0])).sample(2000, seed=0).obs

    near, far = (rhmm.fit(obs + offset, num_states=1, num_lags=1).model for offset in (0, 1e12))

    np.testing.assert_allclose(far.emissions.lag_weights, near.emissions.lag_weights, atol=1e-3)


def test_a_drawn_model_may_have_a_thousand_lags():
    weights = rhmm.GaussianARHMM(2, 1, 1024, seed=0).emission_weights

    assert (np.abs(weights).sum((1, 2)) < 1).all()
