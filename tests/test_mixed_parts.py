"""Built-in and Python parts in one model, against the same model built in throughout."""

import numpy as np
import pytest
from scipy import stats

import oracle
import rhmm
import zoo

COUNTS = rhmm.PoissonEmissions.from_rates([3.0, 9.0])


def pair(trans=zoo.TRANS):
    return [
        zoo.hmm(rhmm.IndependentEmissions([COUNTS, zoo.regressions(kind)]), trans)
        for kind in (zoo.Regression, rhmm.LinearGaussian)
    ]


@pytest.fixture
def data():
    controls = zoo.noise(300, 2)
    obs = pair()[1].sample(controls=controls, seed=1).obs
    obs[[7, 20], 0] = obs[[7, 30], 1] = controls[40, 0] = np.nan
    return obs, controls


def test_a_mixed_model_scores_and_fits_like_its_built_in_twin(data):
    mixed, twin = (rhmm.baum_welch(own, *data, max_iterations=5, atol=None) for own in pair())

    np.testing.assert_allclose(mixed.evolution, twin.evolution, rtol=1e-10)
    np.testing.assert_allclose(mixed.model.emissions[0].biases, twin.model.emissions[0].biases)
    assert mixed.num_observations == twin.num_observations == 299
    assert isinstance(mixed.model.emissions[1][0], zoo.Regression)


def test_a_mixed_model_predicts_like_its_built_in_twin(data):
    mixed, twin = (rhmm.one_step_ahead(own, *data) for own in pair())

    np.testing.assert_allclose(mixed.mean, twin.mean, rtol=1e-9)
    np.testing.assert_allclose(mixed.residuals, twin.residuals, atol=1e-7)
    np.testing.assert_allclose(mixed.quantiles([0.1, 0.7]), twin.quantiles([0.1, 0.7]), atol=1e-8)


@pytest.mark.parametrize("trans", [zoo.TRANS, zoo.logit(lag_weights=zoo.CONTROL_WEIGHTS / 8)])
def test_a_mixed_model_draws_like_its_built_in_twin(trans):
    mixed, twin = (
        own.sample(controls=zoo.noise(6, 2), num_samples=4000, seed=seed)
        for seed, own in enumerate(pair(trans))
    )

    np.testing.assert_allclose(mixed.states.mean(0), twin.states.mean(0), atol=0.05)
    np.testing.assert_allclose(mixed.obs.mean(0), twin.obs.mean(0), atol=0.35)


def test_two_python_lists_add_their_densities():
    first, second = [stats.norm(-1), stats.norm(2)], [stats.poisson(2), stats.poisson(5)]
    obs = np.array([[0.5, 3], [np.nan, 1], [2.0, np.nan], [np.nan, np.nan]])
    expected = [
        np.nansum([a.logpdf(obs[:, 0]), b.logpmf(obs[:, 1])], 0)
        for a, b in zip(first, second, strict=True)
    ]

    table = rhmm.IndependentEmissions([first, second]).log_likelihoods(obs)

    np.testing.assert_allclose(table, np.transpose(expected))


def test_a_summary_shows_the_built_in_parts_of_a_mixed_model(data):
    result = rhmm.baum_welch(pair()[0], *data)
    text = str(result.summary())

    assert f"{result.model.emissions[0].biases[1]:.4f}" in text
    assert f"{result.model.trans[0, 1]:.4f}" in text
    assert "Poisson, Python" in text


def test_an_override_cannot_drop_the_lag_weights_of_a_recurrent_chain():
    class Tempered(rhmm.HMM):
        def transition_matrix(self, controls=None):
            return super().transition_matrix(controls)

    model = Tempered(zoo.INIT, zoo.logit(lag_weights=zoo.CONTROL_WEIGHTS), zoo.gaussian())

    with pytest.raises(TypeError, match="lag_weights"):
        rhmm.log_likelihood(model, zoo.noise(5, 2))


def test_plain_distributions_score_a_row_whose_control_they_do_not_read():
    obs, controls = zoo.noise(8), zoo.noise(8, 2, seed=1)
    controls[0] = np.nan
    trans = zoo.logit(control_weights=zoo.SLOPES)
    plain = zoo.hmm([stats.norm(-1), stats.norm(1)], trans)
    built_in = zoo.hmm(rhmm.GaussianEmissions([-1.0, 1.0], [1.0, 1.0]), trans)

    assert rhmm.log_likelihood(plain, obs, controls) == pytest.approx(
        rhmm.log_likelihood(built_in, obs, controls), rel=1e-12
    )


def test_a_filter_refuses_a_first_row_that_leaves_its_stationary_start_open():
    model, obs, controls = zoo.one("logit_stationary", 6)
    controls[0] = np.nan
    online = rhmm.OnlineFilter(model)

    with pytest.raises(ValueError, match="stationary start"):
        online.update(obs[0], controls[0])
    online.update_many(obs, controls)
    assert online.log_likelihood == pytest.approx(rhmm.log_likelihood(model, obs, controls))


def test_what_a_subclass_is_assigned_is_what_its_model_uses():
    class Loose(rhmm.GaussianEmissions):
        pass

    class LooseLine(rhmm.LinearGaussian):
        pass

    obs, controls = zoo.noise(9, 2), zoo.noise(9, 2, seed=1)
    emissions, lines = Loose(zoo.MEANS, zoo.COVARIANCES), zoo.regressions(LooseLine)
    model, lined = zoo.hmm(emissions), zoo.hmm(lines)
    rhmm.log_likelihood(model, obs), rhmm.log_likelihood(lined, obs[:, 0], controls)
    emissions.biases, emissions.covariances = zoo.MEANS + 1, zoo.COVARIANCES * 2
    lines[0].bias = np.array(0.25)

    fresh = zoo.hmm(rhmm.GaussianEmissions(zoo.MEANS + 1, zoo.COVARIANCES * 2))
    assert rhmm.log_likelihood(model, obs) == pytest.approx(oracle.log_likelihood(fresh, obs))
    assert rhmm.log_likelihood(lined, obs[:, 0], controls) == pytest.approx(
        oracle.log_likelihood(lined, obs[:, 0], controls)
    )


def test_factors_that_disagree_with_the_covariances_are_not_used():
    stale = np.linalg.cholesky(zoo.COVARIANCES * 4)
    model, obs = zoo.hmm(zoo.gaussian(_factors=stale)), zoo.noise(9, 2)

    assert rhmm.log_likelihood(model, obs) == pytest.approx(oracle.log_likelihood(model, obs))


def test_statistics_of_a_model_with_other_constraints_are_refused():
    probs = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
    free, held = (
        zoo.hmm(rhmm.CategoricalEmissions.from_probs(probs, fixed=fixed))
        for fixed in ((), {"biases": np.eye(2, 3, dtype=bool)})
    )

    with pytest.raises(ValueError, match="statistics must come from"):
        rhmm.maximize(held, rhmm.expected_statistics(free, [0, 1, 2, 2]))
