"""One small model of every kind, and data to run them on.

A model added to `BUILT_IN` or `IN_PYTHON` joins every test that takes a zoo name.
"""

import numpy as np
from scipy import sparse, stats

import rhmm
from oracle import normalized

EVEN = np.array([0.5, 0.5])
STICKY = np.array([[0.9, 0.1], [0.1, 0.9]])
INIT = np.array([0.6, 0.4])
TRANS = np.array([[0.85, 0.15], [0.25, 0.75]])
RING = np.array([[0.8, 0.2, 0.0], [0.0, 0.7, 0.3], [0.25, 0.0, 0.75]])
JUMPS = np.array([[0.0, 0.7, 0.3], [0.4, 0.0, 0.6], [1.0, 0.0, 0.0]])
DURATIONS = np.array([[0.1, 0.2, 0.4, 0.3], [0.0, 0.5, 0.0, 0.5], [0.6, 0.3, 0.1, 0.0]])

MEANS = np.array([[-1.5, 1.0], [2.0, -1.0]])
COVARIANCES = np.array([[[1.0, 0.4], [0.4, 0.7]], [[0.5, -0.2], [-0.2, 1.3]]])
SLOPES = np.array([[0.5, -0.3], [-0.4, 0.2]])
CONTROL_WEIGHTS = np.array([[[1.0, -0.5], [0.3, 0.8]], [[-0.7, 0.2], [0.6, -1.0]]])
TWO_LAGS = np.array(
    [
        [[-0.2, 0.0, 0.5, 0.2], [0.1, -0.1, -0.3, 0.4]],
        [[0.1, 0.1, -0.4, 0.0], [0.0, 0.2, 0.1, 0.3]],
    ]
)


class Regression(rhmm.ControlledEmission):
    """A scalar Gaussian regression with an intercept, fitted by NumPy."""

    def __init__(self, weights, bias, covariance):
        self.weights = np.array(weights, dtype=float)
        self.bias = np.array(bias, dtype=float)
        self.covariance = np.array(covariance, dtype=float)

    def law(self, controls):
        return stats.norm(controls @ self.weights + self.bias, np.sqrt(self.covariance))

    def logpdf(self, obs, controls):
        return self.law(controls).logpdf(obs)

    def mean(self, controls):
        return self.law(controls).mean()

    def cdf(self, obs, controls):
        return self.law(controls).cdf(obs)

    def sample(self, rng, controls):
        return rng.normal(controls @ self.weights + self.bias, np.sqrt(self.covariance))

    def fit(self, obs, controls, weights):
        design, root = np.column_stack([controls, np.ones(len(obs))]), np.sqrt(weights)
        solution = np.linalg.lstsq(design * root[:, None], obs * root, rcond=None)[0]
        variance = np.average((obs - design @ solution) ** 2, weights=weights)
        return type(self)(solution[:-1], solution[-1], variance)


class RegressionHMM(rhmm.AbstractHMM):
    """A whole model in Python, with one `Regression` for each state."""

    def __init__(self, init, trans, emissions):
        self.init, self.trans, self.emissions = np.array(init), np.array(trans), emissions

    def initialization(self):
        return self.init

    def transition_matrix(self, controls):
        return self.trans

    def obs_distributions(self, controls):
        return [emission.law(controls) for emission in self.emissions]

    def m_step(self, obs, posterior, controls):
        seen = ~np.isnan(obs)
        self.init = normalized(posterior.initial_counts)
        self.trans = normalized(posterior.transition_counts)
        self.emissions = [
            emission.fit(obs[seen], controls[seen], weights[seen])
            for emission, weights in zip(self.emissions, posterior.smoothed_probs.T, strict=True)
        ]
        return self


def regressions(first=Regression, second=None):
    """The same two regressions, as objects of the given classes."""
    return [
        first(weights=SLOPES[0], bias=-1.5, covariance=0.6),
        (second or first)(weights=SLOPES[1], bias=1.5, covariance=1.2),
    ]


def hmm(emissions, trans=TRANS, init=INIT, **options):
    return rhmm.HMM(init, trans, emissions, **options)


def levels(means, trans=None, init=None, **options):
    """Scalar Gaussian states of variance 1, by default evenly started and sticky."""
    size = len(means)
    if trans is None:
        trans = 0.8 * np.eye(size) + 0.2 / size
    emissions = rhmm.GaussianEmissions(np.array(means, dtype=float), np.ones(size))
    return hmm(emissions, trans, np.full(size, 1 / size) if init is None else init, **options)


def gaussian(**options):
    return rhmm.GaussianEmissions(MEANS, COVARIANCES, **options)


def logit(**options):
    return rhmm.LogitTransitions(np.log(TRANS), **options)


def semi_markov(durations, jumps=((0, 1), (1, 0))):
    return rhmm.SemiMarkovTransitions(jumps, durations)


PLAIN = {
    "gaussian_scalar": lambda: levels([-1.5, 1.5], TRANS, INIT),
    "gaussian_full": lambda: hmm(gaussian()),
    "gaussian_diagonal": lambda: hmm(rhmm.GaussianEmissions(MEANS, [[1.0, 0.5], [0.7, 1.4]])),
    "gaussian_spherical": lambda: hmm(rhmm.GaussianEmissions(MEANS, [0.6, 1.3])),
    "stationary_start": lambda: hmm(gaussian(), init="stationary"),
    "dense_with_zeros": lambda: levels([-3, 0, 3], RING, [0.5, 0.5, 0.0]),
    "scipy_sparse": lambda: levels([-3, 0, 3], sparse.csr_array(RING)),
    "gaussian_arhmm": lambda: rhmm.GaussianARHMM(
        2,
        initial_state_probs=INIT,
        transition_matrix=TRANS,
        emission_weights=TWO_LAGS,
        emission_biases=MEANS,
        emission_covariances=COVARIANCES,
    ),
    "recurrent": lambda: hmm(
        gaussian(lag_weights=TWO_LAGS[:, :, 2:]), logit(lag_weights=CONTROL_WEIGHTS / 4)
    ),
    "student_t": lambda: hmm(rhmm.StudentTEmissions(MEANS, COVARIANCES, [6.0, 9.0])),
    "poisson": lambda: hmm(rhmm.PoissonEmissions.from_rates([[2.0, 9.0], [8.0, 1.0]])),
    "categorical": lambda: hmm(
        rhmm.CategoricalEmissions.from_probs([[0.7, 0.2, 0.1, 0.0], [0.05, 0.1, 0.25, 0.6]])
    ),
    "von_mises": lambda: hmm(rhmm.VonMisesEmissions([-2.0, 1.0], [3.0, 6.0])),
    "weibull": lambda: hmm(rhmm.WeibullEmissions(MEANS, [[1.5, 4.0], [6.0, 1.2]])),
    "zero_inflated_gamma": lambda: hmm(
        rhmm.ZeroInflatedEmissions(rhmm.GammaEmissions([0.0, 1.8], [3.0, 7.0]), [0.6, 0.1])
    ),
    "mixture": lambda: hmm(
        rhmm.MixtureEmissions(
            [gaussian(), rhmm.GaussianEmissions(3 * MEANS + 1, [[1.0, 0.5], [0.7, 1.4]])],
            [[0.7, 0.3], [0.4, 0.6]],
        )
    ),
    "poisson_durations": lambda: hmm(
        gaussian(), semi_markov(rhmm.PoissonDurations([2.0, 3.0])), "stationary"
    ),
    "negative_binomial_durations": lambda: hmm(
        gaussian(lag_weights=TWO_LAGS),
        semi_markov(rhmm.NegativeBinomialDurations([3.0, 2.0], [0.2, 0.4])),
    ),
    "tabulated_durations": lambda: levels(
        [-3, 0, 3], semi_markov(rhmm.TabulatedDurations(DURATIONS), JUMPS), "stationary"
    ),
    "mean_adjusted": lambda: hmm(
        rhmm.MeanAdjustedEmissions([-1.5, 1.5], [0.6, 1.2], lag_weights=SLOPES), init="stationary"
    ),
    "independent": lambda: hmm(
        rhmm.IndependentEmissions(
            [
                gaussian(),
                rhmm.BernoulliEmissions.from_probs([0.2, 0.7]),
                rhmm.PoissonEmissions.from_rates([3.0, 1.0]),
            ]
        )
    ),
}
CONTROLLED = {
    "regression": lambda: hmm(gaussian(control_weights=CONTROL_WEIGHTS)),
    "chosen_column": lambda: hmm(gaussian(control_weights=CONTROL_WEIGHTS[..., :1], columns=[1])),
    "lags_and_controls": lambda: hmm(
        gaussian(control_weights=CONTROL_WEIGHTS, lag_weights=TWO_LAGS)
    ),
    "linear_gaussians": lambda: rhmm.ControlledEmissionHMM(
        INIT, TRANS, regressions(rhmm.LinearGaussian)
    ),
    "student_t_regression": lambda: hmm(
        rhmm.StudentTEmissions(
            [-2.0, 2.0], [0.5, 1.0], [6.0, 8.0], control_weights=SLOPES, lag_weights=[[0.4], [0.1]]
        )
    ),
    "poisson_regression": lambda: hmm(rhmm.PoissonEmissions([0.3, 2.2], control_weights=SLOPES)),
    "negative_binomial": lambda: hmm(
        rhmm.NegativeBinomialEmissions([1.0, 3.0], [0.4, 0.15], control_weights=SLOPES)
    ),
    "gamma": lambda: hmm(rhmm.GammaEmissions([0.0, 1.8], [3.0, 7.0], control_weights=SLOPES)),
    "beta": lambda: hmm(rhmm.BetaEmissions([-1.5, 1.0], [12.0, 5.0], control_weights=SLOPES)),
    "zero_inflated_counts": lambda: hmm(
        rhmm.ZeroInflatedEmissions(
            rhmm.PoissonEmissions([[0.8, 2.5], [2.2, 1.0]], CONTROL_WEIGHTS / 3),
            [[0.3, 0.1], [0.15, 0.4]],
        )
    ),
    "mixture_of_regressions": lambda: hmm(
        rhmm.MixtureEmissions(
            [
                rhmm.GaussianEmissions([-4.0, 1.0], [0.5, 0.3], SLOPES, [[0.6], [-0.5]]),
                rhmm.GaussianEmissions([-1.0, 5.0], [0.4, 0.8], -SLOPES, [[-0.3], [0.4]]),
            ],
            [[0.6, 0.4], [0.5, 0.5]],
        )
    ),
    "bernoulli": lambda: hmm(rhmm.BernoulliEmissions(MEANS, control_weights=CONTROL_WEIGHTS)),
    "categorical_regression": lambda: hmm(
        rhmm.CategoricalEmissions(
            [[0.0, -1.5, -2.0], [0.0, 1.5, 2.0]],
            control_weights=np.pad(CONTROL_WEIGHTS, [(0, 0), (1, 0), (0, 0)]),
        )
    ),
    "von_mises_regression": lambda: hmm(
        rhmm.VonMisesEmissions(MEANS, [[4.0, 2.0], [3.0, 8.0]], CONTROL_WEIGHTS / 3)
    ),
    "mean_adjusted_regression": lambda: hmm(
        rhmm.MeanAdjustedEmissions(MEANS, COVARIANCES, CONTROL_WEIGHTS, TWO_LAGS),
        logit(control_weights=SLOPES),
    ),
    "logit_initial": lambda: hmm(gaussian(), init=rhmm.LogitInitial([0.0, 0.3], SLOPES)),
    "logit": lambda: hmm(gaussian(), logit(control_weights=CONTROL_WEIGHTS)),
    "logit_by_destination": lambda: hmm(gaussian(), logit(control_weights=SLOPES)),
    "logit_stationary": lambda: hmm(gaussian(), logit(control_weights=SLOPES), "stationary"),
}
IN_PYTHON = {
    "python_emissions": lambda: rhmm.ControlledEmissionHMM(INIT, TRANS, regressions()),
    "mixed_emissions": lambda: hmm(regressions(Regression, rhmm.LinearGaussian)),
    "python_hmm": lambda: RegressionHMM(INIT, TRANS, regressions()),
}
BUILT_IN = PLAIN | CONTROLLED
MODELS = BUILT_IN | IN_PYTHON
NUMERIC = [name for name in MODELS if not name.startswith(("categorical", "von_mises"))]
# Those whose future depends on more than the latest state and the lags.
WITH_MEMORY = [name for name in MODELS if "durations" in name or "mean_adjusted" in name]
# Their missing lags are integrated out, which makes the gradient and EM approximate.
INTEGRATED = [
    "gaussian_arhmm",
    "negative_binomial_durations",
    "lags_and_controls",
    "recurrent",
    "student_t_regression",
]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def blocks():
    """400 rows that move between the levels 0 and 3 every 50 rows."""
    return 3 * np.repeat([0, 1] * 4, 50) + noise(400)


def controls_for(name, length, seed=0):
    return None if name in PLAIN else noise(length, 2, seed=1000 + seed)


def one(name, length=120, *, seed=0, gaps=False):
    """A zoo model, one sequence drawn from it, and its controls or None."""
    model, controls = MODELS[name](), controls_for(name, length, seed)
    obs = np.array(model.sample(length, controls, seed=seed).obs, dtype=float)
    if gaps:
        obs[5::61] = np.nan
        obs.reshape(length, -1)[17::53, 0] = np.nan
    return model, obs, controls


def several(name, lengths=(70, 1, 2, 133, 31), *, gaps=False):
    """Like `one`, with lists of sequences."""
    drawn = [one(name, length, seed=seed, gaps=gaps) for seed, length in enumerate(lengths)]
    models, obs, controls = zip(*drawn, strict=True)
    return models[0], list(obs), None if name in PLAIN else list(controls)


def rows(controls, index):
    """Index controls that may be None."""
    return None if controls is None else controls[index]
