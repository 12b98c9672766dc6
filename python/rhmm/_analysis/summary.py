"""The table of a fit: estimates with their errors, the chain, and the criteria."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._adapters.chain import HookedInitial
from .._data.sequences import Sequences
from .._parts.part import Part
from .._parts.probabilities import Probabilities, StationaryStart
from .chain import expected_durations
from .estimates import Estimate, built_in_parts, estimates
from .report import Report, Section, column, number, one_format
from .uncertainty import Kind, NoErrorsError, read_kind, require_quick_errors, uncertainty_of_fit

# Beyond this a summary leaves out the estimates.
MAX_SHOWN = 3000
# With fewer sequences, clustered errors are known to run small.
FEW_CLUSTERS = 30
HEADER = ["", "estimate", "std err", "z", "P>|z|", "[0.025", "0.975]"]
FRAME_COLUMNS = ["part", "state", "output", "term", "estimate", "std_err"]
FRAME_COLUMNS += ["z", "p_value", "low", "high"]
NORMAL_975 = 1.959963984540054
SOURCES = {
    "observed": "from the observed information",
    "robust": "robust: from the sandwich over the scores of the rows",
    "cluster": "clustered: from the sandwich over the scores of the sequences",
}


def _wald(estimate: Estimate) -> tuple[float, float, float, float]:
    """z, its p-value, and the ends of the 95% interval."""
    value, error = estimate.value, estimate.error or math.nan
    z, margin = value / error, NORMAL_975 * error
    return z, math.erfc(abs(z) / math.sqrt(2)), value - margin, value + margin


class Summary(Report):
    """Print it, leave it as the last value of a notebook cell, or read it with `to_frame`."""

    def __init__(
        self, title: str, sections: list[Section], notes: list[str], rows: list[Estimate] | Any
    ) -> None:
        """`rows` is the model itself if its parameters are too many to list unasked."""
        super().__init__(title, sections, notes)
        self._rows = rows

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each reported parameter.

        Its columns are `part`, `state`, `output`, `term`, `estimate`, `std_err`, `z`, `p_value`,
        `low` and `high`. `output` is an output, a symbol or a destination. A shared parameter has
        one row, with no state. `z` tests against zero, which says little of a variance or a
        probability, and `low` and `high` are 1.96 errors to either side.
        """
        import pandas as pd

        listed = self._rows if isinstance(self._rows, list) else estimates(self._rows, None)
        rows = [
            (own.part, own.state, own.output, own.term, own.value, own.error, *_wald(own))
            for own in listed
        ]
        frame = pd.DataFrame(rows, columns=FRAME_COLUMNS)
        return frame.astype({"state": "Int64", "std_err": float})


def _row(estimate: Estimate, write: Callable[[float], str]) -> list[str]:
    error = estimate.error
    cells = [
        estimate.prefix + estimate.term,
        write(estimate.value),
        "" if error is None else write(error) if error else "fixed",
    ]
    if not estimate.is_coefficient or error is None or not error > 0:
        return [*cells, "", "", "", ""]
    z, p_value, low, high = _wald(estimate)
    return [*cells, f"{z:.2f}", f"{p_value:.3f}", write(low), write(high)]


def _errors(result: Any, kind: Kind, notes: list[str]) -> dict[str, _core.Part] | None:
    try:
        require_quick_errors(result)
        found = uncertainty_of_fit(result, kind)
    except NoErrorsError as reason:
        notes.append(f"No standard errors: {reason}.")
        return None
    has_prior = result.model.log_prior() != 0
    notes.append(f"Standard errors are {SOURCES[kind]}{', with the prior' * has_prior}.")
    if kind == "cluster" and result._source.num_sequences < FEW_CLUSTERS:
        notes.append("With so few sequences, they tend to be too small.")
    if found.has_boundary:
        notes.append(
            "nan: the estimate is on a boundary, such as a probability of 0 or 1 or the "
            "variance floor, where the usual errors do not apply."
        )
    if found.has_unidentified:
        notes.append(
            "nan: the parameter is not identified: "
            "the likelihood is flat in it, or not at a maximum."
        )
    return found.errors()


def _name_states(states: tuple[int, ...], num_states: int) -> str:
    if len(states) == 1:
        return f"state {states[0]}"
    return "all states" if len(states) == num_states else f"states {', '.join(map(str, states))}"


def _is_chain_probability(own: Estimate) -> bool:
    return own.is_probability and own.part in ("init", "trans")


def _title(own: Estimate, num_states: int) -> str:
    states = _name_states(own.states, num_states)
    if own.part == "trans.durations":
        return f"Durations of {states}"
    if _is_chain_probability(own) and own.term == "jump":
        return "Jump probabilities"
    if _is_chain_probability(own):
        return "Initial probabilities" if own.part == "init" else "Transition probabilities"
    if own.part == "init":
        return "Log odds of the first state"
    if own.part == "trans":
        return f"Log odds of transitions from {states}"
    title = states.capitalize() if len(own.states) == 1 else f"Shared by {states}"
    return title if own.equation is None else f"{title}, equation for {own.equation}"


def _sections(listed: list[Estimate], num_states: int) -> list[Section]:
    """They share one format, so that their columns can be compared."""
    resolved = [own.error or own.value for own in listed if not own.is_probability]
    write = one_format([own.value for own in listed], resolved)
    blocks: dict[str, list[Estimate]] = {}
    for own in sorted(listed, key=lambda own: (len(own.states), own.states)):
        blocks.setdefault(_title(own, num_states), []).append(own)
    sections = []
    for title, block in blocks.items():
        header = HEADER if any(own.is_coefficient for own in block) else HEADER[:3]
        rows = [_row(own, write)[: len(header)] for own in block]
        if _is_chain_probability(block[0]):
            origins = ("" if own.state is None else f"state {own.state} to " for own in block)
            names = (f"{a}state {b.output}" for a, b in zip(origins, block, strict=True))
            rows = [[a, *b[1:]] for a, b in zip(names, rows, strict=True)]
        references = ", ".join(dict.fromkeys(own.reference for own in block if own.reference))
        sections.append(
            Section(title + f" (reference: {references})" * bool(references), header, rows)
        )
    return sections


def _start(init: Part) -> str:
    if isinstance(init, HookedInitial):
        return "from a hook"
    if not isinstance(init, Probabilities):
        return "stationary" if isinstance(init, StationaryStart) else "from the controls"
    if init.fixed and not init._part.num_free:
        return "fixed"
    return "free" if init.prior is None else "estimated, with a prior"


def _dates(source: Any) -> str | None:
    """The first and the last time of any sequence."""
    times = isinstance(source, Sequences) and source.layout.times
    if not times:
        return None
    try:
        ends = min(own.min() for own in times.values()), max(own.max() for own in times.values())
    except (TypeError, ValueError):  # the sequences keep time in ways that do not compare
        return None
    return " to ".join(str(end).removesuffix(" 00:00:00") for end in ends)


def _facts(result: Any) -> Section:
    model = result.model
    facts = {
        "Outputs": ", ".join(map(str, model.obs_columns or ())) or None,
        "Emissions": model._parts.emissions._title,
        "Sample": _dates(result._source),
        "Sequences": getattr(result._source, "num_sequences", None),
        "Observations": result.num_observations,
        "Free parameters": number(result.num_parameters),
        "Initial distribution": _start(model._parts.init),
        "Log-likelihood": f"{result.log_likelihood:.4f}",
        "AIC": result.num_parameters and f"{result.aic:.4f}",
        "BIC": result.num_parameters and f"{result.bic:.4f}",
        "Converged": "yes" if result.converged else "no",
    }
    return Section("", [], [[name, str(fact)] for name, fact in facts.items() if fact is not None])


def _time_in_states(result: Any) -> Section:
    occupancy = np.array(result._occupancy)
    columns = {"occupancy": column(occupancy / occupancy.sum(), 4)}
    columns["expected rows"] = column(occupancy, 2)
    if result.model._parts.trans._matrix() is not None:
        columns["expected duration"] = column(expected_durations(result.model), 2)
    rows = [[f"state {k}", *row] for k, row in enumerate(zip(*columns.values(), strict=True))]
    return Section("Time in each state", ["", *columns], rows)


def summarize(result: Any, kind: Kind) -> Summary:
    model, size, kind = result.model, len(result._occupancy), read_kind(kind)
    sections, notes, rows = [_facts(result)], list[str](), model
    count = sum(part._part.num_free for _, part in built_in_parts(model))
    if count > MAX_SHOWN:
        notes.append("There are too many parameters to list. Call to_frame for them.")
    else:
        listed, rows = estimates(model, _errors(result, kind, notes)), []
        for root in ("emissions", "trans", "init") if size > 1 else ("emissions",):
            of_root = [own for own in listed if own.part.partition(".")[0] == root]
            sections += _sections(of_root, size)
            rows += of_root
    sections.append(_time_in_states(result))
    if result.optima and result.optima[0][1] == 1 and size > 1:
        notes.append("The search met this maximum only once. More restarts may find a higher one.")
    title = f"{type(model).__name__} with {size} state{'s' * (size > 1)}"
    return Summary(title, sections, notes, rows)
