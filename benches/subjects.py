"""Models for each subject: how well they fit and predict, and what they cost."""

import json
from functools import partial

import numpy as np

import rhmm

from .datasets import FOLDER, read
from .harness import best_time, main, timed
from .workloads import Workload, em

fit = partial(rhmm.fit, progress=False)
fit_subjects = partial(rhmm.fit_subjects, progress=False)


def sessions_of_mice():
    """For each mouse, the choices and the controls of each session."""
    table, sessions = read("ibl_choices"), {}
    table["contrast"] /= table["contrast"].std()
    choices, controls = table["choice"].to_numpy(), table[["contrast", "prev_choice", "wsls"]]
    controls = controls.to_numpy(float)
    for (mouse, _), rows in table.groupby(["mouse", "session"]).indices.items():
        sessions.setdefault(mouse, []).append((choices[rows], controls[rows]))
    return sessions


def joined(sessions):
    obs, controls = map(np.concatenate, zip(*sessions, strict=True))
    ends = np.cumsum([len(own) for own, _ in sessions])
    return {"obs": obs, "controls": controls, "seq_ends": ends}


def pooled_mice(sessions, restarts="auto"):
    """The data of all, the mouse of each session, and the pooled model."""
    data = joined([own for each in sessions.values() for own in each])
    labels = [mouse for mouse, each in sessions.items() for _ in each]
    return data, labels, fit(**data, num_states=3, family="bernoulli", restarts=restarts).model


def mice():
    """37 mice, 3 states: what 1,000 held-out choices gain in log-likelihood on the pooled model."""

    def measure(count, shuffled):
        rng, sessions = np.random.default_rng(count), sessions_of_mice()
        for own in sessions.values() if shuffled else ():
            rng.shuffle(own)
        learned = {mouse: own[:count] for mouse, own in sessions.items()}
        data, labels, pooled = pooled_mice(learned)
        seconds, shrunk = timed(partial(fit_subjects, **data, subjects=labels, guess=pooled))
        totals, num_choices, num_aligned = np.zeros(3), 0, 0
        for mouse, own in shrunk.models.items():
            held_out = joined(sessions[mouse][count:])
            separate = fit(**joined(learned[mouse]), guess=pooled, restarts=1).model
            totals += [rhmm.log_likelihood(model, **held_out) for model in (pooled, separate, own)]
            num_choices += np.isfinite(held_out["obs"]).sum()
            aligned = rhmm.align(own, shrunk.population, data["controls"])
            num_aligned += np.array_equal(aligned.trans, own.trans)
        gains = 1e3 * (totals - totals[0]) / num_choices
        return {
            "Separate": gains[1],
            "Shrunk": gains[2],
            "Mice that `align` leaves alone": num_aligned,
            "Fit, s": seconds,
        }

    for count in (3, 5):
        yield f"first {count} sessions", partial(measure, count, False)
    for count in (1, 2, 3, 5, 10):
        yield f"{count} at random", partial(measure, count, True)


def whales():
    """15 pilot whales, 4 states, each with its own transitions and no shrinkage."""

    def measure():
        table = read("pilot_whales")
        published = json.loads((FOLDER / "published_extended.json").read_text())
        family = ["weibull", "gamma", "gamma", "beta", "von_mises", "poisson", *["bernoulli"] * 5]
        model = {"family": family, "init": "stationary", "fixed": ["emissions.4.biases"]}
        guess = fit(table, groups="ID", num_states=4, **model).model
        options = {"subjects": "ID", "varying": "trans", "shrinkage": 0}
        seconds, found = timed(partial(fit_subjects, table, guess=guess, **options))
        return {
            "Log-likelihood": f"{found.log_likelihood:.3f}",
            "Published": f"{published['whales_per_animal']['loglik']:.3f}",
            "Fit, s": seconds,
        }

    yield "from the pooled fit", measure


def iteration():
    """A step over all subjects, against an iteration of EM on their pooled data."""

    def compare(model, labels, data, num_steps=30):
        def steps(count):
            options = {"subjects": labels, "shrinkage": 1.0, "max_iterations": count}
            return fit_subjects(**data, guess=model, **options)

        assert not steps(1 + num_steps).converged
        runs = steps, lambda count: em(model, **data, iterations=count)
        ours, pooled = (
            (best_time(partial(run, 1 + num_steps)) - best_time(partial(run, 1))) / num_steps
            for run in runs
        )
        return {"Subjects, ms": 1e3 * ours, "Pooled, ms": 1e3 * pooled, "Ratio": ours / pooled}

    def of_mice(count):
        sessions = {mouse: own[:count] for mouse, own in sessions_of_mice().items()}
        data, labels, pooled = pooled_mice(sessions, restarts=1)
        return compare(pooled, labels, data)

    def of_poses():
        load = Workload(20, 10, 12, 4000, lags=1)
        return compare(load.model, range(load.sequences), {"obs": load.obs})

    yield "37 mice, all sessions", partial(of_mice, None)
    yield "37 mice, 10 sessions each", partial(of_mice, 10)
    yield "37 mice, 3 sessions each", partial(of_mice, 3)
    yield "12 subjects of 4,000 rows, 20 states, 10 outputs, 1 lag", of_poses


if __name__ == "__main__":
    main(__doc__, mice, whales, iteration)
