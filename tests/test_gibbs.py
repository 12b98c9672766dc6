"""Posterior sampling, against exact posteriors and by simulation-based calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rhmm

STICKY = [[0.9, 0.1], [0.1, 0.9]]


def one_state(emissions):
    return rhmm.HMM([1.0], [[1.0]], emissions)


def draws_of(guess, *data, num_samples=4000, **options):
    found = rhmm.gibbs(guess, *data, num_samples=num_samples, burn_in=20, **options)
    return {path: own[0] for path, own in found.draws.items()}


def assert_follows(draws, distribution):
    assert stats.kstest(draws, distribution.cdf).pvalue > 1e-3


def assert_same_means(draws, values, weights, thinning=5):
    """Of a chain, and of draws from the prior with their likelihoods."""
    kept = draws[::thinning]
    exact = np.average(values, weights=weights, axis=0)
    assert (np.abs(kept.mean(0) - exact) <= 4 * kept.std(0) / np.sqrt(len(kept))).all()


def test_one_gaussian_state_has_its_exact_posterior():
    rng = np.random.default_rng(0)
    controls, obs = rng.normal(size=(9, 1)), rng.normal(size=(9, 2)) @ [[1, 0.7], [0, 1]]
    loc, columns = rng.normal(size=(2, 4)), np.cov(rng.normal(size=(4, 9)))
    prior = rhmm.MatrixNormalInverseWishart(loc, columns, 3.5, [[2, 0.5], [0.5, 1]])
    emissions = rhmm.GaussianEmissions(
        np.zeros((1, 2)),
        [np.eye(2)],
        control_weights=np.zeros((1, 2, 1)),
        lag_weights=np.zeros((1, 2, 2)),
        prior=prior,
    )
    draws = draws_of(one_state(emissions), obs, controls)

    x, y = np.c_[obs[:-1], controls[1:], np.ones(8)], obs[1:]
    spread = np.linalg.inv(np.linalg.inv(columns) + x.T @ x)
    mean = (loc @ np.linalg.inv(columns) + y.T @ x) @ spread
    scatter = prior.scale_covariance + y.T @ y + loc @ np.linalg.solve(columns, loc.T)
    scatter -= mean @ np.linalg.solve(spread, mean.T)
    degrees = 3.5 + 8 - 1
    names = ("lag_weights", "control_weights", "biases")
    weights = np.dstack([draws[f"emissions.{name}"].reshape(4000, 2, -1) for name in names])
    for left in ([1, 0], [0, 1], [1, -1]):
        size = left @ scatter @ left
        variances = draws["emissions.covariances"][:, 0] @ left @ left
        assert_follows(variances, stats.invgamma(degrees / 2, scale=size / 2))
        for right in (*np.eye(4), np.ones(4)):
            scale = np.sqrt(size * (right @ spread @ right) / degrees)
            assert_follows(weights @ right @ left, stats.t(degrees, left @ mean @ right, scale))


def test_one_discrete_state_has_its_exact_posterior():
    obs = np.array([[0, 1, 2], [3, 1, 2], [1, np.nan, 0], [0, 0, 2]])
    parts = [
        rhmm.PoissonEmissions([0.0], prior=2.0),
        rhmm.BernoulliEmissions([0.0], prior=0.5),
        rhmm.CategoricalEmissions(np.zeros((1, 3)), prior=1.0),
    ]
    draws = draws_of(one_state(rhmm.IndependentEmissions(parts)), obs)
    rates, odds, symbols = (np.exp(own[:, 0]) for path, own in draws.items() if "biases" in path)
    assert_follows(odds / (1 + odds), stats.beta(3.5, 2.5))
    assert_follows(symbols[:, 2], stats.beta(5, 5))
    grid = np.linspace(1e-6, 20, 20_000)
    assert_same_means(rates, grid, grid**6 / (1 + grid) ** 4 * np.exp(-4.8 * grid))


def random_model(rng, covariance):
    """A draw from the prior that it carries."""
    prior = rhmm.MatrixNormalInverseWishart(np.zeros((2, 3)), 0.2 * np.eye(3), 5, 2 * np.eye(2))
    # Under a constraint, the prior is its density on what the constraint allows.
    if covariance == "full":
        covariances = stats.invwishart.rvs(5, 2 * np.eye(2), 2, random_state=rng)
    elif covariance == "shared":
        covariances = np.array([stats.invwishart.rvs(13, 4 * np.eye(2), random_state=rng)] * 2)
    else:
        covariances = np.eye(2) / rng.gamma(3, size=(2, 1, 2))
    weights = np.linalg.cholesky(0.2 * covariances) @ rng.normal(size=(2, 2, 3))
    emissions = rhmm.GaussianEmissions(
        weights[..., 2],
        np.einsum("kii->ki", covariances) if covariance == "diagonal" else covariances,
        lag_weights=weights[..., :2],
        prior=prior,
        shared=["covariances"] if covariance == "shared" else (),
    )
    concentrations = [[4, 1], [2, 3]]
    trans = [rng.dirichlet(row) for row in concentrations]
    return rhmm.HMM("stationary", trans, emissions, trans_prior=concentrations)


@pytest.mark.parametrize(
    ("covariance", "missing"), [("full", 0), ("shared", 0), ("diagonal", 0), ("full", 0.25)]
)
def test_the_truth_ranks_uniformly_among_the_draws(covariance, missing):
    rng, ranks, history = np.random.default_rng(1), [], np.zeros((1, 2))
    for _ in range(400):
        truth = random_model(rng, covariance)
        obs = truth.sample(8, history=history, seed=rng).obs
        obs[rng.random(obs.shape) < missing] = np.nan
        found = rhmm.gibbs(truth, obs, history=history, num_samples=90, burn_in=0, seed=rng)
        exact = {"trans": truth.trans, **vars(truth.emissions)}
        below = [own[0, 9::10] < exact[path.split(".")[-1]] for path, own in found.draws.items()]
        score = rhmm.log_likelihood(truth, obs, history=history)
        below.append(found.log_likelihoods[0, 9::10] < score)
        ranks.append(np.concatenate([own.sum(0).ravel() for own in below]))
    for own in np.transpose(ranks):
        assert stats.chisquare(np.bincount(own, minlength=10)).pvalue > 1e-4


def test_constrained_coefficients_under_a_ridge_have_their_exact_posterior():
    rng = np.random.default_rng(2)
    controls, states = rng.normal(size=(12, 1)), np.repeat([0, 1], 6)
    obs = controls[:, 0] + states + rng.normal(size=12)
    options = {"fixed": ["biases", "covariances"], "shared": ["control_weights"], "prior": 3.0}
    emissions = rhmm.GaussianEmissions([0, 1], [1, 4], control_weights=[[0], [0]], **options)
    draws = draws_of(rhmm.HMM([0.5, 0.5], STICKY, emissions), obs, controls, known_states=states)
    weights, x = draws["emissions.control_weights"][:, :, 0], controls[:, 0]
    precisions = 1 / np.array([1, 4])[states]
    precision = 2 * 3 + precisions @ x**2
    mean = precisions @ (x * (obs - states)) / precision
    assert_follows(weights[:, 0], stats.norm(mean, precision**-0.5))
    assert (weights[:, 0] == weights[:, 1]).all()
    assert (draws["emissions.covariances"] == [1, 4]).all()


def chain_likelihoods(trans, paths, is_stationary):
    steps = np.log(trans[:, paths[:, :-1], paths[:, 1:]]).sum((1, 2))
    if is_stationary:
        leaving = np.c_[trans[:, 1, 0], trans[:, 0, 1]]
        steps += np.log(leaving / leaving.sum(1, keepdims=True)) @ np.bincount(paths[:, 0], None, 2)
    return np.exp(steps - steps.max())


def test_a_stationary_start_informs_the_transitions():
    # The starts say that state 0 is common, and the transitions alone that it is not.
    paths = np.array([[0, 0]] * 30 + [[0, 1]] * 10 + [[1, 1]] * 2)
    guess = rhmm.HMM("stationary", STICKY, rhmm.GaussianEmissions([0, 1], [1, 1]), trans_prior=1)
    draws = draws_of(guess, paths[..., None] * 1.0, known_states=paths[..., None])
    trans = np.random.default_rng(3).dirichlet([1, 1], (100_000, 2))
    assert_same_means(draws["trans"], trans, chain_likelihoods(trans, paths, True))


@pytest.mark.parametrize(("size", "init"), [(3, [0.4, 0.3, 0.3]), (2, "stationary")])
def test_the_sticky_hdp_has_its_posterior(size, init):
    rng, paths = np.random.default_rng(4), np.array([[0, 0, 0, 1, 0, 0, 1, 1, 0, 0]])
    shares = rng.dirichlet(np.full(size, 3 / size), 200_000)
    masses = rng.gamma(6 * shares[:, None] + 2 * np.eye(size)) + 1e-100
    trans = masses / masses.sum(2, keepdims=True)
    emissions = rhmm.GaussianEmissions(np.arange(size), np.ones(size))
    guess = rhmm.HMM(init, np.full((size, size), 1 / size), emissions)
    options = {"known_states": paths[0], "hdp": rhmm.StickyHDP(6, 3, 2), "num_samples": 20_000}
    draws = draws_of(guess, paths[0] * 1.0, **options)
    assert_same_means(draws["trans"], trans, chain_likelihoods(trans, paths, size == 2), 10)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_weak_prior_is_weak_in_any_units_and_for_far_states(scale):
    rng = np.random.default_rng(5)
    states = np.repeat([0, 1, 0], [500, 300, 500])
    obs = scale * (1e7 + 1e4 * states + np.where(states, 30, 1) * rng.normal(size=1300))
    draws = draws_of(rhmm.fit(obs, num_states=2).model, obs, num_samples=500)
    for state in (0, 1):
        own, means = obs[states == state], draws["emissions.biases"][:, state]
        assert draws["emissions.covariances"][:, state].mean() == pytest.approx(own.var(), rel=0.02)
        assert means.std() == pytest.approx(stats.sem(own), rel=0.1)
        assert abs(means.mean() - own.mean()) < 0.2 * stats.sem(own)


def test_unneeded_states_fall_idle():
    rng = np.random.default_rng(6)
    truth = rhmm.GaussianARHMM(4, 3, 1, seed=rng)
    states, obs = truth.sample(4000, seed=rng)
    guess = rhmm.GaussianARHMM(30, 3, 1, seed=rng)
    found = rhmm.gibbs(guess, obs, num_samples=1, hdp=rhmm.StickyHDP(5, 2, 50))
    table = pd.crosstab(found.states[0], states).to_numpy()
    assert (table.sum(1) > 40).sum() == 4
    assert table.max(1).sum() > 0.95 * 4000


def test_the_burn_in_parts_a_state_that_holds_several():
    rng = np.random.default_rng(8)
    states = np.repeat(np.arange(60) % 3, 25)
    obs = 3 * rng.normal(size=(3, 20))[states] + rng.normal(size=(1500, 20))
    # Only state 0 gets rows, and no draw from the prior explains any in so many dimensions.
    biases = np.outer(np.arange(8), np.full(20, 100.0))
    emissions = rhmm.GaussianEmissions(biases, [np.eye(20)] * 8)
    guess = rhmm.HMM(np.full(8, 1 / 8), np.full((8, 8), 1 / 8), emissions)
    found = rhmm.gibbs(guess, obs, num_samples=1, hdp=rhmm.StickyHDP(5, 2, 50))
    table = pd.crosstab(found.states[0], states).to_numpy()
    assert sorted(table.max(1)) == [500] * 3


def test_results_follow_the_table_and_not_the_threads():
    rng = np.random.default_rng(7)
    table = pd.DataFrame(
        {"y": rng.poisson(np.repeat([1, 9] * 3, 5000)), "id": np.arange(30_000) // 9000}
    )
    guess = rhmm.HMM([0.5, 0.5], STICKY, rhmm.PoissonEmissions([0.0, 2.0]))
    results, before = [], rhmm.get_num_threads()
    for threads in (1, 2, 5):
        rhmm.set_num_threads(threads)
        results.append(
            rhmm.gibbs(guess, table, groups="id", num_samples=4, burn_in=1, num_chains=3)
        )
    rhmm.set_num_threads(before)
    found = results[0]
    for other in results[1:]:
        np.testing.assert_equal(other.draws, found.draws)
    assert found.draws["trans"].shape == (3, 4, 2, 2)
    assert len(np.unique(found.log_likelihoods)) == 12
    for chain, model in enumerate(found.models):
        np.testing.assert_array_equal(model.trans, found.draws["trans"][chain, -1])
        score = rhmm.log_likelihood(model, table, groups="id")
        assert found.log_likelihoods[chain, -1] == pytest.approx(score, rel=1e-12)
        assert found.states[chain].index.equals(table.index)


def test_draws_of_a_list_of_regressions_go_by_its_attribute_paths():
    items = [rhmm.LinearGaussian(weights=[sign], bias=sign, covariance=1.0) for sign in (-1.0, 1.0)]
    model = rhmm.ControlledEmissionHMM([0.5, 0.5], STICKY, items)
    controls = np.random.default_rng(9).normal(size=(99, 1))
    obs = model.sample(controls=controls, seed=0).obs
    found = rhmm.gibbs(model, obs, controls, num_samples=2, burn_in=0)
    assert found.draws.keys() == rhmm.gradient(model, obs, controls).keys()
    for name in ("weights", "bias", "covariance"):
        last = getattr(found.models[0].emissions[1], name)
        np.testing.assert_array_equal(found.draws[f"emissions.1.{name}"][0, -1], last, strict=True)


def test_what_is_not_conjugate_is_refused():
    obs, plain = np.arange(20.0), rhmm.GaussianEmissions([0, 1], [1, 1])
    logits = rhmm.LogitTransitions(np.zeros((2, 2)), np.zeros((2, 2, 1)))
    counts = rhmm.PoissonEmissions([0, 1], control_weights=[[0], [0]])
    with pytest.raises(ValueError, match="trans to be a matrix"):
        rhmm.gibbs(rhmm.HMM([0.5, 0.5], logits, plain), obs, obs)
    with pytest.raises(ValueError, match="conjugate emissions"):
        rhmm.gibbs(rhmm.HMM([0.5, 0.5], STICKY, counts), obs, obs)
    with pytest.raises(ValueError, match="above zero, under hdp"):
        rhmm.gibbs(rhmm.HMM([0.5, 0.5], np.eye(2), plain), obs, hdp=rhmm.StickyHDP(1, 1, 1))
    with pytest.raises(ValueError, match="gamma must be above 0"):
        rhmm.StickyHDP(1, 0, 1)
    with pytest.raises(MemoryError):
        rhmm.gibbs(rhmm.HMM([0.5, 0.5], STICKY, plain), obs, num_samples=10**9, num_chains=10**9)
