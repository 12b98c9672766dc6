"""Data on which fitting tends to give NaN, lose its digits or settle on nonsense."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import rhmm
import zoo
from checks import (
    ALLOW_AWKWARD_DATA,
    assert_close,
    assert_never_falls,
    assert_same_parameters,
    assert_valid_fit,
    converge,
    iterate,
)
from zoo import blocks, levels, noise

pytestmark = ALLOW_AWKWARD_DATA


def variances(fit):
    return fit.model.emissions.covariances.ravel()


def test_an_unused_state_keeps_its_parameters():
    with pytest.warns(rhmm.DegenerateStateWarning, match=r"\b2\b"):
        fit = rhmm.baum_welch(levels([-1, 1, 10_000]), noise(200))
    assert_valid_fit(fit, noise(200))
    assert (fit.model.emissions.biases[2], variances(fit)[2]) == (10_000, 1)


def test_a_state_seen_only_last_still_has_a_law_of_moves():
    obs = np.append(noise(99), 60)
    fit = rhmm.baum_welch(levels([0, 60]), obs)
    assert_valid_fit(fit, obs)
    assert rhmm.sample_posterior(fit.model, obs, seed=0)[-1] == 1
    assert np.isfinite(fit.model.sample(50, seed=0, initial_state=1).obs).all()
    assert np.isfinite(rhmm.forecast(fit.model, obs, steps=3).mean).all()


def test_a_flat_stretch_is_one_state_at_the_floor():
    controls = noise(400, seed=1)
    flat = (np.arange(400) >= 100) & (np.arange(400) < 250)
    obs = np.where(flat, 0, 2 * controls + noise(400))
    with pytest.warns(rhmm.DegenerateStateWarning) as caught:
        fit = rhmm.fit(obs, controls, num_states=2)
    state = variances(fit).argmin()

    assert_valid_fit(fit, obs, controls)
    assert 0 < variances(fit)[state] < 1e-8
    assert_array_equal(rhmm.viterbi(fit.model, obs, controls).states == state, flat)
    assert any(f"state {state}" in str(warning.message).lower() for warning in caught)


@pytest.mark.parametrize("num_lags", [0, 2])
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-6, 0)])
def test_units_do_not_matter(scale, offset, num_lags):
    plain, moved = blocks(), scale * blocks() + offset
    first, second = (rhmm.fit(y, num_states=2, num_lags=num_lags) for y in (plain, moved))
    expected = first.log_likelihood - (400 - num_lags) * np.log(scale)
    assert_allclose(second.log_likelihood, expected, rtol=0, atol=1e-3)
    assert_array_equal(
        rhmm.viterbi(second.model, moved).states, rhmm.viterbi(first.model, plain).states
    )


def test_a_timestamp_is_as_good_a_control_as_a_fraction():
    trends = (1.7e9 + np.arange(400), np.arange(400) / 400)
    stamped, plain = (rhmm.fit(blocks(), trend, num_states=2) for trend in trends)
    assert_allclose(stamped.log_likelihood, plain.log_likelihood, rtol=0, atol=1e-3)


def test_redundant_controls_are_named_and_harmless():
    x = noise(400, seed=1)
    obs, redundant = blocks() + x, np.column_stack([np.ones(400), x, 2 * x, np.zeros(400)])
    with pytest.warns(rhmm.CollinearityWarning, match=r"\b3\b"):
        fit = rhmm.fit(obs, redundant, num_states=2)
    plain = rhmm.fit(obs, x, num_states=2)
    assert_allclose(fit.log_likelihood, plain.log_likelihood, rtol=0, atol=1e-3)
    assert_close(
        rhmm.one_step_ahead(fit.model, obs, redundant).mean,
        rhmm.one_step_ahead(plain.model, obs, x).mean,
        1e-2,
    )


def test_longley_coefficients_to_eight_digits():
    data = sm.datasets.longley.load_pandas()
    obs, controls = data.endog.to_numpy(), data.exog.to_numpy()
    design = sm.add_constant(controls)
    expected = sm.OLS(obs, design).fit(method="qr").params
    part = rhmm.fit(obs, controls, num_states=1).model.emissions
    assert_allclose(np.append(part.biases, part.control_weights), expected, rtol=1e-8)
    assert_allclose(rhmm.weighted_least_squares(design, obs, np.ones(16)), expected, rtol=1e-8)


@pytest.mark.parametrize("num_lags", [0, 1])
def test_states_far_apart_keep_their_variances(num_lags):
    obs = np.repeat([0, 1e6], 200) + noise(400)
    lags = {"lag_weights": np.zeros((2, 1))} if num_lags else {}
    guess = zoo.hmm(rhmm.GaussianEmissions([4e5, 6e5], [1.0, 1.0], **lags))
    for fit in (rhmm.baum_welch(guess, obs), rhmm.fit(obs, num_states=2, num_lags=num_lags)):
        assert_allclose(variances(fit), 1, atol=0.25)


def test_a_sentinel_value_does_not_lift_the_floor():
    obs = blocks()
    obs[123] = 999_999_999
    assert_allclose(variances(rhmm.fit(obs, num_states=3))[:2], 1, atol=0.25)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("num_states", "obs", "controls"),
    [(15, noise(120, 3), noise(120, 4, seed=1)), (5, noise(60).round(), None)],
    ids=["few_rows", "ties"],
)
def test_too_many_states_still_give_a_valid_model(num_states, obs, controls, seed):
    assert_valid_fit(rhmm.fit(obs, controls, num_states=num_states, seed=seed), obs, controls)


def test_stopping_early_is_reported():
    with pytest.warns(rhmm.ConvergenceWarning):
        fit = rhmm.baum_welch(levels([1, 1.5]), blocks(), max_iterations=2)
    assert (fit.converged, fit.num_iterations) == (False, 2)
    assert_close(fit.log_likelihood, rhmm.log_likelihood(fit.model, blocks()))


def test_no_iterations_return_the_guess():
    fit = rhmm.baum_welch(levels([1, 1.5]), blocks(), max_iterations=0)
    assert_same_parameters(fit.model, levels([1, 1.5]))
    assert_close(fit.evolution, [rhmm.log_likelihood(fit.model, blocks())])


def test_one_sequence_does_not_dictate_how_others_start():
    model = rhmm.fit(8 * np.repeat([0, 1] * 4, 50) + noise(400), num_states=2).model
    assert rhmm.forward(model, [8.0]).filtered_probs[0, 1] > 0.999


def test_logistic_weight_has_the_right_sign_and_size():
    controls = noise(4000)
    obs = np.random.default_rng(1).random(4000) < expit(2 * controls)
    model = rhmm.fit(obs, controls, num_states=1, family="bernoulli").model
    assert_allclose(model.emissions.control_weights, 2, atol=0.2)


def test_perfect_separation_keeps_the_weights_finite():
    controls = noise(500)
    guess = rhmm.HMM([1], [[1]], rhmm.BernoulliEmissions([0.0], control_weights=[[0.0]]))
    model, evolution = iterate(guess, controls > 0, controls, times=200)
    assert 5 < model.emissions.control_weights.item() < np.inf
    assert_never_falls(evolution)


def test_transition_weights_are_learned_from_zero():
    def switching(bias, weight):
        leave = 1 - np.eye(2)
        trans = rhmm.LogitTransitions(bias * leave, control_weights=weight * leave[:, :, None])
        return levels([0, 4], trans)

    controls = noise(20_000)
    obs = switching(-2, 3).sample(controls=controls, seed=1).obs
    model = converge(switching(0, 0), obs, controls).model
    biases, weights = model.trans.biases, model.trans.control_weights[:, :, 0]
    assert_allclose(np.diff(biases).ravel(), [-2, 2], atol=0.2)
    assert_allclose(np.diff(weights).ravel(), [3, -3], atol=0.25)
    slopes = rhmm.gradient(model, obs, controls)
    slopes["init"] = slopes["init"] * model.init
    assert max(np.abs(slope).max() for slope in slopes.values()) < 0.1


QUIRKS = {
    "constant": lambda y: np.full_like(y, 7),
    "constant_column": lambda y: np.column_stack([y[:, :-1], np.zeros(len(y))]),
    "equal_columns": lambda y: np.repeat(y[:, :1], y.shape[1], axis=1),
    "ties": np.round,
    "outlier": lambda y: np.vstack([y[:-1], np.full_like(y[:1], 1e12)]),
    "tiny": lambda y: 1e-30 * y,
    "huge": lambda y: 1e30 * y,
    "offset": lambda y: y + 1e12,
    "trend": lambda y: np.cumsum(y, axis=0),
    "gaps": lambda y: np.where(noise(*y.shape, seed=9) > 1, np.nan, y),
}


@settings(max_examples=120)
@given(
    shape=st.tuples(st.integers(1, 60), st.integers(1, 3)),
    quirks=st.lists(st.sampled_from(list(QUIRKS)), max_size=3, unique=True),
    num_states=st.integers(1, 6),
    num_lags=st.integers(0, 2),
    covariance=st.sampled_from(["full", "diag", "spherical"]),
)
def test_awkward_data_gives_a_valid_model_or_a_clear_error(shape, quirks, **options):
    obs = noise(*shape)
    for quirk in quirks:
        obs = QUIRKS[quirk](obs)
    try:
        fit = rhmm.fit(obs, restarts=2, max_iterations=30, **options)
    except ValueError as error:
        # Only a lack of rows excuses a refusal.
        assert np.isfinite(obs).all(axis=1).sum() < 20
        assert any(name in str(error) for name in ("obs", "num_states", "num_lags"))
    else:
        assert_valid_fit(fit, obs)
