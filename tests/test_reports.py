"""Impulse responses, the bootstrap, shortfalls and the chain at many rows of controls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.tsa.vector_ar.var_model import VARProcess

import rhmm
import zoo


@pytest.mark.parametrize("orthogonal", [True, False])
def test_impulse_responses_equal_those_of_statsmodels(orthogonal):
    found = rhmm.impulse_responses(zoo.MODELS["lags_and_controls"](), 7, orthogonal)
    for state, weights in enumerate(zoo.TWO_LAGS):
        newest_first = np.array(np.split(weights, 2, axis=1))[::-1]
        peer = VARProcess(newest_first, None, zoo.COVARIANCES[state])
        assert_allclose(
            found[state], (peer.orth_ma_rep if orthogonal else peer.ma_rep)(7), atol=1e-14
        )


@pytest.mark.parametrize("name", ["poisson", "python_hmm"])
def test_impulse_responses_need_gaussian_noise(name):
    with pytest.raises(TypeError, match="Gaussian"):
        rhmm.impulse_responses(zoo.MODELS[name](), 3)


@pytest.mark.parametrize("name", ["logit", "regression", "python_hmm"])
@pytest.mark.parametrize("function", [rhmm.stationary_distribution, rhmm.expected_durations])
def test_many_rows_of_controls_give_each_its_own_answer(function, name):
    model, rows = zoo.MODELS[name](), zoo.noise(5, 2)
    expected = [function(model, row) for row in rows]
    frame = function(model, pd.DataFrame(rows, index=list("abcde")))

    assert_allclose(function(model, rows), expected)
    assert_allclose(frame, expected)
    assert list(frame.index) == list("abcde")


def test_a_lone_control_may_come_as_a_vector_of_rows():
    model = zoo.hmm(zoo.gaussian(), zoo.logit(control_weights=zoo.SLOPES[:, :1]))
    grid = np.linspace(-1, 1, 4)
    expected = [rhmm.stationary_distribution(model, [value]) for value in grid]
    assert_allclose(rhmm.stationary_distribution(model, grid), expected)


def mixture_shortfall(weights, components, level, quantile):
    """The mean below the quantile, which itself makes up whatever mass is lacking."""
    top = quantile - 1 if hasattr(components[0].dist, "pmf") else quantile
    pairs = [(w, own) for w, own in zip(weights, components, strict=True) if own.cdf(top) > 0]
    total = sum(w * own.expect(lambda x: x, ub=top) for w, own in pairs)
    return (total + quantile * (level - sum(w * own.cdf(top) for w, own in pairs))) / level


@pytest.mark.parametrize(
    ("emissions", "components"),
    [
        (rhmm.GaussianEmissions([-1.0, 1.0], [4.0, 0.25]), [stats.norm(-1, 2), stats.norm(1, 0.5)]),
        (
            rhmm.StudentTEmissions([0.0, 1.0], [1.0, 4.0], [2.5, 8.0]),
            [stats.t(2.5), stats.t(8, 1, 2)],
        ),
        (
            rhmm.GammaEmissions([0.0, 0.0], [0.5, 4.0]),
            [stats.gamma(0.5, scale=2), stats.gamma(4, scale=0.25)],
        ),
        (rhmm.PoissonEmissions.from_rates([4.0, 30.0]), [stats.poisson(4), stats.poisson(30)]),
    ],
    ids=["gaussian", "student_t", "gamma", "poisson"],
)
def test_shortfalls_of_a_finite_mixture_are_exact(emissions, components):
    ahead, levels = rhmm.forecast(zoo.hmm(emissions), [1, 2], steps=2), [0.01, 0.3, 0.9]
    expected = [
        [
            mixture_shortfall(weights, components, q, top)
            for weights, top in zip(ahead.state_probs, tops, strict=True)
        ]
        for q, tops in zip(levels, ahead.quantiles(levels), strict=True)
    ]
    assert_allclose(ahead.expected_shortfall(levels), expected, rtol=1e-6, atol=1e-9)


def test_a_shortfall_counts_a_rare_narrow_crash_and_tails_with_no_mean():
    crash = zoo.hmm(rhmm.GaussianEmissions([-1e6, 0.0], [1e-4, 1.0]), [[1e-6, 1 - 1e-6]] * 2)
    cauchy = zoo.hmm(rhmm.StudentTEmissions([0.0, 0.0], [1.0, 1.0], [1.0, 5.0]))
    found = [rhmm.forecast(own, [0.0], steps=1).expected_shortfall(0.5) for own in (crash, cauchy)]
    assert_allclose(found, [[-2 - np.sqrt(2 / np.pi)], [-np.inf]], rtol=1e-5)


@pytest.mark.parametrize("name", zoo.NUMERIC)
def test_paths_bear_out_the_shortfalls(name):
    model, obs, controls = zoo.one(name, 20)
    future = zoo.controls_for(name, 3)
    ahead = rhmm.forecast(model, obs, controls, steps=3, future_controls=future, num_samples=4000)
    paths = ahead.paths

    assert paths.shape == (4000, *ahead.mean.shape)
    lowest_quarter = np.sort(paths, axis=0)[:1000].mean(0)
    assert (abs(ahead.expected_shortfall(0.25) - lowest_quarter) < 0.15 * paths.std(0)).all()


def test_the_bootstrap_finds_the_chi_squared_of_a_regular_test():
    obs, controls = zoo.noise(150), zoo.noise(150, 2, seed=1)
    obs[40] = np.nan
    null, alternative = (rhmm.fit(obs, own, num_states=1) for own in (None, controls))

    test = rhmm.bootstrap_test(null, alternative, 299)

    assert test.statistic == 2 * (alternative.log_likelihood - null.log_likelihood)
    assert stats.kstest(test.samples, stats.chi2(2).cdf).pvalue > 0.01
    assert test.p_value == (1 + (test.samples >= test.statistic).sum()) / 300


def test_the_bootstrap_rejects_one_state_for_two_with_the_same_bits_on_any_threads():
    fits = [rhmm.fit(zoo.blocks()[:200], num_states=k, num_lags=1, restarts=3) for k in (1, 2)]
    threads = rhmm.get_num_threads()
    try:
        tests = [rhmm.set_num_threads(n) or rhmm.bootstrap_test(*fits, 9) for n in (1, 3)]
    finally:
        rhmm.set_num_threads(threads)
    assert tests[0].p_value == 0.1
    assert_array_equal(tests[0].samples, tests[1].samples)


@pytest.mark.parametrize("name", ["categorical", "recurrent", "logit", "python_emissions"])
def test_the_bootstrap_draws_ragged_sequences_with_gaps(name):
    model, obs, controls = zoo.several(name, gaps=name != "recurrent")
    fit = rhmm.fit(obs, controls, guess=model, restarts=1)
    assert rhmm.bootstrap_test(fit, fit, 2).p_value == 1


def test_the_bootstrap_refuses_fits_that_do_not_compare():
    obs = zoo.blocks()
    one, two = (rhmm.fit(obs, num_states=k) for k in (1, 2))
    for null, alternative, message in [
        (two, one, "smaller model"),
        (rhmm.fit(obs + 1, num_states=1), two, "same obs"),
        (one, rhmm.fit(obs, num_states=1, num_lags=1), "select"),
    ]:
        with pytest.raises(ValueError, match=message):
            rhmm.bootstrap_test(null, alternative)
