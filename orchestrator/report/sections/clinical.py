"""The figures that a clinical prediction model is judged by: whether its risks are right, and whether they help."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Fold, Plots, Table, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.drawing import COLOURS, GREY, Plot, label, shortened
from trainables.evaluation.clinical import calibration_curve, decision_curve
from trainables.evaluation.metric_names import CALIBRATED, METRICS
from trainables.evaluation.table import OneClass

FIGURES = ("slope", "intercept", "oe")
NOTES = {
    "Calibration curve": "A calibration curve, smoothed by lowess, lies on the diagonal where the risks are right.",
    "Decision curve": "A model helps at the thresholds where its net benefit is above treating everyone and no one.",
    "Risk distributions": "A box holds the middle half of the risks, and its whiskers the middle 90%.",
}

Line = tuple[OneClass, dict[str, Any]]  # a winner's risks of one class, raw or calibrated, and how to draw them


@section("clinical", "Clinical figures")
def clinical(comparison: ModelComparison) -> Iterator[Block]:
    each = _table(comparison, "clinical", {f"/{number}": name for number, name in comparison.scored_classes.items()})
    plots = [plot for number, name in comparison.plotted_classes.items() for plot in _plots(comparison, number, name)]
    dashes = "A dashed line is the same model after its calibration." if comparison.is_calibrated else ""
    if not comparison.many_classes:
        yield from (each, Plots("clinical", plots, note=" ".join([*NOTES.values(), dashes])))
        return
    yield _table(comparison, "clinical-mean", {"": comparison.positive or "mean"})
    yield Fold(f"The same for each {comparison.kind}", [each])
    for kind, note in NOTES.items():
        alike = [plot for plot in plots if plot.caption.startswith(kind)]
        notes = f"{note} {dashes}" if kind.endswith("curve") else note
        yield Fold(f"{kind} of each {comparison.kind}", [Plots("clinical", alike, note=notes)])


def _plots(comparison: ModelComparison, number: int, name: str) -> Iterator[Plot]:
    lines = list(_lines(comparison, number))
    yield Plot(f"Calibration curve: {name}", "predicted risk", "observed share", partial(_draw_calibration, lines))
    yield Plot(f"Decision curve: {name}", "threshold", "net benefit", partial(_draw_decisions, lines))
    yield Plot(f"Risk distributions: {name}", "predicted risk", "", partial(_draw_risks, lines))


def _table(comparison: ModelComparison, name: str, classes: dict[str, str]) -> Table:
    """`classes` gives the words for each ending of a metric's name."""
    rows = [
        [f"{entry.name}{after}", words, *entry.cells(FIGURES, prefix, ending)]
        for ending, words in classes.items()
        for entry in comparison.classifying
        for prefix, after in (("", ""), (f"{CALIBRATED}/", ", calibrated"))
        if f"{prefix}oe{ending}" in entry.estimates
    ]
    note = (
        "The ideals are a slope of 1, an intercept of 0, and a ratio of 1. A slope under 1 means too much confidence. "
        "An intercept under 0, or a ratio under 1, means that the risks are too high."
    )
    header = ["model", comparison.kind, *(METRICS[figure].label for figure in FIGURES)]
    if "" in classes and not comparison.positive:
        note += f" There is no mean slope where a {comparison.kind} is told perfectly, since its own is then infinite."
    title = "on average" if "" in classes and not comparison.positive else f"for each {comparison.kind}"
    return comparison.table(name, header, rows, f"Calibration of the risks, {title}", note)


def _lines(comparison: ModelComparison, number: int) -> Iterator[Line]:
    for place, model in enumerate(comparison.models):
        if f"auroc/{number}" not in model.each[0]:
            continue
        colour = COLOURS[place % len(COLOURS)]
        yield model.table.against_rest(number), {"color": colour, "linestyle": "-", "label": label(model.first_name)}
        if model.table.calibrated:
            yield model.table.calibrated.against_rest(number), {"color": colour, "linestyle": "--", "linewidth": 1}


def _draw_calibration(lines: list[Line], axes: Axes) -> None:
    highest = 0.01
    for (_, p, positive), style in lines:
        risks, observed = calibration_curve(p, positive)
        axes.plot(risks, observed, **style)
        highest = max(highest, risks.max(), observed.max())
    axes.plot([0, highest], [0, highest], color=GREY, linewidth=0.5)


def _draw_decisions(lines: list[Line], axes: Axes) -> None:
    """For a rare finding, all that happens is at low thresholds."""
    prevalence = lines[0][0].positive.mean()
    thresholds = np.linspace(0, min(0.99, 8 * prevalence), 100)
    for (_, p, positive), style in lines:
        curve = decision_curve(p, positive, thresholds)
        axes.plot(thresholds, curve.model, **style)
    axes.plot(thresholds, curve.everyone, color=GREY, linestyle="-", linewidth=1, label="treat everyone")
    axes.axhline(0, color="black", linewidth=0.6, label="treat no one")
    axes.set_ylim(-0.15 * prevalence, 1.05 * prevalence)


def _draw_risks(lines: list[Line], axes: Axes) -> None:
    names: list[str] = []
    models = [style["label"] for _, style in lines if "label" in style]
    short = dict(zip(models, shortened(models, 14), strict=True))
    for (_, p, positive), style in lines:
        for side, words in ((positive, "with it"), (~positive, "without")) if "label" in style else ():
            row = len(names)
            lowest, lower, median, upper, highest = np.quantile(p[side], [0.05, 0.25, 0.5, 0.75, 0.95])
            axes.plot([lowest, highest], [row, row], "-", color=style["color"], linewidth=1)
            axes.barh(row, upper - lower, 0.5, lower, color=style["color"], alpha=0.8 if side is positive else 0.35)
            axes.plot([median, median], [row - 0.25, row + 0.25], "-", color="black", linewidth=1.2)
            names.append(f"{short[style['label']]}\n{words}")
    axes.set_position((0.3, 0.17, 0.64, 0.8))
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.use_sticky_edges = False
    axes.invert_yaxis()
