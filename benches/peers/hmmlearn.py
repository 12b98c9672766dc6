"""hmmlearn, with its faster scaling implementation."""

import copy
import logging

import numpy as np
from hmmlearn import hmm
from scipy.special import softmax

logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def operations(workload):
    if workload.controls or workload.lags:
        return {}
    part, obs = workload.model.emissions, workload.obs.reshape(workload.rows, -1)
    settings = {"implementation": "scaling", "init_params": "", "n_iter": 1}
    if workload.kind == "categorical":
        peer, obs = hmm.CategoricalHMM(workload.states, **settings), obs.astype(int)
        peer.emissionprob_ = softmax(part.biases, axis=1)
    elif workload.kind == "poisson":
        peer, obs = hmm.PoissonHMM(workload.states, **settings), obs.astype(int)
        peer.lambdas_ = np.exp(part.biases)
    else:
        # With one output the two forms are the same model, and the diagonal one is faster.
        diagonal = workload.kind == "diag" or workload.outputs == 1
        peer = hmm.GaussianHMM(workload.states, "diag" if diagonal else "full", **settings)
        peer.means_ = np.array(part.biases)
        peer.covars_ = part.covariances.reshape(part.biases.shape) if diagonal else part.covariances
    peer.startprob_, peer.transmat_ = np.array(workload.model.init), np.array(workload.model.trans)
    lengths = [workload.length] * workload.sequences
    return {
        "EM iteration": lambda: copy.deepcopy(peer).fit(obs, lengths).transmat_,
        "Log-likelihood": lambda: peer.score(obs, lengths),
        "Smoothing": lambda: peer.predict_proba(obs, lengths),
        "Viterbi": lambda: peer.predict(obs, lengths),
    }
