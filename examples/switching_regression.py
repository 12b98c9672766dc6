"""A Markov switching regression, written as a Python model and then with built-in parts.

In state k the output is normal, with mean `coefficients[k] @ u` and variance 1. The model is the
first of the "Control dependency" tutorial of HiddenMarkovModels.jl.
"""

import numpy as np
from scipy import stats

import rhmm


class SwitchingRegression(rhmm.AbstractHMM):
    """Each hook gets a block of rows, so `controls` is (n, M)."""

    def __init__(self, init, trans, coefficients):
        self.init = np.array(init)
        self.trans = np.array(trans)
        self.coefficients = np.array(coefficients)

    def initialization(self):
        return self.init

    def transition_matrix(self, controls):
        return self.trans

    def obs_distributions(self, controls):
        return [stats.norm(controls @ beta, 1) for beta in self.coefficients]

    def m_step(self, obs, posterior, controls):
        starts, counts = posterior.initial_counts, posterior.transition_counts
        return SwitchingRegression(
            starts / starts.sum(),
            counts / counts.sum(axis=1, keepdims=True),
            [rhmm.weighted_least_squares(controls, obs, w) for w in posterior.smoothed_probs.T],
        )


def built_in(init, trans, coefficients):
    """The same model with no Python in the loop. Fixing keeps the biases 0 and the variances 1."""
    emissions = rhmm.GaussianEmissions(
        biases=[0.0, 0.0],
        covariances=[1.0, 1.0],
        control_weights=coefficients,
        fixed=("biases", "covariances"),
    )
    return rhmm.HMM(init, trans, emissions)


def main():
    rng = np.random.default_rng(63)
    signs = np.array([[-1.0, -1.0, -1.0], [1.0, 1.0, 1.0]])
    truth = SwitchingRegression([0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]], signs)
    controls = [rng.standard_normal((length, 3)) for length in rng.integers(100, 201, 1000)]
    states, obs = truth.sample(controls=controls, seed=rng)

    guess = ([0.5, 0.5], [[0.6, 0.4], [0.3, 0.7]], 2 * signs)
    model, evolution = rhmm.baum_welch(SwitchingRegression(*guess), obs, controls)
    native, _ = rhmm.baum_welch(built_in(*guess), obs, controls)
    decoded, _ = rhmm.viterbi(native, obs, controls)

    print(f"log-likelihood: {evolution[0]:.1f} at the guess, {evolution[-1]:.1f} fitted")
    print("transitions:", model.trans.round(3), sep="\n")
    print("coefficients:", model.coefficients.round(3), sep="\n")
    print(f"states recovered: {np.mean(np.concatenate(decoded) == np.concatenate(states)):.1%}")

    np.testing.assert_allclose(model.trans, truth.trans, atol=0.01)
    np.testing.assert_allclose(model.coefficients, truth.coefficients, atol=0.02)
    np.testing.assert_allclose(native.trans, model.trans, atol=1e-5)
    np.testing.assert_allclose(native.emissions.control_weights, model.coefficients, atol=1e-5)


if __name__ == "__main__":
    main()
