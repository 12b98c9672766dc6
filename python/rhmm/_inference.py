"""Likelihoods, state probabilities and state paths.

Every function takes `obs` as `(T,)`, `(T, D)`, `(B, T, D)`, a frame, or a list of arrays or frames.
`controls` has the same layout. One array is split by `seq_ends` (cumulative lengths) or by `groups`
(a label for each row, or the name of a column or an index level). Dated rows are taken in time
order. `history` holds the `(L, D)` or `(B, L, D)` rows before each sequence. `known_states` has a
state for each row, or -1; likelihoods are then those of the outputs and the known states together.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from . import _checks
from ._checks import Array, Seed
from ._compiled.posterior import Posterior
from ._data.arguments import prepare
from ._data.cluster import is_bag, map_bag, read_source
from ._data.sequences import Sequences
from ._errors import SkippedRowsWarning, warn
from ._models.abstract import AbstractHMM


@dataclass(eq=False)
class Filtered:
    """The distributions of the states given the rows so far.

    Attributes:
        filtered_probs: `(T, K)`, given the rows up to t.
        predicted_probs: `(T, K)`, given the rows before t.
        sequence_log_likelihoods: `(B,)`.
        num_observations: The number of steps that are scored.
        sequence_labels: `(B,)`, if there were groups.
    """

    filtered_probs: Any
    predicted_probs: Any
    sequence_log_likelihoods: Array
    num_observations: int
    sequence_labels: Array | None = None


class _Paths(NamedTuple):
    states: Any
    log_probabilities: Array


class BestPaths(_Paths):
    """The named tuple `(states, log_probabilities)`: `(T,)`, and `log p(states, obs)` as `(B,)`.

    Attributes:
        sequence_labels: `(B,)`, if there were groups.
    """

    sequence_labels: Array | None = None


def require_model(model: Any, argument: str = "model") -> AbstractHMM:
    if not isinstance(model, AbstractHMM):
        hint = "; pass its .model" if hasattr(model, "model") else ""
        raise TypeError(
            f"{argument} must be an HMM or another AbstractHMM, got {type(model).__name__}{hint}"
        )
    return model


def require_built_in(model: Any, argument: str = "model") -> Any:
    if not require_model(model, argument)._parts.is_native:
        raise TypeError(
            f"{argument} must be built from built-in parts: "
            f"the Python hooks of this {type(model).__name__} do not show their parameters"
        )
    return model


def read_sequences(model: AbstractHMM, known_states: Any, obs: Any, *data: Any) -> Sequences:
    if known_states is None:
        return prepare(require_model(model), obs, *data)
    if is_bag(obs):
        raise ValueError("known_states must be None with a bag")
    sequences = prepare(require_model(model), obs, *data)
    return sequences.with_states(known_states, "known_states", -1, model._count_states(sequences))


def _run(algorithm: Any, model: AbstractHMM, known_states: Any, obs: Any, *data: Any) -> Any:
    if is_bag(obs) and known_states is None:
        return map_bag(algorithm, require_model(model), obs, *data)
    return algorithm(model, read_sequences(model, known_states, obs, *data))


def score(sequences: Sequences, model: AbstractHMM) -> tuple[float, int, str | None]:
    """The log-likelihood, the number of observations, and any warning of skipped rows."""
    compiled = model._compile(sequences)
    found = compiled.core.log_likelihood(compiled.data)
    skipped = compiled.skipped_rows() if found.has_gaps else None
    return found.log_likelihood, found.num_observations, skipped


def log_likelihood(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    known_states: Any = None,
) -> float:
    """`log p(obs)`, summed over the sequences. It is `-inf` for impossible data."""
    if known_states is None:
        source = read_source(require_model(model), obs, controls, seq_ends, groups, history)
    else:
        source = read_sequences(model, known_states, obs, controls, seq_ends, groups, history)
    total = 0.0
    for own, _, skipped in source.map(score, model):
        total += own
        if skipped:
            warn(skipped, SkippedRowsWarning)
    return total


def _forward(model: AbstractHMM, sequences: Sequences) -> Filtered:
    compiled, layout = model._compile(sequences), sequences.layout
    found = compiled.core.filter(compiled.data, filtered=True, predicted=True)
    compiled.warn_of_gaps(found.has_gaps)
    filtered, predicted = layout.restore(found.filtered), layout.restore(found.predicted)
    return Filtered(filtered, predicted, found.scores, found.num_observations, layout.labels)


def forward(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    known_states: Any = None,
) -> Filtered:
    """Filter: no row's result depends on later rows. A bag gives a bag of results."""
    result: Filtered = _run(_forward, model, known_states, obs, controls, seq_ends, groups, history)
    return result


def _forward_backward(
    model: AbstractHMM, sequences: Sequences, transitions: str | None = None
) -> Posterior:
    compiled, layout = model._compile(sequences), sequences.layout
    core, collect = compiled.core, "counts" if transitions else "starts"
    found = core.smooth(compiled.data, collect, pairs=transitions == "pairwise")
    compiled.warn_of_gaps(found.has_gaps)
    return Posterior(
        layout.restore(found.smoothed),
        found.scores,
        core.initial_counts(found.statistics),
        layout.row_ends.copy(),
        model._parts.trans._counts(core, found.statistics) if transitions else None,
        layout.restore(found.pairs) if transitions == "pairwise" else None,
        layout.labels,
    )


def forward_backward(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    known_states: Any = None,
    transitions: Literal["counts", "pairwise"] | None = None,
) -> Posterior:
    """Smooth: the distribution of each step's state given all rows. A bag gives a bag of results.

    Args:
        transitions: `"counts"` adds `transition_counts`; `"pairwise"` adds `pairwise_probs` too.
    """
    smooth: Any = _forward_backward
    if transitions is not None:
        _checks.one_of(transitions, "transitions", [None, "counts", "pairwise"])
        smooth = partial(_forward_backward, transitions=transitions)
    result: Posterior = _run(smooth, model, known_states, obs, controls, seq_ends, groups, history)
    return result


def _viterbi(model: AbstractHMM, sequences: Sequences) -> BestPaths:
    compiled, layout = model._compile(sequences), sequences.layout
    found = compiled.core.paths(compiled.data, None, 1)
    compiled.warn_of_gaps(found.has_gaps)
    paths = BestPaths(layout.restore(found.states[0], ["state"]), found.scores)
    if layout.labels is not None:
        paths.sequence_labels = layout.labels
    return paths


def viterbi(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    known_states: Any = None,
) -> BestPaths:
    """The most probable state path. Ties go to the lowest state. A bag gives a bag of results."""
    result: BestPaths = _run(
        _viterbi, model, known_states, obs, controls, seq_ends, groups, history
    )
    return result


def sample_posterior(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    known_states: Any = None,
    num_samples: int = 1,
    seed: Seed = None,
) -> Any:
    """State paths drawn given the data.

    Args:
        num_samples: Above 1, results are arrays with a first axis of that size. A list of
            sequences then gives a list of `(num_samples, T)` arrays.
        seed: An int or a NumPy Generator.
    """
    count = _checks.whole_number(num_samples, "num_samples", 1, _checks.MAX_COUNT)
    sequences = read_sequences(model, known_states, obs, controls, seq_ends, groups, history)
    compiled, layout = model._compile(sequences), sequences.layout
    found = compiled.core.paths(compiled.data, _checks.core_seed(seed), count)
    compiled.warn_of_gaps(found.has_gaps)
    if count == 1:
        return layout.restore(found.states[0], ["state"])
    return layout.restore_samples(found.states)
