"""The user's names for outputs and regressors."""

from __future__ import annotations

from typing import Any

from .._data.sequences import Shape
from .._parts.regression import Regression


def output_names(model: Any, regression: Regression) -> list[str]:
    """The outputs that a regression explains or, for transitions, takes lags of."""
    width = model.num_outputs or 1
    names = [
        str(name)
        for name in model.obs_columns or (["y"] if width == 1 else [f"y{d}" for d in range(width)])
    ]
    first = 0
    for family in model._families():
        columns = slice(first, first + family.num_outputs)
        if family is regression:
            return names[columns]
        first = columns.stop
    return names


def regressor_names(model: Any, regression: Regression) -> list[str]:
    """The lags, oldest first, and then the controls."""
    outputs, names = output_names(model, regression), model._schema.controls.coded_names
    lags = [
        f"{name}[t-{back}]"
        for back in range(regression._num_lagged // len(outputs), 0, -1)
        for name in outputs
    ]
    if names:
        positions = regression._control_positions(Shape(None, len(names), names))
        return lags + [str(names[column]) for column in positions]
    columns = regression.columns or range(regression._num_controls)
    return [
        *lags,
        *(column if isinstance(column, str) else f"control {column}" for column in columns),
    ]
