"""Saved models come back bit for bit, and files that are not models are refused."""

import pickle

import numpy as np
import pandas as pd
import pytest

import rhmm
import zoo
from checks import ALLOW_AWKWARD_DATA, assert_close, assert_same_parameters, iterate


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rhmm"


def round_trip(model, path):
    rhmm.save(model, path)
    return rhmm.load(path)


@pytest.mark.parametrize("name", zoo.BUILT_IN)
def test_a_fitted_model_comes_back_with_the_same_bits(name, path):
    guess, obs, controls = zoo.one(name)
    model = iterate(guess, obs, controls, times=2).model
    loaded = round_trip(model, str(path))
    assert type(loaded) is type(model)
    assert_same_parameters(loaded, model)
    assert rhmm.log_likelihood(loaded, obs, controls) == rhmm.log_likelihood(model, obs, controls)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "options",
    [
        {"fixed": ("biases",), "shared": {"control_weights": np.ones((2, 2, 2), dtype=bool)}},
        {"prior": rhmm.MatrixNormalInverseWishart(np.zeros((2, 3)), np.eye(3), 5.0, np.eye(2))},
    ],
    ids=["constraints", "prior"],
)
def test_constraints_and_priors_come_back(options, path):
    _, obs, controls = zoo.one("regression")
    emissions = zoo.gaussian(control_weights=np.zeros((2, 2, 2)), **options)
    model = zoo.hmm(emissions, fixed=("init",), trans_prior=1 + 9 * np.eye(2))
    first, second = (iterate(guess, obs, controls) for guess in (model, round_trip(model, path)))
    assert_same_parameters(first.model, second.model)
    assert_close(first.evolution, second.evolution, 0)


def test_column_names_come_back(path):
    obs, controls = pd.DataFrame({"débit": zoo.blocks()}), pd.DataFrame({"rain": np.arange(400)})
    loaded = round_trip(rhmm.fit(obs, controls, num_states=2).model, path)
    assert (list(loaded.obs_columns), list(loaded.control_columns)) == (["débit"], ["rain"])


@ALLOW_AWKWARD_DATA
def test_a_covariance_at_its_floor_comes_back(path):
    obs = np.c_[zoo.blocks(), 1e3 * zoo.blocks()]
    model = rhmm.fit(obs, num_states=2).model
    assert rhmm.log_likelihood(round_trip(model, path), obs) == rhmm.log_likelihood(model, obs)


@pytest.mark.parametrize("name", ["stationary_start", "lags_and_controls", "categorical", "logit"])
def test_a_checkpoint_resumes_to_the_same_result(name, path):
    guess, obs, controls = zoo.several(name)

    def save_then_stop(iteration, model, objective):
        rhmm.save(model, path)
        if iteration == 4:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        iterate(guess, obs, controls, times=10, callback=save_then_stop)
    resumed = iterate(rhmm.load(path), obs, controls, times=6)
    assert_same_parameters(resumed.model, iterate(guess, obs, controls, times=10).model, 1e-9)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:10],
        lambda content: content[: len(content) // 2],
        lambda content: content[:-8],
        lambda content: b"quarter,rate\n1954Q3,1.03\n",
        lambda content: b'{"init": [1.0]}',
        lambda content: pickle.dumps({"init": [1.0]}),
    ],
    ids=["empty", "start_only", "half", "end_missing", "csv", "json", "pickle"],
)
def test_a_truncated_or_foreign_file_is_refused(damage, path):
    rhmm.save(zoo.levels([0, 1]), path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError):
        rhmm.load(path)


def test_an_absent_file_is_not_found(path):
    with pytest.raises(FileNotFoundError):
        rhmm.load(path)


@pytest.mark.parametrize("name", zoo.IN_PYTHON)
def test_python_parts_are_refused_and_the_old_file_stays(name, path):
    rhmm.save(zoo.levels([0, 1]), path)
    with pytest.raises((TypeError, ValueError), match="pickle"):
        rhmm.save(zoo.MODELS[name](), path)
    assert_same_parameters(rhmm.load(path), zoo.levels([0, 1]))
    assert list(path.parent.iterdir()) == [path]
