"""Mixtures, Hamilton's model and durations, against their peers and against plain models."""

import copy
from functools import partial

import numpy as np

import rhmm

from .harness import best_time, main, versus
from .workloads import sticky_chain

# An iteration is timed within a run of so many, to spread the cost of reading the data.
ITERATIONS = 10


def iteration_time(model, obs):
    run = partial(rhmm.baum_welch, model, obs, atol=None, max_iterations=ITERATIONS, progress=False)
    return best_time(run) / ITERATIONS


def mixture_workload(states, components, outputs, sequences, length):
    rng = np.random.default_rng(0)
    means = 1.5 * rng.standard_normal((components, states, outputs))
    parts = [rhmm.GaussianEmissions(own, np.ones((states, outputs))) for own in means]
    emissions = rhmm.MixtureEmissions(parts, np.full((states, components), 1 / components))
    model = rhmm.HMM(np.full(states, 1 / states), sticky_chain(rng, states), emissions)
    obs = model.sample(length, num_samples=sequences, seed=0).obs
    return model, obs.reshape(sequences, length, outputs), means.swapaxes(0, 1)


def hmmlearn_iteration(model, obs, means):
    from hmmlearn.hmm import GMMHMM

    peer = GMMHMM(*means.shape[:2], implementation="scaling", init_params="", n_iter=1)
    peer.startprob_, peer.transmat_ = np.array(model.init), np.array(model.trans)
    peer.weights_, peer.means_ = np.array(model.emissions.weights), means.copy()
    peer.covars_ = np.ones_like(means)
    # Its `fit` would also run k-means, whose result it then drops.
    peer._init = lambda rows, lengths: peer._init_covar_priors() or peer._fix_priors_shape()
    peer.n_features = obs.shape[2]
    rows, lengths = obs.reshape(-1, obs.shape[2]), [obs.shape[1]] * len(obs)
    return best_time(lambda: copy.deepcopy(peer).fit(rows, lengths))


def dynamax_iteration(model, obs, means):
    """In its faster precision."""
    from dynamax.hidden_markov_model import DiagonalGaussianMixtureHMM

    from .peers import dynamax

    dynamax.use_bits(32)
    hmm = DiagonalGaussianMixtureHMM(*means.shape, **dynamax.flat_priors())
    arrays = {
        "weights": model.emissions.weights,
        "means": means,
        "scale_diags": np.ones_like(means),
    }
    params, props = dynamax.initialize(hmm, model, **arrays)
    state = hmm.initialize_m_step_state(params, props)
    data = dynamax.jnp.asarray(obs), None
    return best_time(dynamax.compiled(dynamax.em_step(hmm, props), params, state, *data))


def mixtures():
    """One EM iteration of a Gaussian mixture model with diagonal covariances."""

    def measure(sizes, peer):
        workload = mixture_workload(*sizes)
        return versus(iteration_time(*workload[:2]), peer(*workload))

    for sizes in [(4, 3, 2, 1, 100_000), (8, 4, 13, 200, 100)]:
        name = "K={} N={} D={}, {} x {:,} rows".format(*sizes)
        yield f"hmmlearn, {name}", partial(measure, sizes, hmmlearn_iteration)
        yield f"dynamax, {name}", partial(measure, sizes, dynamax_iteration)


def hamilton():
    """A default fit to Hamilton's 135 quarters of GNP growth, against statsmodels' default."""

    def measure(num_lags, switches):
        from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression
        from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

        shared = ["covariances"] + ["lag_weights"] * (not switches)
        options = {"num_states": 2, "num_lags": num_lags, "lag_form": "mean", "shared": shared}
        ours = partial(rhmm.fit, np.array(rgnp), **options)

        def theirs():
            return MarkovAutoregression(np.array(rgnp), 2, num_lags, switching_ar=switches).fit()

        scores = {"rhmm reaches": f"{ours().log_likelihood:.3f}", "Peer": f"{theirs().llf:.3f}"}
        return versus(best_time(ours), best_time(theirs)) | scores

    yield "AR(4)", partial(measure, 4, False)
    yield "switching AR(2)", partial(measure, 2, True)


def durations():
    """An EM iteration with 4 states on one sequence of 100,000 rows, with and without durations."""

    def measure(part, init):
        trans = rhmm.SemiMarkovTransitions((1 - np.eye(4)) / 3, part)
        model = rhmm.HMM(init, trans, rhmm.GaussianEmissions(2.0 * np.arange(4), np.ones(4)))
        obs = model.sample(100_000, seed=0).obs
        plain = iteration_time(rhmm.HMM(init, model.transition_matrix(), model.emissions), obs)
        own = iteration_time(model, obs)
        return {"Durations, ms": 1e3 * own, "Plain, ms": 1e3 * plain, "Ratio": own / plain}

    def table(longest):
        return rhmm.TabulatedDurations(np.full((4, longest), 1 / longest))

    even = np.full(4, 0.25)
    for longest in (50, 100, 200, 400):
        yield f"table of {longest}", partial(measure, table(longest), even)
    yield "table of 200, stationary start", partial(measure, table(200), "stationary")
    yield (
        "Poisson, means 20 to 110",
        partial(measure, rhmm.PoissonDurations([20, 50, 80, 110]), even),
    )
    wide = rhmm.NegativeBinomialDurations([10, 20, 30, 40], [0.1] * 4)
    yield "negative binomial, means 10 to 40", partial(measure, wide, even)


if __name__ == "__main__":
    main(__doc__, mixtures, hamilton, durations)
