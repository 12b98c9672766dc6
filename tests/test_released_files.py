"""Files that a released rhmm wrote open whole. Never rewrite them: add a folder for a new format.

`expected.json` holds some data for each model, and what the writing release computed from them.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rhmm
from checks import assert_close

FILES = sorted((Path(__file__).parent / "released").glob("*/*.rhmm"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


@each_file
def test_the_model_scores_as_it_did(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    model = rhmm.load(path)
    # The columns are reversed, so the model must pick them by name.
    obs, controls = (
        columns and pd.DataFrame(columns).iloc[:, ::-1]
        for columns in (expected["obs"], expected["controls"])
    )
    assert type(model).__name__ == expected["class"]
    assert_close(rhmm.log_likelihood(model, obs, controls), expected["log_likelihood"], 1e-11)
    assert_close(model.log_prior(), expected["log_prior"], 1e-11)
    assert model.num_parameters == expected["num_parameters"]


def assert_holds(value, node, archive):
    """Every argument in the file is an attribute of the same name and value."""
    if isinstance(node, list):
        assert len(value) == len(node)
        for item, child in zip(value, node, strict=True):
            assert_holds(item, child, archive)
    elif not isinstance(node, dict):
        assert value == node
    elif "array" in node:
        with archive.open(node["array"]) as member:
            np.testing.assert_array_equal(value, np.load(member), strict=True)
    elif "masks" in node:
        assert value.keys() == node["masks"].keys()
        for name, child in node["masks"].items():
            assert_holds(value[name], child, archive)
    elif "sparse" in node:
        assert type(value).__name__ == node["sparse"]
        assert_holds(value.tocoo().data, node["values"], archive)
    else:
        assert type(value).__name__ == node["class"]
        for name, child in node["arguments"].items():
            if not name.startswith("_"):
                assert_holds(getattr(value, name), child, archive)


@each_file
def test_parameters_constraints_and_priors_are_all_there(path):
    with zipfile.ZipFile(path) as archive:
        assert_holds(rhmm.load(path), json.loads(archive.read("model.json"))["model"], archive)
