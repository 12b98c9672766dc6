"""Whether intervals cover and tests hold their size, in simulations."""

from functools import partial

import numpy as np

import rhmm

from .harness import main, timed

TRANS = [[0.95, 0.05], [0.1, 0.9]]
LEVELS, SLOPES = np.array([-3.0, 3.0]), np.array([0.5, -0.5])
TRUTH = rhmm.HMM("stationary", TRANS, rhmm.GaussianEmissions(LEVELS, [1, 1], SLOPES[:, None]))


def coverage():
    """The share of 95% intervals for two states' levels and slopes that cover, in 500 fits."""

    def measure(count, length, noise, runs=500):
        kinds = ("observed", "robust", "cluster")[: 2 + (count > 1)]
        rng, hits = np.random.default_rng(0), np.zeros((len(kinds), 2))
        for _ in range(runs):
            controls = rng.standard_normal((count, length, 1))
            states = TRUTH.sample(controls=controls, seed=rng).states
            obs = LEVELS[states] + SLOPES[states] * controls[..., 0] + noise(rng, controls[..., 0])
            model = rhmm.baum_welch(TRUTH, obs[..., None], controls, progress=False).model
            for own, kind in zip(hits, kinds, strict=True):
                errors = rhmm.standard_errors(model, obs[..., None], controls, kind=kind)
                for at, (name, true) in enumerate(
                    {"biases": LEVELS, "control_weights": SLOPES}.items()
                ):
                    misses = getattr(model.emissions, name).ravel() - true
                    own[at] += np.mean(abs(misses) < 1.96 * errors[f"emissions.{name}"].ravel())
        shares = [f"{a:.3f}, {b:.3f}" for a, b in hits / runs]
        return dict(zip(("Observed", "Robust", "Cluster"), [*shares, None], strict=False))

    def normal(rng, control):
        return rng.standard_normal(control.shape)

    def uneven(rng, control):
        return 0.4 * rng.standard_t(8, control.shape) * (0.3 + abs(control))

    def correlated(rng, control):
        level, slope = 0.4 * rng.standard_normal((2, len(control), 1))
        return level + slope * control + 0.5 * normal(rng, control)

    yield "the model is right", partial(measure, 1, 1000, normal)
    yield "Student's t noise that grows with the control", partial(measure, 1, 1000, uneven)
    yield "100 sequences of 30 rows, with their own errors", partial(measure, 100, 30, correlated)


def one_against_two(obs, **options):
    return [rhmm.fit(obs, num_states=size, progress=False, **options) for size in (1, 2)]


def size():
    """How often `bootstrap_test` rejects one true state for two, on 100 rows, with 19 samples."""

    def measure(runs=200):
        rng, p_values = np.random.default_rng(0), []
        for _ in range(runs):
            fits = one_against_two(rng.standard_normal(100), shared=["covariances"], restarts=2)
            p_values.append(rhmm.bootstrap_test(*fits, 19, rng).p_value)
        return {f"At {level}": np.mean(np.array(p_values) <= level) for level in (0.05, 0.1, 0.5)}

    yield "200 data sets", measure


def threads():
    """The seconds of `bootstrap_test` for one state against two, with a lag."""

    def measure(length, num_samples):
        fits = one_against_two(np.random.default_rng(0).standard_normal(length), num_lags=1)
        most, seconds = rhmm.get_num_threads(), {}
        for count in (1, most):
            rhmm.set_num_threads(count)
            seconds[f"Threads: {count}"] = timed(partial(rhmm.bootstrap_test, *fits, num_samples))[
                0
            ]
        return seconds

    yield "200 rows, 99 samples", partial(measure, 200, 99)


if __name__ == "__main__":
    main(__doc__, coverage, size, threads)
