"""Gradients and standard errors against finite differences of the oracle's likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_hess3

import oracle
import rhmm
import zoo
from checks import ALLOW_AWKWARD_DATA, assert_close, converge


@pytest.mark.filterwarnings("ignore::rhmm.SkippedRowsWarning")
@pytest.mark.parametrize("name", zoo.BUILT_IN)
def test_gradient_equals_finite_differences(name):
    model, obs, controls = zoo.several(name, (40, 3, 20), gaps=name not in zoo.INTEGRATED)
    gradient, values = rhmm.gradient(model, obs, controls), oracle.parameters(model)
    assert gradient.keys() == values.keys()

    def score(path, change):
        moved = oracle.describe(model)
        oracle.parameters(moved)[path][...] += change
        return sum(
            oracle.log_likelihood(moved, y, zoo.rows(controls, b)) for b, y in enumerate(obs)
        )

    for path, value in values.items():
        slope, direction = oracle.describe(gradient[path]), zoo.noise(*value.shape)
        assert slope.shape == value.shape
        if path in ("init", "trans", "trans.jumps", "trans.durations.probs"):
            assert (slope[value == 0] == 0).all()
            direction = direction * (value > 0)
        if path.endswith("covariances") and value.ndim == 3:
            direction = direction + direction.transpose(0, 2, 1)
        expected = (score(path, 1e-6 * direction) - score(path, -1e-6 * direction)) / 2e-6
        assert_allclose(np.sum(slope * direction), expected, rtol=1e-5, atol=1e-5, err_msg=path)


@pytest.mark.parametrize("name", ["gaussian_scalar", "gamma", "negative_binomial"])
def test_errors_come_from_the_observed_information(name):
    truth, obs, controls = zoo.one(name, 200)
    fit = converge(zoo.hmm(truth.emissions, init="stationary"), obs, controls)
    moved = oracle.describe(fit.model)
    free = oracle.parameters(moved) | {"trans": moved.trans[:, 0]}
    sizes = np.cumsum([values.size for values in free.values()])[:-1]

    def score(vector):
        for values, piece in zip(free.values(), np.split(vector, sizes), strict=True):
            values[...] = piece.reshape(values.shape)
        moved.trans[:, 1] = 1 - moved.trans[:, 0]
        return oracle.log_likelihood(moved, obs, controls)

    estimate = np.concatenate([values.ravel() for values in free.values()])
    expected = np.sqrt(np.diag(np.linalg.inv(-approx_hess3(estimate, score))))

    errors = rhmm.standard_errors(fit.model, obs, controls)
    assert_close(*errors["trans"].T)
    errors["trans"] = errors["trans"][:, 0]
    assert_allclose(np.concatenate([errors[path].ravel() for path in free]), expected, rtol=2e-3)

    labels, matrix = rhmm.parameter_covariance(fit.model, obs, controls)
    assert len(set(labels)) == fit.num_parameters == len(expected)
    assert_close(matrix, matrix.T)
    assert_allclose(np.sort(np.sqrt(np.diag(matrix))), np.sort(expected), rtol=2e-3)


def test_a_probability_on_its_bound_has_no_error():
    obs = zoo.blocks()
    errors = rhmm.standard_errors(converge(zoo.levels([0, 3]), obs).model, obs)
    assert np.isnan(errors["init"]).all()
    assert (errors["emissions.biases"] > 0).all()


@ALLOW_AWKWARD_DATA
def test_an_unidentified_weight_has_no_error():
    obs, controls = zoo.blocks(), np.c_[zoo.noise(400, seed=1), np.zeros(400)]
    model = rhmm.fit(obs, controls, num_states=2).model
    errors = rhmm.standard_errors(model, obs, controls)["emissions.control_weights"]
    assert (errors[..., 0] > 0).all()
    assert np.isnan(errors[..., 1]).all()
