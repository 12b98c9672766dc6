"""Agreement with hmmlearn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from hmmlearn import hmm

import oracle
import rhmm
import zoo
from checks import assert_close, converge, iterate

# For each zoo model: hmmlearn's model with no priors, and its parameters read from our emissions.
HMMLEARN = {
    "gaussian_full": (
        lambda **options: hmm.GaussianHMM(covariance_type="full", covars_prior=0, **options),
        lambda part: {"means_": part.biases, "_covars_": part.covariances},
    ),
    "gaussian_diagonal": (
        lambda **options: hmm.GaussianHMM(covariance_type="diag", covars_prior=0, **options),
        lambda part: {"means_": part.biases, "_covars_": part.covariances},
    ),
    "poisson": (hmm.PoissonHMM, lambda part: {"lambdas_": np.exp(part.biases)}),
    "categorical": (
        hmm.CategoricalHMM,
        lambda part: {"emissionprob_": oracle.normalized(np.exp(part.biases))},
    ),
}


def hmmlearn_parameters(name, model):
    chain = {"startprob_": model.init, "transmat_": model.trans}
    return chain | HMMLEARN[name][1](model.emissions)


def hmmlearn_case(name, **options):
    model, obs, _ = zoo.several(name, (300, 40, 170))
    peer = HMMLEARN[name][0](n_components=2, init_params="", **options)
    for attribute, value in hmmlearn_parameters(name, model).items():
        setattr(peer, attribute, np.array(value))
    flat = oracle.as_rows(np.concatenate(obs)).astype(float if "gaussian" in name else int)
    return model, obs, peer, (flat, [len(y) for y in obs])


@pytest.mark.parametrize("name", HMMLEARN)
def test_inference_equals_hmmlearn(name):
    model, obs, peer, data = hmmlearn_case(name)
    smoothed = rhmm.forward_backward(model, obs).smoothed_probs
    assert_close(rhmm.log_likelihood(model, obs), peer.score(*data))
    assert_close(np.concatenate(smoothed), peer.predict_proba(*data))
    assert_close(np.concatenate(rhmm.viterbi(model, obs).states), peer.predict(*data), 0)


@pytest.mark.parametrize("name", HMMLEARN)
def test_em_reaches_the_optimum_of_hmmlearn(name):
    model, obs, peer, data = hmmlearn_case(name, n_iter=400, tol=1e-10)
    peer.fit(*data)
    for attribute, value in hmmlearn_parameters(name, converge(model, obs).model).items():
        assert_close(value, getattr(peer, attribute), 1e-3)


@pytest.mark.parametrize("name", ["gaussian_full", "gaussian_diagonal"])
def test_gaussian_em_takes_the_steps_of_hmmlearn(name):
    model, obs, peer, data = hmmlearn_case(name, n_iter=4, tol=-np.inf)
    peer.fit(*data)
    fit = iterate(model, obs, times=4)
    assert_close(fit.evolution[:-1], list(peer.monitor_.history))
    for attribute, value in hmmlearn_parameters(name, fit.model).items():
        assert_close(value, getattr(peer, attribute), 1e-8)


@pytest.mark.parametrize("varying", [False, True], ids=["constant", "logit"])
def test_switching_regression_equals_statsmodels(varying):
    controls = zoo.noise(300, 2)
    # statsmodels begins one move earlier, which makes no odds once the first two moves are alike.
    biases, variances, stay = [-1.0, 1.5], [0.6, 1.4], [1.5, -1.0]
    emissions = rhmm.GaussianEmissions(biases, variances, control_weights=zoo.SLOPES)
    if varying:
        weights = np.stack([zoo.SLOPES, np.zeros((2, 2))], axis=1)
        trans = rhmm.LogitTransitions(np.column_stack([stay, [0, 0]]), control_weights=weights)
        moves = [*stay, *zoo.SLOPES.T.ravel()]
    else:
        trans, moves = zoo.TRANS, zoo.TRANS[:, 0]
    model = rhmm.HMM("stationary", trans, emissions)
    obs = model.sample(controls=controls, seed=0).obs
    peer = sm.tsa.MarkovRegression(
        obs,
        2,
        exog=controls,
        exog_tvtp=np.column_stack([np.ones(300), controls]) if varying else None,
        switching_variance=True,
    ).smooth(np.array([*moves, *biases, *zoo.SLOPES.T.ravel(), *variances]), return_raw=True)

    forward = rhmm.forward(model, obs, controls)
    smoothed = rhmm.forward_backward(model, obs, controls).smoothed_probs
    assert_close(rhmm.log_likelihood(model, obs, controls), peer.llf)
    assert_close(forward.predicted_probs, peer.predicted_marginal_probabilities.T)
    assert_close(forward.filtered_probs, peer.filtered_marginal_probabilities.T)
    assert_close(smoothed, peer.smoothed_marginal_probabilities.T)


def glm(family):
    return lambda y, x: sm.GLM(y, x, family).fit(tol=1e-12)


@pytest.mark.parametrize(
    ("family", "source", "peer"),
    [
        ("gaussian", "linear_gaussians", glm(sm.families.Gaussian())),
        ("poisson", "poisson_regression", glm(sm.families.Poisson())),
        ("gamma", "gamma", glm(sm.families.Gamma(sm.families.links.Log()))),
        ("bernoulli", "bernoulli", glm(sm.families.Binomial())),
        (
            "negative_binomial",
            "negative_binomial",
            lambda y, x: sm.NegativeBinomial(y, x).fit(gtol=1e-7, maxiter=500, disp=0),
        ),
        ("categorical", "categorical_regression", lambda y, x: sm.MNLogit(y, x).fit(disp=0)),
    ],
)
def test_one_state_is_a_generalised_linear_model(family, source, peer):
    _, obs, controls = zoo.one(source, 600)
    obs = oracle.as_rows(obs)[:, 0]
    expected = peer(obs, sm.add_constant(controls))
    fit = rhmm.fit(obs, controls, num_states=1, family=family, atol=1e-10)
    part = fit.model.emissions
    coefficients = np.column_stack([part.biases[0], part.control_weights[0]])
    if family == "categorical":
        assert_close(coefficients[1:] - coefficients[0], expected.params.T, 1e-4)
    else:
        assert_close(coefficients[0], expected.params[:3], 1e-4)
    if family == "gamma":
        # statsmodels takes the shape from moments, which cannot beat maximum likelihood.
        assert fit.log_likelihood >= expected.llf
    else:
        assert_close(fit.log_likelihood, expected.llf, 1e-7)
