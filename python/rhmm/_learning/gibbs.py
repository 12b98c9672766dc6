"""Draws from the posterior of a model's parameters and paths."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import _checks, _core
from .._checks import Array, Seed
from .._data.cluster import is_bag
from .._inference import read_sequences, require_built_in
from .._models.hmm import HMM
from .progress import Mode, Progress


@dataclass(frozen=True)
class StickyHDP:
    """The weak-limit sticky HDP prior on transitions, under which unneeded states fall idle.

    The states' shares are Dirichlet(`gamma` / K). Row j of `trans` is Dirichlet(`alpha` * shares),
    with `kappa` added at j.

    Attributes:
        alpha: How closely every row follows the shares.
        gamma: Larger values favour more states.
        kappa: Staying counts as seen this many more times. Larger values favour longer visits.
    """

    alpha: float
    gamma: float
    kappa: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if _checks.nonnegative(value, name) == 0 and name != "kappa":
                raise ValueError(f"{name} must be above 0, got {value!r}")


@dataclass(eq=False, repr=False)
class GibbsResult:
    """The draws that follow the burn-in.

    Attributes:
        draws: From attribute path to a `(chains, samples, ...)` array, as ArviZ reads them.
        log_likelihoods: `(chains, samples)`, of the observed data under each draw.
        models: Each chain's last model.
        states: Each chain's last path, in the layout of `obs`.
    """

    draws: dict[str, Array]
    log_likelihoods: Array
    models: list[Any]
    states: list[Any]

    def __repr__(self) -> str:
        chains, samples = self.log_likelihoods.shape
        return f"GibbsResult(num_chains={chains}, num_samples={samples}, draws={list(self.draws)})"


def gibbs(
    guess: HMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    known_states: Any = None,
    num_samples: int = 500,
    burn_in: int = 200,
    num_chains: int = 1,
    hdp: StickyHDP | None = None,
    seed: Seed = 0,
    progress: Mode = "auto",
) -> GibbsResult:
    """Sample the parameters and paths of a conjugate model, under its priors and constraints.

    That is a transition matrix, with Gaussian emissions or with Poisson, Bernoulli or categorical
    ones that read no controls. A part with no prior gets a weak one in the data's units.

    Args:
        guess: Where every chain starts.
        num_samples: The sweeps that each chain keeps, after the `burn_in` that it drops.
        hdp: Takes the place of `trans_prior`, and lets the data choose how many states to use.
        seed: An int or a NumPy Generator.
        progress: Whether to show a bar. `"auto"` does for long work in a terminal or a notebook.
    """
    guess = require_built_in(guess, "guess")
    if not isinstance(hdp, StickyHDP | None):
        raise TypeError(f"hdp must be a StickyHDP or None, got {hdp!r}")
    if is_bag(obs):
        raise TypeError("gibbs needs all the rows in one place; pass list(obs), not a bag")
    sizes = (
        _checks.whole_number(num_chains, "num_chains", 1, _checks.MAX_COUNT),
        _checks.whole_number(burn_in, "burn_in", 0, _checks.MAX_COUNT),
        _checks.whole_number(num_samples, "num_samples", 1, _checks.MAX_COUNT),
    )
    sequences = read_sequences(guess, known_states, obs, controls, seq_ends, groups, history)
    compiled, bar = guess._compile(sequences), Progress(progress)
    compiled.warn_of_gaps(compiled.core.log_likelihood(compiled.data).has_gaps)
    try:
        found = _core.gibbs(
            compiled.core,
            compiled.data,
            sizes,
            None if hdp is None else (hdp.alpha, hdp.gamma, hdp.kappa),
            _checks.core_seed(seed),
            bar if bar.is_on else None,
        )
    finally:
        bar.close()
    arrays = found.draws
    draws: dict[str, Array] = {}
    for place, part in guess._parts.walk():
        own = {name: array for (path, name), array in sorted(arrays.items()) if path == place.path}
        draws |= part._draws_by_path(own, place.path)
    names = sequences.obs_names, sequences.shape.control_names
    return GibbsResult(
        {path: array for path, array in draws.items() if array.size},
        found.log_likelihoods,
        [guess._absorb(core)._named(*names) for core in found.models],
        [sequences.layout.restore(path, ["state"]) for path in found.states],
    )
