"""Predictions of each row from the rows before it."""

import numpy as np
import pytest
from scipy import stats

import oracle
import rhmm
import zoo
from checks import assert_close


@pytest.mark.parametrize("name", zoo.NUMERIC)
def test_densities_are_exact_and_residuals_are_standard_normal(name):
    model, obs, controls = zoo.one(name, 1500)
    result, scored = rhmm.one_step_ahead(model, obs, controls), slice(model.num_lags, None)
    expected = oracle.predictive_log_densities(oracle.chain_of(model, obs, controls))
    assert_close(result.log_densities[scored], expected[scored])
    for residuals in oracle.as_rows(result.residuals)[scored].T:
        assert stats.kstest(residuals, "norm").pvalue > 1e-4
    errors = (oracle.as_rows(obs) - oracle.as_rows(result.mean))[scored]
    assert (stats.ttest_1samp(errors, 0).pvalue > 1e-4).all()


def test_means_and_residuals_come_from_the_predicted_mixture():
    model, obs, controls = zoo.one("linear_gaussians")
    predicted = oracle.by_recursion(oracle.chain_of(model, obs, controls)).predicted
    laws = [state.law(controls) for state in zoo.regressions()]
    mean = np.einsum("tk,kt->t", predicted, [law.mean() for law in laws])
    below = np.einsum("tk,kt->t", predicted, [law.cdf(obs) for law in laws])
    result = rhmm.one_step_ahead(model, obs, controls)
    assert_close(np.ravel(result.mean), mean)
    assert_close(np.ravel(result.residuals), stats.norm.ppf(below), 1e-7)


def test_a_wrong_model_shows_in_the_residuals():
    residuals = rhmm.one_step_ahead(zoo.levels([0, 1]), zoo.blocks()).residuals
    assert stats.kstest(np.ravel(residuals), "norm").pvalue < 1e-10
