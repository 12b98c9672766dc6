"""Reading the data of a fit that has no model yet."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _checks
from .._data.arguments import Wanted
from .._data.cluster import Cluster, read_source
from .._data.sequences import Sequences
from .._data.tables import is_list_of_sequences
from .._models.abstract import AbstractHMM
from .._parts.regression import column_list
from .template import Description


def refuse_slips(obs: Any, source: Sequences | Cluster) -> None:
    """Two layouts that are legal, but far more often a mistake."""
    width = source.shape.num_outputs or 0
    if width > source.num_rows:
        raise ValueError(
            f"obs has {width} outputs but only {source.num_rows} rows. Rows are steps: "
            "if it is transposed, pass obs.T; "
            "if each row is a sequence, pass obs[..., None]; if the shape is meant, pass a guess"
        )
    if (
        is_list_of_sequences(obs)
        and np.ndim(obs[0]) == 1
        and len(obs) > len(obs[0])
        and len(set(map(len, obs))) == 1
    ):
        raise ValueError(
            f"obs is a list of {len(obs)} arrays of {len(obs[0])} numbers. "
            "If they are the rows of one sequence, "
            "pass np.stack(obs); if they are short sequences, pass np.stack(obs)[..., None]"
        )


def read_fit_data(
    model: AbstractHMM | Description,
    obs: Any,
    controls: Any,
    seq_ends: Any,
    groups: Any,
    history: Any,
) -> Sequences | Cluster:
    if isinstance(model, AbstractHMM):
        return read_source(model, obs, controls, seq_ends, groups, history)
    # A frame's other columns need not hold numbers if the ones to read are all named.
    wanted = None
    if model.emission_columns is not None and not isinstance(controls, np.ndarray):
        named = column_list(model.emission_columns) + column_list(model.transition_columns)
        if named and all(isinstance(column, str) for column in named):
            wanted = tuple(dict.fromkeys(named))
    reader = Wanted(_checks.whole_number(model.num_lags, "num_lags", 0), None, wanted)
    source = read_source(reader, obs, controls, seq_ends, groups, history)
    refuse_slips(obs, source)
    return source
