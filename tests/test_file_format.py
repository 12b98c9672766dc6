"""Files built from the layout in docs/file-format.md, without `rhmm.save`."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import rhmm
from rhmm._parts.frozen import SAVED_CLASSES as CLASSES

ARRAYS = {
    "init": np.array([0.25, 0.75]),
    "trans": np.array([[0.9, 0.1], [0.0, 1.0]]),
    "rows": np.array([0, 0, 1]),
    "columns": np.array([0, 1, 1]),
    "values": np.array([0.9, 0.1, 1.0]),
    "biases": np.array([[0.0, 1.0], [2.0, 3.0]]),
    "covariances": np.array([[[1.0, 0.3], [0.3, 2.0]], [[0.5, 0.0], [0.0, 0.7]]]),
    "weights": np.array([[[0.1], [0.2]], [[0.3], [0.4]]]),
    "mask": np.array([[True, False], [False, False]]),
}


def array(name):
    return {"array": f"{name}.npy"}


def write(path, *, version=1, trans=None):
    emissions = {
        "biases": array("biases"),
        "covariances": array("covariances"),
        "control_weights": array("weights"),
        "fixed": {"masks": {"biases": array("mask")}},
        "prior": 0.5,
    }
    model = {
        "init": array("init"),
        "trans": trans or array("trans"),
        "emissions": {"class": "GaussianEmissions", "arguments": emissions},
        "fixed": ["init"],
    }
    description = {
        "format": "rhmm",
        "version": version,
        "model": {"class": "HMM", "arguments": model},
        "obs_columns": ["left", "right"],
        "control_columns": ["dose"],
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(description))
        for name, values in ARRAYS.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values)
    return path


def test_a_version_1_file_loads(tmp_path):
    model = rhmm.load(write(tmp_path / "model.rhmm"))

    assert type(model) is rhmm.HMM
    assert list(model.obs_columns) == ["left", "right"]
    assert list(model.control_columns) == ["dose"]
    assert model.emissions.prior == 0.5
    for name, loaded in {
        "init": model.init,
        "trans": model.trans,
        "biases": model.emissions.biases,
        "covariances": model.emissions.covariances,
        "weights": model.emissions.control_weights,
    }.items():
        np.testing.assert_array_equal(loaded, ARRAYS[name])


def test_its_constraints_hold_in_a_fit(tmp_path):
    model = rhmm.load(write(tmp_path / "model.rhmm"))
    controls = np.random.default_rng(0).normal(size=(20, 30, 1))
    obs = model.sample(controls=controls, seed=0).obs

    fitted = rhmm.baum_welch(model, obs, controls, max_iterations=2, atol=None).model

    np.testing.assert_array_equal(fitted.init, ARRAYS["init"])
    np.testing.assert_array_equal(fitted.emissions.biases == ARRAYS["biases"], ARRAYS["mask"])


def test_a_sparse_matrix_loads(tmp_path):
    entries = {name: array(name) for name in ("rows", "columns", "values")}
    path = write(tmp_path / "model.rhmm", trans={"sparse": "csr_array", "size": 2, **entries})

    np.testing.assert_array_equal(rhmm.load(path).trans.toarray(), ARRAYS["trans"])


def test_a_newer_version_is_refused_before_its_model_is_read(tmp_path):
    path = write(tmp_path / "model.rhmm", version=99, trans={"class": "FutureTransitions"})

    with pytest.raises(ValueError, match=r"version 99.*newer"):
        rhmm.load(path)


def test_the_page_lists_the_classes_that_a_file_can_name():
    page = (Path(__file__).parents[1] / "docs" / "file-format.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (.*?) \|", page.partition("## Classes")[2], re.MULTILINE)

    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == set(CLASSES)
