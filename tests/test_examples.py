"""Every example runs to its end. Those that simulate data assert that they recover its model."""

import pytest

from checks import TESTS, run_python

EXAMPLES = sorted((TESTS.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs(example):
    assert "likelihood" in run_python(example).lower()
