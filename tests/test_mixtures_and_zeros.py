"""Beta, Weibull, zero-inflated and mixture emissions. The zoo checks their inference."""

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.discrete.count_model import ZeroInflatedPoisson

import oracle
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, converge, iterate

GAMMA = rhmm.GammaEmissions([0.0, 1.0], [2.0, 3.0])


@pytest.mark.parametrize("shape", [0.3, 40.0])
def test_one_state_of_weibull_has_the_fit_of_scipy(shape):
    obs = stats.weibull_min.rvs(shape, scale=250, size=400, random_state=0)
    expected, _, scale = stats.weibull_min.fit(obs, shape, floc=0, scale=250)
    emissions = rhmm.fit(obs, num_states=1, family="weibull").model.emissions
    found = [emissions.shapes.item(), np.exp(emissions.biases.item())]
    assert_allclose(found, [expected, scale], rtol=1e-3)


@pytest.mark.parametrize("shapes", [(0.3, 0.5), (3.0, 400.0)])
def test_one_state_of_beta_has_the_fit_of_scipy(shapes):
    obs = stats.beta.rvs(*shapes, size=400, random_state=0)
    emissions = rhmm.fit(obs, num_states=1, family="beta").model.emissions
    found = emissions.precisions.item() * special.expit(emissions.biases.item() * np.r_[1, -1])
    assert_allclose(found, stats.beta.fit(obs, floc=0, fscale=1)[:2], rtol=1e-3)


def test_a_steep_weibull_regression_climbs_from_far_away():
    controls = zoo.noise(500, 2)
    truth = zoo.hmm(rhmm.WeibullEmissions([0.0, 2.0], [20.0, 8.0], zoo.SLOPES))
    obs = truth.sample(controls=controls, seed=0).obs
    fit = rhmm.fit(obs, controls, num_states=2, family="weibull", init="free")
    assert fit.log_likelihood > converge(truth, obs, controls).log_likelihood - 0.02


def test_one_state_of_inflated_counts_has_the_fit_and_errors_of_statsmodels():
    _, obs, controls = zoo.one("zero_inflated_counts", 600)
    peer = ZeroInflatedPoisson(obs[:, 0], np.c_[np.ones(600), controls]).fit(
        disp=0, gtol=1e-9, maxiter=500
    )
    fit = rhmm.fit(obs[:, 0], controls, num_states=1, family="zero_inflated_poisson")
    assert_close(fit.log_likelihood, peer.llf, 1e-8)
    share = special.expit(peer.params[0])
    assert_allclose(fit.model.emissions.zero_probs, [[share]], rtol=1e-4)
    errors = rhmm.standard_errors(fit.model, obs[:, 0], controls)
    assert_allclose(errors["emissions.zero_probs"], peer.bse[0] * share * (1 - share), rtol=0.05)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma", "weibull", "beta"])
def test_every_inflated_family_is_found_and_exact(family):
    rng, states = np.random.default_rng(0), np.repeat([0, 1] * 5, 40)
    obs = rng.beta(np.where(states, 8, 2), 6)
    if family in ("poisson", "negative_binomial"):
        obs = rng.poisson(20 * obs).astype(float)
    obs[rng.random(400) < np.where(states, 0.1, 0.5)] = 0
    model = rhmm.fit(obs, num_states=2, family=f"zero_inflated_{family}").model
    assert_allclose(model.emissions.zero_probs, [[0.5], [0.1]], atol=0.1)
    obs[2] = np.nan
    assert_inference_is_exact(model, [obs[:7], obs[38:45]], solve=oracle.by_enumeration)


@pytest.mark.parametrize("family", ["gamma", "weibull", "beta"])
def test_a_zero_under_a_plain_family_names_the_inflated_one(family):
    with pytest.raises(ValueError, match=f"row 2.*zero_inflated_{family}"):
        rhmm.fit(np.array([0.2, 0.4, 0.0, 0.7] * 5), num_states=2, family=family)


def test_quantiles_inside_the_mass_at_zero_are_zero():
    model = zoo.hmm(rhmm.ZeroInflatedEmissions(GAMMA, [0.4, 0.4]))
    low, high = rhmm.forecast(model, [1.0, 0.0], steps=1).quantiles([0.39, 0.41])
    assert low == 0 < high


def test_a_structural_zero_probability_stays_and_is_not_counted():
    guess = zoo.hmm(rhmm.ZeroInflatedEmissions(GAMMA, [0.4, 0.0]))
    fit = rhmm.fit(guess.sample(200, seed=0).obs, guess=guess)
    assert fit.model.emissions.zero_probs[1] == 0
    assert fit.num_parameters == 3 + 4 + 1


def test_a_mixture_iteration_equals_that_of_hmmlearn():
    means, variances = np.stack([zoo.MEANS, 2 * zoo.MEANS + 1], 1), np.full((2, 2, 2), 0.8)
    components = [rhmm.GaussianEmissions(means[:, n], variances[:, n]) for n in range(2)]
    model = zoo.hmm(rhmm.MixtureEmissions(components, [[0.7, 0.3], [0.4, 0.6]]))
    obs = model.sample(300, seed=0).obs
    peer = GMMHMM(2, 2, init_params="", n_iter=1)
    peer.startprob_, peer.transmat_, peer.weights_ = zoo.INIT, zoo.TRANS, model.emissions.weights
    peer.means_, peer.covars_ = means, variances
    assert_close(rhmm.log_likelihood(model, obs), peer.score(obs))

    peer.fit(obs)
    emissions = iterate(model, obs, times=1).model.emissions
    assert_close(emissions.weights, peer.weights_, 1e-8)
    assert_close(np.stack([own.biases for own in emissions.components], 1), peer.means_, 1e-8)


@pytest.mark.parametrize(
    ("name", "options"), [("mixture", {}), ("mixture_of_regressions", {"num_lags": 1})]
)
def test_a_mixture_is_found_with_no_guess(name, options):
    truth, obs, controls = zoo.several(name, [150] * 6)
    fit = rhmm.fit(obs, controls, num_states=2, num_components=2, init="free", **options)
    assert fit.log_likelihood > converge(truth, obs, controls).log_likelihood - 0.02
    assert "component 1: " in str(fit.summary())


def test_a_mixture_of_several_families_keeps_its_symbols(tmp_path):
    rng, level = np.random.default_rng(0), zoo.blocks()
    obs = np.c_[rng.poisson(np.exp(level / 2)), 10 * (level > 1) + 5 * rng.integers(2, size=400)]
    fit = rhmm.fit(obs, num_states=2, num_components=2, family=["poisson", "categorical"])
    rhmm.save(fit.model, tmp_path / "model.rhmm")
    model = rhmm.load(tmp_path / "model.rhmm")
    assert_close(rhmm.log_likelihood(model, obs), fit.log_likelihood)
    assert set(model.sample(200, seed=0).obs[:, 1]) == {0, 5, 10, 15}
    assert_allclose(rhmm.one_step_ahead(model, obs).mean.mean(0), obs.mean(0), rtol=0.1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rhmm.ZeroInflatedEmissions(zoo.gaussian(), zoo.EVEN), "part must be"),
        (lambda: rhmm.ZeroInflatedEmissions(GAMMA, [0.5, 1.5]), r"zero_probs\[1\]"),
        (lambda: rhmm.ZeroInflatedEmissions(GAMMA, zoo.STICKY), "zero_probs must have shape"),
        (lambda: rhmm.MixtureEmissions([GAMMA], zoo.STICKY), "column for each"),
        (lambda: rhmm.MixtureEmissions([GAMMA, zoo.gaussian()], zoo.STICKY), "1 outputs"),
        (lambda: rhmm.MixtureEmissions([GAMMA, zoo.regressions()], zoo.STICKY), "built-in"),
        (
            lambda: rhmm.MixtureEmissions([GAMMA, rhmm.PoissonEmissions([0, 1])], zoo.STICKY),
            "same values",
        ),
    ],
)
def test_bad_parts_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
