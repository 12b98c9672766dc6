"""A grid of impulse responses."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import ticker

from .._analysis import responses
from .._analysis.labels import all_output_names
from .._analysis.uncertainty import Kind
from ._canvas import PLAIN_TEXT, add_legend, draw_lines, given_axes, greatest, new_figure, short
from ._reading import model_of, positions_of, state_names, with_errors

# Without a choice, the grid has at most this many rows and columns.
MAX_SIDE = 5


def impulse_responses(
    fit: Any,
    steps: int,
    *,
    orthogonal: bool = True,
    outputs: Any = None,
    shocks: Any = None,
    states: Any = None,
    level: float | None = 0.95,
    kind: Kind = "observed",
    axes: Any = None,
) -> Any:
    """Draw `rhmm.impulse_responses`: a row for each output, a column for each shock.

    Args:
        fit: A `FitResult`, or a model, which has no bands.
        steps: The longest horizon.
        orthogonal: As for `rhmm.impulse_responses`.
        outputs: Which rows to draw, by position or name. By default the first five.
        shocks: Which columns, likewise.
        states: Which lines to draw. By default all: the six commonest of a fit, or the first six
            of a model, in colour, and the rest in grey.
        level: The probability inside a band, or None for no bands.
        kind: That of `standard_errors`.
        axes: Where to draw, one for each panel.
    """
    model = model_of(fit)
    values = responses.impulse_responses(model, steps, orthogonal)
    names, labels = all_output_names(model), state_names(len(values))
    first = range(min(len(names), MAX_SIDE))
    rows = positions_of(names, first if outputs is None else outputs, "outputs")
    columns = positions_of(names, first if shocks is None else shocks, "shocks")
    chosen = greatest(np.array(getattr(fit, "_occupancy", np.ones(len(values)))))
    chosen = chosen if states is None else positions_of(labels, states, "states")

    def panels(own: Any) -> Any:
        return responses.impulse_responses(own, steps, orthogonal)[:, :, rows][..., columns]

    found, caption = with_errors(fit, panels, kind, level)
    if len(names) > MAX_SIDE and (outputs is None or shocks is None):
        caption = f"first {MAX_SIDE} of {len(names)} outputs{'; ' * bool(caption)}{caption}"
    size = 2.1 * max(len(columns), 2) + 1.6, 1.6 * max(len(rows), 1.6) + 0.7
    shape = len(rows), len(columns)
    if axes is None:
        grid = new_figure(size).subplots(*shape, squeeze=False, sharex=True, sharey="row")
    else:
        grid = given_axes(axes, shape)
    for (i, j), ax in np.ndenumerate(grid):
        bands = found and (found.low[..., i, j], found.high[..., i, j])
        lines = values[..., rows[i], columns[j]]
        ax.axhline(0, color="0.3", linewidth=0.6)
        legend = draw_lines(ax, range(steps + 1), lines, labels, chosen, bands, states is None)
        ax.set_xmargin(0 if steps else 0.05)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True, min_n_ticks=1))
        if i == 0:
            ax.set_title(f"shock to\n{short(names[columns[j]])}", size="small", **PLAIN_TEXT)
        if j == 0:
            ax.set_ylabel(short(names[rows[i]]), size="small", **PLAIN_TEXT)
        if i == len(rows) - 1:
            ax.set_xlabel("steps")
    add_legend(grid[0, 0].figure if axes is None else grid[0, -1], legend, caption)
    return grid
