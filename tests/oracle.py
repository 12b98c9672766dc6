"""Slow, plain answers to check the library against.

Nothing here imports rhmm. A built-in model is only read for its parameters: densities come from
SciPy, and posteriors from listing every path or from the textbook recursions in log space.
"""

import itertools
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import oracle_gaps
from oracle_parameters import describe
from oracle_parameters import parameters as parameters


class Chain(NamedTuple):
    """All that inference needs to know about a model and one sequence."""

    log_init: np.ndarray  # (K,)
    log_trans: np.ndarray  # (T, K, K); row t is the transition into step t
    log_obs: np.ndarray  # (T, K)


class ExpandedChain(Chain):
    """One with more states than its model, and at most one path for each of the model's."""

    def labelled(self, states):
        self.states = np.asarray(states)
        return self


class Answer(NamedTuple):
    """The results of inference. All but the first are None for impossible data."""

    log_likelihood: float
    best_log_probability: float | None = None
    predicted: np.ndarray | None = None
    filtered: np.ndarray | None = None
    smoothed: np.ndarray | None = None
    pairwise: np.ndarray | None = None


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def normalized(weights):
    return weights / np.sum(weights, axis=-1, keepdims=True)


def stationary(trans):
    system = np.vstack([trans.T - np.eye(len(trans)), np.ones(len(trans))])
    return np.linalg.lstsq(system, np.eye(len(system))[-1], rcond=None)[0].clip(0)


def as_rows(values):
    return np.asarray(values, dtype=float).reshape(len(values), -1)


def lag_windows(obs, num_lags, history=None):
    """Row t holds the rows before t side by side, oldest first."""
    obs = as_rows(obs)
    before = np.full((num_lags, obs.shape[1]), np.nan) if history is None else history[-num_lags:]
    padded = np.vstack([before, obs])
    return np.hstack([padded[lag : lag + len(obs)] for lag in range(num_lags)])


def _predictor(part, obs, controls, history, *, missing_lag=np.nan):
    """The linear predictor of each row and state, NaN where one of its inputs is missing."""
    biases = as_rows(part.biases)
    terms = []
    if hasattr(part, "control_weights"):
        columns = slice(None) if part.columns is None else list(part.columns)
        terms.append((part.control_weights, as_rows(controls)[:, columns]))
    lag_weights = getattr(part, "lag_weights", getattr(part, "weights", None))
    if lag_weights is not None:
        lags = lag_windows(obs, lag_weights.shape[-1] // obs.shape[1], history)
        terms.append((lag_weights, np.nan_to_num(lags, nan=missing_lag)))
    eta = np.tile(biases, (len(obs), 1, 1))
    for weights, inputs in terms:
        weights = weights.reshape(-1, biases.shape[1], inputs.shape[1])
        eta += np.einsum("kdm,tm->tkd", weights, inputs)
    return eta


def _elliptical_log_densities(part, residuals):
    """Gaussian or Student's t densities of the entries that are present."""
    num_rows, num_states, num_outputs = residuals.shape
    present = ~np.isnan(residuals[:, 0])
    result = np.zeros((num_rows, num_states))
    for state, pattern in itertools.product(range(num_states), np.unique(present, axis=0)):
        if not pattern.any():
            continue
        scale = part.covariances[state]
        scale = (scale if scale.ndim == 2 else scale * np.eye(num_outputs))[pattern][:, pattern]
        if hasattr(part, "dofs"):
            law = stats.multivariate_t(shape=scale, df=part.dofs[state])
        else:
            law = stats.multivariate_normal(cov=scale)
        rows = (present == pattern).all(axis=1)
        result[rows, state] = law.logpdf(residuals[rows, state][:, pattern])
    return result


def _width(part):
    match part.kind:
        case "MixtureEmissions":
            return _width(part.components[0])
        case "ZeroInflatedEmissions":
            return _width(part.part)
    return 1 if part.kind == "CategoricalEmissions" else part.biases[0].size


def _independent_log_densities(emissions, obs, controls):
    total, start = 0, 0
    for part in emissions.parts:
        width = _width(part)
        total = total + log_densities(part, obs[:, start : start + width], controls)
        start += width
    return total


def _state_log_densities(emission, obs, controls):
    if isinstance(emission, SimpleNamespace):
        mean = emission.bias + as_rows(controls) @ np.atleast_2d(emission.weights).T
        scale = SimpleNamespace(covariances=np.atleast_2d(emission.covariance)[None])
        return _elliptical_log_densities(scale, (as_rows(obs) - mean)[:, None])[:, 0]
    return np.where(np.isnan(obs), 0, emission.logpdf(obs, controls))


def log_densities(emissions, obs, controls=None, history=None):
    """The (T, K) log densities, zero where a step is not scored."""
    part = describe(emissions)
    if isinstance(part, list):
        return np.column_stack([_state_log_densities(each, obs, controls) for each in part])
    obs = as_rows(obs)
    if part.kind == "PrecomputedEmissions":
        return obs
    if part.kind == "IndependentEmissions":
        return _independent_log_densities(part, obs, controls)
    if part.kind == "MixtureEmissions":
        logs = np.stack([log_densities(own, obs, controls, history) for own in part.components], 2)
        return special.logsumexp(logs, axis=2, b=normalized(part.weights))
    family = getattr(part, "part", part)
    eta, y = _predictor(family, obs, controls, history), obs[:, None]
    if hasattr(part, "covariances"):
        return _elliptical_log_densities(part, y - eta)
    terms = _cell_log_densities(family, y, eta)
    if part.kind == "ZeroInflatedEmissions":
        probs, is_count = as_rows(part.zero_probs), family.kind.startswith(("Poisson", "Negative"))
        of_zero = log(probs + (1 - probs) * (np.exp(terms) if is_count else 0 * eta))
        terms = np.where(y == 0, of_zero, np.log1p(-probs) + terms)
    return np.where(np.isnan(y), 0, np.nan_to_num(terms, nan=0, neginf=-np.inf)).sum(axis=2)


def _cell_log_densities(part, y, eta):
    match part.kind:
        case "PoissonEmissions":
            terms = stats.poisson.logpmf(y, np.exp(eta))
        case "NegativeBinomialEmissions":
            size = 1 / as_rows(part.dispersions)
            terms = stats.nbinom.logpmf(y, size, size / (size + np.exp(eta)))
        case "GammaEmissions":
            shapes = as_rows(part.shapes)
            terms = stats.gamma.logpdf(y, shapes, scale=np.exp(eta) / shapes)
        case "WeibullEmissions":
            terms = stats.weibull_min.logpdf(y, as_rows(part.shapes), scale=np.exp(eta))
        case "BetaEmissions":
            shapes = as_rows(part.precisions) * special.expit([eta, -eta])
            terms = stats.beta.logpdf(y, *shapes)
        case "VonMisesEmissions":
            biases = as_rows(part.biases)
            direction = biases + 2 * np.arctan(eta - biases)
            terms = stats.vonmises.logpdf(y, as_rows(part.concentrations), direction)
        case "BernoulliEmissions":
            terms = special.log_expit((2 * y - 1) * eta)
        case "CategoricalEmissions":
            symbols = np.nan_to_num(y).astype(int)
            terms = np.take_along_axis(special.log_softmax(eta, axis=2), symbols, axis=2)
    return terms


def duration_probs(durations, longest):
    """`(K, longest)`, from a duration of 1."""
    if hasattr(durations, "probs"):
        return np.pad(normalized(durations.probs), [(0, 0), (0, longest)])[:, :longest]
    counts, rates = np.arange(longest), durations.means[:, None] - 1
    if not hasattr(durations, "dispersions"):
        return stats.poisson.pmf(counts, rates)
    sizes = 1 / durations.dispersions[:, None]
    return stats.nbinom.pmf(counts, sizes, sizes / (sizes + rates))


def tail_sums(probs):
    return probs[:, ::-1].cumsum(1)[:, ::-1]


def _initial(init, obs, controls):
    if isinstance(init, SimpleNamespace):
        return special.softmax(_predictor(init, as_rows(obs), controls, None)[0, :, 0])
    return normalized(init)


def _chain_of_ages(model, obs, controls, history):
    """For short durations: ages beyond a survival of 1e-16 are dropped."""
    jumps, probs = normalized(model.trans.jumps), duration_probs(model.trans.durations, 100)
    probs = probs[:, : (tail_sums(probs).max(0) > 1e-16).sum()]
    tables, size = [probs], len(jumps)
    if isinstance(model.init, str):
        tables.append(tail_sums(probs))
        init = normalized(stationary(jumps) * tables[1].sum(1))
    else:
        init = _initial(model.init, obs, controls)
    reaching = [tail_sums(table) for table in tables]
    states = [
        (n, *at) for n, table in enumerate(reaching) for at in np.argwhere(table > 0).tolist()
    ]
    place, start = {state: at for at, state in enumerate(states)}, np.zeros(len(states))
    trans = np.zeros((len(states), len(states)))
    start[[place[len(tables) - 1, k, 0] for k in range(size)]] = init
    for at, (n, k, age) in enumerate(states):
        hazard = tables[n][k, age] / reaching[n][k, age]
        trans[at, [place[0, j, 0] for j in range(size)]] = hazard * jumps[k]
        if (n, k, age + 1) in place:
            trans[at, place[n, k, age + 1]] = reaching[n][k, age + 1] / reaching[n][k, age]
    labels = [k for _, k, _ in states]
    log_obs = log_densities(model.emissions, obs, controls, history)[:, labels]
    log_trans = np.broadcast_to(log(trans), (len(obs), *trans.shape))
    return ExpandedChain(log(start), log_trans, log_obs).labelled(labels)


def _chain_of_runs(chain, model, obs, controls, history):
    """Hamilton's. Earlier rows have the first one's controls and, unless stationary, its state."""
    obs, size, part = as_rows(obs), len(chain.log_init), model.emissions
    weights = part.lag_weights.reshape(size, obs.shape[1], -1, obs.shape[1])
    num_lags = weights.shape[2]
    runs = all_paths(num_lags + 1, size)
    plain = SimpleNamespace(**{k: v for k, v in vars(part).items() if k != "lag_weights"})
    rows = np.maximum(np.arange(len(obs))[:, None] + np.arange(-num_lags, 1), 0)
    levels = _predictor(plain, obs, controls, None)[rows[:, None], runs]
    windows = np.c_[lag_windows(obs, num_lags, history), obs].reshape(len(obs), 1, num_lags + 1, -1)
    gaps, latest = windows - levels, runs[:, -1]
    residuals = gaps[:, :, -1] - np.einsum("rdle,trle->trd", weights[latest], gaps[:, :, :-1])
    noise = SimpleNamespace(covariances=part.covariances[latest])
    follows = (runs[:, None, 1:] == runs[None, :, :-1]).all(2)
    log_init = np.where((latest == runs.T).all(0), chain.log_init[latest], -np.inf)
    if history is not None and isinstance(model.init, str) and isinstance(model.trans, np.ndarray):
        log_init = chain.log_init[runs[:, 0]] + chain.log_trans[0, runs[:, :-1], runs[:, 1:]].sum(1)
    return ExpandedChain(
        log_init,
        np.where(follows, chain.log_trans[:, latest][:, :, latest], -np.inf),
        _elliptical_log_densities(noise, residuals),
    ).labelled(latest)


def chain_of(model, obs, controls=None, history=None):
    """Evaluate a model, or a description of one, on one sequence."""
    model = describe(model)
    if not isinstance(model, SimpleNamespace):
        init, log_trans = model.initialization(), log(model.transition_matrix(controls))
        log_obs = np.column_stack([law.logpdf(obs) for law in model.obs_distributions(controls)])
        log_obs[np.isnan(obs)] = 0
    elif hasattr(model.trans, "durations"):
        chain = _chain_of_ages(model, obs, controls, history)
        return _through_gaps(model, chain, obs, controls, history)
    else:
        init, log_obs = model.init, log_densities(model.emissions, obs, controls, history)
        if isinstance(model.trans, np.ndarray):
            log_trans = log(normalized(model.trans))
        else:
            eta = _predictor(model.trans, as_rows(obs), controls, history, missing_lag=0)
            log_trans = special.log_softmax(eta, axis=2)
    log_trans = np.broadcast_to(log_trans, (*log_obs.shape, log_obs.shape[1]))
    if isinstance(init, str):
        init = stationary(np.exp(log_trans[0]))
    chain = Chain(log(_initial(init, obs, controls)), log_trans, log_obs)
    if getattr(getattr(model, "emissions", None), "kind", None) == "MeanAdjustedEmissions":
        return _chain_of_runs(chain, model, obs, controls, history)
    return _through_gaps(model, chain, obs, controls, history)


def linear_part(emissions, obs, controls=None):
    """A Gaussian or Student's t autoregression, as `oracle_gaps` reads it."""
    part, obs = describe(emissions), as_rows(obs)
    weights = getattr(part, "lag_weights", getattr(part, "weights", None))
    scales = [own if own.ndim == 2 else own * np.eye(obs.shape[1]) for own in part.covariances]
    return oracle_gaps.Linear(
        weights.reshape(len(weights), obs.shape[1], -1),
        _predictor(part, np.zeros(obs.shape), controls, None, missing_lag=0),
        np.array(scales),
        getattr(part, "dofs", None),
    )


def _through_gaps(model, chain, obs, controls, history):
    """The chain with any missing lags integrated out."""
    emissions = getattr(model, "emissions", None)
    has_lags = hasattr(emissions, "lag_weights") or hasattr(emissions, "weights")
    if not (has_lags and hasattr(emissions, "covariances") and np.isnan(obs).any()):
        return chain
    obs, part = as_rows(obs), linear_part(emissions, obs, controls)
    labels = getattr(chain, "states", np.arange(len(chain.log_init)))
    lags = lag_windows(obs, part.lag_weights.shape[2] // obs.shape[1], history)

    def transitions(t, filled):
        if not hasattr(model.trans, "lag_weights"):
            return chain.log_trans[t]
        rows = slice(max(t - model.trans.lag_weights.shape[-1], 0), t + 1)
        own = None if controls is None else controls[rows]
        eta = _predictor(model.trans, filled[rows], own, history, missing_lag=0)
        return special.log_softmax(eta[-1], axis=1)

    log_obs, log_trans = oracle_gaps.interacting(
        part, chain.log_init, chain.log_obs, transitions, obs, lags, labels
    )
    if isinstance(chain, ExpandedChain):
        return ExpandedChain(chain.log_init, chain.log_trans, log_obs).labelled(labels)
    return Chain(chain.log_init, log_trans, log_obs)


def path_log_probability(chain, paths):
    """log p(states, obs) for one path, or for each row of an array of paths."""
    paths = np.asarray(paths)
    if isinstance(chain, ExpandedChain):
        allowed = np.where(paths[:, None] == chain.states, chain.log_obs, -np.inf)
        return predictive_log_densities(Chain(*chain[:2], allowed)).sum()
    steps = np.arange(paths.shape[-1])
    moves = chain.log_trans[steps[1:], paths[..., :-1], paths[..., 1:]]
    return chain.log_init[paths[..., 0]] + moves.sum(-1) + chain.log_obs[steps, paths].sum(-1)


def all_paths(num_steps, num_states):
    return np.array(list(itertools.product(range(num_states), repeat=num_steps)))


def by_enumeration(chain):
    """Answer by adding up every path."""
    num_steps, num_states = chain.log_obs.shape
    paths = all_paths(num_steps, num_states)
    scores = path_log_probability(chain, paths)
    if scores.max() == -np.inf:
        return Answer(-np.inf)
    visits = np.eye(num_states)[paths]

    def marginals(num_rows_seen):
        seen = np.where(np.arange(num_steps)[:, None] < num_rows_seen, chain.log_obs, 0)
        weights = special.softmax(path_log_probability(chain._replace(log_obs=seen), paths))
        return np.einsum("p,ptk->tk", weights, visits)

    laws = np.array([marginals(seen) for seen in range(num_steps + 1)])
    steps = np.arange(num_steps)
    pairwise = np.zeros(chain.log_trans.shape)
    weights = special.softmax(scores)
    pairwise[1:] = np.einsum("p,pti,ptj->tij", weights, visits[:, :-1], visits[:, 1:])
    return Answer(
        log_likelihood=special.logsumexp(scores),
        best_log_probability=scores.max(),
        predicted=laws[steps, steps],
        filtered=laws[steps + 1, steps],
        smoothed=laws[-1],
        pairwise=pairwise,
    )


def _filter(chain):
    """Log predicted and filtered laws, and the log predictive density of each row."""
    log_init, log_trans, log_obs = chain
    add = np.logaddexp.reduce
    predicted, filtered = np.empty_like(log_obs), np.empty_like(log_obs)
    densities = np.full(len(log_obs), -np.inf)
    for t, row in enumerate(log_obs):
        predicted[t] = add(filtered[t - 1][:, None] + log_trans[t]) if t else log_init
        joint = predicted[t] + row
        densities[t] = add(joint)
        if densities[t] == -np.inf:
            break
        filtered[t] = joint - densities[t]
    return predicted, filtered, densities


def predictive_log_densities(chain):
    return _filter(chain)[2]


def log_likelihood(model, obs, controls=None, history=None):
    return predictive_log_densities(chain_of(model, obs, controls, history)).sum()


def by_recursion(chain):
    """Answer by the forward, backward and Viterbi recursions in log space, never cut."""
    log_init, log_trans, log_obs = chain
    predicted, filtered, densities = _filter(chain)
    if densities.sum() == -np.inf:
        return Answer(-np.inf)
    backward, pairwise = np.zeros_like(log_obs), np.zeros(log_trans.shape)
    best = log_obs[-1]
    for t in range(len(log_obs) - 1, 0, -1):
        onward = log_trans[t] + (log_obs[t] + backward[t] - densities[t])
        backward[t - 1] = np.logaddexp.reduce(onward, axis=1)
        pairwise[t] = filtered[t - 1][:, None] + onward
        best = log_obs[t - 1] + (log_trans[t] + best).max(axis=1)
    np.exp(pairwise[1:], out=pairwise[1:])
    labels = getattr(chain, "states", None)
    fold = (lambda probs: probs) if labels is None else np.eye(labels.max() + 1)[labels].__rmatmul__
    return Answer(
        log_likelihood=densities.sum(),
        best_log_probability=(log_init + best).max(),
        predicted=fold(np.exp(predicted)),
        filtered=fold(np.exp(filtered)),
        smoothed=fold(special.softmax(filtered + backward, axis=1)),
        pairwise=fold(fold(pairwise).mT).mT,
    )
