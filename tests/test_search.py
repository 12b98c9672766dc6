"""The search finds rare states in large data, keeps pinned labels, and shuns spurious maxima."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_limits

import rhmm
import zoo
from checks import ALLOW_AWKWARD_DATA, assert_same_parameters, converge
from zoo import blocks, levels, noise


def biases(fit):
    return fit.model.emissions.biases.ravel()


def sticky(size, stay):
    return stay * np.eye(size) + (1 - stay) / size


def with_visits(num_rows, length, states, seed=0):
    """State 0, but for one visit to each of `states`."""
    path = np.zeros(num_rows, int)
    places = np.random.default_rng(seed).choice(num_rows // length, len(states), replace=False)
    for place, state in zip(places, states, strict=True):
        path[place * length : (place + 1) * length] = state
    return path


def rare_counts():
    rates = np.array([30, 15, 45])[with_visits(600_000, 200, [1, 2] * 3)]
    return np.random.default_rng(1).poisson(rates)


def test_rare_visits_to_two_states_are_found():
    fit = rhmm.fit(rare_counts(), num_states=3, family="poisson")
    assert_allclose(np.exp(biases(fit)), [15, 30, 45], rtol=0.04)


def test_a_fit_to_large_data_does_not_end_below_its_guess():
    emissions = rhmm.PoissonEmissions(np.log([45.0, 15, 30]))
    trans = [[0.995, 1e-9, 0.005], [1e-9, 0.995, 0.005], [5e-6, 5e-6, 1 - 1e-5]]
    guess, obs = rhmm.HMM("stationary", trans, emissions), rare_counts()
    fit = rhmm.fit(obs, guess=guess)
    assert fit.log_likelihood >= rhmm.log_likelihood(guess, obs)
    assert_allclose(np.exp(biases(fit)), [45, 15, 30], rtol=0.04)


@pytest.mark.parametrize(
    ("mean", "deviation", "length"),
    [(12, 1, 500), (12, 0.3, 20), (5.5, 1, 300), (1.5, 0.05, 500)],
    ids=["burst", "blip", "near", "lull"],
)
def test_one_unusual_stretch_in_large_data_gets_a_state(mean, deviation, length):
    # Visits of one length would gain more from a third state that times them.
    path = np.cumsum(np.random.default_rng(2).random(400_000) < 0.02) % 2
    obs = 3 * path + noise(400_000)
    obs[123_400 : 123_400 + length] = mean + deviation * noise(length, seed=1)
    assert_allclose(biases(rhmm.fit(obs, num_states=3)), sorted([0, 3, mean]), atol=0.15)


@pytest.mark.parametrize("allowed", [None, "left_to_right"])
def test_every_part_of_long_sequences_is_searched(allowed):
    obs = [np.repeat([10, 0, 15, 5], 1000) + noise(4000, seed=seed) for seed in range(25)]
    fit = rhmm.fit(obs, num_states=4, allowed_transitions=allowed)
    assert_allclose(biases(fit), [10, 0, 15, 5] if allowed else [0, 5, 10, 15], atol=0.05)


@pytest.mark.parametrize("num_lags", [0, 1])
def test_a_left_to_right_sequence_too_long_to_sample_keeps_its_order(num_lags, monkeypatch):
    monkeypatch.setattr(rhmm._learning.corpus, "WIDENED_VALUES", 0)
    obs = np.repeat([10, 0, 15, 5], [90_000, 30_000, 150, 60_000]) + noise(180_150)
    fit = rhmm.fit(obs, num_states=4, num_lags=num_lags, allowed_transitions="left_to_right")
    assert_array_equal(np.round(biases(fit) / 5), [2, 0, 3, 1])


@pytest.mark.parametrize("state", range(3))
def test_a_few_known_states_hold_in_large_data(state):
    path = np.arange(150_000) // 1000 % 3
    known = np.full(len(path), -1)
    known[100_000:101_000] = state
    fit = rhmm.fit(4 * path + noise(len(path)), num_states=3, known_states=known, seed=state)
    assert_allclose(biases(fit)[state], 4, atol=0.05)
    assert_allclose(np.sort(biases(fit)), [0, 4, 8], atol=0.05)


def test_a_bag_is_judged_on_all_its_partitions():
    bag = pytest.importorskip("dask.bag")
    obs = [3 * (np.arange(20_000) // 50 % 2) + noise(20_000, seed=seed) for seed in range(12)]
    obs[10][7000:7150] += 20 - 3 * (np.arange(7000, 7150) // 50 % 2)
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        fit = rhmm.fit(bag.from_sequence(obs, npartitions=3), num_states=3)
    assert_allclose(biases(fit), [0, 3, 20], atol=0.3)


def test_rolling_refits_keep_the_labels_of_their_guess():
    emissions = rhmm.GaussianEmissions([0.0, 0.0], [4.0, 0.6])
    model = rhmm.HMM("stationary", sticky(2, 0.97), emissions)
    obs = model.sample(1500, seed=0).obs
    for seed, end in enumerate(range(900, 1500, 40)):
        model = rhmm.fit(obs[end - 900 : end], guess=model, seed=seed).model
        assert np.diff(model.emissions.covariances.ravel()) < 0


@pytest.mark.parametrize("seed", range(4))
def test_a_better_maximum_than_the_guess_reaches_has_its_labels(seed):
    obs = levels([-6, 0, 6, 30]).sample(1200, seed=0).obs
    guess = levels([31, 4, 29, -5])
    fit = rhmm.fit(obs, guess=guess, seed=seed)
    assert fit.log_likelihood > converge(guess, obs).log_likelihood + 100
    assert_allclose(biases(fit)[[1, 3]], [6, -6], atol=0.3)


class Counts(rhmm.ControlledEmission):
    def __init__(self, rates):
        self.rates = rates

    def logpdf(self, obs, controls):
        return stats.poisson.logpmf(obs, self.rates).sum(-1)

    def fit(self, obs, controls, weights):
        return Counts(weights @ obs / weights.sum() + 1e-9)


@pytest.mark.parametrize("kind", ["poisson", "diagonal", "python"])
def test_a_state_with_fewer_rows_than_outputs_is_not_spurious(kind):
    rng, path = np.random.default_rng(0), np.arange(1000) // 100 % 2
    path[420:480] = 2
    rates = rng.uniform(1, 6, (3, 100))
    obs = rates[path] + noise(1000, 100) if kind == "diagonal" else rng.poisson(rates[path])
    if kind == "python":
        guess = rhmm.HMM("stationary", sticky(3, 0.9), [Counts(np.full(100, 3.0))] * 3)
        fit = rhmm.fit(obs, np.zeros(1000), guess=guess, restarts=4)
        found = rhmm.viterbi(fit.model, obs, np.zeros(1000)).states
    else:
        options = {"family": "poisson"} if kind == "poisson" else {"covariance": "diag"}
        found = rhmm.viterbi(rhmm.fit(obs, num_states=3, **options).model, obs).states
    assert_array_equal(found == found[450], path == 2)


def threshold_switching():
    controls = noise(600, seed=1)
    return 5.0 * (controls > 0) + noise(600), controls


def test_diverging_slopes_are_named_if_no_other_maximum_exists():
    with pytest.warns(rhmm.ConvergenceWarning, match="slopes .* diverge"):
        fit = rhmm.fit(*threshold_switching(), num_states=2, transition_columns=[0])
    assert_allclose(biases(fit), [0, 5], atol=0.2)
    assert not fit.converged


def test_a_transition_prior_keeps_the_slopes_finite():
    options = {"num_states": 2, "transition_columns": [0], "transition_prior": 0.5}
    trans = rhmm.fit(*threshold_switching(), **options).model.trans
    assert trans.prior == 0.5
    assert (abs(np.diff(trans.control_weights, axis=1)) < 15).all()


def macro_series():
    table = sm.datasets.macrodata.load_pandas().data
    growth = 400 * np.log(table["realgdp"]).diff()
    return pd.DataFrame({"growth": growth, "infl": table["infl"], "rate": table["tbilrate"]})[1:]


def test_most_seeds_agree_on_a_macroeconomic_autoregression():
    fits = [rhmm.fit(macro_series(), num_states=2, num_lags=2, seed=seed) for seed in range(10)]
    assert sum(fit.log_likelihood > -1053.2 for fit in fits) >= 8


@pytest.mark.parametrize("seed", [0, 1, 13])
def test_finite_slopes_are_preferred_to_a_higher_likelihood_where_they_diverge(series, seed):
    table = series("filardo")
    obs, controls = table["dlip"].to_numpy()[1:], table["dmdlleading"].to_numpy()[:-1]
    options = {"num_lags": 4, "shared": ["lag_weights", "covariances"], "transition_columns": [0]}
    fit = rhmm.fit(obs, controls, num_states=2, seed=seed, **options)
    assert fit.converged
    assert abs(fit.model.trans.control_weights).max() < 10


def test_no_iterations_of_a_fit_return_its_guess():
    guess = levels([1, 1.5])
    assert_same_parameters(rhmm.fit(blocks(), guess=guess, max_iterations=0).model, guess)


@pytest.mark.parametrize("family", ["categorical", "bernoulli"])
def test_one_grown_start_finds_many_states_of_a_discrete_output(family):
    rng = np.random.default_rng(0)
    if family == "categorical":
        emissions = rhmm.CategoricalEmissions.from_probs(rng.dirichlet(np.full(12, 0.5), 6))
        controls = None
    else:
        weights = 3 * np.vstack([np.eye(3), -np.eye(3)])
        emissions = rhmm.BernoulliEmissions(np.zeros(6), control_weights=weights)
        controls = noise(12_000, 3)
    truth = rhmm.HMM("stationary", sticky(6, 0.97), emissions)
    obs = truth.sample(12_000, controls=controls, seed=0).obs
    fit = rhmm.fit(obs, controls, num_states=6, family=family, restarts=1)
    assert fit.log_likelihood > converge(truth, obs, controls).log_likelihood - 1


def test_optima_show_doubt_and_agreement():
    doubtful = rhmm.fit(macro_series(), num_states=3, num_lags=2)
    objectives = [objective for objective, _ in doubtful.optima]
    assert len(objectives) > 2
    assert objectives == sorted(objectives, reverse=True)
    assert objectives[0] == doubtful.evolution[-1]

    sure, lone = (rhmm.fit(blocks(), num_states=2, restarts=count) for count in ("auto", 1))
    assert sure.optima[0][1] > 2
    assert ["only once" in str(fit.summary()) for fit in (sure, lone)] == [False, True]
    assert rhmm.baum_welch(levels([0, 3]), blocks()).optima == []


def many_similar_states():
    rng = np.random.default_rng(0)
    weights = 0.7 * np.eye(4) + 0.12 * rng.standard_normal((12, 4, 4))
    roots = np.eye(4) + 0.25 * rng.standard_normal((12, 4, 4))
    emissions = rhmm.GaussianEmissions(
        0.6 * rng.standard_normal((12, 4)), roots @ roots.swapaxes(1, 2), lag_weights=weights
    )
    truth = rhmm.HMM("stationary", sticky(12, 0.93), emissions)
    return truth, truth.sample(9000, seed=0).obs


def test_one_grown_start_finds_many_states_with_the_same_bits_on_any_threads():
    truth, obs = many_similar_states()
    models = []
    for count in (1, 2):
        with threadpool_limits(count, "rhmm"):
            models.append(rhmm.fit(obs, num_states=12, num_lags=1, restarts=1).model)
    assert_same_parameters(*models)
    assert rhmm.log_likelihood(models[0], obs) > converge(truth, obs).log_likelihood - 1


def test_more_states_never_score_lower_in_a_selection():
    table = rhmm.select(many_similar_states()[1], num_states=range(9, 14), num_lags=[1], restarts=1)
    assert (np.diff([row["log_likelihood"] for row in table]) > 0).all()
    assert table.best.model.num_states == 12


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_states_can_be_ordered_by_variance(family):
    path = np.arange(3000) // 100 % 3
    obs = np.array([50, 30, 70])[path] + np.array([1, 4, 2])[path] * noise(3000)
    fit = rhmm.fit(obs, num_states=3, family=family, order_by="variance")
    means = biases(fit) if family == "gaussian" else np.exp(biases(fit))
    assert_allclose(means, [50, 70, 30], atol=0.5)


@pytest.mark.parametrize("transition_columns", [(), [0]])
def test_a_mask_of_transitions_is_kept_and_names_the_states(transition_columns):
    order = np.array([0, 3, 1, 4, 2])
    mask = np.eye(5, dtype=bool)
    mask[order, np.roll(order, -1)] = True
    truth = levels([0, 4, 8, 12, 16], 0.1 * mask + 0.8 * np.eye(5))
    obs = truth.sample(2000, seed=0).obs
    controls = noise(2000) if transition_columns else None
    options = {"allowed_transitions": mask, "transition_columns": transition_columns}
    fit = rhmm.fit(obs, controls, num_states=5, **options)
    assert_array_equal(fit.model.transition_matrix(0.0 if transition_columns else None) > 0, mask)
    assert fit.model.init_prior is None
    assert fit.log_likelihood > rhmm.log_likelihood(truth, obs)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"order_by": "size"}, "order_by"),
        ({"allowed_transitions": "ring"}, "allowed_transitions"),
        ({"allowed_transitions": np.ones((3, 3), bool)}, "allowed_transitions"),
        ({"allowed_transitions": [[0.9, 0.1], [0, 1]]}, "allowed_transitions"),
        ({"allowed_transitions": [[True, True], [False, False]]}, "from state 1"),
        ({"allowed_transitions": "left_to_right", "init": "stationary"}, "init"),
        ({"transition_prior": 1.0}, "transition_columns"),
    ],
)
def test_unsound_keywords_are_named(options, named):
    with pytest.raises(ValueError, match=named):
        rhmm.fit(blocks(), num_states=2, **options)


def test_dependent_outputs_are_named_and_are_no_collapsed_state():
    first, second = blocks(), noise(400, seed=1)
    obs = pd.DataFrame({"a": first, "b": second, "total": first + second})
    with pytest.warns(rhmm.CollinearityWarning, match="linearly dependent.*'total'") as caught:
        fit = rhmm.fit(obs, num_states=2)
    assert len(caught) == 1
    plain = rhmm.fit(obs[["a", "b"]], num_states=2)
    assert_allclose(fit.model.emissions.biases[:, :2], plain.model.emissions.biases, atol=1e-3)


def test_unseen_events_keep_the_floor_in_a_fit_but_not_in_plain_em():
    obs = np.where(np.arange(400) < 200, 0, np.random.default_rng(0).poisson(20, 400))
    fit = rhmm.fit(obs, num_states=2, family="poisson", init="free")
    least = 1e-3 / 400
    assert_allclose([np.exp(biases(fit)[0]), fit.model.trans[1, 0], fit.model.init[1]], least)
    assert rhmm.baum_welch(fit.model, obs).model.trans[1, 0] < least / 10


def test_the_progress_bar_names_the_stages_of_a_long_search(monkeypatch):
    shown = []
    monkeypatch.setattr(rhmm._learning.progress.Progress, "__call__", lambda _, *a: shown.append(a))
    guess, obs, controls = zoo.one("python_emissions", 3000)
    rhmm.fit(obs, controls, guess=guess, progress=True, restarts=40)
    objectives = [objective for stage, _, objective in shown if stage.startswith("search")]
    assert objectives
    assert objectives == sorted(objectives)


@ALLOW_AWKWARD_DATA
@pytest.mark.parametrize(
    ("longest", "count", "seed"), [(5000, 12, 0), (1000, 40, 1), (50_000, 12, 2)]
)
def test_every_change_point_of_one_long_sequence_is_found(longest, count, seed):
    rng = np.random.default_rng(seed)
    states = np.repeat(np.arange(count), rng.integers(longest // 7, longest, count))
    levels = 2 * rng.normal(size=count)
    obs = levels[states] + rng.normal(size=len(states))
    fit = rhmm.fit(obs, num_states=count, allowed_transitions="left_to_right")
    truth = rhmm.HMM(fit.model.init, fit.model.trans, rhmm.GaussianEmissions(levels, [1] * count))
    assert fit.log_likelihood > rhmm.baum_welch(truth, obs).log_likelihood - 5
