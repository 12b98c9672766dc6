"""The missing cells, given everything that was observed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._checks import Array
from .._data.arguments import prepare
from .._data.cluster import is_bag, map_bag
from .._data.sequences import Sequences
from .._inference import require_model
from .._models.abstract import AbstractHMM
from .._parts.mixture import MixtureEmissions
from .symbols import numeric_symbols


@dataclass(eq=False)
class Imputed:
    """Each cell's posterior given its whole sequence, in the layout of `obs`.

    Attributes:
        mean: An observed cell as it is, and a missing one's mean. For an angle, its mean direction.
        std: The standard deviation: 0 for an observed cell. Where the data says nothing of a cell
            it is infinite, and the mean is NaN.
    """

    mean: Any
    std: Any


def _of_mixture(mixture: MixtureEmissions, sequences: Sequences, probs: Array) -> list[Array]:
    """Means and deviations, given that a row's other cells speak of its component too."""
    compiled = [own._alone.compile(sequences) for own in mixture.components]
    with np.errstate(divide="ignore"):
        logs = np.stack([own.core.log_densities(own.data) for own in compiled], 2)
        logs += np.log(mixture.weights)
    with np.errstate(invalid="ignore"):
        shares = np.exp(logs - np.logaddexp.reduce(logs, axis=2, keepdims=True))
    weights = probs[..., None] * np.nan_to_num(shares)
    mean, squares, total = np.zeros((3, sequences.num_rows, mixture.num_outputs))
    for state, component in np.ndindex(weights.shape[1:]):
        core, data, _, _ = compiled[component]
        # Rows that this state and component cannot have are left unlabelled.
        rows = weights[:, state, component] > 0
        if rows.any():
            found = _core.impute(
                core, data.with_table("known_states", [np.where(rows, state, -1)[:, None]])
            )
            weight, gap = weights[rows, state, component, None], found.means[rows] - mean[rows]
            total[rows] += weight
            share = weight / total[rows]
            mean[rows] += share * gap
            squares[rows] += weight * (found.deviations[rows] ** 2 + (1 - share) * gap**2)
    return [mean, np.where(np.isnan(mean), np.inf, np.sqrt(squares / total))]


def _impute(model: AbstractHMM, sequences: Sequences) -> Imputed:
    compiled, layout, emissions = (
        model._compile(sequences),
        sequences.layout,
        model._parts.emissions,
    )
    if compiled.python_emissions:
        raise TypeError("impute needs built-in emissions: Python hooks do not give their variances")
    emissions._require_distribution()
    symbolic = [
        columns.start for columns, part in emissions._by_columns() if part._link == "softmax"
    ]
    if len(symbolic) == compiled.core.num_outputs:
        raise TypeError("impute needs numeric outputs, and categorical ones have no mean")
    found = _core.impute(compiled.core, compiled.data)
    compiled.warn_of_gaps(found.has_gaps)
    mean, std, outputs = found.means, found.deviations, sequences.schema.obs
    assert sequences.obs is not None
    parts = [(range(mean.shape[1]), emissions)]
    for columns, part in (
        parts if isinstance(emissions, MixtureEmissions) else emissions._by_columns()
    ):
        own = slice(columns.start, columns.stop)
        if isinstance(part, MixtureEmissions) and len(columns) > 1 and part._link != "angle":
            probs, is_missing = (
                compiled.core.smooth(compiled.data, "starts").smoothed,
                std[:, own] != 0,
            )
            for out, values in zip(
                (mean, std), _of_mixture(part, sequences.of_outputs(own), probs), strict=True
            ):
                np.copyto(out[:, own], values, where=is_missing)
    for column in symbolic:
        codes = np.concatenate(
            [block[:, column] for block in sequences.obs.for_core()], dtype=float
        )
        is_missing, symbols = np.isnan(codes), numeric_symbols(outputs).get(column)
        if symbols is not None:
            codes[~is_missing] = symbols[codes[~is_missing].astype(np.intp)]
        mean[:, column], std[is_missing, column] = codes, np.nan
    if sequences.obs.blocks[0].ndim == 1:
        mean, std = mean[:, 0], std[:, 0]
    return Imputed(layout.restore(mean, outputs.names), layout.restore(std, outputs.names))


def impute(
    model: AbstractHMM,
    obs: Any,
    controls: Any = None,
    *,
    seq_ends: Any = None,
    groups: Any = None,
    history: Any = None,
) -> Imputed:
    """Fill in the missing cells, from the rest of their rows and from the rows on both sides.

    It serves every numeric family. A categorical column beside them keeps its gaps, and gives text
    symbols as their positions in `categories`. A bag gives a bag of results.
    """
    data = obs, controls, seq_ends, groups, history
    if is_bag(obs):
        results: Imputed = map_bag(_impute, require_model(model), *data)
        return results
    return _impute(model, prepare(require_model(model), *data))
