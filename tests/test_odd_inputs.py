"""Legal but unusual arguments: rows and columns by name, SciPy's quirks, odd indexes and sizes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import rhmm
import zoo
from checks import assert_close
from zoo import noise

OBS = pd.DataFrame({"a": zoo.blocks(), "b": noise(400, seed=1)})
CONTROLS = pd.DataFrame(noise(400, 2, seed=2), columns=["p", "q"])
NORMALS = [stats.multivariate_normal(*own) for own in zip(zoo.MEANS, zoo.COVARIANCES, strict=True)]


def fitted(**options):
    return rhmm.fit(OBS, CONTROLS, num_states=2, restarts=1, max_iterations=3, **options).model


@pytest.mark.parametrize(
    "options", [{}, {"transition_columns": "p"}, {"family": ["gaussian", "student_t"]}]
)
def test_fitted_emissions_pick_columns_by_name(options, tmp_path):
    rhmm.save(fitted(num_lags=1, **options), tmp_path / "model")
    model = rhmm.load(tmp_path / "model").permute([1, 0])
    posterior, emissions = rhmm.forward_backward(model, OBS, CONTROLS), model.emissions

    def answers(obs, controls):
        obs_rows, control_rows = (getattr(each, "iloc", each) for each in (obs, controls))
        return [
            emissions.log_likelihoods(obs, controls),
            emissions.m_step(obs, posterior, controls).log_likelihoods(obs, controls),
            emissions.distribution(0, controls).logpdf(obs),
            model.obs_distributions(control_rows[3], obs_rows[2:3])[1].logpdf(obs_rows[3]),
        ]

    swapped = answers(OBS[["b", "a"]], CONTROLS[["q", "p"]])
    for ours, plain in zip(swapped, answers(OBS.to_numpy(), CONTROLS.to_numpy()), strict=True):
        assert_close(np.asarray(ours), plain)


@pytest.mark.parametrize("columns", [["q"], ["p", "q"]])
def test_transitions_take_one_row_of_controls(columns):
    model, row = fitted(transition_columns=columns), CONTROLS.iloc[3]
    matrix = model.transition_matrix(CONTROLS)[3]
    for given in (row[::-1], row[::-1].to_dict(), row.to_numpy()):
        assert_close(model.transition_matrix(given), matrix)
        assert_close(rhmm.expected_durations(model, given), 1 / (1 - np.diag(matrix)))
    assert len(model.transition_matrix([CONTROLS[:5], CONTROLS[:7]])) == 2
    with pytest.raises(ValueError, match="lacks the columns"):
        model.transition_matrix(row.rename({"q": "r"}))


def test_named_columns_are_not_looked_up_in_an_array_of_another_width():
    model = fitted(transition_columns="q")
    for controls in (CONTROLS.q.rename(None), noise(400, 3)):
        with pytest.raises(ValueError, match="controls must have the 2 columns"):
            rhmm.log_likelihood(model, OBS, controls)


def test_other_ways_to_be_missing():
    model = zoo.levels([0, 3])
    for obs in (pd.array([0, None, None, 3], dtype="Float64"), [0, np.ma.masked, None, 3]):
        assert_close(rhmm.log_likelihood(model, obs), -3.8749225004644843)
    with pytest.raises(ValueError, match=r"groups\[1\]"):
        rhmm.forward(model, [0, 3], groups=np.ma.masked_equal([0, 1], 1))


def test_tuples_are_labels():
    result = rhmm.forward(zoo.levels([0, 3]), noise(4), groups=[(1, "a"), (1, "b")] * 2)
    assert result.sequence_labels.tolist() == [(1, "a"), (1, "b")]


def test_masks_for_a_scalar_output_may_leave_out_its_axes():
    fixed = {"biases": [True, False], "covariances": [False, True], "q": [True, False]}
    emissions = rhmm.fit(OBS.a, CONTROLS, num_states=2, fixed=fixed).model.emissions
    assert_array_equal(emissions.biases == 0, [[True], [False]])
    assert_array_equal(emissions.covariances.ravel() == 1, [False, True])
    assert_array_equal(emissions.control_weights[:, 0] == 0, [[False, True], [False, False]])


def test_a_guess_goes_with_defaults_however_they_are_written():
    rhmm.fit(OBS.a, guess=zoo.levels([0, 3]), shared=[], fixed={}, stickiness=0)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 8),
        pd.Index([125, 126, 127, 128, 129]),
        pd.period_range("2020-01", periods=15, freq="M")[::3],
    ],
)
def test_a_forecast_continues_the_index(index):
    past = pd.Index(index[:-2], dtype="int8") if index[0] == 125 else index[:-2]
    result = rhmm.forecast(zoo.levels([0, 3]), pd.Series(0.0, past), steps=2)
    assert list(result.mean.index) == list(index[-2:])


def test_a_forecast_keeps_its_own_controls():
    model, obs, controls = zoo.one("regression")
    future = noise(3, 2)
    first, second = (
        rhmm.forecast(model, obs, controls, steps=3, future_controls=future) for _ in range(2)
    )
    medians = first.quantiles(0.5)
    future += 100
    assert_array_equal(second.quantiles(0.5), medians)


@pytest.mark.parametrize("steps", [10**17, 10**30])
def test_too_many_steps_leave_the_interpreter_alive(steps):
    model = zoo.levels([0, 3])
    with pytest.raises((MemoryError, ValueError)):
        rhmm.forecast(model, [0.0], steps=steps)
    with pytest.raises((MemoryError, ValueError)):
        model.sample(steps)


def test_counts_beyond_int64_stay_floats():
    obs = zoo.hmm(rhmm.PoissonEmissions([50.0, 50.0])).sample(5, seed=0).obs
    assert_close(obs / np.exp(50), np.ones(5), 1e-6)


def test_scipys_multivariate_normal_equals_the_built_in():
    trans = zoo.logit(lag_weights=zoo.CONTROL_WEIGHTS)
    ours, theirs = zoo.hmm(zoo.gaussian(), trans), zoo.hmm(NORMALS, trans)
    obs = theirs.sample(30, seed=0).obs
    assert_close(rhmm.log_likelihood(theirs, obs), rhmm.log_likelihood(ours, obs))
    assert_close(rhmm.one_step_ahead(theirs, obs).mean, rhmm.one_step_ahead(ours, obs).mean)
    with pytest.raises(TypeError, match="a cdf for each output"):
        _ = rhmm.one_step_ahead(theirs, obs[:2]).residuals


def test_a_recurrent_chain_refuses_outputs_of_a_width_that_it_does_not_know():
    laws = [stats.multinomial(3, [0.2, 0.8])] * 2
    with pytest.raises(ValueError, match="num_outputs"):
        rhmm.log_likelihood(zoo.hmm(laws, zoo.logit(lag_weights=zoo.CONTROL_WEIGHTS)), [[1, 2]])


@pytest.mark.parametrize("law", [stats.multinomial(9, [0.2, 0.8]), stats.dirichlet([2, 3])])
@pytest.mark.parametrize("length", [1, 2, 9])
def test_scipy_laws_with_their_own_conventions(law, length):
    model = zoo.hmm([law, law])
    obs = model.sample(length, seed=0).obs
    assert obs.shape == (length, 2)
    density = getattr(law, "logpmf", None) or law.logpdf
    assert_close(rhmm.log_likelihood(model, obs), sum(map(density, obs)))


@pytest.mark.parametrize("name", ["python_emissions", "mixed_emissions", "regression"])
def test_align_at_given_controls(name):
    model, obs, controls = zoo.one(name)
    aligned = rhmm.align(model.permute([1, 0]), model, controls)
    assert_array_equal(*(rhmm.viterbi(each, obs, controls).states for each in (aligned, model)))


@pytest.mark.parametrize(("unit", "control_unit"), [(1e-9, 1), (1e-30, 1), (1, 1e12), (1e9, 1e-9)])
def test_standard_errors_follow_a_change_of_units(unit, control_unit):
    def errors(obs, controls):
        model = rhmm.fit(obs, controls, num_states=2, num_lags=1).model
        return rhmm.standard_errors(model, obs, controls)

    plain, scaled = errors(OBS, CONTROLS), errors(OBS * unit, CONTROLS * control_unit)
    factors = {"biases": unit, "lag_weights": 1, "control_weights": unit / control_unit}
    for name, factor in factors.items():
        assert_close(scaled[f"emissions.{name}"] / factor, plain[f"emissions.{name}"], 1e-3)


def test_select_refuses_to_score_on_nothing():
    obs = [zoo.blocks(), noise(1)]
    with pytest.raises(ValueError, match="holds out no row"):
        rhmm.select(obs, num_states=[1, 2], num_lags=[0, 1], criterion="heldout")


def test_a_sampling_hook_that_shares_its_noise_is_refused():
    class OneDraw(zoo.Regression):
        def sample(self, rng, controls):
            return controls @ self.weights + rng.normal()

    with pytest.raises(ValueError, match="vectorized"):
        zoo.hmm(zoo.regressions(OneDraw)).sample(controls=noise(50, 2), seed=0)


def test_the_first_bad_row_is_the_one_named():
    counts = np.ones((20, 100, 1))
    counts[3, 90] = counts[7, 2] = -1
    with pytest.raises(ValueError, match="row 90 of sequence 3"):
        rhmm.fit(counts, num_states=2, family="poisson")


def test_a_ridge_shrinks_all_classes_alike():
    obs = np.random.default_rng(0).integers(3, size=400)
    fits = [
        rhmm.fit(symbols, CONTROLS, num_states=1, family="categorical", prior=50.0, atol=1e-12)
        for symbols in (obs, 2 - obs)
    ]
    first, second = (fit.model.emissions.control_weights[0] for fit in fits)
    assert_close(first, second[::-1], 1e-7)


def test_a_stationary_start_passes_over_a_first_row_without_controls():
    model, obs, controls = zoo.one("logit_stationary")
    controls[0] = np.nan
    expected = rhmm.stationary_distribution(model, controls[1])
    assert_close(rhmm.forward(model, obs, controls).predicted_probs[0], expected)
    assert_close(model.initialization(controls), expected)


def test_sizes_past_the_limits_are_refused_at_once():
    size = 400
    trans = rhmm.LogitTransitions(np.zeros((size, size)), np.zeros((size, 2)))
    with pytest.raises(ValueError, match="too large to fit"):
        rhmm.baum_welch(zoo.levels(np.arange(size), trans), noise(400), CONTROLS)
    with pytest.raises(ValueError, match="states"):
        rhmm.HMM("stationary", [[1.0]], rhmm.PrecomputedEmissions(10**6))
    with pytest.raises(MemoryError):
        rhmm.forecast(zoo.levels([0, 1]), noise(5), steps=10**12)
