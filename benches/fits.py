"""Whole fits against statsmodels and dynamax, and Poisson EM against hmmlearn."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import LogisticRegressionHMM
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import rhmm

from .datasets import PROBLEMS, read
from .harness import best_time, main, timed, versus
from .peers import dynamax, hmmlearn, statsmodels
from .race import answers, check
from .workloads import Workload, sticky_chain, time_iteration

CLOSE = 0.01  # log-likelihoods this near count as the same


def scores(ours, theirs):
    return {"rhmm's log-likelihood": f"{ours:.3f}", "Peer's": f"{theirs:.3f}"}


def statsmodels_fit(problem):
    """statsmodels' default fit, with the lags as regressors."""
    obs, controls, keywords, _ = problem
    lags = keywords.get("num_lags", 0)
    columns = [obs[lag : lag - lags] for lag in range(lags)]
    if controls is not None:
        columns.append(controls[lags:])
    return MarkovRegression(
        obs[lags:],
        keywords["num_states"],
        exog=np.column_stack(columns) if columns else None,
        switching_variance="shared" not in keywords,
    ).fit()


def default_fits():
    """Default fits to real series, search included, against statsmodels' default fit."""

    def measure(load):
        problem = load()
        peer = partial(statsmodels_fit, problem)
        first, result = timed(peer)
        theirs = first if first > 2 else min(first, best_time(peer, 1))
        ours = best_time(problem.fit, 1)
        return versus(ours, theirs) | scores(problem.fit().log_likelihood, result.llf)

    for name, load in PROBLEMS.items():
        yield name, partial(measure, load)


def time_to_reach(target, start, *data):
    """The seconds that accelerated EM takes to reach a log-likelihood, and where it stops."""
    run = partial(rhmm.baum_welch, start, *data, accelerate=True, progress=False)
    reached = np.flatnonzero(np.asarray(run(max_iterations=2000).evolution) >= target - CLOSE)
    assert reached.size, f"rhmm stops short of the peer's {target:.3f}"
    call = partial(run, max_iterations=int(reached[0]))
    return best_time(call, 1), call().log_likelihood


def glm_hmm(bits):
    table = read("rat_choices")
    # dynamax needs one length, so both libraries get the trials in blocks of 250.
    obs = table["choice"].to_numpy(float).reshape(-1, 250)
    inputs = table[["s1", "s2", "h", "c"]].to_numpy().reshape(-1, 250, 4)
    rng = np.random.default_rng(0)
    biases, weights = np.array([-1.0, 0, 1]), 0.3 * rng.standard_normal((3, 4))
    emissions = rhmm.BernoulliEmissions(biases[:, None], control_weights=weights[:, None])
    start = rhmm.HMM(np.full(3, 1 / 3), sticky_chain(rng, 3), emissions)

    dynamax.use_bits(bits)
    hmm = LogisticRegressionHMM(3, 4, **dynamax.flat_priors())
    params, props = dynamax.initialize(hmm, start, biases=biases, weights=weights)
    state = hmm.initialize_m_step_state(params, props)
    data = jnp.asarray(obs), jnp.asarray(inputs)
    step = dynamax.compiled(dynamax.em_step(hmm, props), params, state, *data)
    seconds, trace = [], []
    for _ in range(300):
        elapsed, (params, state, score) = timed(partial(step.func, params, state, *data))
        seconds.append(elapsed)
        trace.append(float(score))
    target = np.nanmax(trace)
    iterations = np.argmax(np.array(trace) >= target - CLOSE)
    ours, score = time_to_reach(target, start, obs[..., None], inputs)
    return versus(ours, iterations * min(seconds)) | scores(score, target)


def driven_transitions(length):
    def model(slope, gap):
        weights = slope * np.array([[[1.0], [0]], [[-1], [0]]])
        trans = rhmm.LogitTransitions([[2.0, 0], [-2, 0]], control_weights=weights)
        emissions = rhmm.GaussianEmissions([[0.0], [gap]], np.ones((2, 1, 1)))
        return rhmm.HMM("stationary", trans, emissions)

    controls = np.random.default_rng(0).standard_normal((length, 1))
    controls[0] = controls[1]  # the libraries take the stationary start from different rows
    obs, start = model(1.5, 3).sample(controls=controls, seed=0).obs, model(0, 1.5)
    design = np.column_stack([np.ones(length), controls])
    peer = MarkovRegression(obs.ravel(), 2, exog_tvtp=design, switching_variance=True)
    fit = partial(peer.fit, statsmodels.parameters(peer, start), return_params=True)
    target, theirs = peer.loglike(fit()), best_time(fit, 1)
    ours, score = time_to_reach(target, start, obs, controls)
    return versus(ours, theirs) | scores(score, target)


def same_start():
    """The time from one start to the peer's best log-likelihood, with compiling left out."""
    for bits in (32, 64):
        yield f"GLM-HMM on a rat's choices, dynamax float{bits}", partial(glm_hmm, bits)
    for length in (500, 10_000):
        yield f"exog_tvtp on {length:,} rows, statsmodels", partial(driven_transitions, length)


def poisson():
    """One Poisson EM iteration against hmmlearn's."""

    def measure(workload, operation="EM iteration"):
        peer = hmmlearn.operations(workload)[operation]
        check("hl", operation, answers(workload.calls)[operation], peer())
        return versus(time_iteration(workload.calls), best_time(peer, 1))

    for k, d, sequences, length in ((3, 1, 1, 200_000), (8, 10, 100, 1000)):
        workload = Workload(k, d, sequences, length, "poisson", centre=1)
        yield f"K={k} D={d}, {sequences} x {length:,}", partial(measure, workload)


if __name__ == "__main__":
    main(__doc__, default_fits, same_start, poisson)
