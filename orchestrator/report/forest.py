"""Forest plots: a row for each finding or group, with a point and an interval for each model."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.drawing import COLOURS, GREY, MARKER_LINE, Plot, label, shortened
from trainables.evaluation.bootstrap import Estimate

Series = Mapping[str, Sequence[Estimate | None]]  # for each model, an estimate in each row


def forest(
    caption: str, x: str, rows: Sequence[str], series: Series, grey: Collection[str] = (), line: float | None = None
) -> Plot:
    """The series that `grey` names are baselines. A dashed line is drawn at `line`."""
    lines = len(rows) * max(1, 0.45 * len(series))
    return Plot(caption, x, "", partial(_draw, rows, series, grey, line), rows=round(lines))


def _draw(rows: Sequence[str], series: Series, grey: Collection[str], line: float | None, axes: Axes) -> None:
    shifts = (np.arange(len(series)) - (len(series) - 1) / 2) * 0.7 / len(series)
    for number, (name, estimates) in enumerate(series.items()):
        known = [(row + shifts[number], one.value, *one.interval()) for row, one in enumerate(estimates) if one]
        y, values, lows, highs = np.reshape(known, (-1, 4)).T
        colour = GREY if name in grey else COLOURS[number % len(COLOURS)]
        axes.hlines(y, lows, highs, color=colour, linewidth=1.1)
        axes.plot(values, y, "o", color=colour, markersize=3.5, label=label(name) if len(series) > 1 else None)
    for row in range(0, len(rows), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f1f3f5", linewidth=0, zorder=0)
    if line is not None:
        axes.axvline(line, **MARKER_LINE)
    axes.set_yticks(range(len(rows)), shortened(rows, 24), fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4)
    if len(series) > 1:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, handletextpad=0, columnspacing=1)
