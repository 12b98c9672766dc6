"""statsmodels' `MarkovRegression`, which takes one sequence of one output."""

import numpy as np
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression


def parameters(peer, model):
    """rhmm's switching regression `model` as the parameter vector of `peer`."""
    part, params = model.emissions, np.empty(peer.k_params)
    coefficients = part.biases
    if peer.exog.shape[1] > 1:
        coefficients = np.hstack([coefficients, part.control_weights[:, 0]])
    if peer.tvtp:
        logits = np.dstack([model.trans.biases, model.trans.control_weights])
        moves = logits[:, :-1] - logits[:, -1:]
    else:
        moves = model.trans[:, :-1]
    for state in range(model.num_states):
        params[peer.parameters[state, "regime_transition"]] = moves[state].ravel()
        params[peer.parameters[state, "exog"]] = coefficients[state]
        params[peer.parameters[state, "variance"]] = part.covariances[state].item()
    return params


def regression(workload):
    return MarkovRegression(
        workload.obs.ravel(), workload.states, exog=workload.inputs[0], switching_variance=True
    )


def operations(workload):
    if workload.sequences > 1 or not workload.controls:
        return {}
    peer = regression(workload)
    params = parameters(peer, workload.model)

    def em_iteration():
        return peer.regime_transition_matrix(peer._em_iteration(params)[1])[..., 0].T

    return {
        "EM iteration": em_iteration,
        "Log-likelihood": lambda: peer.loglike(params),
        "Smoothing": lambda: peer.smooth(params, return_raw=True).smoothed_marginal_probabilities.T,
    }
