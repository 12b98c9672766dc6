"""Sandwiches, priors in errors and the delta method, against statsmodels and closed forms."""

from ast import literal_eval
from operator import attrgetter

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_hess

import rhmm
import zoo
from checks import converge

X = zoo.noise(300, 2, seed=1)
GROUPS = np.repeat(np.arange(30), 10)
Y = 1 + X @ [2.0, -1.0] + zoo.noise(300) * np.exp(X[:, 0] / 2) + zoo.noise(30, seed=2)[GROUPS]


def coefficients(errors):
    return np.column_stack([errors["emissions.biases"], errors["emissions.control_weights"][:, 0]])


@pytest.mark.parametrize(
    ("kind", "theirs"),
    [
        ("robust", {"cov_type": "HC0"}),
        (
            "cluster",
            {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS, "use_correction": False}},
        ),
    ],
)
def test_one_state_has_the_sandwiches_of_least_squares(kind, theirs):
    fit = rhmm.fit(Y[:, None], X, num_states=1, groups=GROUPS)
    expected = sm.OLS(Y, sm.add_constant(X)).fit(**theirs)

    errors = rhmm.standard_errors(fit.model, Y, X, groups=GROUPS, kind=kind)
    matrix = rhmm.parameter_covariance(fit.model, Y, X, groups=GROUPS, kind=kind).matrix

    assert_allclose(coefficients(errors)[0], expected.bse, rtol=1e-6)
    assert_allclose(matrix[:3, :3], expected.cov_params(), rtol=1e-5)
    assert_allclose(fit.summary(kind=kind).to_frame()["std_err"][:3], expected.bse, rtol=1e-6)


def test_robust_errors_of_a_switching_regression_equal_statsmodels():
    obs = zoo.blocks()[:300] + X[:, 0] * (1 + zoo.noise(300, seed=3) / 2)
    model = rhmm.fit(obs[:, None], X[:, :1], num_states=2).model
    parts = model.emissions
    estimates = [model.trans[:, 0], parts.biases, parts.control_weights, parts.covariances]
    peer = sm.tsa.MarkovRegression(obs, 2, exog=X[:, :1], switching_variance=True)
    expected = peer.smooth(np.concatenate(estimates, axis=None), cov_type="robust").bse

    errors = rhmm.standard_errors(model, obs, X[:, :1], kind="robust")

    paths = [f"emissions.{name}" for name in ("biases", "control_weights", "covariances")]
    found = np.concatenate([errors["trans"][:, 0], *map(errors.get, paths)], axis=None)
    assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("name", zoo.BUILT_IN)
def test_the_three_kinds_agree_where_the_model_is_right(name):
    model, obs, controls = zoo.several(name, [30] * 100)
    model = rhmm.baum_welch(model, obs, controls, accelerate=True).model
    observed, robust, cluster = (
        np.diag(rhmm.parameter_covariance(model, obs, controls, kind=kind).matrix)
        for kind in ("observed", "robust", "cluster")
    )
    for sandwich in (robust, cluster):
        assert np.array_equal(np.isnan(sandwich), np.isnan(observed))
        assert 0.75 < np.nanmedian(sandwich / observed) < 1.33


def test_clusters_need_several_sequences_and_kinds_are_checked():
    fit = rhmm.fit(Y, num_states=1)
    with pytest.raises(ValueError, match="several sequences"):
        fit.summary(kind="cluster")
    with pytest.raises(ValueError, match="kind must be one of"):
        rhmm.standard_errors(fit.model, Y, kind="HC0")


def wishart_model(x):
    prior = rhmm.MatrixNormalInverseWishart(
        [[1.0, 0.5], [0.0, -1.0]], [[0.1, 0.02], [0.02, 0.2]], 9.0, [[4.0, 1.0], [1.0, 3.0]]
    )
    covariance = [[[x[4], x[5]], [x[5], x[6]]]]
    emissions = rhmm.GaussianEmissions([x[:2]], covariance, x[2:4].reshape(1, 2, 1), prior=prior)
    return rhmm.HMM([1.0], [[1.0]], emissions)


def sticky_model(x):
    emissions = rhmm.BernoulliEmissions(x[2:], prior=3.0)
    trans = [[x[0], 1 - x[0]], [x[1], 1 - x[1]]]
    return rhmm.HMM(zoo.EVEN, trans, emissions, fixed="init", trans_prior=[[40, 3], [3, 40]])


def ridge_model(x):
    """The weights of a softmax under a ridge sum to zero."""
    weights = np.array([[[-x[2] - x[3]], [x[2]], [x[3]]]])
    emissions = rhmm.CategoricalEmissions([[0, *x[:2]]], weights, prior=5.0)
    return rhmm.HMM([1.0], [[1.0]], emissions)


@pytest.mark.parametrize(
    ("build", "start", "controls"),
    [
        (wishart_model, [0, 1, 1, 0, 1, 0.3, 1], X[:60, :1]),
        (sticky_model, [0.9, 0.1, -2, 2], None),
        (ridge_model, [0.2, -0.2, 1, -0.5], X[:60, :1]),
    ],
)
def test_errors_take_the_prior_into_account(build, start, controls):
    guess = build(np.array(start, float))
    obs = guess.sample(60, controls, seed=0).obs
    model = converge(guess, obs, controls).model
    labels, matrix = rhmm.parameter_covariance(model, obs, controls)

    def objective(x):
        return rhmm.log_likelihood(build(x), obs, controls) + build(x).log_prior()

    places = (label.partition("[") for label in labels)
    top = np.array([attrgetter(path)(model)[literal_eval(at[:-1])] for path, _, at in places])
    assert_allclose(matrix, np.linalg.inv(-approx_hess(top, objective)), rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("kind", ["observed", "robust"])
def test_derived_values_follow_the_delta_method(kind):
    fit = rhmm.fit(obs := zoo.blocks(), num_states=2)
    errors, leaving = rhmm.standard_errors(fit.model, obs, kind=kind), 1 - np.diag(fit.model.trans)

    durations = fit.derived(rhmm.expected_durations, kind, level=0.9)
    gap = fit.derived(lambda model: np.diff(model.emissions.biases.ravel())[0], kind)

    assert_allclose(durations.estimate, 1 / leaving)
    assert_allclose(durations.std_err, np.diag(errors["trans"]) / leaving**2, rtol=1e-5)
    assert_allclose(durations.high - durations.low, 2 * 1.644853627 * durations.std_err)
    matrix = rhmm.parameter_covariance(fit.model, obs, kind=kind).matrix[2:4, 2:4]
    assert gap.std_err == pytest.approx(np.sqrt(np.trace(matrix) - 2 * matrix[0, 1]))


@pytest.mark.filterwarnings("ignore::rhmm.CollinearityWarning")
def test_only_what_the_data_determines_has_a_derived_error():
    twice = pd.DataFrame({"a": X[:, 0], "b": X[:, 0]})
    fit = rhmm.fit(zoo.blocks()[:300] + X[:, 0], twice, num_states=2, init="free")

    assert np.isnan(fit.derived(lambda model: model.emissions.control_weights).std_err).all()
    assert np.isnan(fit.derived(lambda model: model.init).std_err).all()
    assert (fit.derived(lambda model: model.emissions.control_weights.sum(-1)).std_err > 0).all()
    assert (fit.derived(rhmm.stationary_distribution).std_err > 0).all()
