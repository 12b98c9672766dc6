"""Semi-Markov models, against sums over visits that know nothing of a chain of ages."""

import pickle

import numpy as np
import pytest
from dask import bag, config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import oracle
import rhmm
import zoo
from checks import (
    assert_close,
    assert_inference_is_exact,
    assert_same_parameters,
    converge,
    iterate,
)
from rhmm.sklearn import HMMEstimator
from routes import shortcuts_of, using

FAMILIES = {
    "poisson": rhmm.PoissonDurations([1.5, 4.0, 9.0]),
    "negative_binomial": rhmm.NegativeBinomialDurations([2.0, 5.0, 3.0], [0.1, 3.0, 1.0]),
    "tabulated": rhmm.TabulatedDurations(zoo.DURATIONS),
}
STARTS = pytest.mark.parametrize(
    "init", ["stationary", [0.5, 0.3, 0.2]], ids=["stationary", "given"]
)


def three_states(durations, init, gap=2.0):
    return zoo.levels([-gap, 0, gap], zoo.semi_markov(durations, zoo.JUMPS), init)


def visit_tables(model):
    """Logs of the start, and of ending at and of reaching each age, for first and later visits."""
    own = oracle.describe(model)
    later = first = oracle.duration_probs(own.trans.durations, 3000)
    init = own.init
    if isinstance(init, str):
        first = oracle.normalized(oracle.tail_sums(later))
        init = oracle.normalized(oracle.stationary(own.trans.jumps) * (later @ np.arange(1, 3001)))
    tables = [[oracle.log(probs), oracle.log(oracle.tail_sums(probs))] for probs in (first, later)]
    return oracle.log(init), oracle.log(own.trans.jumps), np.array(tables)


def log_prior(tables, path):
    init, jumps, ages = tables
    states, starts, ends = rhmm.segments(path)
    is_later, is_last = (starts > 0).astype(int), (ends == len(path)).astype(int)
    lengths = ages[is_later, is_last, states, ends - starts - 1]
    return init[states[0]] + jumps[states[:-1], states[1:]].sum() + lengths.sum()


def by_visits(model, obs):
    """The log-likelihood, summed over where the last visit began."""
    (init, jumps, ages), logs = visit_tables(model), oracle.log_densities(model.emissions, obs)
    totals, entering = np.vstack([np.zeros(3), logs.cumsum(0)]), [init]
    for end in range(1, len(obs) + 1):
        starts = np.arange(end)
        lengths = ages[np.minimum(starts, 1), int(end == len(obs)), :, end - starts - 1]
        leaving = np.logaddexp.reduce(entering + lengths + totals[end] - totals[:end])
        entering.append(np.logaddexp.reduce(leaving[:, None] + jumps))
    return special.logsumexp(leaving)


@STARTS
@pytest.mark.parametrize("family", FAMILIES)
def test_inference_and_forecasts_equal_enumeration(family, init):
    model, obs = three_states(FAMILIES[family], init), np.array([-1.0, 0.3, np.nan, 1.5])
    paths, tables = oracle.all_paths(6, 3), visit_tables(model)
    logs = oracle.log_densities(model.emissions, obs)[np.arange(4), paths[:, :4]].sum(1)
    scores = logs + [log_prior(tables, path) for path in paths]
    marginals = np.einsum("p,ptk->tk", special.softmax(scores), np.eye(3)[paths])
    of_seen = np.logaddexp.reduce(scores.reshape(-1, 9), axis=1)

    assert_close(rhmm.log_likelihood(model, obs), special.logsumexp(scores))
    assert_close(rhmm.forward_backward(model, obs).smoothed_probs, marginals[:4])
    assert_close(rhmm.forecast(model, obs, steps=2).state_probs, marginals[4:])
    best = rhmm.viterbi(model, obs)
    assert_array_equal(best.states, paths[9 * of_seen.argmax(), :4])
    assert_close(np.ravel(best.log_probabilities)[0], of_seen.max())
    assert_close(model.log_probability(best.states, obs), of_seen.max())
    draws = rhmm.sample_posterior(model, obs, num_samples=5000, seed=0)
    counts = np.bincount(np.ravel_multi_index(draws.T, (3,) * 4), minlength=81)
    low, high = stats.binom.interval(1 - 1e-7, 5000, special.softmax(of_seen))
    assert ((low <= counts) & (counts <= high)).all()


@STARTS
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_visit_far_longer_than_expected_is_not_cut(family, init):
    model, path = (
        three_states(FAMILIES[family], init, 60.0),
        np.repeat([1, 0, 2, 0], [5, 110, 9, 70]),
    )
    obs = 60.0 * (path - 1) + zoo.noise(len(path))
    expected, online = by_visits(model, obs), rhmm.OnlineFilter(model)
    assert_close(rhmm.log_likelihood(model, obs), expected)
    assert_close(rhmm.expected_statistics(model, obs).log_likelihood, expected)
    assert_close(rhmm.one_step_ahead(model, obs).log_densities.sum(), expected)
    assert_close(np.ravel(rhmm.viterbi(model, obs).log_probabilities)[0], expected)
    for row in obs:
        online.update(row)
    online = pickle.loads(pickle.dumps(online))
    assert_close(online.log_likelihood, expected)
    assert_close(online.filtered_probs, np.eye(3)[0])

    reaching = visit_tables(model)[2][1, 1, 0]
    for ahead in (rhmm.forecast(model, obs, steps=1), online.forecast(1)):
        assert_close(ahead.state_probs[0, 0], np.exp(reaching[70] - reaching[69]))
        assert_allclose((ahead.paths < -30).mean(), ahead.state_probs[0, 0], atol=0.02)


@STARTS
def test_the_gradient_is_exact_for_short_and_long_sequences(init):
    def build(change):
        means, dispersions = np.array([[2.0, 5.0, 3.0], [0.1, 3.0, 1.0]]) + change
        return three_states(rhmm.NegativeBinomialDurations(means, dispersions), init)

    direction = zoo.noise(2, 3)
    for obs in (zoo.noise(4, 6, 1), zoo.noise(1, 500, 1)):
        gradient = rhmm.gradient(build(0), obs)
        slopes = [gradient[f"trans.durations.{name}"] for name in ("means", "dispersions")]
        ahead, behind = (
            sum(by_visits(build(h * direction), y) for y in obs) for h in (1e-5, -1e-5)
        )
        assert_allclose(np.sum(slopes * direction), (ahead - behind) / 2e-5, rtol=1e-5)


@STARTS
@pytest.mark.parametrize("gap", [0.5, 60.0])
@pytest.mark.parametrize(
    "durations",
    [
        rhmm.PoissonDurations([12.0, 30.0, 5.0]),
        rhmm.NegativeBinomialDurations([9.0, 2.0, 20.0], [0.3, 2.0, 0.05]),
        rhmm.TabulatedDurations(oracle.normalized(np.maximum(zoo.noise(3, 41) + 1, 0))),
    ],
    ids=FAMILIES,
)
def test_the_sum_over_visits_equals_the_chain_of_ages(durations, gap, init):
    model = three_states(durations, init, gap)
    drawn = [model.sample(length, seed=length) for length in (700, 1, 9, 40)]
    obs, known = (
        [own.obs for own in drawn],
        [np.where(zoo.noise(len(own.obs)) > 2, own.states, -1) for own in drawn],
    )
    obs[0][5::61] = np.nan
    assert not shortcuts_of(rhmm.gradient, model, obs) & {
        "UnderflowBound",
        "StatesInLanes",
        "ExtendedRange",
    }
    quick, slopes = iterate(model, obs, times=2, known_states=known), rhmm.gradient(model, obs)
    with using("segments"):
        assert_same_parameters(
            quick.model, iterate(model, obs, times=2, known_states=known).model, 1e-8
        )
        for path, expected in rhmm.gradient(model, obs).items():
            assert_close(slopes[path], expected, 1e-7)
    assert_close(
        rhmm.expected_statistics(model, obs).log_likelihood, rhmm.log_likelihood(model, obs), 1e-12
    )


def test_a_dispersion_of_one_is_a_markov_chain():
    model = three_states(rhmm.NegativeBinomialDurations([2.0, 5.0, 30.0], np.ones(3)), "stationary")
    plain = rhmm.HMM("stationary", model.transition_matrix(), model.emissions)
    obs = plain.sample(3000, seed=0).obs
    assert_close(rhmm.log_likelihood(model, obs), rhmm.log_likelihood(plain, obs))
    assert_close(rhmm.stationary_distribution(model), model.initialization())
    assert_close(rhmm.expected_durations(model), [2, 5, 30])


@pytest.mark.parametrize("family", FAMILIES)
def test_durations_are_found_with_no_guess(family):
    truth = three_states(FAMILIES[family], "stationary", 3.0)
    obs = truth.sample(500, seed=1).obs
    fit = rhmm.fit(obs, num_states=3, durations=family, restarts=4)
    assert fit.log_likelihood > converge(truth, obs, atol=1e-4).log_likelihood - 0.05
    assert "Durations of state 2" in str(fit.summary())


def test_durations_cross_with_mixtures_and_a_logit_start():
    emissions = zoo.MODELS["mixture_of_regressions"]().emissions
    trans = zoo.semi_markov(rhmm.PoissonDurations([3.0, 2.0]))
    model = rhmm.HMM(rhmm.LogitInitial([0.0, 0.3], zoo.SLOPES), trans, emissions)
    controls = list(zoo.noise(12, 30, 2))
    obs = model.sample(controls=controls, seed=0).obs
    assert_inference_is_exact(model, obs[:2], controls[:2])
    options = {"initial_columns": [0, 1], "emission_columns": [0, 1], "num_lags": 1}
    fit = rhmm.fit(obs, controls, num_states=2, num_components=2, durations="poisson", **options)
    assert fit.log_likelihood > rhmm.log_likelihood(model, obs, controls)


def test_durations_go_with_python_emissions():
    trans, controls = zoo.semi_markov(rhmm.PoissonDurations([3.0, 2.0])), zoo.noise(100, 2)
    hooked, built_in = (
        zoo.hmm(zoo.regressions(kind), trans) for kind in (zoo.Regression, rhmm.LinearGaussian)
    )
    obs = hooked.sample(controls=controls, seed=0).obs
    assert_close(
        iterate(hooked, obs, controls).evolution, iterate(built_in, obs, controls).evolution
    )


def test_partitions_that_need_different_ages_add_up():
    model = three_states(FAMILIES["poisson"], "stationary", 30.0)
    obs = [
        np.full(200, -30.0) + zoo.noise(200),
        model.sample(3, seed=0).obs,
        model.sample(90, seed=1).obs,
    ]
    with config.set(scheduler="synchronous"):
        spread = iterate(model, bag.from_sequence(obs, npartitions=3), times=2)
    assert_close(spread.evolution, iterate(model, obs, times=2).evolution)


def test_select_and_the_estimator_take_durations_and_their_constraints():
    obs, options = zoo.blocks(), {"durations": "poisson", "shared": ["trans.durations.means"]}
    best = rhmm.select(obs, num_states=[1, 2], **options).best.model
    assert_allclose(best.trans.durations.means, [50, 50], atol=5)
    estimator = HMMEstimator(2, **options).fit(obs[:, None])
    assert_close(estimator.model_.trans.durations.means, best.trans.durations.means, 1e-3)


def fit_with(**options):
    return rhmm.fit(zoo.blocks(), **{"num_states": 2, "durations": "poisson"} | options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rhmm.PoissonDurations([2.0, 0.5]), r"means\[1\].*at least 1"),
        (lambda: zoo.semi_markov(rhmm.PoissonDurations([2, 3]), zoo.TRANS), r"jumps\[0, 0\]"),
        (lambda: zoo.semi_markov(FAMILIES["poisson"]), "2 states of jumps"),
        (lambda: zoo.semi_markov([2, 3]), "durations must be"),
        (lambda: zoo.semi_markov(rhmm.PoissonDurations([2, 1e12])), "state 1 can last too long"),
        (lambda: fit_with(durations="gamma"), "durations"),
        (lambda: fit_with(stickiness=3), "stickiness"),
        (lambda: fit_with(allowed_transitions="left_to_right"), "state 1 cannot"),
        (lambda: fit_with(num_lags=1, lag_form="mean"), "cannot go with durations"),
    ],
)
def test_what_cannot_work_is_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
