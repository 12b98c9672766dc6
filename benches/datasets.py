"""Real series, read from `../shared/data` beside the repository if that folder exists."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import rhmm

from .harness import Skip

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def read(name):
    path = next(FOLDER.glob(f"{name}.csv*"), None)
    if path is None:
        raise Skip(f"{FOLDER / name}.csv is absent")
    return pd.read_csv(path)


class Problem(NamedTuple):
    """A switching regression on a real series, and the best log-likelihood known for it."""

    obs: np.ndarray
    controls: np.ndarray | None
    keywords: dict
    optimum: float | None = None

    def fit(self, seed=0):
        return rhmm.fit(self.obs, self.controls, **self.keywords, seed=seed, progress=False)


def federal_funds(lags, columns, first_row, optimum):
    table = read("fedfunds")[first_row:]
    keywords = {"num_states": 2, "num_lags": lags, "shared": ["covariances"]}
    controls = table[columns].to_numpy() if columns else None
    return Problem(table["fedfunds"].to_numpy(), controls, keywords, optimum)


def response_times():
    keywords = {"num_states": 2, "init": "free"}
    times = read("speed")["rt"].to_numpy()
    # statsmodels' default fit fails on the raw series. Centring leaves the likelihood as it is.
    return Problem(times - times.mean(), None, keywords, -88.730584)


def stock_returns(states, optimum=None):
    returns = 100 * np.diff(np.log(read("sp500_daily")["close"].to_numpy()))
    return Problem(returns, None, {"num_states": states}, optimum)


def mouse_poses(states):
    """Six tracked points, centred and turned to face one way, as six principal components."""
    table = read("mouse_pose")
    points = table.filter(regex="_x$").to_numpy() + 1j * table.filter(regex="_y$").to_numpy()
    points -= points.mean(1, keepdims=True)
    points *= np.exp(-1j * np.angle(points[:, :1] - points[:, -1:]))
    poses = np.hstack([points.real, points.imag])
    poses -= poses.mean(0)
    components = poses @ np.linalg.svd(poses, full_matrices=False)[2][:6].T
    keywords = {"num_states": states, "num_lags": 3, "groups": table["clip"].to_numpy()}
    return Problem(components, None, keywords)


def mouse_choices():
    """The GLM-HMM of Ashwood et al. (2022), for all mice pooled."""
    table = read("ibl_choices")
    sessions = table.groupby(["mouse", "session"], sort=False).ngroup().to_numpy()
    keywords = {"num_states": 3, "family": "bernoulli", "init": "free", "groups": sessions}
    controls = table[["contrast", "prev_choice", "wsls"]].to_numpy(float)
    return Problem(table["choice"].to_numpy(), controls, keywords, -75873.449)


PROBLEMS = {
    "fedfunds-const": lambda: federal_funds(0, [], 0, -508.63592),
    "fedfunds-lag": lambda: federal_funds(1, [], 0, -264.71069),
    "fedfunds-exog": lambda: federal_funds(1, ["ogap", "inf"], 3, -229.25614),
    "speed-rt": response_times,
    "sp500-2": lambda: stock_returns(2),
    "sp500-3": lambda: stock_returns(3, -6901.513),
}
