"""Draw the ratios that `python -m benches.race --json FILE` wrote."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from .race import mean_ratio
from .workloads import OPERATIONS


def draw(results):
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    panels = figure.subplots(1, len(OPERATIONS), sharex=True, sharey=True)
    for ax, operation in zip(panels, OPERATIONS, strict=True):
        ratios = {name: mean_ratio(runs, operation) for name, runs in results["seconds"].items()}
        bars = ax.barh(list(ratios), [value - 1 for value in ratios.values()], left=1)
        labels = [f"{value:.{int(value < 10)}f}" for value in ratios.values()]
        ax.bar_label(bars, labels, padding=2)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(title=operation, xscale="log", xmargin=0.2)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(which="minor", labelbottom=False)
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(f"Times faster than the fastest peer ({results['hardware']})", size="medium")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("picture", type=Path, help="a .png or .svg file to write")
    args = parser.parse_args()
    draw(json.loads(args.json.read_text())).savefig(args.picture, dpi=120)
