"""The table of a fit: estimates with their errors, the chain, and the criteria."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _core
from .._adapters.chain import HookedInitial
from .._data.sequences import Sequences
from .._parts.emissions import Emissions
from .._parts.part import Part
from .._parts.probabilities import Probabilities, StationaryStart
from .chain import expected_durations
from .estimates import Estimate, built_in_parts, estimates
from .report import Report, Section, number

# Beyond these a summary leaves out the standard errors, and then the estimates.
MAX_WORK = 5e8
MAX_WITH_ERRORS = 600
MAX_SHOWN = 3000
HEADER = ["", "estimate", "std err", "z", "P>|z|", "[0.025", "0.975]"]
NORMAL_975 = 1.959963984540054


def _row(estimate: Estimate) -> list[str]:
    value, error = estimate.value, estimate.error
    label = estimate.prefix + estimate.term + " (shared)" * estimate.is_shared
    cells = [label, number(value), "" if error is None else number(error) if error else "fixed"]
    if not estimate.is_coefficient or error is None or not error > 0:
        return [*cells, "", "", "", ""]
    z = value / error
    return [
        *cells,
        f"{z:.2f}",
        f"{math.erfc(abs(z) / math.sqrt(2)):.3f}",
        number(value - NORMAL_975 * error),
        number(value + NORMAL_975 * error),
    ]


def _errors(result: Any, count: int, notes: list[str]) -> dict[str, _core.Part] | None:
    model, source = result.model, result._source
    if not model._parts.is_native:
        notes.append("The parameters of Python parts are not shown, and so no standard errors.")
        return None
    if not isinstance(source, Sequences):
        notes.append("No standard errors: the data is not in this process.")
        return None
    if count > MAX_WITH_ERRORS or max(count / 20, 1) * count * source.num_rows > MAX_WORK:
        notes.append("No standard errors: they would take long at this size. Call standard_errors.")
        return None
    compiled = model._compile(source)
    found: _core.Uncertainty = compiled.core.uncertainty(compiled.data)
    if not math.isclose(found.log_likelihood, result.log_likelihood, rel_tol=1e-7, abs_tol=1e-5):
        notes.append("No standard errors: the data has been changed since the fit.")
        return None
    notes.append("Standard errors are from the observed information.")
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


def _chain_sections(path: str, estimates: list[Estimate]) -> list[Section]:
    sections: dict[str, Section] = {}
    for own in estimates:
        if own.is_probability and own.part == path:
            title = "Initial probabilities" if path == "init" else "Transition probabilities"
            origin = "" if own.state is None else f"state {own.state} to "
            header, row = HEADER[:3], [f"{origin}state {own.output}", *_row(own)[1:3]]
        elif path == "init":
            title, header, row = "Log odds of the first state", HEADER, _row(own)
        else:
            kind = "Log odds of transitions" if own.part == path else "Transitions"
            title, header, row = f"{kind} from state {own.state}", HEADER, _row(own)
        sections.setdefault(title, Section(title, header, [])).rows.append(row)
    return list(sections.values())


def _parameter_sections(result: Any, notes: list[str]) -> list[Section]:
    model = result.model
    count = sum(part._part.num_free for _, part in built_in_parts(model))
    if count > MAX_SHOWN:
        notes.append("There are too many parameters to list. They are attributes of the model.")
        return []
    by_root: dict[str, list[Estimate]] = {"emissions": [], "trans": [], "init": []}
    for own in estimates(model, _errors(result, count, notes)):
        by_root[own.part.partition(".")[0]].append(own)
    states: dict[int | None, list[list[str]]] = {}
    for own in by_root.pop("emissions"):
        states.setdefault(own.state, []).append(_row(own))
    sections = [Section(f"State {state}", HEADER, rows) for state, rows in states.items()]
    if len(result._occupancy) > 1:
        sections += [own for pair in by_root.items() for own in _chain_sections(*pair)]
    return sections


def _start(init: Part) -> str:
    if isinstance(init, HookedInitial):
        return "from a hook"
    if not isinstance(init, Probabilities):
        return "stationary" if isinstance(init, StationaryStart) else "from the controls"
    if init.fixed and not init._part.num_free:
        return "fixed"
    return "free" if init.prior is None else "estimated, with a prior"


def _families(emissions: Emissions) -> str:
    names = (
        type(part).__name__.removesuffix("Emissions") if part._is_built_in else "Python"
        for _, part in emissions._by_columns()
    )
    return ", ".join(names).replace("LinearGaussians", "Gaussian")


def summarize(result: Any) -> Report:
    model, occupancy, notes = result.model, np.array(result._occupancy), list[str]()
    facts = {
        "Outputs": ", ".join(map(str, model.obs_columns or ())) or None,
        "Emissions": _families(model._parts.emissions),
        "Observations": result.num_observations,
        "Free parameters": number(result.num_parameters),
        "Initial distribution": _start(model._parts.init),
        "Log-likelihood": f"{result.log_likelihood:.4f}",
        "AIC": result.num_parameters and f"{result.aic:.4f}",
        "BIC": result.num_parameters and f"{result.bic:.4f}",
        "Converged": "yes" if result.converged else "no",
    }
    columns = {"occupancy": occupancy / occupancy.sum(), "expected rows": occupancy}
    if model._parts.trans._matrix() is not None:
        columns["expected duration"] = expected_durations(model)
    cells = [
        [number(value, 4 if name == "occupancy" else 2) for value in values]
        for name, values in columns.items()
    ]
    states = [[f"state {k}", *row] for k, row in enumerate(zip(*cells, strict=True))]
    sections = [
        Section("", [], [[name, str(fact)] for name, fact in facts.items() if fact is not None]),
        *_parameter_sections(result, notes),
        Section("Time in each state", ["", *columns], states),
    ]
    if result.optima and result.optima[0][1] == 1 and len(occupancy) > 1:
        notes.append("The search met this maximum only once. More restarts may find a higher one.")
    title = f"{type(model).__name__} with {len(occupancy)} state{'s' * (len(occupancy) > 1)}"
    return Report(title, sections, notes)
