"""What all pictures share: axes, colours, lines and legends."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ._reading import Floats, Ints, Rows

MAX_BINS = 1000
MAX_LABELS = 12
# More lines than this cannot be told apart, so the rest are grey.
MAX_LINES = 6
MAX_NAME = 28
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
GREY_LINE: dict[str, Any] = {"color": "0.75", "linewidth": 0.5, "zorder": 1}
# They tell lines apart in black and white.
DASHES = ["-", "--", "-.", ":", (0, (7, 1.5)), (0, (4, 1, 1, 1, 1, 1))]


def new_figure(size: tuple[float, float]) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    return new_figure(size).add_subplot() if ax is None else ax


def given_axes(axes: Any, shape: tuple[int, ...]) -> Any:
    if np.size(axes) != np.prod(shape):
        raise ValueError(f"axes: expected shape {shape}, got {np.shape(axes)}")
    return np.reshape(axes, shape)


def time_axes(ax: Axes | None, table: Rows) -> Axes:
    ax = axes_or_new(ax, (10, 3))
    ax.set_xmargin(0)
    if table.dated:
        ax.xaxis_date()
        formatter = dates.ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(formatter)
    return ax


def state_colors(count: int) -> list[tuple[float, float, float]]:
    """Ten strong colours, their ten pale partners, twenty muted ones, and then any hues."""
    palette = mpl.colormaps["tab20"]
    listed = [palette(k) for k in (*range(0, 20, 2), *range(1, 20, 2))]
    listed += [mpl.colormaps["tab20b"](k % 5 * 4 + k // 5) for k in range(20)]
    listed += [mpl.colormaps["turbo"](0.618 * k % 1) for k in range(count - 40)]
    return [mpl.colors.to_rgb(color) for color in listed[:count]]


def bin_starts(length: int, bins: int) -> Ints:
    bins = min(length, bins)
    return np.arange(bins, dtype=np.intp) * length // bins


def draw_line(ax: Axes, x: Floats, y: Floats, color: Any) -> Artist:
    """Draw a line, or for many points the extremes of each bin, so that no spike is lost."""
    if len(x) > 4 * MAX_BINS:
        starts = bin_starts(len(x), 2 * MAX_BINS)
        x = np.repeat(x[starts], 2)
        y = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]).ravel()
        return ax.plot(x, y, color=color, linewidth=0.3, alpha=0.7)[0]
    return ax.plot(x, y, color=color, linewidth=0.9)[0]


def short(name: str) -> str:
    """A long name keeps both ends, since either may be what tells it from the others."""
    name, half = " ".join(name.splitlines()), MAX_NAME // 2
    return (
        name
        if len(name) <= MAX_NAME
        else f"{name[: half - 1]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"
    )


def name_rows(ax: Axes, names: Sequence[str], most: int) -> None:
    """Label the rows from the top down, or evenly spaced ones of them."""
    shown = range(0, len(names), -(-len(names) // most))
    ax.set_yticks(shown, [short(names[row]) for row in shown], size="small", **PLAIN_TEXT)
    ax.set_ylim(len(names) - 0.5, -0.5)


def greatest(sizes: Any) -> list[int]:
    """The positions of the lines that get a colour, in order."""
    return sorted(np.argsort(-np.nan_to_num(sizes), kind="stable")[:MAX_LINES].tolist())


def draw_lines(
    ax: Axes,
    x: Any,
    lines: Floats,
    names: Sequence[str],
    chosen: Sequence[int],
    bands: Any = None,
    others: bool = True,
) -> list[tuple[str, Artist]]:
    """Draw the chosen `lines` in colour, inside `bands`, and any others in grey.

    Returns the legend's entries.
    """
    colors, legend = state_colors(len(lines)), list[tuple[str, Artist]]()
    for rank, own in enumerate(chosen):
        style: dict[str, Any] = {"color": colors[own], "linestyle": DASHES[rank % len(DASHES)]}
        legend.append((names[own], ax.plot(x, lines[own], marker="o" * (len(x) == 1), **style)[0]))
        if bands is not None:
            low, high = bands[0][own], bands[1][own]
            ax.fill_between(x, low, high, color=colors[own], alpha=0.18, linewidth=0)
    if others and len(rest := np.delete(lines, chosen, axis=0)):
        legend.append((f"{len(rest)} more", ax.plot(x, rest.T, **GREY_LINE)[0]))
    return legend


def add_legend(owner: Any, entries: Sequence[tuple[str, Artist]], title: str = "") -> None:
    """To the right of some axes, or of a whole figure."""
    if not entries:
        return
    place: dict[str, Any] = {"loc": "outside right upper"}
    if isinstance(owner, Axes):
        # A colour key is an inset at the right edge.
        place = {"loc": "upper left", "bbox_to_anchor": (1.1 if owner.child_axes else 1, 1)}
    legend = owner.legend(
        [artist for _, artist in entries],
        ["-"] * len(entries),
        **place,
        ncols=-(-len(entries) // MAX_LABELS),
        frameon=False,
        fontsize="small",
        title=textwrap.fill(title, 18) or None,
        title_fontsize="small",
        alignment="left",
    )
    for line in legend.get_lines():
        line.set(linewidth=1.5, alpha=1)
    # Set afterwards, since matplotlib drops labels that start with an underscore.
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=short(label), **PLAIN_TEXT)
