"""The missing cells, given everything that was observed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._data.arguments import prepare
from .._data.cluster import is_bag, map_bag
from .._data.sequences import Sequences
from .._inference import require_model
from .._models.abstract import AbstractHMM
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
