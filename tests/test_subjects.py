"""Models for each subject, against separate and pooled fits and the random-effects formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rhmm
import zoo
from checks import converge

LABELS = ["ann", "bob", "ann", "bob"]


def panel(num_subjects, length, spread, seed=0):
    """Subjects whose two levels lie around -2 and 2."""
    means = np.array([-2.0, 2.0]) + spread * zoo.noise(num_subjects, 2, seed=seed)
    return means, [zoo.levels(own).sample(length, seed=at).obs for at, own in enumerate(means)]


def take(sequences, label):
    return sequences and [own for own, at in zip(sequences, LABELS, strict=True) if at == label]


@pytest.mark.parametrize("name", zoo.BUILT_IN)
def test_with_no_shrinkage_each_subject_is_at_its_own_maximum(name):
    model, obs, controls = zoo.several(name, [150] * 4, gaps=not zoo.MODELS[name]().num_lags)
    varying = ("init", "trans", "emissions")
    fit = rhmm.fit_subjects(
        obs, controls, subjects=LABELS, guess=model, varying=varying, shrinkage=0
    )

    total = 0
    for label, own in fit.models.items():
        data = take(obs, label), take(controls, label)
        total += (reached := rhmm.log_likelihood(own, *data))
        assert rhmm.baum_welch(own, *data, max_iterations=10).log_likelihood < reached + 0.01
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(total)


def test_great_shrinkage_gives_the_pooled_fit_with_its_prior():
    _, obs = panel(4, 200, 0.5)
    guess = zoo.levels([-1, 1], trans_prior=[[50, 5], [5, 50]], fixed="init")
    pooled = converge(guess, obs).model
    fit = rhmm.fit_subjects(obs, subjects=range(4), guess=guess, shrinkage=1e10)
    for model in (fit.population, *fit.models.values()):
        assert_allclose(model.trans, pooled.trans, atol=1e-4)
        assert_allclose(model.emissions.biases, pooled.emissions.biases, atol=1e-3)


def test_varying_biases_with_a_common_slope_are_fixed_effects():
    controls = 1e6 + zoo.noise(120, 1, seed=1) + np.repeat([[0], [2], [5]], 40, axis=0)
    dummies = np.repeat(np.eye(3), 40, axis=0)
    obs = dummies @ [1, -2, 4] + 0.7 * (controls[:, 0] - 1e6) + zoo.noise(120)
    expected = np.linalg.lstsq(np.c_[dummies, controls - 1e6], obs, rcond=None)[0]
    guess = rhmm.fit(obs, controls, num_states=1).model

    options = {"subjects": [*"abc"], "seq_ends": [40, 80, 120], "varying": "emissions.biases"}
    fit = rhmm.fit_subjects(obs, controls, guess=guess, shrinkage=0, **options)

    slopes = [own.emissions.control_weights.item() for own in fit.models.values()]
    levels = [own.emissions.biases.item() + 1e6 * slopes[0] for own in fit.models.values()]
    assert slopes == [fit.population.emissions.control_weights.item()] * 3
    assert_allclose([*levels, slopes[0]], expected, atol=1e-3)


def test_one_state_is_the_random_effects_model():
    obs = (2 * (0.4 * zoo.noise(30, 1, seed=1) + zoo.noise(30, 10)))[..., None]
    guess = rhmm.HMM([1.0], [[1.0]], rhmm.GaussianEmissions([0.0], [4.0], fixed="covariances"))
    means, sampling = obs.mean((1, 2)), 4 / 10
    between = means.var(ddof=1) - sampling  # the restricted maximum of the likelihood

    estimated = rhmm.fit_subjects(obs, subjects=range(30), guess=guess, varying="emissions.biases")
    given = rhmm.fit_subjects(obs, subjects=range(30), guess=guess, shrinkage=4 / between)

    assert estimated.shrinkage == {"emissions.biases": pytest.approx(4 / between, rel=1e-3)}
    kept = between / (between + sampling)
    for fit in (estimated, given):
        found = [own.emissions.biases.item() for own in fit.models.values()]
        assert_allclose(found, means.mean() + kept * (means - means.mean()), atol=1e-3)
        new = fit.adapt(np.full(10, 3.0)).emissions.biases.item()
        assert new == pytest.approx(means.mean() + kept * (3 - means.mean()), abs=1e-3)


def test_auto_finds_what_differs_in_any_units():
    means, obs = panel(25, 120, 0.4)
    fit = rhmm.fit_subjects(obs, subjects=range(25), guess=zoo.levels([-2, 2]))
    guess = zoo.hmm(rhmm.GaussianEmissions([3e3, 7e3], [1e6, 1e6]), zoo.STICKY, zoo.EVEN)
    scaled = rhmm.fit_subjects([1e3 * own + 5e3 for own in obs], subjects=range(25), guess=guess)

    found, again = ([own.emissions.biases for own in f.models.values()] for f in (fit, scaled))
    assert fit.shrinkage["emissions.biases"] ** -0.5 == pytest.approx(0.4, rel=0.25)
    assert fit.shrinkage["emissions.covariances"] ** -0.5 < 0.15
    assert np.std(found - means) < 0.16
    assert_allclose((np.array(again) - 5e3) / 1e3, found, atol=2e-3)


def test_constraints_references_and_the_floor_hold_for_every_subject():
    emissions = rhmm.GaussianEmissions(
        zoo.MEANS,
        zoo.COVARIANCES[[0, 0]],
        shared="covariances",
        fixed={"biases": np.eye(2, dtype=bool)},
    )
    trans = rhmm.LogitTransitions([[0, -2.0], [0, 2.0]], [[[0], [0.5]], [[0], [-0.5]]])
    guess, controls = zoo.hmm(emissions, trans), list(zoo.noise(4, 100, 1))
    obs = guess.sample(controls=controls, seed=0).obs
    options = {"varying": ("init", "trans", "emissions"), "shrinkage": 0}

    for own in rhmm.fit_subjects(
        obs, controls, subjects=LABELS, guess=guess, **options
    ).models.values():
        assert_array_equal(*own.emissions.covariances)
        assert_array_equal(np.diag(own.emissions.biases), np.diag(zoo.MEANS))
        assert not own.trans.biases[:, 0].any()
        assert own.init.min() >= 0.999e-3 / 400


def test_subjects_may_be_a_column_and_results_pickle_and_repeat_on_any_threads():
    _, obs = panel(4, 80, 0.5)
    guess, threads = zoo.levels([-2, 2]), rhmm.get_num_threads()
    table = pd.DataFrame({"y": np.ravel(obs), "who": np.repeat(LABELS, 80)})
    table["day"] = np.repeat([0, 0, 1, 1], 80)
    try:
        rhmm.set_num_threads(1)
        listed = rhmm.fit_subjects(obs, subjects=LABELS, guess=guess)
    finally:
        rhmm.set_num_threads(threads)
    named = rhmm.fit_subjects(table, subjects="who", groups=["who", "day"], guess=guess)
    copy = pickle.loads(pickle.dumps(named))

    assert list(named.models) == ["ann", "bob"]
    assert named.log_likelihood == pytest.approx(listed.log_likelihood, abs=1e-9)
    assert_array_equal(copy.adapt(obs[0]).trans, named.adapt(obs[0]).trans)
    assert "bob" in str(copy.summary())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"subjects": [0, 1]}, ValueError, "each of the 4 sequences"),
        ({"subjects": [0, 1, None, 1]}, ValueError, r"subjects\[2\]"),
        ({"subjects": np.arange(80)}, ValueError, "within a sequence"),
        ({"varying": "biases"}, ValueError, "emissions.biases"),
        ({"shrinkage": -1}, ValueError, "shrinkage"),
        ({"shrinkage": "much"}, ValueError, "shrinkage"),
        ({"guess": zoo.MODELS["python_hmm"]()}, TypeError, "built-in"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    defaults = {"subjects": LABELS, "guess": zoo.levels([-2, 2])}
    with pytest.raises(error, match=message):
        rhmm.fit_subjects(panel(4, 20, 0)[1], **defaults | options)


def test_auto_does_not_take_sessions_for_subjects():
    """Empirical Bayes alone finds a deviation of 0.4 here."""
    obs = (0.8 * zoo.noise(120, 1, seed=1) + zoo.noise(120, 50))[..., None]
    guess = rhmm.HMM([1.0], [[1.0]], rhmm.GaussianEmissions([0.0], [1.0], fixed="covariances"))
    fit = rhmm.fit_subjects(obs, subjects=np.repeat(range(30), 4), guess=guess)
    assert fit.shrinkage["emissions.biases"] ** -0.5 < 0.1


def test_shrunk_mice_predict_later_sessions_best(data_folder):
    table = pd.read_csv(data_folder / "ibl_choices.csv.gz").query("session < 25")

    def data(rows):
        obs, controls = (
            rows[["choice", "mouse", "session"]],
            rows[["contrast", "prev_choice", "wsls"]],
        )
        return {"obs": obs, "controls": controls, "groups": ["mouse", "session"]}

    early, late = table.query("session < 4"), table.query("session >= 4")
    pooled = rhmm.fit(**data(early), num_states=3, family="bernoulli", restarts=3).model
    shrunk = rhmm.fit_subjects(**data(early), subjects="mouse", guess=pooled)

    totals = np.zeros(3)
    for (mouse, rows), (_, own) in zip(late.groupby("mouse"), early.groupby("mouse"), strict=True):
        separate = rhmm.baum_welch(pooled, **data(own), max_iterations=20).model
        models = shrunk.models[mouse], pooled, separate
        totals += [rhmm.log_likelihood(model, **data(rows)) for model in models]
    assert totals[0] > totals[1:].max()
