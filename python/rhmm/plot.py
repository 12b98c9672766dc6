"""Pictures of fitted models, with matplotlib (the `plot` extra).

Each function draws on `ax`, or on a new figure, and returns the axes. State k has colour k in all
of them. Time comes from a pandas index of dates, periods or increasing numbers, and is the row
number otherwise. A long series is reduced to about the screen's resolution, so plot a slice to see
its detail.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import segments
from ._data.arguments import lay_out
from ._data.tables import Table, is_list_of_sequences, read_array
from ._extras import require
from ._parts.probabilities import is_sparse

require("matplotlib", "plot")

import matplotlib as mpl  # noqa: E402
from matplotlib import dates, patches, ticker  # noqa: E402

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

__all__ = ["convergence", "forecast", "probabilities", "series", "transitions"]

_Floats = NDArray[np.float64]
_Ints = NDArray[np.intp]

_MAX_BINS = 1000
_MAX_LABELS = 12
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def series(obs: Any, states: Any, *, x: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw one sequence over a background shaded by state.

    Where states switch too often to be told apart, each stretch of the background is divided
    vertically by the share of its rows in each state.

    Args:
        obs: The outputs, `(T,)` or `(T, D)`, as an array, Series or DataFrame.
        states: The state of each row, such as `viterbi(...).states`.
        x: An increasing date or number for each row, in place of the index.
        ax: Where to draw.
    """
    table, labels = _read(obs, "obs", x), _read(states, "states", ordered=False).values
    if labels.shape != (len(table.x), 1):
        raise ValueError(f"states: expected {len(table.x)} values, one a row, got {labels.size}")
    if not np.all((labels >= 0) & (labels == np.floor(labels))):
        raise ValueError("states: expected whole numbers from 0")
    path = labels[table.order, 0].astype(np.intp)
    starts = np.asarray(segments(path).starts)
    if len(starts) > _MAX_BINS:
        starts = _bin_starts(len(path), _MAX_BINS // 4)
    count = int(path.max()) + 1
    bins = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(path)))
    totals = np.bincount(bins * count + path, minlength=len(starts) * count).reshape(-1, count)

    ax = _time_axes(ax, table)
    legend = _stack(ax, table.x, starts, totals / totals.sum(axis=1, keepdims=True), alpha=0.35)
    outputs = table.values.shape[1]
    colors = ["0.1"] if outputs == 1 else [0.7 * np.array(c) for c in _colors(outputs)]
    lines = [
        (name, _line(ax, table.x, column, color))
        for name, column, color in zip(table.names, table.values.T, colors, strict=True)
    ]
    if outputs == 1:
        ax.set_ylabel(table.names[0], **_PLAIN_TEXT)
    elif outputs <= _MAX_LABELS:
        legend += lines
    _legend(ax, legend)
    return ax


def probabilities(probs: Any, *, x: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw state probabilities as stacked bands, averaged over neighbouring rows if they are many.

    Args:
        probs: `(T, K)`, such as `forward_backward(...).smoothed_probs`.
        x: An increasing date or number for each row, in place of the index.
        ax: Where to draw.
    """
    table = _read(probs, "probs", x)
    if not np.allclose(table.values.sum(axis=1), 1, atol=1e-3):
        raise ValueError("probs: expected shape (T, K) with rows that sum to 1")
    starts = _bin_starts(len(table.x), _MAX_BINS)
    totals = np.add.reduceat(table.values, starts)
    ax = _time_axes(ax, table)
    _legend(ax, _stack(ax, table.x, starts, totals / totals.sum(axis=1, keepdims=True), alpha=0.8))
    ax.set(ylim=(0, 1), ylabel="probability")
    return ax


def transitions(model: Any, controls: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the transition matrix, with exact zeros left blank.

    Args:
        model: Any model.
        controls: Needed if the matrix depends on them. It is then averaged over their rows.
        ax: Where to draw.
    """
    matrix = model.transition_matrix(controls)
    matrix = np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)
    if matrix.ndim == 3:
        matrix = matrix.mean(axis=0)
    ax = _axes(ax, (5, 4))
    # The square root keeps the rare transitions of a sticky chain visible.
    norm = mpl.colors.PowerNorm(0.5, 0, 1)
    image = ax.imshow(np.ma.masked_where(matrix == 0, matrix), cmap="Blues", norm=norm)
    ax.figure.colorbar(image, ax=ax, label="probability", ticks=[0, 0.01, 0.1, 0.25, 0.5, 1])
    if len(matrix) <= _MAX_LABELS:
        size = min(10, 75 / len(matrix))
        for i, j in np.argwhere(matrix):
            text = f"{matrix[i, j]:.2f}" if matrix[i, j] >= 0.005 else "<.01"
            color = "white" if matrix[i, j] > 0.4 else "black"
            ax.text(j, i, text, ha="center", va="center", color=color, size=size)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(_MAX_LABELS, integer=True, min_n_ticks=1))
    ax.set(xlabel="to state", ylabel="from state")
    return ax


def convergence(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the objective (log-likelihood plus log prior) at each iteration.

    Args:
        fit: A `FitResult`, or its `evolution`.
        ax: Where to draw.
    """
    evolution = _read(getattr(fit, "evolution", fit), "fit").values[:, 0]
    ax = _axes(ax, (6, 3.5))
    ax.plot(evolution, marker="." if len(evolution) <= 100 else "")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="iteration", ylabel="objective")
    return ax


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
    future = _read(prediction.mean, "prediction.mean")
    position = _position(future, column)
    name, legend = future.names[position], []
    if obs is None:
        ax = _time_axes(ax, future)
    else:
        past = _read(obs, "obs")
        if past.dated != future.dated or future.x[0] <= past.x[-1]:
            steps = np.arange(len(past.x) + len(future.x), dtype=np.float64)
            past = past._replace(x=steps[: len(past.x)], dated=False)
            future = future._replace(x=steps[len(past.x) :], dated=False)
        ax = _time_axes(ax, future)
        values = past.values[:, _position(past, name if name in past.names else position)]
        legend.append(("observed", _line(ax, past.x, values, "0.1")))
        link = [past.x[-1], future.x[0]], [values[-1], future.values[0, position]]

    color, single = _colors(1)[0], len(future.x) == 1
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
    ax.set_ylabel(name, **_PLAIN_TEXT)
    _legend(ax, legend)
    return ax


class _Table(NamedTuple):
    """One sequence, with its times as matplotlib's numbers."""

    values: _Floats
    names: list[str]
    x: _Floats
    dated: bool
    # The caller's row for each of these.
    order: _Ints | slice


def _read(data: Any, argument: str, x: ArrayLike | None = None, *, ordered: bool = True) -> _Table:
    if is_list_of_sequences(data):
        raise ValueError(f"{argument}: expected one sequence, got a list of {len(data)}; pick one")
    cells, own_names, frame = read_array(data, argument)
    if cells.ndim not in (1, 2) or cells.size == 0:
        raise ValueError(f"{argument}: expected one sequence, (T,) or (T, D), got {cells.shape}")
    table = Table(argument, [cells], names=own_names, frames=None if frame is None else [frame])
    layout = lay_out(table, None, None, table if ordered and x is None else None, fill=False)
    if len(layout.ends) > 1:
        raise ValueError(f"{argument}: expected one sequence, got {len(layout.ends)}; pick one")
    order = slice(None) if layout.order is None else layout.order
    values, index = np.asarray(table.for_core()[0][order], np.float64), layout.own_index(0)
    unnamed = [""] if frame is not None and table.width == 1 else []
    names = [*map(str, own_names or unnamed)] or [f"output {at}" for at in range(table.width)]

    times = _times(index if x is None else x, len(values))
    if times is None and x is not None:
        raise ValueError(f"x: expected {len(values)} increasing dates or numbers")
    return _Table(
        values, names, *(times or (np.arange(len(values), dtype=np.float64), False)), order
    )


def _times(index: Any, length: int) -> tuple[_Floats, bool] | None:
    """An index as numbers and whether they are dates, or None if it cannot serve as an axis."""
    if hasattr(index, "to_timestamp") and hasattr(index, "freqstr"):
        index = index.to_timestamp()
    if getattr(index, "tz", None) is not None:
        index = index.tz_localize(None)
    times = np.asarray(index)
    if times.shape != (length,):
        return None
    dated = times.dtype.kind == "M" or hasattr(times[0], "toordinal")
    if not dated and times.dtype.kind not in "iuf":
        return None
    numbers = np.asarray(dates.date2num(times) if dated else times, dtype=np.float64)  # type: ignore[no-untyped-call]
    # Local clocks repeat an hour each autumn.
    ordered = np.maximum.accumulate(numbers)
    return (ordered, dated) if np.all(ordered - numbers <= dated / 23) else None


def _position(table: _Table, column: int | str) -> int:
    if isinstance(column, str) and column in table.names:
        return table.names.index(column)
    if not isinstance(column, str) and 0 <= column < len(table.names):
        return column
    raise ValueError(f"column: expected a position or a name in {table.names}, got {column!r}")


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    return ax


def _time_axes(ax: Axes | None, table: _Table) -> Axes:
    ax = _axes(ax, (10, 3))
    ax.set_xmargin(0)
    if table.dated:
        ax.xaxis_date()
        formatter = dates.ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(formatter)
    return ax


def _colors(count: int) -> list[tuple[float, float, float]]:
    """Ten strong colours, their ten pale partners, and then well-spread hues."""
    palette = mpl.colormaps["tab20"]
    listed = [palette(k) for k in (*range(0, 20, 2), *range(1, 20, 2))]
    listed += [mpl.colormaps["turbo"](0.618 * k % 1) for k in range(count - 20)]
    return [mpl.colors.to_rgb(color) for color in listed[:count]]


def _bin_starts(length: int, bins: int) -> _Ints:
    bins = min(length, bins)
    return np.arange(bins, dtype=np.intp) * length // bins


def _line(ax: Axes, x: _Floats, y: _Floats, color: ColorType | Any) -> Artist:
    """Draw a line, or for many points the extremes of each bin, so that no spike is lost."""
    if len(x) > 4 * _MAX_BINS:
        starts = _bin_starts(len(x), 2 * _MAX_BINS)
        x = np.repeat(x[starts], 2)
        y = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]).ravel()
        return ax.plot(x, y, color=color, linewidth=0.3, alpha=0.7)[0]
    return ax.plot(x, y, color=color, linewidth=0.9)[0]


def _stack(
    ax: Axes, x: _Floats, starts: _Ints, shares: _Floats, alpha: float
) -> list[tuple[str, Artist]]:
    """Fill the height of the axes with each bin's shares, and return the legend's entries."""
    padded = np.pad(x, 1, "reflect", reflect_type="odd") if len(x) > 1 else x + np.arange(-1, 2)
    edges = ((padded[:-1] + padded[1:]) / 2)[np.append(starts, len(x))]
    tops = shares.cumsum(axis=1)
    legend: list[tuple[str, Artist]] = []
    for state, color in enumerate(_colors(shares.shape[1])):
        if shares[:, state].any():
            band = patches.StepPatch(
                tops[:, state],
                edges,
                baseline=tops[:, state] - shares[:, state],
                transform=ax.get_xaxis_transform(),
                facecolor=color,
                alpha=alpha,
                linewidth=0,
                zorder=0,
            )
            # Unlike add_patch, add_artist leaves the data limits alone.
            legend.append((f"state {state}", ax.add_artist(band)))
    ax.set_xlim(edges[0], edges[-1])
    return legend if len(legend) <= 2 * _MAX_LABELS else []


def _legend(ax: Axes, entries: Sequence[tuple[str, Artist]]) -> None:
    if not entries:
        return
    legend = ax.legend(
        [artist for _, artist in entries],
        ["-"] * len(entries),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=-(-len(entries) // _MAX_LABELS),
        frameon=False,
        fontsize="small",
    )
    for line in legend.get_lines():
        line.set(linewidth=1.5, alpha=1)
    # Set afterwards, since matplotlib drops labels that start with an underscore.
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **_PLAIN_TEXT)
