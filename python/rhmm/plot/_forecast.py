"""The fan of a forecast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ._canvas import PLAIN_TEXT, add_legend, draw_line, state_colors, time_axes
from ._reading import position_of, read_rows


def forecast(
    prediction: Any,
    obs: Any = None,
    *,
    column: int | str = 0,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """Draw a forecast's mean inside a fan of central intervals.

    Args:
        prediction: What `rhmm.forecast` returned for one sequence.
        obs: The rows to show before the forecast, such as the last few of the data.
        column: Which output to draw, by position or name.
        levels: The probability inside each interval.
        ax: Where to draw.
    """
    if isinstance(prediction, list):
        raise TypeError("prediction: expected one sequence's forecast, got a list; pick one")
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"levels: expected probabilities between 0 and 1, got {list(levels)}")
    future = read_rows(prediction.mean, "prediction.mean")
    position = position_of(future.names, column)
    name, legend = future.names[position], []
    if obs is None:
        ax = time_axes(ax, future)
    else:
        past = read_rows(obs, "obs")
        if past.dated != future.dated or future.x[0] <= past.x[-1]:
            steps = np.arange(len(past.x) + len(future.x), dtype=np.float64)
            past = past._replace(x=steps[: len(past.x)], dated=False)
            future = future._replace(x=steps[len(past.x) :], dated=False)
        ax = time_axes(ax, future)
        values = past.values[:, position_of(past.names, name if name in past.names else position)]
        legend.append(("observed", draw_line(ax, past.x, values, "0.1")))
        link = [past.x[-1], future.x[0]], [values[-1], future.values[0, position]]

    color, single = state_colors(1)[0], len(future.x) == 1
    mean = future.values[:, position]
    legend.append(("mean", ax.plot(future.x, mean, color=color, marker="o" if single else "")[0]))
    widths = np.sort(levels)[::-1]
    quantiles = np.asarray(prediction.quantiles(np.concatenate([1 - widths, 1 + widths]) / 2))
    lows, highs = quantiles.reshape(2, len(widths), *future.values.shape)[..., position]
    for rank, (width, low, high) in enumerate(zip(widths, lows, highs, strict=True)):
        shade = 1 - (1 - np.array(color)) * 0.55 * (rank + 1) / len(widths)
        band = ax.fill_between(future.x, low, high, color=tuple(shade), linewidth=8 * single)
        legend.append((f"{100 * width:g}%", band))
    if obs is not None:
        ax.plot(*link, color=color, linestyle=":")
    ax.set_xmargin(0.02)
    ax.set_ylabel(name, **PLAIN_TEXT)
    add_legend(ax, legend)
    return ax
