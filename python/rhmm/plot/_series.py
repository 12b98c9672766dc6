"""Pictures of one sequence and its states over time."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import patches, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._analysis.chain import segments
from ._canvas import (
    MAX_BINS,
    MAX_LABELS,
    PLAIN_TEXT,
    add_legend,
    axes_or_new,
    bin_starts,
    draw_line,
    name_rows,
    state_colors,
    time_axes,
)
from ._reading import Floats, Ints, Rows, position_of, read_rows, state_names, times_of

# More outputs than this get a row each.
MAX_OVERLAID = 4


def series(obs: Any, states: Any, *, x: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw one sequence over a background shaded by state.

    Where states switch too often to be told apart, each stretch of the background is divided
    vertically by the share of its rows in each state. Beyond four outputs, each gets its own row
    and scale.

    Args:
        obs: The outputs, `(T,)` or `(T, D)`, as an array, Series or DataFrame.
        states: The state of each row, such as `viterbi(...).states`.
        x: An increasing date or number for each row, in place of the index.
        ax: Where to draw.
    """
    table, labels = read_rows(obs, "obs", x), read_rows(states, "states", ordered=False).values
    if labels.shape != (len(table.x), 1):
        raise ValueError(f"states: expected {len(table.x)} values, one a row, got {labels.size}")
    if not np.all((labels >= 0) & (labels == np.floor(labels))):
        raise ValueError("states: expected whole numbers from 0")
    path = labels[table.order, 0].astype(np.intp)
    starts = np.asarray(segments(path).starts)
    if len(starts) > MAX_BINS:
        starts = bin_starts(len(path), MAX_BINS // 4)
    count = int(path.max()) + 1
    bins = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(path)))
    totals = np.bincount(bins * count + path, minlength=len(starts) * count).reshape(-1, count)

    outputs = table.values.shape[1]
    height = 3 if outputs <= MAX_OVERLAID else min(1.5 + 0.3 * outputs, 9)
    ax = time_axes(axes_or_new(ax, (10, height)), table)
    legend = _stack(ax, table.x, starts, totals / totals.sum(axis=1, keepdims=True), alpha=0.35)
    if outputs > MAX_OVERLAID:
        _traces(ax, table)
        add_legend(ax, legend)
        return ax
    colors = ["0.1"] if outputs == 1 else [0.7 * np.array(c) for c in state_colors(outputs)]
    lines = [
        (name, draw_line(ax, table.x, column, color))
        for name, column, color in zip(table.names, table.values.T, colors, strict=True)
    ]
    if outputs == 1:
        ax.set_ylabel(table.names[0], **PLAIN_TEXT)
    add_legend(ax, legend + lines * (outputs > 1))
    return ax


def probabilities(probs: Any, *, x: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw state probabilities as stacked bands, averaged over neighbouring rows if they are many.

    Args:
        probs: `(T, K)`, such as `forward_backward(...).smoothed_probs`.
        x: An increasing date or number for each row, in place of the index.
        ax: Where to draw.
    """
    table = read_rows(probs, "probs", x)
    if not np.allclose(table.values.sum(axis=1), 1, atol=1e-3):
        raise ValueError("probs: expected shape (T, K) with rows that sum to 1")
    starts = bin_starts(len(table.x), MAX_BINS)
    totals = np.add.reduceat(table.values, starts)
    ax = time_axes(ax, table)
    add_legend(
        ax, _stack(ax, table.x, starts, totals / totals.sum(axis=1, keepdims=True), alpha=0.8)
    )
    ax.set(ylim=(0, 1), ylabel="probability")
    return ax


def probability(
    probs: Any,
    state: int | None = None,
    *,
    shaded: Any = None,
    x: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one state's probability as a line, over shaded periods such as recessions.

    Args:
        probs: `(T, K)`, such as `forward_backward(...).smoothed_probs`, or one column of that.
        state: Which column, if there are several.
        shaded: A true or false for each row; a dated Series of them, which may have other dates;
            or a list of `(first, last)` times.
        x: An increasing date or number for each row, in place of the index.
        ax: Where to draw.
    """
    table = read_rows(probs, "probs", x)
    if np.any((table.values < -1e-6) | (table.values > 1 + 1e-6)):
        raise ValueError("probs: expected probabilities between 0 and 1")
    width = table.values.shape[1]
    column = 0 if width == 1 else position_of(state_names(width), state, "state")
    spans = [] if shaded is None else _spans(shaded, table)
    ax = time_axes(ax, table)
    draw_line(ax, table.x, table.values[:, column], "0.1")
    boxes = [(first, last - first) for first, last in spans]
    ax.broken_barh(boxes, (0, 1), transform=ax.get_xaxis_transform(), color="0.85", zorder=0)
    label = "probability" if state is None else f"probability of state {state}"
    ax.set(xlim=_edges(table.x)[[0, -1]], ylim=(-0.02, 1.02), ylabel=label)
    return ax


def _spans(shaded: Any, table: Rows) -> Any:
    """Where each shaded period starts and ends on the axis."""
    if np.ndim(shaded) == 2 and np.shape(shaded)[1] == 2:
        edges = _edges(table.x)
        bounds = [_rows_between(table, *pair) for pair in np.asarray(shaded, dtype=object)]
        return [(edges[start], edges[end]) for start, end in bounds if start < end]
    if np.shape(shaded) == (0,):
        return []
    flags = read_rows(shaded, "shaded")
    values, has_own_times = np.nan_to_num(flags.values), flags.dated and table.dated
    is_fitting = values.shape[1] == 1 and (has_own_times or len(values) == len(table.x))
    if not is_fitting or not np.isin(values, (0, 1)).all():
        raise ValueError(
            f"shaded: expected a true or false for each of the {len(table.x)} rows, "
            "or a list of (first, last) times"
        )
    runs = segments(values[slice(None) if has_own_times else table.order, 0])
    edges, is_shaded = _edges(flags.x if has_own_times else table.x), runs.states == 1
    return np.c_[edges[runs.starts[is_shaded]], edges[runs.ends[is_shaded]]]


def _rows_between(table: Rows, first: Any, last: Any) -> Any:
    """The start and the end of the rows from one time to another, both included."""
    try:
        if table.dated and hasattr(table.labels, "freqstr"):
            first, last = _instant(first, "start"), _instant(last, "end")
            if hasattr(table.labels, "to_timestamp"):
                # A period's row lies at its start, and counts if any of it is shaded.
                first = first.to_period(table.labels.freq).to_timestamp()
        pair = np.array([first, last], "datetime64[us]" if table.dated else float)
    except (TypeError, ValueError, KeyError):
        pair = None
    if (found := times_of(pair, 2)) is None:
        kind = "dates" if table.dated else "numbers"
        raise ValueError(f"shaded: expected two {kind} in order, got {first!r} and {last!r}")
    return np.searchsorted(table.x, found[0][0]), np.searchsorted(table.x, found[0][1], "right")


def _instant(time: Any, side: str) -> Any:
    """Text and periods stand for all the times in them."""
    import pandas as pd

    time = pd.Period(time) if isinstance(time, str) else time
    if isinstance(time, pd.Period):
        return time.to_timestamp(how=side)
    return pd.Timestamp(time).tz_localize(None)


def _edges(x: Floats) -> Floats:
    """Halfway between the rows, and as far beyond both ends."""
    padded = np.pad(x, 1, "reflect", reflect_type="odd") if len(x) > 1 else x + np.arange(-1, 2)
    return (padded[:-1] + padded[1:]) / 2


def _traces(ax: Axes, table: Rows) -> None:
    """Each output in a row of its own, scaled to fit."""
    lows, highs = np.fmin.reduce(table.values), np.fmax.reduce(table.values)
    scaled = (table.values - (lows + highs) / 2) / np.where(highs > lows, highs - lows, 1)
    for row, column in enumerate(scaled.T):
        draw_line(ax, table.x, row - 0.95 * column, "0.1").set(linewidth=0.5)
    name_rows(ax, table.names, 3 * MAX_LABELS)


def _colour_key(ax: Axes, count: int, alpha: float) -> None:
    """In place of a legend that would be too long."""
    palette = mpl.colors.ListedColormap(state_colors(count))
    scale = mpl.cm.ScalarMappable(mpl.colors.Normalize(-0.5, count - 0.5), palette)
    key, ticks = ax.inset_axes((1.01, 0, 0.02, 1)), ticker.MaxNLocator(10, integer=True)
    ax.figure.colorbar(scale, cax=key, label="state", alpha=alpha, ticks=ticks)


def _stack(
    ax: Axes, x: Floats, starts: Ints, shares: Floats, alpha: float
) -> list[tuple[str, Artist]]:
    """Fill the height of the axes with each bin's shares, and return the legend's entries."""
    edges = _edges(x)[np.append(starts, len(x))]
    tops = shares.cumsum(axis=1)
    legend: list[tuple[str, Artist]] = []
    for state, color in enumerate(state_colors(shares.shape[1])):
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
    if len(legend) <= 2 * MAX_LABELS:
        return legend
    _colour_key(ax, shares.shape[1], alpha)
    return []
