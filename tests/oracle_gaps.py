"""Textbook filters through missing lags, in covariance form over the whole window of lags.

Nothing here imports rhmm, and nothing is diffuse: the first L rows must be complete.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special, stats


class Linear(NamedTuple):
    """A Gaussian or Student's t autoregression on one sequence."""

    lag_weights: np.ndarray  # (K, D, D * L)
    offsets: np.ndarray  # (T, K, D): the biases, and what the controls add
    scales: np.ndarray  # (K, D, D)
    dofs: np.ndarray | None = None


def kalman_step(part, state, t, row, mean, covariance):
    """The row's log density, and the mean and covariance of the lags together with the row."""
    size = len(mean)
    forward = np.vstack([np.eye(size), part.lag_weights[state]])
    mean, covariance = forward @ mean, forward @ covariance @ forward.T
    mean[size:] += part.offsets[t, state]
    covariance[size:, size:] += part.scales[state]
    seen = size + np.flatnonzero(~np.isnan(row))
    if not len(seen):
        return 0.0, mean, covariance
    residual, scale = row[seen - size] - mean[seen], covariance[np.ix_(seen, seen)]
    gain = np.linalg.solve(scale, covariance[seen]).T
    if part.dofs is None:
        square = residual @ np.linalg.solve(scale, residual)
        log_density = -(square + np.linalg.slogdet(2 * np.pi * scale)[1]) / 2
    else:
        log_density = stats.multivariate_t(shape=scale, df=part.dofs[state]).logpdf(residual)
    return log_density, mean + gain @ residual, covariance - gain @ covariance[seen]


def interacting(part, log_init, log_obs, transitions, obs, lags, labels):
    """The log densities of the interacting multiple model filter, and the log transitions it met.

    `log_obs` holds those of the rows that lack no lag, and `lags` each row's lags. `transitions`
    takes a step and `obs` with the filtered means so far in its gaps. `labels` has the model's
    state for each of the chain's.
    """
    (num_states, width, size), log_obs, filled = part.lag_weights.shape, log_obs.copy(), obs.copy()
    log_trans, logs, has_begun = [], log_init, False
    means, covariances = np.zeros((num_states, size)), np.zeros((num_states, size, size))
    for t, row in enumerate(obs):
        log_trans.append(transitions(t, filled))
        pairs = logs[:, None] + log_trans[t]
        logs = np.logaddexp.reduce(pairs) if t else log_init
        is_whole = not np.isnan(lags[t]).any()
        has_begun |= is_whole
        if not has_begun or (is_whole and not np.isnan(row).any()):
            logs = logs + log_obs[t]
            continue
        steps = []
        for state in range(num_states):
            mean, covariance = lags[t], np.zeros((size, size))
            if not is_whole:
                shares = np.bincount(labels, special.softmax(pairs[:, labels == state]).sum(1))
                mean = shares @ means
                spreads = covariances + np.einsum("ki,kj->kij", means - mean, means - mean)
                covariance = np.tensordot(shares, spreads, 1)
            steps.append(kalman_step(part, state, t, row, mean, covariance))
        log_densities, means, covariances = map(np.array, zip(*steps, strict=True))
        log_obs[t] = log_densities[labels]
        logs = logs + log_obs[t]
        filled[t] = np.where(np.isnan(row), special.softmax(logs) @ means[labels, size:], row)
        means, covariances = means[:, width:], covariances[:, width:, width:]
    return log_obs, np.array(log_trans)


def along_every_path(part, init, trans, obs):
    """The exact log-likelihood and smoothed probabilities, by a Kalman filter along each path."""
    num_states, width, size = part.lag_weights.shape
    num_lags = size // width
    branches = [((), 0.0, obs[:num_lags].ravel(), np.zeros((size, size)))]
    for t, row in enumerate(obs):
        grown = []
        for (path, score, *lags), state in itertools.product(branches, range(num_states)):
            score += np.log(trans[path[-1], state] if path else init[state])
            if t >= num_lags:
                log_density, mean, covariance = kalman_step(part, state, t, row, *lags)
                score, lags = score + log_density, [mean[width:], covariance[width:, width:]]
            grown.append(((*path, state), score, *lags))
        branches = grown
    paths, scores = (np.array([branch[i] for branch in branches]) for i in (0, 1))
    smoothed = np.einsum("p,ptk->tk", special.softmax(scores), np.eye(num_states)[paths])
    return special.logsumexp(scores), smoothed
