"""Fixed and shared parameters, priors and known states give the constrained optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
import rhmm
import zoo
from checks import assert_close, assert_never_falls, converge, iterate
from zoo import CONTROL_WEIGHTS, SLOPES, TWO_LAGS, blocks, levels, noise

FIRST_CONTROL = np.broadcast_to([True, False], (2, 2, 2))
NAMES = ["biases", "control_weights", "lag_weights", "covariances"]


def constrained_fit(guess, source):
    _, obs, controls = zoo.one(source, 500)
    fit = converge(guess, obs, controls)
    assert_never_falls(fit.evolution)
    return fit.model, rhmm.gradient(fit.model, obs, controls)


def regression(**constraint):
    return zoo.hmm(
        zoo.gaussian(control_weights=CONTROL_WEIGHTS, lag_weights=TWO_LAGS, **constraint)
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_fixed_parameter_stays_and_the_others_reach_their_optimum(name):
    guess = regression(fixed=(name,))
    model, slopes = constrained_fit(guess, "lags_and_controls")
    assert_array_equal(getattr(model.emissions, name), getattr(guess.emissions, name))
    for other in set(NAMES) - {name}:
        assert_allclose(slopes[f"emissions.{other}"], 0, atol=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_a_shared_parameter_is_equal_and_optimal_across_states(name):
    values = {
        "biases": zoo.MEANS,
        "covariances": zoo.COVARIANCES,
        "control_weights": CONTROL_WEIGHTS,
        "lag_weights": TWO_LAGS,
    }
    values[name] = values[name][[0, 0]]
    guess = zoo.hmm(rhmm.GaussianEmissions(**values, shared=(name,)))
    model, slopes = constrained_fit(guess, "lags_and_controls")
    assert_array_equal(*getattr(model.emissions, name))
    assert_allclose(slopes[f"emissions.{name}"].sum(axis=0), 0, atol=0.02)


@pytest.mark.parametrize(
    ("source", "part"),
    [
        ("regression", zoo.gaussian),
        ("bernoulli", lambda **options: rhmm.BernoulliEmissions(zoo.MEANS, **options)),
    ],
)
@pytest.mark.parametrize("constraint", ["fixed", "shared"])
def test_a_mask_picks_single_coefficients(source, part, constraint):
    start = np.where(FIRST_CONTROL, 0.25, CONTROL_WEIGHTS)
    guess = zoo.hmm(part(control_weights=start, **{constraint: {"control_weights": FIRST_CONTROL}}))
    model, slopes = constrained_fit(guess, source)
    picked, slopes = model.emissions.control_weights[..., 0], slopes["emissions.control_weights"]
    assert_allclose(slopes[..., 1], 0, atol=0.02)
    if constraint == "fixed":
        assert_array_equal(picked, 0.25)
    else:
        assert_array_equal(*picked)
        assert_allclose(slopes[..., 0].sum(axis=0), 0, atol=0.02)


@pytest.mark.parametrize("name", ["init", "trans"])
def test_the_chain_can_be_fixed_through_repeated_fits(name):
    guess = levels([1, 2], zoo.TRANS, zoo.INIT, fixed=(name,))
    model = iterate(iterate(guess, blocks()).model, blocks()).model
    for attribute in ("init", "trans"):
        unchanged = np.array_equal(getattr(model, attribute), getattr(guess, attribute))
        assert unchanged == (attribute == name)


def test_dirichlet_priors_add_pseudo_counts():
    init_prior, trans_prior = np.array([2.0, 4.0]), np.array([[9.0, 2.0], [1.0, 30.0]])
    guess = levels([0, 3], init_prior=init_prior, trans_prior=trans_prior)
    counts = rhmm.forward_backward(guess, blocks(), transitions="counts")
    model = iterate(guess, blocks(), times=1).model
    assert_close(model.init, oracle.normalized(counts.initial_counts + init_prior - 1))
    assert_close(model.trans, oracle.normalized(counts.transition_counts + trans_prior - 1))
    assert_never_falls(iterate(model, blocks()).evolution)


def test_the_conjugate_prior_gives_its_posterior_mode():
    _, obs, controls = zoo.one("lags_and_controls", 30)
    loc, column_scale, df, scale = noise(2, 5), np.diag([1.0, 2, 3, 4, 5]), 6.0, zoo.COVARIANCES[0]
    emissions = rhmm.GaussianEmissions(
        np.zeros((1, 2)),
        np.eye(2)[None],
        lag_weights=np.zeros((1, 2, 2)),
        control_weights=np.zeros((1, 2, 2)),
        prior=rhmm.MatrixNormalInverseWishart(loc, column_scale, df, scale),
    )
    fit = iterate(rhmm.HMM([1], [[1]], emissions), obs, controls, times=2)

    x, y = np.column_stack([obs[:-1], controls[1:], np.ones(29)]), obs[1:]
    precision = np.linalg.inv(column_scale)
    weights = np.linalg.solve(x.T @ x + precision, x.T @ y + precision @ loc.T).T
    residuals, shift = y - x @ weights.T, weights - loc
    scatter = scale + residuals.T @ residuals + shift @ precision @ shift.T
    part = fit.model.emissions
    assert_close(np.c_[part.lag_weights[0], part.control_weights[0], part.biases[0]], weights)
    assert_close(part.covariances[0], scatter / (29 + df + 2 + 1 + 5))
    assert_never_falls(fit.evolution)


def test_a_ridge_pulls_on_the_weights_and_spares_the_biases():
    guess = zoo.hmm(rhmm.PoissonEmissions([0.3, 2.2], control_weights=SLOPES, prior=40.0))
    model, slopes = constrained_fit(guess, "poisson_regression")
    pull = 40 * model.emissions.control_weights
    assert_allclose(slopes["emissions.control_weights"], pull, atol=0.02)
    assert_allclose(slopes["emissions.biases"], 0, atol=0.02)


def test_the_objective_includes_the_prior():
    _, obs, controls = zoo.one("poisson_regression")
    guess = zoo.hmm(rhmm.PoissonEmissions([0.3, 2.2], control_weights=SLOPES, prior=40.0))
    fit = iterate(guess, obs, controls)
    penalty = 20 * np.sum(fit.model.emissions.control_weights**2)
    assert_close(fit.evolution[-1], fit.log_likelihood - penalty)


def test_known_states_everywhere_make_fitting_a_count():
    states, obs = levels([0, 1]).sample(500, seed=0)
    model = iterate(levels([5, -5]), obs, times=1, known_states=states).model
    visits = np.eye(2)[states]
    assert_close(model.trans, oracle.normalized(visits[:-1].T @ visits[1:]))
    assert_close(model.emissions.biases, [obs[states == k].mean() for k in (0, 1)])
    assert_close(model.emissions.covariances, [obs[states == k].var() for k in (0, 1)])
