"""An autoregressive HMM: a point that circles one of three centres, and now and then changes."""

import numpy as np

import rhmm


def spiral(angle):
    """A turn through `angle` that also pulls toward the centre."""
    return 0.9 * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def main():
    weights = np.array([spiral(angle) for angle in (0.3, -0.4, 0.8)])
    centres = np.array([[-2.0, 0.0], [0.0, 2.0], [2.0, 0.0]])
    truth = rhmm.GaussianARHMM(
        num_states=3,
        initial_state_probs=np.full(3, 1 / 3),
        transition_matrix=0.97 * np.eye(3) + 0.01,
        emission_weights=weights,
        emission_biases=centres - np.einsum("kij,kj->ki", weights, centres),
        emission_covariances=np.tile(0.05 * np.eye(2), (3, 1, 1)),
    )
    states, obs = truth.sample(1000, num_samples=10, seed=0)

    # The random guess gives the model's structure. `fit` adds starts made from the data.
    fit = rhmm.fit(obs, guess=rhmm.GaussianARHMM(3, num_emission_dims=2, num_lags=1, seed=1))
    model = rhmm.align(fit.model, truth)
    recovered = np.mean(rhmm.viterbi(model, obs).states == states)

    at_truth = rhmm.log_likelihood(truth, obs)
    print(f"log-likelihood: {at_truth:.1f} at the truth, {fit.log_likelihood:.1f} fitted")
    print("lag weights:", model.emission_weights.round(2), sep="\n")
    print(f"states recovered: {recovered:.1%}")
    print("the first sequence, three steps on:", rhmm.forecast(model, obs[0], steps=3).mean[-1])

    assert recovered > 0.97
    np.testing.assert_allclose(model.trans, truth.trans, atol=0.015)
    np.testing.assert_allclose(model.emission_weights, truth.emission_weights, atol=0.03)
    np.testing.assert_allclose(model.emission_biases, truth.emission_biases, atol=0.06)


if __name__ == "__main__":
    main()
