"""Checks of the quantile residuals, which are independent standard normals under a true model."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from .. import _checks
from .._analysis.one_step import OneStepAhead
from .._data.frames import index_of
from ._canvas import (
    MAX_BINS,
    MAX_LABELS,
    PLAIN_TEXT,
    add_legend,
    bin_starts,
    draw_line,
    draw_lines,
    given_axes,
    greatest,
    name_rows,
    new_figure,
    time_axes,
)
from ._reading import Floats, Ints, Rows, positions_of, read_rows, times_of

NUM_QUANTILES = 200
NORMAL_975 = 1.96


def _read(source: Any) -> tuple[Rows, Ints]:
    """The residuals of all sequences end to end, and the sequence of each row."""
    if not isinstance(source, OneStepAhead):
        rows = read_rows(source, "prediction")
        return rows, np.zeros(len(rows.x), np.intp)
    layout, values = source._layout, source._predictive.residuals
    values, given = values.reshape(len(values), -1), source._outputs.names
    names = [*map(str, given or (f"output {at}" for at in range(values.shape[1])))]
    times = None
    if len(layout.ends) == 1 and index_of(layout.own_frame(0)) is not None:
        present = np.flatnonzero(
            np.ones(len(values), bool) if layout.is_inserted is None else ~layout.is_inserted
        )
        if times := times_of(layout.own_index(0), len(present)):
            times = np.interp(np.arange(len(values)), present, times[0]), times[1]
    x, dated = times or (np.arange(len(values), dtype=np.float64), False)
    sequences = np.repeat(np.arange(len(layout.ends)), layout.ends - layout.starts)
    return Rows(values, names, x, dated, slice(None)), sequences


def _autocorrelations(values: Floats, sequences: Ints, num_lags: int) -> Floats:
    """`(D, num_lags)`. No pair spans two sequences."""
    gaps = np.nan_to_num(values - np.nanmean(values, 0))
    sums = [
        np.einsum("td,td,t->d", gaps[lag:], gaps[:-lag], sequences[lag:] == sequences[:-lag])
        for lag in range(1, num_lags + 1)
    ]
    return np.transpose(sums / np.maximum((gaps**2).sum(0), 1e-300))


def _over_time(ax: Axes, rows: Rows) -> None:
    time_axes(ax, rows)
    if len(rows.names) == 1:
        draw_line(ax, rows.x, rows.values[:, 0], "0.1")
        ax.axhspan(-NORMAL_975, NORMAL_975, color="0.9", zorder=0)
        ax.set_ylabel(rows.names[0], **PLAIN_TEXT)
        return
    # A bin's sum over the root of its count is standard normal too.
    starts = bin_starts(len(rows.x), MAX_BINS // 4)
    counts = np.add.reduceat(~np.isnan(rows.values), starts, dtype=float)
    scores = np.add.reduceat(np.nan_to_num(rows.values), starts) / np.sqrt(np.maximum(counts, 1))
    edges = np.append(rows.x[starts], rows.x[-1]), np.arange(len(rows.names) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, scores.T, cmap="RdBu_r", vmin=-4, vmax=4, rasterized=True)
    ax.figure.colorbar(mesh, cax=ax.inset_axes((1.01, 0, 0.015, 1)))
    name_rows(ax, rows.names, MAX_LABELS)


def _new_axes() -> list[Axes]:
    """The rows are laid out apart, so that long names above do not squeeze the panels below."""
    above, below = new_figure((10, 5.5)).add_gridspec(2)
    return [above.subgridspec(1, 1).subplots(), *below.subgridspec(1, 3).subplots()]


def residuals(prediction: Any, *, columns: Any = None, num_lags: int = 20, axes: Any = None) -> Any:
    """Draw four checks: the residuals in time, their quantiles, and two autocorrelations.

    That of the residuals shows a missing lag, and that of their squares a changing variance. Grey
    regions hold 95% under a true model. Of many outputs, the six that fail worst are in colour.

    Args:
        prediction: What `one_step_ahead` returned, for any sequences, or the residuals of one.
        columns: Which outputs to check, by position or name. By default all.
        num_lags: The longest lag.
        axes: Where to draw, one for each check.
    """
    rows, sequences = _read(prediction)
    num_lags = _checks.whole_number(num_lags, "num_lags", 1)
    values = np.where(np.isinf(rows.values), np.nan, rows.values)
    counts = (~np.isnan(values)).sum(0)
    picked = range(len(counts)) if columns is None else positions_of(rows.names, columns, "columns")
    if not (picked := [at for at in picked if counts[at] > 1]):
        raise ValueError("prediction: expected an output with at least two residuals")
    rows = rows._replace(values=values[:, picked], names=[rows.names[at] for at in picked])
    values, count = rows.values, counts[picked].min()

    lags = np.arange(1, min(num_lags, len(values) - 1) + 1)
    correlations = [_autocorrelations(own, sequences, len(lags)) for own in (values, values**2)]
    # Evenly spaced in normal scores, so that the tails are not thinned out.
    reach = -NormalDist().inv_cdf(0.5 / count)
    normal = np.linspace(-reach, reach, NUM_QUANTILES)
    levels = np.array([NormalDist().cdf(score) for score in normal])
    quantiles = np.nanquantile(values, levels, axis=0, method="hazen").T
    margin = NORMAL_975 * np.sqrt(levels * (1 - levels) * 2 * np.pi / count) * np.exp(normal**2 / 2)
    failures = np.mean(((quantiles - normal) / margin) ** 2, 1)
    failures += sum(np.mean(own**2, 1) * count / NORMAL_975**2 for own in correlations)
    # Outputs have no colours of their own, so the worst come first and take the strong ones.
    worst = greatest(failures)
    order, chosen = [*worst, *np.delete(np.arange(len(picked)), worst)], range(len(worst))
    names = [rows.names[at] for at in order]

    grid = given_axes(_new_axes() if axes is None else axes, (4,))
    _over_time(grid[0], rows)
    grid[0].set_title("residuals", size="medium")
    ax = grid[1]
    ax.fill_between(normal, normal - margin, normal + margin, color="0.9", zorder=0)
    ax.plot(normal, normal, color="0.3", linewidth=0.6)
    legend = draw_lines(ax, normal, quantiles[order], names, chosen)
    add_legend(grid[3], legend if len(picked) > 1 else [])
    ax.set_title("quantiles", size="medium")
    ax.set(xlabel="standard normal", xmargin=0)
    for ax, lines, title in zip(grid[2:], correlations, ("", " of squares"), strict=True):
        ax.axhspan(*NORMAL_975 / np.sqrt(count) * np.array([-1, 1]), color="0.9", zorder=0)
        ax.axhline(0, color="0.3", linewidth=0.6)
        if len(lines) == 1:
            ax.bar(lags, lines[0], width=0.4)
        else:
            draw_lines(ax, lags, lines[order], names, chosen)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
        ax.set_title(f"autocorrelation{title}", size="medium")
        ax.set_xlabel("lag")
    return grid
