"""dynamax, jitted and vmapped over sequences."""

from functools import cache, partial
from operator import attrgetter

import jax
import jax.numpy as jnp
import numpy as np
from dynamax import hidden_markov_model as hmms
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax


def flat_priors():
    """The flattest priors in the current precision: at exactly 1, a count of zero gives NaN."""
    concentration = 1 + float(jnp.finfo(jnp.result_type(float)).eps)
    names = ("initial_probs_concentration", "transition_matrix_concentration")
    return dict.fromkeys(names, concentration)


def use_bits(bits):
    """Choose the precision. It is global: finish with one precision before starting the other."""
    jax.config.update("jax_enable_x64", bits == 64)


def compiled(function, *args):
    """`function(*args)` as a compiled call that waits for its result. `.func` takes new `args`."""
    executable = jax.jit(function).lower(*args).compile()
    return partial(lambda *args: jax.block_until_ready(executable(*args)), *args)


def initialize(hmm, model, **emissions):
    """dynamax's parameters and properties for the chain of rhmm's `model`."""
    arrays = {f"emission_{name}": value for name, value in emissions.items()}
    arrays |= {"initial_probs": model.init, "transition_matrix": model.trans}
    return hmm.initialize(jax.random.key(0), **{k: jnp.asarray(v) for k, v in arrays.items()})


def newest_first(lags, outputs):
    """Reorder a last axis of lags from rhmm's convention to dynamax's."""
    return lags.reshape(*lags.shape[:-1], -1, outputs)[..., ::-1, :].reshape(lags.shape)


def translate(w):
    """The workload as dynamax's `(hmm, params, props, obs, inputs)`."""
    k, d, part, inputs = w.states, w.outputs, w.model.emissions, w.inputs
    if w.kind == "categorical":
        hmm = hmms.CategoricalHMM(k, 1, w.symbols, **flat_priors())
        arrays = {"probs": softmax(part.biases, axis=1)[:, None]}
    elif w.kind == "poisson":
        hmm = hmms.PoissonHMM(k, d, **flat_priors())
        arrays = {"rates": np.exp(part.biases)}
    elif w.kind == "diag":
        hmm = hmms.DiagonalGaussianHMM(k, d, **flat_priors())
        arrays = {"means": part.biases, "scale_diags": np.sqrt(part.covariances)}
    elif w.lags or w.controls:
        if w.lags:
            hmm = hmms.LinearAutoregressiveHMM(k, d, w.lags, **flat_priors())
            padded = np.pad(w.obs[:, :-1], ((0, 0), (w.lags, 0), (0, 0))).reshape(w.sequences, -1)
            inputs = newest_first(sliding_window_view(padded, w.lags * d, axis=1)[:, ::d], d)
            weights = newest_first(part.lag_weights, d)
        else:
            hmm = hmms.LinearRegressionHMM(k, w.controls, d, **flat_priors())
            weights = part.control_weights
        arrays = {"weights": weights, "biases": part.biases, "covariances": part.covariances}
    else:
        hmm = hmms.GaussianHMM(k, d, **flat_priors())
        arrays = {"means": part.biases, "covariances": part.covariances}
    obs = w.obs.astype(int if w.kind == "categorical" else float)
    return hmm, *initialize(hmm, w.model, **arrays), *jax.tree.map(jnp.asarray, (obs, inputs))


def over_sequences(function):
    """Map `function(params, obs, inputs)` over a batch. A lone sequence is faster without vmap."""

    def mapped(params, *data):
        if len(jax.tree.leaves(data)[0]) > 1:
            return jax.vmap(function, (None, 0, 0))(params, *data)
        result = function(params, *jax.tree.map(lambda x: x[0], data))
        return jax.tree.map(lambda x: x[None], result)

    return mapped


def em_step(hmm, props):
    """A function from `(params, optimizer state, obs, inputs)` to the next two and the score."""

    def step(params, state, *data):
        statistics, scores = over_sequences(hmm.e_step)(params, *data)
        return *hmm.m_step(params, props, statistics, state), scores.sum()

    return step


class Deferred:
    """A call that is compiled on demand, since the race skips some."""

    def __init__(self, pick, function, *args):
        self.pick, self.compile = pick, cache(partial(compiled, function, *args))

    def __call__(self):
        return self.pick(self.compile()())


def operations(workload, bits):
    use_bits(bits)
    hmm, params, props, *data = translate(workload)
    state = hmm.initialize_m_step_state(params, props)
    functions = {
        "Log-likelihood": hmm.marginal_log_prob,
        "Smoothing": lambda *args: hmm.smoother(*args).smoothed_probs,
        "Viterbi": hmm.most_likely_states,
    }
    calls = {
        name: Deferred(lambda result: result, over_sequences(function), params, *data)
        for name, function in functions.items()
    }
    transitions = attrgetter("transitions.transition_matrix")
    step = Deferred(
        lambda result: transitions(result[0]), em_step(hmm, props), params, state, *data
    )
    return {"EM iteration": step, **calls}
