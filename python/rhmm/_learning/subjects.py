"""A model for each subject, shrunk towards that of the population."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .. import _checks, _core
from .._analysis.report import Report, Section, column
from .._checks import Array
from .._compiled.model import ModelParts
from .._data.arguments import prepare
from .._data.boundaries import group_names, group_rows, split_off_groups
from .._data.frames import as_frame
from .._data.sequences import Sequences
from .._errors import ConvergenceWarning, warn
from .._inference import require_built_in
from .._models.hmm import HMM
from .._parts.part import column_list
from .._parts.probabilities import Probabilities
from .diagnostics import require_scored_rows
from .em import iterate
from .fit import fit_settings
from .progress import Mode, Progress

# The occupancies of more states would not fit beside each subject.
MOST_STATES_SHOWN = 8


def _tolerance(sequences: Sequences) -> float:
    return max(1e-6, 1e-9 * sequences.num_rows)


def _warn_unless_converged(fit: _core.SubjectsFit) -> None:
    if not fit.converged:
        message = f"the subjects' fit stopped at max_iterations = {fit.num_iterations}"
        warn(f"{message}, short of a maximum", ConvergenceWarning)


@dataclass(frozen=True)
class _Subject:
    num_sequences: int
    num_observations: int
    log_likelihood: float
    occupancy: Array


@dataclass(frozen=True, eq=False)
class SubjectsResult:
    """The models of a population and of its subjects. A state's number means the same in all.

    Attributes:
        population: The model at the centre of the prior. Its noise and its linear regressions are
            the subjects' mean. Its other varying parameters, and with no shrinkage all of them, are
            those of the pooled fit.
        models: Each subject's model, by label, in order of first appearance.
        log_likelihood: That of each subject's data under its own model, summed.
        shrinkage: The prior's precision for each varying parameter, by attribute path.
        converged: Whether the fit reached a maximum.
        num_iterations: The number of steps, each a pass over all subjects.
    """

    population: Any
    models: dict[Hashable, Any] = field(repr=False)
    log_likelihood: float
    shrinkage: dict[str, float]
    converged: bool
    num_iterations: int

    _pooled: HMM = field(repr=False)
    _core: _core.Population = field(repr=False)
    _subjects: list[_Subject] = field(repr=False)

    def adapt(
        self,
        obs: Any,
        controls: Any = None,
        *,
        seq_ends: Any = None,
        groups: Any = None,
        history: Any = None,
    ) -> Any:
        """The model for a new subject, from its data and the prior around the population."""
        sequences = prepare(self._pooled, obs, controls, seq_ends, groups, history)
        compiled = self._pooled._compile(sequences)
        compiled.warn_of_gaps(True)
        fit = self._core.adapt(compiled.core, compiled.data, _tolerance(sequences), 1000)
        _warn_unless_converged(fit)
        return self._pooled._absorb(fit.models[0])

    def summary(self) -> Report:
        """How far the subjects differ, and each one's likelihood and time in each state."""
        subjects, size = self._subjects, self.population.num_states
        facts = {
            "Subjects": len(subjects),
            "Sequences": sum(own.num_sequences for own in subjects),
            "Observations": sum(own.num_observations for own in subjects),
            "Log-likelihood": f"{self.log_likelihood:.4f}",
            "Converged": "yes" if self.converged else "no",
        }
        precisions = np.array(list(self.shrinkage.values()))
        with np.errstate(divide="ignore"):
            spreads = zip(
                self.shrinkage, column(precisions, 2), column(precisions**-0.5, 3), strict=True
            )
        columns = {
            "": [str(label) for label in self.models],
            "sequences": [str(own.num_sequences) for own in subjects],
            "observations": [str(own.num_observations) for own in subjects],
            "log-likelihood": column([own.log_likelihood for own in subjects], 2),
        }
        for state in range(size if size <= MOST_STATES_SHOWN else 0):
            columns[f"state {state}"] = column([own.occupancy[state] for own in subjects], 3)
        sections = [
            Section("", [], [[name, str(fact)] for name, fact in facts.items()]),
            Section("Between subjects", ["", "precision", "deviation"], [*map(list, spreads)]),
            Section("Subjects", list(columns), [*map(list, zip(*columns.values(), strict=True))]),
        ]
        note = (
            "A deviation is in logs for probabilities and variances, and for coefficients in what "
            "they add to the predictor, over the noise's standard deviation if there is one."
        )
        return Report(f"{len(subjects)} subjects with {size} states", sections, [note])


def _paths(parts: ModelParts) -> list[str]:
    """The attribute path of each parameter, in the core's order."""
    return [
        part._path_of(place.path, own.declaration.name)
        for place, part in parts.walk()
        for own in part._part.parameters
    ]


def _read_varying(varying: Any, paths: list[str]) -> list[bool]:
    def is_under(path: str, name: Any) -> bool:
        return path == name or path.startswith(f"{name}.")

    names = column_list(varying)
    for name in names:
        if name != "init" and not any(is_under(path, name) for path in paths):
            raise ValueError(
                f"varying names {name!r}, but the model's parameters are {', '.join(paths)}"
            )
    return [any(is_under(path, name) for name in names) for path in paths]


def _label_of_each_sequence(subjects: Any, sequences: Sequences) -> Any:
    layout, count = sequences.layout, sequences.num_sequences
    if not hasattr(subjects, "__len__") or isinstance(subjects, (dict, set)):
        raise TypeError(f"subjects must list a label for each sequence, got {subjects!r}")
    if len(subjects) == count and not (count == layout.row_ends[-1] and layout.order is not None):
        return subjects
    if len(subjects) != layout.row_ends[-1]:
        raise ValueError(
            f"subjects must have a label for each of the {count} sequences, "
            f"or for each of the {layout.row_ends[-1]} rows; got {len(subjects)}"
        )
    labels, codes = _factorize(subjects)
    codes = codes if layout.order is None else codes[layout.order]
    firsts = codes[layout.starts]
    if (differs := codes != np.repeat(firsts, layout.ends - layout.starts)).any():
        raise ValueError(
            f"subjects must not change within a sequence, but does at "
            f"{layout.name_row(int(differs.argmax()))}; pass groups to split the rows"
        )
    return [labels[code] for code in firsts]


def _factorize(subjects: Any) -> tuple[list[Any], Array]:
    """The distinct labels by first appearance, and the position of each entry among them."""
    ends, labels, order = group_rows(subjects, len(subjects), "subjects")
    codes = np.empty(len(subjects), np.intp)
    in_order = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    codes[slice(None) if order is None else order] = in_order
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist(), codes


def _split_off_subjects(obs: Any, controls: Any, subjects: str, seq_ends: Any, groups: Any) -> Any:
    """The data arguments without the column that `subjects` names, and its labels."""
    rest = split_off_groups(obs, controls, subjects, "subjects")
    if subjects in group_names(groups, as_frame(obs)):
        return obs, controls, rest[2], groups
    is_split = seq_ends is not None or groups is not None or _is_panel(obs)
    return *rest, groups if is_split else rest[2]


def _is_panel(obs: Any) -> bool:
    return getattr(getattr(obs, "index", None), "nlevels", 1) > 1


def _starts_anywhere(model: HMM) -> bool:
    """Whether the middle of a sequence may pass for its start."""
    init = model._parts.init
    return not isinstance(init, Probabilities) or bool(np.all(init._public() > 0))


def _halves(bounds: Array, may_cut: bool) -> tuple[Array, ...]:
    """The earlier and the later sequences, or rows of a lone one. `bounds` has starts and ends."""
    if bounds.shape[1] > 1:
        return tuple(np.array_split(bounds, 2, axis=1))
    start, end = bounds[:, 0]
    if not may_cut or (middle := (start + end) // 2) == start:
        return ()
    return np.array([[start], [middle]]), np.array([[middle], [end]])


def _describe(model: _core.Model, data: _core.Data, sequences: Sequences) -> _Subject:
    statistics = model.expect(data)
    occupancy = np.array(
        [own.occupancy for own in model.health(statistics.with_scales(data.scales()))]
    )
    facts = statistics.num_observations, statistics.log_likelihood, occupancy / occupancy.sum()
    return _Subject(sequences.num_sequences, *facts)


def fit_subjects(
    obs: Any,
    controls: Any = None,
    *,
    subjects: Any,
    guess: HMM,
    varying: Any = ("trans", "emissions"),
    shrinkage: float | Literal["auto"] = "auto",
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    max_iterations: int = 2000,
    progress: Mode = "auto",
) -> SubjectsResult:
    """Give each subject its own model, under a normal prior around the population's.

    It runs EM from `guess` on all the data pooled, and lets the subjects part from there. It does
    not search for the states, so the best guess is the model that `fit` finds.

    Args:
        subjects: A label for each sequence, or for each row; or the name of a column or an index
            level of `obs`. If nothing else splits the rows, that name makes a sequence of each.
        guess: A built-in model. Its constraints hold for every subject, and its priors count once.
        varying: The attribute paths that differ between subjects, whole or in part, such as
            `"trans"` or `"emissions.biases"`. The rest is common to all.
        shrinkage: `"auto"` estimates how far subjects differ in each parameter, by empirical Bayes,
            or by cross-validation where that predicts clearly better. A number is the
            prior's precision for all, and 0 gives plain maximum likelihood. It applies to the logs
            of probabilities and positive values, and to what coefficients add to a predictor, in
            standard deviations of the noise. So it does not depend on the data's units.
        max_iterations: The most steps after the pooled fit.
        progress: As for `baum_welch`.
    """
    paths = _paths(require_built_in(guess, "guess")._parts)
    flags, bar = _read_varying(varying, paths), Progress(progress)
    if isinstance(shrinkage, str):
        _checks.one_of(shrinkage, "shrinkage, unless a number,", ["auto"])
    precision = None if isinstance(shrinkage, str) else _checks.nonnegative(shrinkage, "shrinkage")
    max_iterations = _checks.whole_number(max_iterations, "max_iterations", 1, _checks.MAX_COUNT)
    if isinstance(subjects, str):
        obs, controls, subjects, groups = _split_off_subjects(
            obs, controls, subjects, seq_ends, groups
        )
    whole = prepare(guess, obs, controls, seq_ends, groups, history)
    labels, codes = _factorize(_label_of_each_sequence(subjects, whole))

    settings = fit_settings(_tolerance(whole), progress=progress)
    outcome = iterate(guess, whole, settings)
    require_scored_rows(outcome.statistics.num_observations)
    pooled, starts, ends = outcome.model, whole.layout.starts, whole.layout.ends
    compiled = pooled._compile(whole)
    compiled.warn_of_gaps(outcome.statistics.has_gaps)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    stretches = [np.array([starts[at], ends[at]]) for at in members]

    def compile_rows(bounds: Array) -> Any:
        return pooled._compile(whole.select(bounds[0], bounds[1], guess.num_lags))

    own, may_cut = list(map(compile_rows, stretches)), _starts_anywhere(pooled)
    cuts = (_halves(bounds, may_cut) for bounds in stretches if precision is None)
    halves = [list(map(compile_rows, pair)) for pair in cuts if pair]
    try:
        fit = _core.fit_subjects(
            compiled.core,
            compiled.data,
            [each.data for each in own],
            ([own[0].data for own in halves], [own[1].data for own in halves]),
            flags,
            precision,
            _tolerance(whole),
            max_iterations,
            bar if bar.is_on else None,
        )
    finally:
        bar.close()
    _warn_unless_converged(fit)

    found = [_describe(a, b.data, b.sequences) for a, b in zip(fit.models, own, strict=True)]
    precisions = fit.population.precisions
    return SubjectsResult(
        pooled._absorb(fit.population_model),
        dict(zip(labels, map(pooled._absorb, fit.models), strict=True)),
        sum(each.log_likelihood for each in found),
        {paths[at]: precisions[at] for at in fit.free_to_vary},
        fit.converged,
        fit.num_iterations,
        pooled,
        fit.population,
        found,
    )
