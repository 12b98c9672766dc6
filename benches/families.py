"""A small model of each family, all reading the same number of controls."""

import time
from contextlib import contextmanager

import numpy as np

import rhmm

from .workloads import stable_lags, sticky_chain

STATES, CONTROLS = 3, 2


class PythonRegression(rhmm.ControlledEmission):
    """A scalar Gaussian regression as a user would write it. It counts the time in its hooks."""

    hook_seconds = 0.0

    def __init__(self, weights, bias, variance=1.0):
        self.weights, self.bias, self.variance = weights, bias, variance

    @classmethod
    def like(cls, model):
        """The built-in switching regression `model` with these emissions."""
        pairs = zip(model.emissions.control_weights, model.emissions.biases, strict=True)
        dists = [cls(weights[0], bias[0]) for weights, bias in pairs]
        return rhmm.ControlledEmissionHMM(model.init, model.trans, dists)

    @contextmanager
    def _counted(self):
        start = time.perf_counter()
        yield
        PythonRegression.hook_seconds += time.perf_counter() - start

    def _mean(self, controls):
        return controls @ self.weights + self.bias

    def logpdf(self, obs, controls):
        with self._counted():
            squares = (obs.ravel() - self._mean(controls)) ** 2
            return -0.5 * (squares / self.variance + np.log(2 * np.pi * self.variance))

    def sample(self, rng, controls):
        return rng.normal(self._mean(controls), np.sqrt(self.variance))

    def fit(self, obs, controls, weights):
        with self._counted():
            design = np.column_stack([controls, np.ones(len(controls))])
            solution = rhmm.weighted_least_squares(design, obs.ravel(), weights)
            self.weights, self.bias = solution[:-1], solution[-1]
            self.variance = np.average((obs.ravel() - self._mean(controls)) ** 2, weights=weights)
            return self


def family_model(family):
    """The model for one of `FAMILIES`."""
    rng = np.random.default_rng(0)
    trans = sticky_chain(rng, STATES)
    init = np.full(STATES, 1 / STATES)

    def part(emissions, *args, width=1, **keywords):
        biases = rng.permuted(np.tile(np.linspace(-2, 2, STATES), (width, 1)), axis=1).T
        weights = 0.5 * rng.standard_normal((STATES, width, CONTROLS))
        return emissions(biases, *args, control_weights=weights, **keywords)

    def gaussian(**keywords):
        return part(rhmm.GaussianEmissions, np.ones((STATES, 1, 1)), **keywords)

    def logit(**keywords):
        weights = 0.5 * rng.standard_normal((STATES, STATES, CONTROLS))
        return rhmm.LogitTransitions(np.log(trans), control_weights=weights, **keywords)

    match family:
        case "gaussian":
            emissions = gaussian()
        case "autoregressive":
            emissions = gaussian(lag_weights=stable_lags(rng, STATES, 1, 2))
        case "student-t":
            emissions = part(rhmm.StudentTEmissions, np.ones((STATES, 1, 1)), np.full(STATES, 5.0))
        case "poisson":
            emissions = part(rhmm.PoissonEmissions)
        case "negative-binomial":
            emissions = part(rhmm.NegativeBinomialEmissions, np.full((STATES, 1), 0.3))
        case "gamma":
            emissions = part(rhmm.GammaEmissions, np.full((STATES, 1), 3.0))
        case "weibull":
            emissions = part(rhmm.WeibullEmissions, np.full((STATES, 1), 2.0))
        case "beta":
            emissions = part(rhmm.BetaEmissions, np.full((STATES, 1), 20.0))
        case "von-mises":
            emissions = part(rhmm.VonMisesEmissions, np.full((STATES, 1), 4.0))
        case "zero-inflated":
            counts = part(rhmm.PoissonEmissions)
            emissions = rhmm.ZeroInflatedEmissions(counts, np.full((STATES, 1), 0.2))
        case "mixture":
            emissions = rhmm.MixtureEmissions([gaussian(), gaussian()], np.full((STATES, 2), 0.5))
        case "mean-adjusted":
            lags = stable_lags(rng, STATES, 1, 2)
            emissions = part(rhmm.MeanAdjustedEmissions, np.ones((STATES, 1, 1)), lag_weights=lags)
        case "durations":
            durations = rhmm.NegativeBinomialDurations([6, 10, 14], [0.1] * STATES)
            trans = rhmm.SemiMarkovTransitions((1 - np.eye(STATES)) / (STATES - 1), durations)
            emissions = gaussian()
        case "bernoulli":
            emissions = part(rhmm.BernoulliEmissions)
        case "categorical":
            emissions = part(rhmm.CategoricalEmissions, width=4)
        case "independent":
            emissions = rhmm.IndependentEmissions([gaussian(), part(rhmm.PoissonEmissions)])
        case "logit":
            trans, emissions = logit(), gaussian()
        case "recurrent":
            trans = logit(lag_weights=0.1 * rng.standard_normal((STATES, STATES, 1)))
            emissions = gaussian(lag_weights=stable_lags(rng, STATES, 1, 1))
        case "python":
            return PythonRegression.like(rhmm.HMM(init, trans, gaussian()))
    return rhmm.HMM(init, trans, emissions)


# The keywords with which `rhmm.fit` builds each family, or None where only a guess describes it.
FAMILIES = {
    "gaussian": {},
    "autoregressive": {"num_lags": 2},
    "student-t": {"family": "student_t"},
    "poisson": {"family": "poisson"},
    "negative-binomial": {"family": "negative_binomial"},
    "gamma": {"family": "gamma"},
    "weibull": {"family": "weibull"},
    "beta": {"family": "beta"},
    "von-mises": {"family": "von_mises"},
    "zero-inflated": {"family": "zero_inflated_poisson"},
    "mixture": {"num_components": 2},
    "mean-adjusted": {"num_lags": 2, "lag_form": "mean"},
    "durations": {"durations": "negative_binomial"},
    "bernoulli": {"family": "bernoulli"},
    "categorical": {"family": "categorical"},
    "independent": {"family": ["gaussian", "poisson"]},
    "logit": {"transition_columns": [0, 1], "emission_columns": [0, 1]},
    "recurrent": None,
    "python": None,
}
