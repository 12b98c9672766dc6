"""Filling in missing cells, in every family and layout."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rhmm
import zoo
from checks import assert_close
from zoo import COVARIANCES, MEANS

BUILT_IN = [name for name in zoo.NUMERIC if name in zoo.BUILT_IN]
PLAIN_RULE = [
    name for name in BUILT_IN if name not in zoo.INTEGRATED and zoo.MODELS[name]().num_lags
]


@pytest.mark.parametrize("name", PLAIN_RULE)
def test_lags_that_cannot_be_integrated_out_are_refused(name):
    with pytest.raises(ValueError, match="cannot integrate"):
        rhmm.impute(*zoo.one(name, gaps=True))


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in PLAIN_RULE])
def test_imputations_have_the_errors_that_they_claim(name):
    model, whole, controls = zoo.one(name, 3000)
    is_missing = np.random.default_rng(0).random(whole.shape) < 0.3
    is_missing[:5] = False
    imputed = rhmm.impute(model, np.where(is_missing, np.nan, whole), controls)
    assert_array_equal(imputed.mean[~is_missing], whole[~is_missing])
    assert not imputed.std[~is_missing].any()
    scores = (imputed.mean - whole)[is_missing] / imputed.std[is_missing]
    assert abs(scores.mean()) < 0.12
    assert abs(scores.std() - 1) < 0.2


def test_without_lags_it_is_the_mixture_of_conditional_gaussians():
    model, obs, _ = zoo.one("gaussian_full")
    obs[7, 1] = np.nan
    weights = rhmm.forward_backward(model, obs).smoothed_probs[7]
    slopes = COVARIANCES[:, 0, 1] / COVARIANCES[:, 0, 0]
    means = MEANS[:, 1] + slopes * (obs[7, 0] - MEANS[:, 0])
    variances = COVARIANCES[:, 1, 1] - slopes * COVARIANCES[:, 0, 1]
    imputed = rhmm.impute(model, obs)
    assert_close(imputed.mean[7, 1], weights @ means, 1e-8)
    assert_close(
        imputed.std[7, 1] ** 2, weights @ (variances + (means - weights @ means) ** 2), 1e-7
    )


def test_a_panel_with_absent_periods_comes_back_in_its_own_rows():
    model, obs, _ = zoo.one("gaussian_arhmm", 80)
    obs[[9, 20, 21, 50], 0] = obs[[20, 60], 1] = obs[60, 0] = np.nan
    months = pd.period_range("2001-01", periods=40, freq="M")
    frame = pd.DataFrame(obs, pd.MultiIndex.from_product([["a", "b"], months]), ["x", "y"])
    rows = np.random.default_rng(0).permutation(np.delete(np.arange(80), [20, 60]))
    imputed, expected = (
        rhmm.impute(model, frame.iloc[rows]),
        rhmm.impute(model, obs.reshape(2, 40, 2)),
    )
    assert imputed.mean.index.equals(frame.index[rows])
    assert list(imputed.std.columns) == ["x", "y"]
    assert_close(imputed.mean.to_numpy(), expected.mean.reshape(80, 2)[rows])


def test_a_cell_that_nothing_determines_is_nan():
    model, obs, controls = zoo.one("regression")
    obs[5] = controls[5] = np.nan
    imputed = rhmm.impute(model, obs, controls)
    assert np.isnan(imputed.mean[5]).all()
    assert np.isinf(imputed.std[5]).all()


@pytest.mark.parametrize(
    ("name", "cause"), [("categorical", "numeric"), ("python_hmm", "built-in")]
)
def test_what_has_no_moments_is_refused(name, cause):
    with pytest.raises(TypeError, match=cause):
        rhmm.impute(*zoo.one(name, gaps=True))


def test_a_mixture_reads_its_component_from_the_rest_of_the_row():
    near, far = (rhmm.GaussianEmissions([[level, level]], [[1.0, 4.0]]) for level in (0.0, 20.0))
    model = rhmm.HMM([1], [[1]], rhmm.MixtureEmissions([near, far], [[0.5, 0.5]]))
    imputed = rhmm.impute(model, [[19.0, np.nan], [10.0, np.nan], [1.0, 2.0]])
    assert_close(imputed.mean, [[19, 20], [10, 10], [1, 2]])
    assert_close(imputed.std, [[0, 2], [0, np.sqrt(104)], [0, 0]])
