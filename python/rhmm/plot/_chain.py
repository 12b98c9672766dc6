"""Pictures of the chain, and of its fitting."""

from __future__ import annotations

from collections import Counter
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from .._analysis.chain import stationary_distribution
from .._analysis.uncertainty import Kind
from .._data.cells import is_missing
from .._data.frames import as_frame, frame_like, is_series, values_of
from .._parts.probabilities import is_sparse
from ._canvas import (
    GREY_LINE,
    MAX_LABELS,
    PLAIN_TEXT,
    add_legend,
    axes_or_new,
    draw_lines,
    greatest,
    short,
    state_colors,
)
from ._reading import model_of, position_of, positions_of, read_rows, state_names, with_errors

GRID_POINTS = 60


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
    ax = axes_or_new(ax, (5, 4))
    # The square root keeps the rare transitions of a sticky chain visible.
    norm = mpl.colors.PowerNorm(0.5, 0, 1)
    image = ax.imshow(np.ma.masked_where(matrix == 0, matrix), cmap="Blues", norm=norm)
    ax.figure.colorbar(image, ax=ax, label="probability", ticks=[0, 0.01, 0.1, 0.25, 0.5, 1])
    if len(matrix) <= MAX_LABELS:
        size = min(10, 75 / len(matrix))
        for i, j in np.argwhere(matrix):
            text = f"{matrix[i, j]:.2f}" if matrix[i, j] >= 0.005 else "<.01"
            color = "white" if matrix[i, j] > 0.4 else "black"
            ax.text(j, i, text, ha="center", va="center", color=color, size=size)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(MAX_LABELS, integer=True, min_n_ticks=1))
    ax.set(xlabel="to state", ylabel="from state")
    return ax


def convergence(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the objective (log-likelihood plus log prior) at each iteration.

    Args:
        fit: A `FitResult`, or its `evolution`.
        ax: Where to draw.
    """
    evolution = read_rows(getattr(fit, "evolution", fit), "fit").values[:, 0]
    ax = axes_or_new(ax, (6, 3.5))
    ax.plot(evolution, marker="." if len(evolution) <= 100 else "")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="iteration", ylabel="objective")
    return ax


def _columns(model: Any, controls: Any) -> dict[Any, Any]:
    """The cells of each control that the model knows, by name or else by position."""
    frame, names = as_frame(controls), model.control_columns
    if frame is None:
        cells = values_of(controls)
        if cells.ndim not in (1, 2) or not cells.size or (names and cells[:1].size != len(names)):
            raise ValueError(f"controls: expected the rows that were fitted, got {cells.shape}")
        columns = cells.reshape(len(cells), -1).T
        return dict(zip(names or range(len(columns)), columns, strict=True))
    frame = frame.to_frame() if is_series(frame) else frame
    if absent := [name for name in names or () if name not in frame.columns]:
        raise ValueError(f"controls: expected the columns {absent} too")
    return {name: values_of(frame.get_column(name).to_native()) for name in names or frame.columns}


def _grid(model: Any, controls: Any, column: Any) -> tuple[Any, str, Any, bool]:
    """Rows in which one control moves: those, its name, its values, and whether it is a factor."""
    columns, frame = _columns(model, controls), as_frame(controls)
    names = [f"control {name}" if isinstance(name, int) else str(name) for name in columns]
    if column is None and len(names) > 1:
        raise ValueError(f"column: expected one of {names}")
    moving = 0 if column is None else position_of(names, column)
    levels = model._schema.controls.labels or [None] * len(names)
    typical, x = [], levels[moving]
    for at, cells in enumerate(columns.values()):
        if levels[at] is not None:
            typical.append(Counter(own for own in cells if not is_missing(own)).most_common()[0][0])
            continue
        cells = read_rows(cells, "controls").values
        typical.append(np.nanmean(cells))
        if at == moving:
            x = np.linspace(np.nanmin(cells), np.nanmax(cells), GRID_POINTS)
    rows = np.array([typical] * len(x), dtype=object if any(levels) else float)
    rows[:, moving] = x
    return frame_like(frame, rows, list(columns), None), names[moving], x, bool(levels[moving])


def shares(
    fit: Any,
    controls: Any,
    column: int | str | None = None,
    *,
    states: Any = None,
    level: float | None = 0.95,
    kind: Kind = "observed",
    ax: Axes | None = None,
) -> Axes:
    """Draw each state's long-run share over the range of one control, or a factor's levels.

    The other controls are held at their means, and factors at their commonest level. The bands
    come from the delta method in log odds, so they stay between 0 and 1.

    Args:
        fit: A `FitResult`, or a model, which has no bands.
        controls: The rows that were fitted.
        column: Which control moves, by position or name, if there are several.
        states: Which to draw. By default all: the six that move most in colour, the rest in grey.
        level: The probability inside a band, or None for no bands.
        kind: That of `standard_errors`.
        ax: Where to draw.
    """
    model = model_of(fit)
    rows, name, x, is_factor = _grid(model, controls, column)

    def of_model(own: Any) -> Any:
        return np.asarray(stationary_distribution(own, rows)).reshape(len(x), -1).T

    def log_odds(own: Any) -> Any:
        probs = np.clip(of_model(own), 1e-300, 1 - 1e-16)
        return np.log(probs) - np.log1p(-probs)

    lines = of_model(model)
    names = state_names(len(lines))
    chosen = greatest(np.ptp(lines, 1)) if states is None else positions_of(names, states, "states")
    found, caption = with_errors(fit, log_odds, kind, level)
    bands = found and (1 + np.tanh(np.array([found.low, found.high]) / 2)) / 2

    ax = axes_or_new(ax, (6.5, 3.5))
    if is_factor:
        legend = _points(ax, lines, chosen, bands, others=states is None)
        ax.set_xticks(range(len(x)), [short(str(own)) for own in x], **PLAIN_TEXT)
        ax.tick_params("x", labelrotation=90 * (sum(len(str(own)) + 2 for own in x) > 50))
    else:
        legend = draw_lines(ax, x, lines, names, chosen, bands, others=states is None)
        ax.set_xmargin(0)
    ax.set_xlabel(name, **PLAIN_TEXT)
    ax.set(ylim=(0, min(ax.get_ylim()[1], 1)), ylabel="long-run share")
    add_legend(ax, legend, caption)
    return ax


def _points(ax: Axes, lines: Any, chosen: list[int], bands: Any, others: bool) -> list[Any]:
    """Like `draw_lines` for the levels of a factor, which have nothing between them."""
    x, colors, legend = np.arange(lines.shape[1]), state_colors(len(lines)), []
    for rank, state in enumerate(chosen):
        at = x + 0.6 * (rank + 1) / (len(chosen) + 1) - 0.3
        marks = ax.plot(at, lines[state], "os^Dv<"[rank % 6], color=colors[state], clip_on=False)
        legend.append((f"state {state}", marks[0]))
        if bands is not None:
            ax.vlines(at, bands[0][state], bands[1][state], color=colors[state])
    if others and len(rest := np.delete(lines, chosen, axis=0)):
        legend.append((f"{len(rest)} more", ax.plot(x, rest.T, "_", **GREY_LINE)[0]))
    ax.set_xlim(-0.5, len(x) - 0.5)
    return legend
