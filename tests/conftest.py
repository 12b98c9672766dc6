import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("checks")

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure(config):
    # Many tests stop EM early on purpose.
    config.addinivalue_line("filterwarnings", "ignore::rhmm.ConvergenceWarning")
    # The zoo's few sequences cannot determine the weights of a start.
    config.addinivalue_line("filterwarnings", "ignore:the other regressors of LogitInitial")


@pytest.fixture(scope="session")
def data_folder():
    if not DATA.is_dir():
        pytest.skip("the real series are not shipped, and ../shared/data is absent")
    return DATA


@pytest.fixture(scope="session")
def series(data_folder):
    return lambda name: pd.read_csv(data_folder / f"{name}.csv")


@pytest.fixture(scope="session")
def published(data_folder):
    return json.loads((data_folder / "published.json").read_text())
