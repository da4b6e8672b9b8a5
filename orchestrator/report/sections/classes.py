"""How well each class or finding is told from the rest."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Fold, Plots, Table, Verdict, folded_if, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.drawing import GREY, Plot, label, line_of
from orchestrator.report.entry import Entry, having
from orchestrator.report.verdicts import contest
from trainables.evaluation.metric_names import METRICS
from trainables.evaluation.metrics import roc_curve

MOST_NAMED = 14  # classes whose names fit along a confusion matrix


@section("classes", "Telling the classes apart")
def classes(comparison: ModelComparison) -> Iterator[Block]:
    yield Verdict(contest(comparison, "auroc"), "Telling the classes apart.")
    yield _overall(comparison)
    yield folded_if(comparison.many_classes, "Sensitivity, specificity and PPV", _operating_points(comparison))
    curves = [
        Plot(f"ROC curve: {name}", "1 − specificity", "sensitivity", partial(_draw_roc, comparison, number))
        for number, name in comparison.plotted_classes.items()
    ]
    matrices = [
        Plot(f"Confusion matrix: {model.first_name}", "predicted", "true", partial(_draw_confusion, comparison, model))
        for model in comparison.models
        if not comparison.multilabel
    ]
    note = "Here and below, a plot that names a trial shows that winner alone." if comparison.is_repeated else ""
    note += " A confusion matrix takes each image’s likeliest class." if matrices else ""
    if comparison.many_classes:
        yield from (Plots("classes", matrices, note=note), Fold("ROC curves", [Plots("classes", curves)]))
    else:
        yield Plots("classes", curves + matrices, note=note)


def _overall(comparison: ModelComparison) -> Table:
    names = comparison.labels(("auroc", "ap", "brier", "ece", "mce"))
    header = ["model", *names.values()]
    rows = [[entry.name, *entry.cells(names)] for entry in having(comparison.entries, "brier")]
    return comparison.table("classification", header, rows, note="The Brier score runs from 0, the best, to 1.")


def _operating_points(comparison: ModelComparison) -> Table:
    names, kind = ("auroc", "sensitivity", "specificity", "ppv"), comparison.kind
    header = ["model", "class", "threshold", *(METRICS[name].label for name in names)]
    rows = [
        [entry.name, name, float(entry.thresholds[number]), *entry.cells(names, suffix=f"/{number}")]
        for number, name in comparison.scored_classes.items()
        for entry in having(comparison.entries, f"auroc/{number}")
    ]
    note = f"A {kind} is called where its raw probability reaches the threshold. {comparison.thresholds_note}"
    if not comparison.models[0].table.headline:
        note += " Each row takes its own class for the positive one. data.positive, or --positive, chooses one."
    return comparison.table("classes", header, rows, f"Each {kind} at its threshold", note)


def _draw_roc(comparison: ModelComparison, number: int, axes: Axes) -> None:
    for entry in having(comparison.classifying, f"auroc/{number}"):
        _, p, positive = entry.table.against_rest(number)
        axes.plot(*roc_curve(p, positive), **line_of(entry.first_name, entry.baseline))
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.5)
    axes.legend(loc="lower right")


def _draw_confusion(comparison: ModelComparison, model: Entry, axes: Axes) -> None:
    names = [label(name, 10) for name in comparison.classes]
    counts = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(counts, (model.first.ground_truth.labels, model.table.probabilities.argmax(axis=1)), 1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.set_position((0.27, 0.27, 0.68, 0.7))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if len(names) > MOST_NAMED:
        return
    axes.set_xticks(range(len(names)), names, fontsize=7, rotation=40 if len("".join(names)) > 24 else 0)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize=8)
