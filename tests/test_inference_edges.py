"""Inputs on which scaled recursions underflow, leak across boundaries or slip by a step."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rhmm
import zoo
from checks import assert_close, assert_inference_is_exact, iterate
from zoo import levels, noise


def test_the_only_allowed_start_is_wildly_unlikely():
    model = levels([0, 100], init=[1, 0])
    assert_close(rhmm.log_likelihood(model, [100]), -5000.918938533205, 1e-14)


def test_a_state_returns_from_below_the_smallest_float():
    model, obs = levels([0, 10], np.eye(2)), np.repeat([0.0, 10.0], [20, 40])
    assert_close(rhmm.log_likelihood(model, obs), -1055.829459172842, 1e-13)
    assert_close(rhmm.forward_backward(model, obs).smoothed_probs[:, 1], np.ones(60))
    assert_array_equal(rhmm.viterbi(model, obs).states, 1)


@pytest.mark.parametrize("cut", [1, 2, 3])
def test_an_underflowed_state_survives_a_cut(cut):
    model, obs = levels([0, 40], np.eye(2)), np.array([0.0, 40, 40, 40])
    assert_inference_is_exact(model, [obs])
    online = rhmm.OnlineFilter(model)
    online.update_many(obs[:cut])
    online.update_many(obs[cut:])
    assert_close(online.filtered_probs, [0, 1])
    assert_close(online.log_likelihood, rhmm.log_likelihood(model, obs))


def test_time_advances_through_missing_rows():
    obs = [0, np.nan, np.nan, 3]
    assert_close(rhmm.log_likelihood(levels([0, 3]), obs), -3.8749225004644843, 1e-13)


def test_no_path_crosses_a_zero_however_strong_the_evidence():
    trans = 0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 1, axis=1)
    model = levels([0, 30, 60, 90], trans)
    states, obs = model.sample(400, seed=0)
    obs = np.where(np.arange(400) == 200, 30.0 * ((states + 2) % 4), obs)

    assert_inference_is_exact(model, [obs])
    drawn = rhmm.sample_posterior(model, obs, num_samples=50, seed=0)
    paths = np.vstack([rhmm.viterbi(model, obs).states, drawn])
    assert (trans[paths[:, :-1], paths[:, 1:]] > 0).all()
    assert_array_equal(iterate(model, obs).model.trans[trans == 0], 0)


@pytest.mark.parametrize(
    "algorithm",
    [rhmm.forward, rhmm.forward_backward, rhmm.viterbi, rhmm.sample_posterior, rhmm.baum_welch],
)
def test_a_symbol_that_no_state_emits_is_located(algorithm):
    model = zoo.hmm(rhmm.CategoricalEmissions.from_probs([[0.5, 0.5, 0], [0.2, 0.8, 0]]))
    obs = [np.zeros(length, dtype=int) for length in (5, 6, 7, 30)]
    obs[3][17] = 2
    assert rhmm.log_likelihood(model, obs) == -np.inf
    with pytest.raises(rhmm.ImpossibleDataError, match=r"(?s)(?=.*\b3\b)(?=.*\b17\b)"):
        algorithm(model, obs)


def test_no_lag_or_move_crosses_a_boundary():
    model, obs, _ = zoo.several("gaussian_arhmm", (1, 2, 250, 17))
    alone = [rhmm.log_likelihood(model, y) for y in obs]
    joined = rhmm.forward(model, np.concatenate(obs), seq_ends=[1, 3, 253, 270])
    assert_close(joined.sequence_log_likelihoods, alone)
    assert_close(alone[:2], [0, 0])
    assert joined.num_observations == 248 + 15


def test_a_control_drives_the_move_into_its_own_row():
    stay = 2 * np.eye(2) - 1
    trans = rhmm.LogitTransitions(50 * stay, control_weights=-100 * stay[:, :, None])
    model = levels([0, 0.1], trans, [1, 0])
    steps = np.arange(15)
    controls, expected = (steps == 7).astype(float), (steps >= 7).astype(int)
    states, obs = model.sample(controls=controls, seed=0)

    assert_array_equal(states, expected)
    assert_array_equal(rhmm.viterbi(model, obs, controls).states, expected)
    scores = [model.log_probability((steps >= t).astype(int), obs, controls) for t in steps]
    assert np.argmax(scores) == 7


@pytest.mark.parametrize("name", ["gaussian_full", "lags_and_controls", "recurrent"])
def test_later_rows_cannot_disturb_the_filter(name):
    model, obs, controls = zoo.one(name, 300)
    changed = np.vstack([obs[:100], 1e9 + 1e6 * noise(200, 2)])
    before, after = (rhmm.forward(model, y, controls) for y in (obs, changed))
    assert_close(after.filtered_probs[:100], before.filtered_probs[:100], 1e-12)
    assert_close(after.predicted_probs[:101], before.predicted_probs[:101], 1e-12)
