"""The table of a fit: estimates with their errors, the chain, and the criteria."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._checks import Array
from .._data.sequences import Sequences
from .._models.hmm import HMM
from .._parts.constraints import mask_of
from .._parts.probabilities import Probabilities
from .._parts.regression import Regression
from .chain import expected_durations
from .labels import output_names, regressor_names
from .report import Report, Section, number
from .uncertainty import Uncertainty

# Beyond these a summary leaves out the standard errors, and then the estimates.
MAX_WORK = 5e8
MAX_WITH_ERRORS = 600
MAX_SHOWN = 3000
HEADER = ["", "estimate", "std err", "z", "P>|z|", "[0.025", "0.975]"]
NORMAL_975 = 1.959963984540054


def _row(label: str, value: float, error: float, *, is_coefficient: bool) -> list[str]:
    cells = [label, number(value), "" if error < 0 else "fixed" if error == 0 else number(error)]
    if not is_coefficient or not error > 0:
        return [*cells, "", "", "", ""]
    z = value / error
    return [
        *cells,
        f"{z:.2f}",
        f"{math.erfc(abs(z) / math.sqrt(2)):.3f}",
        number(value - NORMAL_975 * error),
        number(value + NORMAL_975 * error),
    ]


def _shared_marks(regression: Regression) -> dict[str, Array]:
    return {
        name: np.where(mask_of(regression.shared, name, array.shape), " (shared)", "")
        for name, array in regression._arrays().items()
    }


def _regression_rows(
    model: HMM, regression: Regression, errors: dict[str, Array], state: int
) -> list[list[str]]:
    outputs, terms = output_names(model, regression), regressor_names(model, regression)
    terms.insert(0, "(intercept)" if "const" in terms else "const")
    marks = _shared_marks(regression)
    coefficient_marks = regression._pack(marks)[0][state]
    if regression is model._trans:
        prefixes = [f"to state {k}: " for k in range(regression._num_rows)]
    elif regression._is_softmax:
        prefixes = [f"{outputs[0]} = {symbol}: " for symbol in regression.categories]  # type: ignore[attr-defined]
    else:
        prefixes = [f"{name}: " if (model.num_outputs or 1) > 1 else "" for name in outputs]
    arrays = regression._arrays()
    values, spreads = (regression._pack(own)[0][state] for own in (arrays, errors))
    rows = [
        _row(
            prefixes[row] + terms[term] + coefficient_marks[row, term],
            value,
            spreads[row, term],
            is_coefficient=True,
        )
        for (row, term), value in np.ndenumerate(values)
        if not (regression._is_softmax and not spreads[row].any() and not values[row].any())
    ]
    for name in (name for name in regression._extras if name[0] != "_"):
        for at, value in np.ndenumerate(arrays[name][state]):
            label = {"covariances": "variance", "dofs": "degrees of freedom"}.get(
                name, name.removesuffix("s")
            )
            label = "squared scale" if label == "variance" and "dofs" in arrays else label
            if len(at) == 2 and at[0] != at[1]:
                label = f"covariance with {outputs[at[1]]}"
            if at == tuple(sorted(at)):
                label = (prefixes[at[0]] if at else "") + label + marks[name][(state, *at)]
                rows.append(_row(label, value, errors[name][state][at], is_coefficient=False))
    return rows


def _probability_section(law: Probabilities, errors: Array) -> Section:
    origins, targets = np.divmod(law.places, law.shape[-1])
    labels = [
        f"state {j}" if law.name == "init" else f"state {i} to state {j}"
        for i, j in zip(origins, targets, strict=True)
    ]
    rows = [
        _row(*cells, is_coefficient=False)[:3]
        for cells in zip(labels, law.values, errors, strict=True)
    ]
    title = "Initial probabilities" if law.name == "init" else "Transition probabilities"
    return Section(title, HEADER[:3], rows)


def _errors(result: Any, notes: list[str]) -> list[dict[str, Array]]:
    """For each component. Negative where there are none to show."""
    model, source = result.model, result._source
    count = model.num_parameters
    if not isinstance(source, Sequences):
        notes.append("No standard errors: the data is not in this process.")
    elif (
        count > MAX_WITH_ERRORS
        or count * count * source.num_rows > MAX_WORK * 20
        or count * source.num_rows > MAX_WORK
    ):
        notes.append("No standard errors: they would take long at this size. Call standard_errors.")
    elif not math.isclose(
        (found := Uncertainty(model, source)).log_likelihood,
        result.log_likelihood,
        rel_tol=1e-7,
        abs_tol=1e-5,
    ):
        notes.append("No standard errors: the data has been changed since the fit.")
    else:
        notes.append("Standard errors are from the observed information.")
        if found.on_boundary.any():
            notes.append(
                "nan: the estimate is on a boundary, such as a probability of 0 or 1 or the "
                "variance floor, where the usual errors do not apply."
            )
        if (found.unidentified & ~found.on_boundary).any():
            notes.append(
                "nan: the parameter is not identified: "
                "the likelihood is flat in it, or not at a maximum."
            )
        return found.errors()
    return [
        {name: np.full(array.shape, -1.0) for name, array in component._arrays().items()}
        for component in model._components()
    ]


def _parameter_sections(result: Any, notes: list[str]) -> list[Section]:
    model = result.model
    if not model._is_native:
        notes.append("The parameters of a model with Python parts are not shown.")
        return []
    if model.num_parameters > MAX_SHOWN:
        notes.append("There are too many parameters to list. They are attributes of the model.")
        return []
    pairs = list(zip(model._components(), _errors(result, notes), strict=True))
    families = [
        (part, errors)
        for part, errors in pairs
        if isinstance(part, Regression) and part is not model._trans
    ]
    states = range(model.num_states)
    sections = [
        Section(
            f"State {k}",
            HEADER,
            [row for pair in families for row in _regression_rows(model, *pair, k)],
        )
        for k in states
        if families
    ]
    for part, errors in reversed(pairs):
        if isinstance(part, Probabilities) and model.num_states > 1:
            sections.append(_probability_section(part, errors["values"]))
        elif part is model._trans and model.num_states > 1:
            for k in states:
                rows = _regression_rows(model, part, errors, k)
                sections.append(Section(f"Log odds of moves from state {k}", HEADER, rows))
    return sections


def _start(model: Any) -> str:
    if not isinstance(model, HMM):
        return "from a hook"
    if model._init is None:
        return "stationary"
    if model._init.fixed.all():
        return "fixed"
    return "free" if model.init_prior is None else "estimated, with a prior"


def _families(model: Any) -> str | None:
    families = model._native_emissions._families() if model._native_emissions is not None else []
    return ", ".join(type(family).__name__.removesuffix("Emissions") for family in families) or None


def summarize(result: Any) -> Report:
    model, occupancy, notes = result.model, np.array(result._occupancy), list[str]()
    facts = {
        "Outputs": ", ".join(map(str, model.obs_columns or ())) or None,
        "Emissions": _families(model),
        "Observations": result.num_observations,
        "Free parameters": number(result.num_parameters),
        "Initial law": _start(model),
        "Log-likelihood": f"{result.log_likelihood:.4f}",
        "AIC": result.num_parameters and f"{result.aic:.4f}",
        "BIC": result.num_parameters and f"{result.bic:.4f}",
        "Converged": "yes" if result.converged else "no",
    }
    columns = {"occupancy": occupancy / occupancy.sum(), "expected rows": occupancy}
    if isinstance(getattr(model, "_trans", None), Probabilities) and model._has_native_moves:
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
