"""Models written in Python: they equal the built-ins, and their mistakes are reported."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special, stats

import oracle
import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, iterate
from zoo import INIT, TRANS, Regression, RegressionHMM, noise, regressions


def with_emissions(kind):
    return rhmm.ControlledEmissionHMM(INIT, TRANS, regressions(kind))


def with_hook(name, hook):
    """The Python regression model with one hook replaced."""
    if name in ("logpdf", "fit"):
        return with_emissions(type("Altered", (Regression,), {name: hook}))
    return type("Altered", (RegressionHMM,), {name: hook})(INIT, TRANS, regressions())


@pytest.fixture(scope="module")
def data():
    return zoo.several("linear_gaussians", (60, 1, 45), gaps=True)[1:]


class RowByRow(Regression):
    vectorized = False

    def logpdf(self, obs, controls):
        assert (np.shape(obs), np.shape(controls)) == ((), (2,))
        residual = obs - self.bias - self.weights @ controls
        return -(np.log(2 * np.pi * self.covariance) + residual**2 / self.covariance) / 2


class NoGaps(Regression):
    def logpdf(self, obs, controls):
        assert np.isfinite(obs).all()
        return super().logpdf(obs, controls)

    def fit(self, obs, controls, weights):
        assert np.isfinite(obs).all()
        return super().fit(obs, controls, weights)


@pytest.mark.parametrize(
    "build",
    [*zoo.IN_PYTHON.values(), lambda: with_emissions(RowByRow), lambda: with_emissions(NoGaps)],
    ids=[*zoo.IN_PYTHON, "row_by_row", "gaps_never_reach_the_hooks"],
)
def test_em_takes_the_steps_of_the_built_in(build, data):
    expected = iterate(zoo.MODELS["linear_gaussians"](), *data)
    assert_close(iterate(build(), *data).evolution, expected.evolution)


def test_hooks_get_the_rank_and_dtype_that_came_in():
    seen = set()

    class Counts(rhmm.ControlledEmission):
        def logpdf(self, obs, controls):
            seen.add((obs.ndim, obs.dtype.name, controls.ndim, controls.dtype.name))
            return stats.poisson.logpmf(obs, controls)

    obs, controls = np.arange(9, dtype=np.int32), np.full(9, 2, dtype=np.float32)
    score = rhmm.log_likelihood(zoo.hmm([Counts(), Counts()]), obs, controls)
    assert seen == {(1, "int32", 1, "float32")}
    assert_close(score, stats.poisson.logpmf(obs, 2).sum(), 1e-6)


def test_a_list_of_scipy_distributions():
    laws = [stats.laplace(-1, 1), stats.logistic(2, 0.5)]
    obs = zoo.hmm(laws).sample(80, seed=0).obs
    densities = np.column_stack([law.logpdf(obs) for law in laws])
    expected = oracle.log_likelihood(zoo.hmm(rhmm.PrecomputedEmissions(2)), densities)
    assert_close(rhmm.log_likelihood(zoo.hmm(laws), obs), expected)


def test_transitions_may_depend_on_the_controls(data):
    def transition_matrix(self, controls):
        eta = np.log(TRANS) + np.einsum("ijm,...m->...ij", zoo.CONTROL_WEIGHTS, controls)
        return special.softmax(eta, axis=-1)

    assert_inference_is_exact(with_hook("transition_matrix", transition_matrix), *data)


def test_the_start_may_depend_on_the_first_controls():
    def initialization(self, controls):
        return np.eye(2)[(controls[..., 0] > 0).astype(int)]

    _, obs, controls = zoo.several("linear_gaussians", [5] * 8)
    states = rhmm.viterbi(with_hook("initialization", initialization), obs, controls).states
    assert_array_equal([path[0] for path in states], [u[0, 0] > 0 for u in controls])


def test_emission_hooks_get_their_lags_oldest_first():
    class Lagged(rhmm.ControlledEmission):
        num_lags = 2

        def __init__(self, weights):
            self.weights = weights

        def logpdf(self, obs, controls, history):
            return stats.norm.logpdf(obs, history[:, :, 0] @ self.weights)

    obs = [noise(40), noise(2), noise(9, seed=1)]
    controls = [np.zeros(len(y)) for y in obs]
    built_in = zoo.hmm(rhmm.GaussianEmissions([0, 0], [1, 1], lag_weights=zoo.SLOPES))
    score = rhmm.log_likelihood(zoo.hmm([Lagged(w) for w in zoo.SLOPES]), obs, controls)
    assert_close(score, rhmm.log_likelihood(built_in, obs))


def test_an_override_of_a_built_in_is_called():
    class Discounted(rhmm.LinearGaussian):
        def logpdf(self, obs, controls):
            return super().logpdf(obs, controls) - 1

    plain, obs, controls = zoo.one("linear_gaussians", 50)
    score = rhmm.log_likelihood(with_emissions(Discounted), obs, controls)
    assert_close(score, rhmm.log_likelihood(plain, obs, controls) - 50)


def test_log_prior_joins_the_objective(data):
    fit = iterate(with_hook("log_prior", lambda self: -7.0), *data, times=2)
    assert_close(fit.evolution[-1], fit.log_likelihood - 7)


def test_m_step_may_ask_for_pairwise_probabilities(data):
    sums = []

    def m_step(self, obs, posterior, controls):
        sums.append((posterior.pairwise_probs.sum(axis=0), posterior.transition_counts))
        return self

    iterate(with_hook("m_step", m_step), *data, times=1)
    assert_close(*sums[0])


@pytest.mark.parametrize(
    "name", ["logpdf", "fit", "initialization", "transition_matrix", "obs_distributions", "m_step"]
)
def test_an_exception_in_a_hook_reaches_the_caller_unchanged(name, data):
    error = LookupError("from the hook")

    def hook(self, *arguments):
        raise error

    with pytest.raises(LookupError) as caught:
        iterate(with_hook(name, hook), *data)
    assert caught.value is error


@pytest.mark.parametrize(
    ("name", "hook"),
    [
        ("logpdf", lambda self, obs, controls: np.full(len(obs), np.nan)),
        ("logpdf", lambda self, obs, controls: np.zeros((len(obs), 3))),
        ("fit", lambda self, obs, controls, weights: None),
        ("initialization", lambda self: np.array([np.nan, 1])),
        ("transition_matrix", lambda self, controls: np.ones((2, 3)) / 3),
        ("transition_matrix", lambda self, controls: np.ones((2, 2))),
        ("obs_distributions", lambda self, controls: [stats.norm()] * 3),
        ("m_step", lambda self, obs, posterior, controls: None),
    ],
)
def test_a_bad_answer_names_its_hook(name, hook, data):
    with pytest.raises((ValueError, TypeError), match=name):
        iterate(with_hook(name, hook), *data)


def test_a_hook_that_mixes_rows_is_refused(data):
    def logpdf(self, obs, controls):
        return stats.norm.logpdf(obs, np.sum(controls * self.weights))

    with pytest.raises((ValueError, TypeError), match="vectorized"):
        rhmm.log_likelihood(with_hook("logpdf", logpdf), *data)


@pytest.mark.parametrize("shape", [(50,), (50, 2)])
def test_weighted_least_squares_equals_numpy(shape):
    x, y, root = noise(50, 3), noise(*shape, seed=1), np.diag(np.linspace(0, 2, 50))
    expected = np.linalg.lstsq(root @ x, root @ y, rcond=None)[0]
    assert_close(rhmm.weighted_least_squares(x, y, np.diag(root) ** 2), expected)
