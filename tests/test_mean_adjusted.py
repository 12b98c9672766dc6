"""Hamilton's form, against its definition along every path of states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

import oracle
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, converge, iterate

NAMES = ["mean_adjusted", "mean_adjusted_regression"]


def test_inference_and_forecasts_equal_enumeration():
    model, obs, controls = zoo.one("mean_adjusted_regression", 7)
    moves = oracle.chain_of(zoo.hmm(zoo.gaussian(), model.trans), obs, controls)
    paths, means = oracle.all_paths(7, 2), []
    scores = oracle.path_log_probability(moves._replace(log_obs=0 * moves.log_obs), paths)
    for at, path in enumerate(paths):
        levels = zoo.MEANS[path] + np.einsum("tdm,tm->td", zoo.CONTROL_WEIGHTS[path], controls)
        gaps = obs - levels
        for t in range(2, 7):
            expected = zoo.TWO_LAGS[path[t]] @ gaps[t - 2 : t].ravel()
            if t < 5:
                noise = zoo.COVARIANCES[path[t]]
                scores[at] += stats.multivariate_normal.logpdf(gaps[t], expected, noise)
            else:
                gaps[t] = expected
        means.append((levels + gaps)[5:])
    weights, seen = special.softmax(scores), (obs[:5], controls[:5])
    marginals = np.einsum("p,ptk->tk", weights, np.eye(2)[paths])
    of_seen = special.logsumexp(scores.reshape(-1, 4), axis=1)

    assert_close(rhmm.log_likelihood(model, *seen), special.logsumexp(scores))
    assert_close(rhmm.forward_backward(model, *seen).smoothed_probs, marginals[:5])
    assert_array_equal(rhmm.viterbi(model, *seen).states, paths[4 * of_seen.argmax(), :5])
    online = rhmm.OnlineFilter(model)
    for row in zip(*seen, strict=True):
        online.update(*row)
    batch = rhmm.forecast(model, *seen, steps=2, future_controls=controls[5:])
    for ahead in (batch, online.forecast(2, controls[5:])):
        assert_close(ahead.state_probs, marginals[5:])
        assert_close(ahead.mean, np.einsum("p,ptd->td", weights, means))
        assert_allclose(ahead.paths.mean(0), ahead.mean, atol=0.1)
        assert_allclose(np.cov(ahead.paths[:, 1].T), ahead.covariance[1], rtol=0.1, atol=0.1)
        assert_allclose((ahead.paths < ahead.quantiles(0.2)).mean(0), 0.2, atol=0.02)
    assert_close(rhmm.one_step_ahead(model, obs, controls).mean[5], batch.mean[0])


def test_the_likelihood_with_controls_equals_that_of_statsmodels():
    obs, controls = zoo.blocks(), zoo.noise(400, 1, seed=1)
    peer = MarkovAutoregression(obs, 2, 3, exog=controls, switching_ar=False, switching_exog=True)
    params = [0.85, 0.25, 0.0, 3.0, 0.4, -0.2, 1.3, 0.3, -0.1, 0.2]
    emissions = rhmm.MeanAdjustedEmissions([0, 3], [1.3, 1.3], [0.4, -0.2], [[0.2, -0.1, 0.3]] * 2)
    model = zoo.hmm(emissions, init="stationary")
    assert_close(rhmm.log_likelihood(model, obs, controls), peer.loglike(np.array(params)))


def test_under_a_stationary_start_a_history_is_as_good_as_first_rows():
    model, obs, _ = zoo.one("mean_adjusted", 60)
    later, history = obs[2:], {"history": obs[:2, None]}
    assert_close(rhmm.log_likelihood(model, later, **history), rhmm.log_likelihood(model, obs))
    assert_close(
        rhmm.OnlineFilter(model, **history).update_many(later).sum(),
        rhmm.log_likelihood(model, obs),
    )
    assert_close(
        rhmm.gradient(model, later, **history)["trans"], rhmm.gradient(model, obs)["trans"]
    )
    assert_close(iterate(model, later, **history).evolution, iterate(model, obs).evolution)


def test_missing_controls_cost_the_rows_that_lag_them():
    model, obs, controls = zoo.one("mean_adjusted_regression", 300)
    model = zoo.hmm(model.emissions)
    controls[[40, 170], 0] = np.nan
    assert_inference_is_exact(model, [obs], [controls])
    assert rhmm.forward(model, obs, controls).num_observations == 300 - 2 - 2 * 3
    with pytest.raises(ValueError, match="controls of the last 2 rows"):
        rhmm.forecast(model, obs[:42], controls[:42], steps=1, future_controls=controls[:1])


@pytest.mark.parametrize(
    ("name", "options"),
    [(NAMES[0], {}), (NAMES[1], {"transition_columns": [0, 1], "emission_columns": [0, 1]})],
)
def test_the_form_is_found_with_no_guess(name, options):
    truth, obs, controls = zoo.one(name, 400)
    truth = rhmm.HMM("stationary", truth.trans, truth.emissions)
    fit = rhmm.fit(obs, controls, num_states=2, num_lags=2, lag_form="mean", **options)
    assert fit.log_likelihood > converge(truth, obs, controls).log_likelihood - 0.02


def test_a_fit_is_free_of_offsets_and_units():
    _, obs, _ = zoo.one("mean_adjusted", 300)
    options = {"num_states": 2, "num_lags": 2, "lag_form": "mean", "shared": ["lag_weights"]}
    plain, moved = (rhmm.fit(y, **options) for y in (obs, 1e9 + 1e3 * obs))
    assert_close(moved.log_likelihood + 298 * np.log(1e3), plain.log_likelihood, 1e-6)


def test_a_ridge_and_fixed_levels_hold():
    _, obs, controls = zoo.one("mean_adjusted_regression", 300)
    arrays = zoo.MEANS, [1.0, 1.0], zoo.CONTROL_WEIGHTS, zoo.TWO_LAGS
    guess = zoo.hmm(rhmm.MeanAdjustedEmissions(*arrays, prior=30.0, fixed=["biases"]))
    model = converge(guess, obs, controls).model
    assert_array_equal(model.emissions.biases, zoo.MEANS)
    for name in ("control_weights", "lag_weights"):
        slopes = rhmm.gradient(model, obs, controls)[f"emissions.{name}"]
        assert_close(slopes, 30 * getattr(model.emissions, name), 1e-2)


def test_a_hook_may_give_the_transitions():
    class Hooked(rhmm.HMM):
        def transition_matrix(self, controls=None):
            return model.transition_matrix(controls)

    model, obs, controls = zoo.one("mean_adjusted_regression")
    hooked = Hooked(zoo.INIT, zoo.TRANS, model.emissions)
    assert_close(*(iterate(own, obs, controls, 0).log_likelihood for own in (hooked, model)))


def adjusted(num_lags=1):
    return rhmm.MeanAdjustedEmissions([0, 1], [1, 1], lag_weights=np.zeros((2, num_lags)))


def fit_with(**options):
    return rhmm.fit(zoo.blocks(), num_states=2, num_lags=1, **{"lag_form": "mean"} | options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: zoo.hmm(adjusted(40)), "65536 runs"),
        (lambda: zoo.hmm(adjusted(8), zoo.logit(control_weights=zoo.SLOPES)), "256 runs"),
        (lambda: zoo.hmm(adjusted(), zoo.semi_markov(rhmm.PoissonDurations([2, 3]))), "durations"),
        (lambda: rhmm.MixtureEmissions([adjusted()] * 2, zoo.STICKY), "present state"),
        (lambda: rhmm.IndependentEmissions([adjusted()]), "present state"),
        (lambda: fit_with(family="student_t"), "any family but"),
        (lambda: fit_with(num_components=2), "num_components"),
        (lambda: fit_with(lag_form="level"), "lag_form"),
    ],
)
def test_what_cannot_work_is_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
