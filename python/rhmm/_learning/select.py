"""Choosing the numbers of states and lags."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _checks
from .._data.cluster import Cluster
from .._data.sequences import Sequences
from .._data.survey import MAX_WIDTH
from .._errors import warn
from .._inference import score
from .em import with_known_states
from .fit import fit_settings
from .reading import read_fit_data, refuse_empty_columns
from .result import FitResult
from .search import Choices, search_and_fit
from .template import MAX_STATES, Description

if TYPE_CHECKING:
    from .._analysis.report import Report


@dataclass(frozen=True, repr=False)
class Selection:
    """A table of candidates. Print it, show it in a notebook, or pass `rows` to a DataFrame.

    Attributes:
        rows: For each candidate, a dict of `num_states`, `num_lags`, `log_likelihood`,
            `num_observations`, `num_parameters`, `aic`, `bic` and, if it was asked for, `heldout`.
        fits: The `FitResult` of each.
        best: The one that the criterion picks.
        criterion: Its name.
    """

    rows: list[dict[str, Any]]
    fits: list[FitResult]
    best: FitResult
    criterion: str

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def _report(self) -> Report:
        from .._analysis.report import Report, Section, number  # keeps `import rhmm` quick

        cells = [
            ["best" if fit is self.best else "", *(number(value, 2) for value in row.values())]
            for row, fit in zip(self.rows, self.fits, strict=True)
        ]
        return Report(
            f"Model selection by {self.criterion}", [Section("", ["", *self.rows[0]], cells)], []
        )

    def __repr__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def _training_rows(sequences: Sequences | Cluster, validation: float, num_lags: int) -> Sequences:
    if isinstance(sequences, Cluster):
        raise ValueError('criterion="heldout" needs data in memory, not a bag')
    starts, ends = sequences.layout.starts, sequences.layout.ends
    count = len(ends) if len(ends) > 1 else int(ends[0])
    kept = count - max(round(_checks.nonnegative(validation, "validation") * count), 1)
    if not 0 < validation < 1 or kept < 1:
        raise ValueError(
            f"validation must be a share between 0 and 1 that leaves data to fit, got {validation}"
        )
    kept_ends = ends[:kept] if len(ends) > 1 else np.array([kept])
    return sequences.select(starts[:kept], kept_ends, num_lags)


def _counts(given: Any, name: str, least: int, most: int) -> list[int]:
    """Checked one by one, so that a huge range is refused at once."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [_checks.whole_number(count, name, least, most) for count in items]


def _candidate(widest: Description, num_states: int, num_lags: int) -> Description:
    """One with no lags has no lag weights to constrain, and one state has no durations."""
    candidate = widest._replace(num_states=num_states, num_lags=num_lags)
    if num_states == 1 and widest.num_states > 1:
        candidate = candidate.without_durations()
    if num_lags or not widest.num_lags:
        return candidate
    return candidate.unconstrained(lambda name: name.rpartition(".")[2] == "lag_weights")


def select(
    obs: Any,
    controls: Any = None,
    *,
    num_states: Any,
    num_lags: Any = (0,),
    criterion: Literal["bic", "aic", "heldout"] = "bic",
    validation: float = 0.2,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
    known_states: Any = None,
    restarts: Any = "auto",
    seed: _checks.Seed = 0,
    order_by: Literal["mean", "variance"] = "mean",
    **options: Any,
) -> Selection:
    """Fit every pair of a number of states and a number of lags, and compare them.

    All candidates are fitted and scored on the same cells: those after the most lags asked for.
    The search for each grows its first start from the fit before it.

    Args:
        num_states: The numbers of states to try.
        num_lags: The numbers of lags to try. `history` must have the largest.
        criterion: `"bic"`, `"aic"`, or `"heldout"` for the log-likelihood of data that no fit sees.
        validation: The share held out: the last sequences, or the last rows of a single one.
        **options: The other keywords of `fit`, except `guess`.
    """
    _checks.one_of(criterion, "criterion", ["bic", "aic", "heldout"])
    sizes = _counts(num_states, "num_states", 1, MAX_STATES)
    lags = _counts(num_lags, "num_lags", 0, MAX_WIDTH)
    if not sizes or not lags:
        raise ValueError("num_states and num_lags must each hold at least one number")
    widest = Description(
        num_states=max(sizes),
        num_lags=max(lags),
        **{name: options.pop(name) for name in Description._fields if name in options},
    )
    source = read_fit_data(widest, obs, controls, seq_ends, groups, history)
    source.require_lags(max(lags), widest.lag_form == "mean")
    if known_states is not None:
        source = with_known_states(source, known_states, min(sizes))
    training = _training_rows(source, validation, max(lags)) if criterion == "heldout" else source
    if training is not source:
        refuse_empty_columns(widest, training)

    rows: list[dict[str, Any]] = []
    fits: list[FitResult] = []
    caught = []
    for size, count in ((size, count) for count in lags for size in sizes):
        with warnings.catch_warnings(record=True) as own:
            warnings.simplefilter("always")
            description = _candidate(widest, size, count)
            fit = search_and_fit(
                description,
                training,
                fit_settings(**options),
                Choices(restarts, seed, order_by),
                source,
                neighbour=fits[-1].model if rows and rows[-1]["num_lags"] == count else None,
            )
        names = ("log_likelihood", "num_observations", "num_parameters", "aic", "bic")
        row = {
            "num_states": size,
            "num_lags": count,
            **{name: getattr(fit, name) for name in names},
        }
        if criterion == "heldout":
            total, num_observations, _ = source.map(score, fit.model)[0]
            if num_observations == fit.num_observations:
                raise ValueError(
                    f"validation = {validation} holds out no row that can be scored; raise it"
                )
            row["heldout"] = total - fit.log_likelihood
        rows.append(row)
        fits.append(fit)
        caught.append(own)
    losses = [-row["heldout"] if criterion == "heldout" else row[criterion] for row in rows]
    best = int(np.argmin(losses))
    # A candidate with too many states is expected to be odd; only the winner's troubles matter.
    for warning in caught[best]:
        warn(str(warning.message), warning.category)
    return Selection(rows, fits, fits[best], criterion)
