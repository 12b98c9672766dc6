"""The online filter equals the batch one however the data arrives."""

import pickle

import numpy as np
import pytest

import oracle
import rhmm
import zoo
from checks import assert_close
from zoo import rows


@pytest.mark.parametrize("name", zoo.MODELS)
def test_rows_blocks_and_pickling_in_mid_stream(name):
    model, obs, controls = zoo.one(name, 80, gaps=True)
    chain = oracle.chain_of(model, obs, controls)
    online, densities = rhmm.OnlineFilter(model), []
    for start, end in [(0, 1), (1, 4), (4, 5), (5, 6), (6, 7), (7, 17), (17, 18), (18, 80)]:
        if end == start + 1:
            densities.append(online.update(obs[start], rows(controls, start)))
        else:
            densities.extend(online.update_many(obs[start:end], rows(controls, slice(start, end))))
        online = pickle.loads(pickle.dumps(online))

    assert_close(densities, oracle.predictive_log_densities(chain))
    assert_close(online.log_likelihood, np.sum(densities))
    assert_close(online.filtered_probs, oracle.by_recursion(chain).filtered[-1])


def test_a_filter_resumes_from_a_law_and_a_history_and_resets_to_them():
    model, obs, _ = zoo.one("gaussian_arhmm")
    chain = oracle.chain_of(model, obs)
    filtered = oracle.by_recursion(chain).filtered
    online = rhmm.OnlineFilter(model, history=obs[48:50], state_probs=filtered[49])
    expected = oracle.predictive_log_densities(chain)[50:]
    assert_close(online.update_many(obs[50:]), expected)
    online.reset()
    assert online.log_likelihood == 0
    assert_close(online.update_many(obs[50:]), expected)


def test_forecast_equals_the_batch_forecast():
    model, obs, controls = zoo.one("lags_and_controls")
    online, future = rhmm.OnlineFilter(model), zoo.noise(4, 2)
    online.update_many(obs, controls)
    expected = rhmm.forecast(model, obs, controls, steps=4, future_controls=future)
    assert_close(online.forecast(4, future).mean, expected.mean)
    assert_close(online.forecast(4, future).covariance, expected.covariance)


@pytest.mark.parametrize(
    "feed",
    [
        lambda online: online.update(2),
        lambda online: online.update(7),
        lambda online: online.update([0, 1]),
        lambda online: online.update_many([0, 1, 2]),
    ],
    ids=["impossible", "out_of_range", "wrong_width", "late_in_a_block"],
)
def test_a_refused_row_changes_nothing(feed):
    model = zoo.hmm(rhmm.CategoricalEmissions.from_probs([[0.6, 0.4, 0], [0.1, 0.9, 0]]))
    online = rhmm.OnlineFilter(model)
    online.update_many([0, 0, 1])
    with pytest.raises(ValueError):
        feed(online)
    online.update(1)
    assert_close(online.log_likelihood, rhmm.log_likelihood(model, [0, 0, 1, 1]))
