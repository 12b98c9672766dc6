"""Sampling, standard errors, live filtering, forecasts, and what every function costs a row."""

from functools import lru_cache, partial

import jax
import numpy as np
from dynamax.hidden_markov_model import hmm_posterior_sample

import rhmm

from .families import CONTROLS, FAMILIES, STATES, family_model
from .harness import Report, arguments, best_time, versus
from .layouts import LAYOUTS, arrange
from .peers import dynamax, statsmodels
from .workloads import WORKLOADS, Workload, em


def dynamax_sampling(workload, posterior, bits):
    """dynamax's seconds to draw a workload's data, or a path given that data."""
    dynamax.use_bits(bits)
    hmm, params, _, obs, inputs = dynamax.translate(workload)

    def draw(params, keyed_obs, inputs):
        key, obs = keyed_obs
        if posterior:
            return hmm_posterior_sample(key, *hmm._inference_args(params, obs, inputs))[1]
        return hmm.sample(params, key, workload.length, inputs if workload.controls else None)

    keys = jax.random.split(jax.random.key(0), workload.sequences)
    return best_time(dynamax.compiled(dynamax.over_sequences(draw), params, (keys, obs), inputs))


def sampling():
    """Drawing data, and drawing paths given data, against dynamax in its faster precision."""

    def measure(w, posterior):
        if posterior:
            ours = partial(rhmm.sample_posterior, w.model, w.obs, w.inputs)
        elif w.controls:
            ours = partial(w.model.sample, controls=w.inputs)
        else:
            ours = partial(w.model.sample, w.length, num_samples=w.sequences)
        theirs = min(dynamax_sampling(w, posterior, bits) for bits in (32, 64))
        return versus(best_time(partial(ours, seed=0)), theirs)

    for name in ("regression", "ar-small", "gauss-diag", "categorical"):
        yield f"sample {name}", partial(measure, WORKLOADS[name], False)
        yield f"sample_posterior {name}", partial(measure, WORKLOADS[name], True)


def standard_errors():
    """Standard errors from the observed information, against statsmodels."""

    def measure(w):
        guess = rhmm.HMM("stationary", w.model.trans, w.model.emissions)
        model = em(guess, w.obs, w.inputs, iterations=200).model
        peer = statsmodels.regression(w)
        params = statsmodels.parameters(peer, model)
        ours = partial(rhmm.standard_errors, model, w.obs, w.inputs)

        def theirs():
            return peer.smooth(params, cov_type="approx").bse

        expected = [theirs()[peer.parameters[state, "exog"]][0] for state in range(w.states)]
        np.testing.assert_allclose(ours()["emissions.biases"].ravel(), expected, rtol=0.01)
        return versus(best_time(ours), best_time(theirs))

    yield "K=2, 250 rows", partial(measure, WORKLOADS["tiny"])
    yield "K=3, 2,000 rows", partial(measure, Workload(3, 1, 1, 2000, controls=1, spread=3))


@lru_cache(maxsize=4)
def family_data(family, rows):
    """A family's model, with `(rows, D)` outputs and `(rows, M)` controls."""
    model = family_model(family)
    controls = np.random.default_rng(0).standard_normal((rows, CONTROLS))
    return model, model.sample(controls=controls, seed=0).obs.reshape(rows, -1), controls


def live():
    """Microseconds for a one-row update, and for a 20-step forecast from 1,000 rows."""

    def measure(family):
        model, obs, controls = family_data(family, 1000)
        rows, update = list(zip(obs, controls, strict=True)), rhmm.OnlineFilter(model).update
        ahead = partial(
            rhmm.forecast, model, obs, controls, steps=20, future_controls=controls[:20]
        )
        calls = {
            "forecast mean": lambda: ahead().mean,
            "forecast quantiles": lambda: ahead().quantiles([0.05, 0.95]),
        }
        stream = best_time(lambda: [update(row, control) for row, control in rows], 0.05)
        forecasts = {name: 1e6 * best_time(call, 0.05) for name, call in calls.items()}
        return {"update": 1e6 * stream / len(rows), **forecasts}

    for family in FAMILIES:
        yield family, partial(measure, family)


def with_states(function):
    def prepare(model, *data, **keywords):
        states = rhmm.viterbi(model, *data, **keywords).states
        return partial(function, model, states, *data, **keywords)

    return prepare


def plain(function, **settings):
    return lambda *args, **keywords: partial(function, *args, **keywords, **settings)


# Each entry turns `(model, obs, controls, **keywords)` into the call to time.
FUNCTIONS = {
    "log_likelihood": plain(rhmm.log_likelihood),
    "forward": plain(rhmm.forward),
    "forward_backward": plain(rhmm.forward_backward),
    "pairwise": plain(rhmm.forward_backward, transitions="pairwise"),
    "viterbi": plain(rhmm.viterbi),
    "sample_posterior": plain(rhmm.sample_posterior, seed=0),
    "baum_welch x1": plain(em, iterations=1),
    "log_probability": with_states(lambda model, *args, **kw: model.log_probability(*args, **kw)),
    "expected_statistics": plain(rhmm.expected_statistics),
    "gradient": plain(rhmm.gradient),
    "one_step_ahead": plain(rhmm.one_step_ahead),
    "impute": plain(rhmm.impute),
    "standard_errors": plain(rhmm.standard_errors),
    "robust errors": plain(rhmm.standard_errors, kind="robust"),
    "parameter_covariance": plain(rhmm.parameter_covariance),
}
ONE_SEQUENCE = {
    "sample": plain(lambda model, _, u: model.sample(controls=u, seed=0)),
    "segments": with_states(lambda _, states, *data: rhmm.segments(states)),
    "log_likelihoods": plain(lambda model, *data: model.emissions.log_likelihoods(*data)),
    "update_many": plain(lambda model, *data: rhmm.OnlineFilter(model).update_many(*data)),
    "forecast": plain(rhmm.forecast, steps=5, future_controls=np.zeros((5, CONTROLS))),
}
SLOW = ("standard_errors", "robust errors", "parameter_covariance", "fit", "select")
BUILT_IN_ONLY = (
    "expected_statistics",
    "gradient",
    "one_step_ahead",
    "impute",
    "standard_errors",
    "robust errors",
    "parameter_covariance",
    "log_likelihoods",
    "forecast",
)


def searches(family):
    """The entries for `fit` and `select`, which take a description in place of a model."""
    described = FAMILIES[family]
    if described is None:
        return {"fit": plain(lambda model, *data: rhmm.fit(*data, guess=model, progress=False))}
    settings = {**described, "progress": False}
    lags = settings.pop("num_lags", 0)
    fit = partial(rhmm.fit, num_states=STATES, num_lags=lags, **settings)
    select = partial(rhmm.select, num_states=[2, STATES], num_lags=[lags], **settings)
    return {
        "fit": lambda _, *data, **keywords: partial(fit, *data, **keywords),
        "select": lambda _, *data, **keywords: partial(select, *data, **keywords),
    }


def serves(name, family):
    is_refused = (name, family) == ("impute", "categorical")
    return not is_refused and (family != "python" or name not in BUILT_IN_ONLY)


def overview():
    """Nanoseconds a row of one sequence of 200,000, for every family."""
    names = "log_likelihood forward_backward viterbi expected_statistics sample one_step_ahead fit"

    def measure(family):
        calls, data = FUNCTIONS | ONE_SEQUENCE | searches(family), family_data(family, 200_000)
        seconds = {
            name: serves(name, family) and best_time(calls[name](*data), 0.02)
            for name in names.split()
        }
        return {name: 1e9 * own / 200_000 or None for name, own in seconds.items()}

    for family in FAMILIES:
        yield family, partial(measure, family)


def row_costs(full, family, name, prepare, layout=None):
    costs = {}
    for rows in (200, 2000, 2_000_000, 20_000_000):
        column = f"{rows:,} rows"
        costs[column] = None
        if full or rows <= (2000 if name in SLOW else 2_000_000):
            model, *data = family_data(family, rows)
            keywords = {}
            if layout:
                (obs, keywords), (controls, _) = (arrange(layout, part, 10) for part in data)
                data = obs, controls
            costs[column] = 1e9 * best_time(prepare(model, *data, **keywords), 0.02) / rows
    return costs


def families(full):
    """Nanoseconds a row of one sequence, by family."""
    for family in FAMILIES:
        for name, prepare in (FUNCTIONS | ONE_SEQUENCE | searches(family)).items():
            if serves(name, family):
                yield f"{family} {name}", partial(row_costs, full, family, name, prepare)


def layouts(full):
    """Nanoseconds a row of ten Gaussian sequences, by layout."""
    for name, prepare in (FUNCTIONS | searches("gaussian")).items():
        for layout in LAYOUTS:
            yield f"{name} {layout}", partial(row_costs, full, "gaussian", name, prepare, layout)


if __name__ == "__main__":
    meaning = "add 20 million rows, and the slow functions at 2 million (long: use a filter)"
    args = arguments(__doc__, {"--full": {"action": "store_true", "help": meaning}})
    with Report(args) as report:
        for section in (sampling, standard_errors, live, overview):
            report.table(section)
        for section in (families, layouts):
            report.table(section, args.full)
