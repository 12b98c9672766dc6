"""Missing lags are integrated out: against Kalman filters, and through every call."""

import pickle

import dask.bag
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother
from threadpoolctl import threadpool_limits

import oracle
import oracle_gaps
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, assert_never_falls, converge, iterate
from zoo import COVARIANCES, MEANS, TWO_LAGS, noise


def hide(obs, share, seed=0, keep=2):
    hidden = np.random.default_rng(seed).random(np.shape(obs)) < share
    hidden[:keep] = False
    return np.where(hidden, np.nan, obs)


def gappy(name, length=150, share=0.2):
    model, obs, controls = zoo.one(name, length)
    return model, hide(obs, share), controls


def one_state(biases=MEANS[0], weights=TWO_LAGS[0], covariance=COVARIANCES[0]):
    return rhmm.HMM(
        [1], [[1]], rhmm.GaussianEmissions([biases], [covariance], lag_weights=[weights])
    )


def kalman(model, obs):
    """statsmodels' smoother, with what the first L rows lack exactly diffuse."""
    part, (length, width), num_lags = model.emissions, obs.shape, model.num_lags
    size = width * num_lags
    smoother = KalmanSmoother(width, size, width, filter_univariate=True)
    rows = obs[num_lags - 1 :].copy()
    rows[0] = np.nan
    smoother.bind(rows)
    last = np.eye(size)[-width:]
    smoother["design"], smoother["selection"], smoother["state_cov"] = (
        last,
        last.T,
        part.covariances[0],
    )
    smoother["transition"] = np.vstack([np.eye(size)[width:], part.lag_weights[0]])
    smoother["state_intercept"] = last.T @ part.biases[0]
    first = obs[:num_lags].ravel()
    smoother.initialize_components(
        a=np.nan_to_num(first), Pstar=np.zeros((size, size)), Pinf=np.diag(np.isnan(first) * 1.0)
    )
    found = smoother.smooth()
    is_scored = ~np.isnan(rows.T)
    if found.forecasts_error_diffuse_cov is not None:
        is_scored &= np.einsum("iit->it", found.forecasts_error_diffuse_cov) < 1e-9
    deviations = np.sqrt(np.einsum("iit->it", found.forecasts_error_cov)[is_scored])
    log_likelihood = stats.norm.logpdf(found.forecasts_error[is_scored], 0, deviations).sum()
    states, variances = found.smoothed_state.T, np.einsum("iit->ti", found.smoothed_state_cov)
    mean, variance = (
        np.vstack([own[0].reshape(num_lags, width), own[1:, -width:]])
        for own in (states, variances)
    )
    assert len(mean) == length
    return log_likelihood, mean, np.sqrt(variance.clip(0))


@pytest.mark.parametrize("lacking", [[], [(0, 0)], [(1, 1)], [(0, 0), (1, 0), (1, 1), (2, 0)]])
def test_one_state_is_the_kalman_smoother(lacking):
    model = one_state()
    obs = hide(model.sample(200, seed=0).obs, 0.3)
    obs[60:90], obs[-3:] = np.nan, np.nan
    for cell in lacking:
        obs[cell] = np.nan
    log_likelihood, mean, std = kalman(model, obs)
    imputed = rhmm.impute(model, obs)
    assert_close(rhmm.log_likelihood(model, obs), log_likelihood)
    assert_close(imputed.mean, mean, 1e-7)
    assert_close(imputed.std, std, 1e-5)


def test_one_state_is_fitted_to_the_maximum_of_the_kalman_likelihood():
    obs = hide(one_state().sample(300, seed=0).obs, 0.25)
    fit = rhmm.fit(obs, num_states=1, num_lags=2, atol=1e-11)
    part = fit.model.emissions
    arrays = [part.biases[0], part.lag_weights[0], part.covariances[0]]
    assert_close(fit.log_likelihood, kalman(fit.model, obs)[0])
    for seed in range(3):
        steps = [1e-5 * noise(*own.shape, seed=seed) for own in arrays]
        steps[2] += steps[2].T.copy()
        ahead, behind = (
            kalman(one_state(*(a + sign * b for a, b in zip(arrays, steps, strict=True))), obs)[0]
            for sign in (1, -1)
        )
        assert abs(ahead - behind) / 2e-5 < 1e-2


@pytest.mark.parametrize("name", zoo.INTEGRATED)
def test_every_algorithm_follows_the_textbook_filter(name):
    model, obs, controls = gappy(name)
    obs[40:55] = np.nan
    assert_inference_is_exact(model, [obs], None if controls is None else [controls])


@pytest.mark.parametrize("diagonal", [False, True])
def test_more_states_than_lanes(diagonal):
    variances = 1 + noise(11, 3) ** 2
    covariances = variances if diagonal else variances[..., None] * np.eye(3) + 0.4
    emissions = rhmm.GaussianEmissions(noise(11, 3), covariances, lag_weights=noise(11, 3, 6) / 6)
    model = rhmm.HMM(np.full(11, 1 / 11), 0.67 * np.eye(11) + 0.03, emissions)
    assert_inference_is_exact(model, [hide(model.sample(60, seed=0).obs, 0.25)])


def test_stretches_far_apart_are_reached_by_a_run_up():
    model, obs, _ = zoo.one("gaussian_arhmm", 4000)
    obs[300::400, 0] = np.nan
    assert_inference_is_exact(model, [obs])


def test_the_error_against_every_path_is_small():
    errors = []
    for seed in range(20):
        weights = noise(2, 2, 2 + seed % 2 * 2, seed=seed)
        weights *= 0.7 / np.linalg.norm(weights, 2, axis=(1, 2), keepdims=True)
        model = zoo.hmm(
            rhmm.GaussianEmissions(noise(2, 2, seed=9 + seed), COVARIANCES, lag_weights=weights)
        )
        obs = hide(model.sample(7, seed=seed).obs, 0.2, seed)
        part = oracle.linear_part(model.emissions, obs)
        _, exact = oracle_gaps.along_every_path(part, model.init, model.trans, obs)
        errors.append(np.abs(rhmm.forward_backward(model, obs).smoothed_probs - exact).mean())
    assert np.mean(errors) < 0.025


def test_known_states_make_it_exact():
    model, obs, _ = gappy("gaussian_arhmm", 40)
    states = np.arange(40) // 3 % 2
    part, lags = oracle.linear_part(model.emissions, obs), (obs[:2].ravel(), np.zeros((4, 4)))
    expected = np.log(model.init[0]) + np.log(model.trans[states[:-1], states[1:]]).sum()
    for t in range(2, 40):
        own, mean, covariance = oracle_gaps.kalman_step(part, states[t], t, obs[t], *lags)
        expected, lags = expected + own, (mean[2:], covariance[2:, 2:])
    assert_close(rhmm.log_likelihood(model, obs, known_states=states), expected)


def test_a_ragged_edge_counts_the_newest_rows():
    trans, obs = [[0.75, 0.25], [0.05, 0.95]], np.tile([1.4, 0.0], (100, 1))
    obs[-2:, 1], obs[-1, 0] = np.nan, -5
    weights = [[[0.3, 0], [0, 0]]] * 2
    both = rhmm.GaussianEmissions([[-1, 0], [1, 0]], np.ones((2, 2)), lag_weights=weights)
    alone = rhmm.GaussianEmissions([-1, 1], [1, 1], lag_weights=[[0.3], [0.3]])
    both, alone = (rhmm.HMM("stationary", trans, own) for own in (both, alone))
    filtered = rhmm.forward(both, obs).filtered_probs
    assert_close(filtered, rhmm.forward(alone, obs[:, 0]).filtered_probs)
    assert round(filtered[-1, 0], 4) == 0.9997
    assert_close(
        rhmm.forecast(both, obs, steps=3).mean[:, 0], rhmm.forecast(alone, obs[:, 0], steps=3).mean
    )


def test_a_quarterly_series_beside_a_monthly_one_is_estimated():
    truth = one_state([0.5, -1], [[0.5, 0.3], [0.2, 0.6]])
    obs = truth.sample(3000, seed=0).obs
    obs[np.arange(3000) % 3 != 2, 1] = np.nan
    fit = rhmm.fit(obs, num_states=1, num_lags=1)
    assert_close(fit.model.emissions.lag_weights, truth.emissions.lag_weights, 0.07)
    errors = rhmm.standard_errors(fit.model, obs)["emissions.lag_weights"]
    assert ((errors > 0.005) & (errors < 0.1)).all()


@pytest.mark.parametrize("name", ["gaussian_arhmm", "student_t_regression"])
def test_fit_recovers_the_parameters_and_returns_its_best_model(name):
    truth, obs, controls = gappy(name, 5000)
    family = "gaussian" if controls is None else "student_t"
    fit = rhmm.fit(obs, controls, num_states=2, num_lags=truth.num_lags, family=family)
    assert fit.converged
    assert_never_falls(fit.evolution)
    assert_close(fit.log_likelihood, rhmm.log_likelihood(fit.model, obs, controls))
    assert fit.log_likelihood > rhmm.log_likelihood(truth, obs, controls)
    for field in ("biases", "lag_weights", "covariances"):
        ours, true = (getattr(own.emissions, field).ravel() for own in (fit.model, truth))
        assert_close(ours, true, 0.1)


def test_leading_empty_rows_change_no_estimate():
    model, obs, _ = zoo.one("gaussian_arhmm", 300)
    guess = rhmm.HMM("stationary", model.trans, model.emissions)
    padded = np.vstack([np.full((3, 2), np.nan), obs, np.full((4, 2), np.nan)])
    assert_close(rhmm.log_likelihood(guess, padded), rhmm.log_likelihood(guess, obs))
    fits = [converge(guess, own).model.emissions for own in (padded, obs)]
    assert_close(fits[0].lag_weights, fits[1].lag_weights, 1e-4)


def test_diffuse_cells_are_free_of_units_and_offsets():
    model, obs, controls = gappy("lags_and_controls")
    obs[0, 1] = obs[1, 0] = obs[70] = controls[70, 0] = np.nan
    part, scales, shifts = model.emissions, np.array([1e-4, 1e3]), np.array([0.01, -5e6])
    weights = scales[:, None] * part.lag_weights / np.tile(scales, 2)
    moved = rhmm.GaussianEmissions(
        scales * part.biases + shifts - weights @ np.tile(shifts, 2),
        np.outer(scales, scales) * part.covariances,
        scales[:, None] * part.control_weights,
        lag_weights=weights,
    )
    expected = rhmm.forward_backward(model, obs, controls).smoothed_probs
    found = rhmm.forward_backward(zoo.hmm(moved), scales * obs + shifts, controls)
    assert_close(found.smoothed_probs, expected, 1e-7)


@pytest.mark.parametrize("name", zoo.INTEGRATED)
def test_the_online_filter_and_forecasts_equal_the_batch(name):
    model, obs, controls = gappy(name, 60, 0.3)
    obs.reshape(60, -1)[[0, 58, 59], -1] = np.nan
    batch, online = rhmm.one_step_ahead(model, obs, controls), rhmm.OnlineFilter(model)
    logs = [online.update(obs[t], zoo.rows(controls, t)) for t in range(30)]
    for rows in (slice(30, 37), slice(37, 59), slice(59, 60)):
        online = pickle.loads(pickle.dumps(online))
        logs.extend(online.update_many(obs[rows], zoo.rows(controls, rows)))
    assert_close(logs, batch.log_densities)

    future = zoo.controls_for(name, 2, seed=5)
    ahead = rhmm.forecast(model, obs, controls, steps=2, future_controls=future)
    assert_close(online.forecast(2, future).mean, ahead.mean)
    longer = None if controls is None else np.vstack([controls, future[:1]])
    then = rhmm.one_step_ahead(model, np.concatenate([obs, obs[5:6]]), longer)
    assert_close(ahead.quantiles(0.1)[0], then.quantiles(0.1)[-1])
    assert_close(ahead.mean[0], then.mean[-1], 0.08 if name == "recurrent" else 1e-9)
    assert_close(ahead.paths.mean(0), ahead.mean, 0.08)
    assert_close(np.quantile(ahead.paths[:, 0], 0.1, axis=0), ahead.quantiles(0.1)[0], 0.1)


def test_residuals_and_bands_are_calibrated():
    model, whole, _ = zoo.one("gaussian_arhmm", 6000)
    obs = hide(whole, 0.3)
    residuals = rhmm.one_step_ahead(model, obs).residuals[2:][~np.isnan(obs[2:])]
    assert abs(residuals.std() - 1) < 0.03
    imputed, is_missing = rhmm.impute(model, obs), np.isnan(obs)
    assert_array_equal(imputed.mean[~is_missing], obs[~is_missing])
    assert not imputed.std[~is_missing].any()
    assert abs(((imputed.mean - whole)[is_missing] / imputed.std[is_missing]).std() - 1) < 0.06


def test_independent_parts_are_integrated_each_alone():
    scalar = rhmm.GaussianEmissions([-1.0, 1.0], [1.0, 0.5], lag_weights=[[0.5], [-0.3]])
    plain = rhmm.GaussianEmissions([0.0, 1.0], [1.0, 2.0])
    parts = zoo.hmm(rhmm.IndependentEmissions([plain, scalar]))
    weights = np.zeros((2, 2, 2))
    weights[:, 1, 1] = [0.5, -0.3]
    fixed = {"lag_weights": weights == 0}
    joint = rhmm.GaussianEmissions(
        [[0, -1], [1, 1]], [[1, 1], [2, 0.5]], lag_weights=weights, fixed=fixed
    )
    obs, history = hide(parts.sample(900, seed=0).obs, 0.2), np.zeros((1, 2))
    for read in (
        lambda model: rhmm.forward_backward(model, obs, history=history).smoothed_probs,
        lambda model: rhmm.impute(model, obs, history=history).std,
        lambda model: rhmm.one_step_ahead(model, obs, history=history).mean,
    ):
        assert_close(read(parts), read(zoo.hmm(joint)), 1e-7)
    slopes = [rhmm.gradient(own, obs, history=history) for own in (parts, zoo.hmm(joint))]
    assert_close(slopes[0]["emissions.1.biases"], slopes[1]["emissions.biases"][:, 1], 1e-6)


def test_select_scores_every_candidate_on_the_same_cells():
    _, obs, _ = gappy("gaussian_arhmm", 300)
    obs[0, 0] = obs[1] = np.nan
    options = {"num_states": [1], "num_lags": [0, 1, 2]}
    plain, scaled = (rhmm.select(unit * obs, **options) for unit in (1, 100))
    assert len({row["num_observations"] for row in plain}) == 1
    changes = [
        a["log_likelihood"] - b["log_likelihood"] for a, b in zip(plain, scaled, strict=True)
    ]
    assert np.ptp(changes) < 0.1


@pytest.mark.parametrize("weights", [[-0.999, 1.999], [0.0, 1.5]], ids=["smooth", "explosive"])
def test_a_long_gap_stays_finite(weights):
    model = zoo.hmm(
        rhmm.GaussianEmissions([0.0, 0.1], [1.0, 2.0], lag_weights=[weights, [-0.9, 1.9]])
    )
    obs = noise(6000).cumsum()
    obs[500:5500] = np.nan
    assert np.isfinite(rhmm.log_likelihood(model, obs))
    assert np.isfinite(rhmm.forward_backward(model, obs).smoothed_probs).all()


def test_threads_change_no_bit():
    model, obs, controls = gappy("lags_and_controls", 20_000, 0.05)
    results = []
    for count in (1, 3):
        with threadpool_limits(count, "rhmm"):
            results.append(rhmm.gradient(model, obs, controls)["emissions.lag_weights"])
    assert_array_equal(*results)


def test_gibbs_draws_the_gaps():
    truth, obs, controls = gappy("lags_and_controls", 1500, 0.3)
    draws = rhmm.gibbs(truth, obs, controls, num_samples=100, burn_in=20).draws
    for field in ("lag_weights", "covariances"):
        own = draws[f"emissions.{field}"][0]
        assert (np.abs(own.mean(0) - getattr(truth.emissions, field)) < 4.5 * own.std(0)).all()


def test_hamilton_s_form_is_selected_on_the_rows_that_it_can_score():
    obs = hide(zoo.blocks(), 0.02)
    choice = rhmm.select(obs, num_states=[2], num_lags=[0, 1], lag_form="mean", restarts=1)
    assert len({row["num_observations"] for row in choice}) == 1


def test_memory_maps_and_bags_give_the_same_fit(tmp_path):
    model, obs, _ = gappy("gaussian_arhmm", 400)
    np.save(tmp_path / "obs.npy", obs)
    mapped = np.load(tmp_path / "obs.npy", mmap_mode="r")
    pieces = [mapped[:150], mapped[150:]]
    with dask.config.set(scheduler="synchronous"):
        bag = dask.bag.from_sequence(pieces, npartitions=2)
        remote, imputed = iterate(model, bag), rhmm.impute(model, bag).compute()
    assert_close(remote.evolution, iterate(model, obs, seq_ends=[150, 400]).evolution)
    assert_close(imputed[1].mean, rhmm.impute(model, pieces).mean[1])
