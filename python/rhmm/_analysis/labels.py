"""The user's names for outputs and regressors."""

from __future__ import annotations

from typing import Any

from .._data.sequences import Shape
from .._parts.part import Part, Place


def all_output_names(model: Any) -> list[str]:
    width = model.num_outputs or 1
    names = model.obs_columns or (["y"] if width == 1 else [f"y{d}" for d in range(width)])
    return list(map(str, names))


def output_names(model: Any, place: Place) -> list[str]:
    """The outputs that a part explains or, for transitions, takes lags of."""
    names = all_output_names(model)
    return [names[column] for column in place.outputs]


def lag_names(model: Any, place: Place, part: Part) -> list[str]:
    """Oldest first."""
    outputs = output_names(model, place)
    backs = range(part._size("lag") // (len(outputs) or 1), 0, -1)
    return [f"{name}[t-{back}]" for back in backs for name in outputs]


def control_names(model: Any, part: Part) -> list[str]:
    if names := model._schema.controls.coded_names:
        return [str(names[at]) for at in part._control_positions(Shape(None, len(names), names))]
    columns = part.columns or range(part._size("control"))
    return [column if isinstance(column, str) else f"control {column}" for column in columns]
