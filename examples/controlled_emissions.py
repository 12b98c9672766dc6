"""Emissions that read a control, written as a Python class and then with the built-in one.

When the controls leave the chain alone, only the emission needs writing: rhmm fits the first state
and the transitions. The model is the second of the "Control dependency" tutorial of
HiddenMarkovModels.jl.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import rhmm


@dataclass
class NoisyLine(rhmm.ControlledEmission):
    """A normal output whose mean is linear in a scalar control."""

    weights: float
    bias: float
    covariance: float

    def logpdf(self, obs, controls):
        return stats.norm.logpdf(obs, self.bias + self.weights * controls, self.covariance**0.5)

    def sample(self, rng, controls):
        return rng.normal(self.bias + self.weights * controls, self.covariance**0.5)

    def fit(self, obs, controls, weights):
        design = np.column_stack([controls, np.ones_like(controls)])
        line = rhmm.weighted_least_squares(design, obs, weights)
        return NoisyLine(*line, np.average((obs - design @ line) ** 2, weights=weights))


def guess(emission):
    dists = [
        emission(weights=1.0, bias=-0.5, covariance=1.0),
        emission(weights=0.0, bias=0.0, covariance=1.0),
    ]
    return rhmm.ControlledEmissionHMM([0.5, 0.5], [[0.6, 0.4], [0.3, 0.7]], dists)


def table(model):
    return np.array([[line.weights, line.bias, line.covariance] for line in model.dists])


def main():
    rng = np.random.default_rng(63)
    dists = [NoisyLine(2.0, -1.0, 0.25), NoisyLine(-1.0, 0.0, 1.0)]
    truth = rhmm.ControlledEmissionHMM([0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]], dists)
    controls = rng.standard_normal(10_000)
    _, obs = truth.sample(controls=controls, seed=rng)

    model, evolution = rhmm.baum_welch(guess(NoisyLine), obs, controls)
    native, _ = rhmm.baum_welch(guess(rhmm.LinearGaussian), obs, controls)

    print(f"log-likelihood: {evolution[0]:.1f} at the guess, {evolution[-1]:.1f} fitted")
    print("transitions:", model.trans.round(3), sep="\n")
    print("slope, intercept and variance of each state:", table(model).round(3), sep="\n")

    np.testing.assert_allclose(model.trans, truth.trans, atol=0.04)
    np.testing.assert_allclose(table(model), table(truth), atol=0.08)
    np.testing.assert_allclose(native.trans, model.trans, atol=1e-5)
    np.testing.assert_allclose(table(native), table(model), atol=1e-5)


if __name__ == "__main__":
    main()
