"""How well each class or finding is told from the rest."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Fold, Plots, Table, Verdict, folded_if, section
from orchestrator.report.comparison import FEW_CLASSES, ModelComparison
from orchestrator.report.drawing import GREY, Plot, line_of, shortened
from orchestrator.report.entry import Entry, having
from orchestrator.report.verdicts import contest
from orchestrator.report.words import ThresholdCell, class_in_words
from trainables.evaluation.metric_names import METRICS
from trainables.evaluation.metrics import roc_curve
from trainables.evaluation.operating_points import threshold_text

MOST_NAMED = 14  # classes whose names fit along a confusion matrix


@section("classes", "Telling the classes apart")
def classes(comparison: ModelComparison) -> Iterator[Block]:
    yield Verdict(contest(comparison, "auroc"), "Telling the classes apart.")
    yield _overall(comparison)
    yield folded_if(
        comparison.many_classes, "Thresholds, sensitivity, specificity, PPV and NPV", _operating_points(comparison)
    )
    curves = [
        Plot(f"ROC curve: {name}", "1 − specificity", "sensitivity", partial(_draw_roc, comparison, number))
        for number, name in comparison.plotted_classes.items()
    ]
    matrices = [matrix for model in comparison.models for matrix in _matrices(comparison, model)]
    note = "Here and below, a plot that names a trial shows that winner alone." if comparison.is_repeated else ""
    if comparison.many_classes:
        yield from (Plots("classes", matrices, note=note), Fold("ROC curves", [Plots("classes", curves)]))
    else:
        yield Plots("classes", curves + matrices, note=note)


def _overall(comparison: ModelComparison) -> Table:
    names = comparison.labels(("auroc", "ap", "brier", "ece", "mce"))
    header = ["model", *names.values()]
    rows = [[entry.name, *entry.cells(names)] for entry in having(comparison.entries, "brier")]
    return comparison.table("classification", header, rows, "Discrimination and calibration on the test images")


def _operating_points(comparison: ModelComparison) -> Table:
    names, kind = ("auroc", "sensitivity", "specificity", "ppv", "npv"), comparison.kind
    header = [
        "model",
        "class",
        "threshold",
        *(METRICS[name].label for name in names),
        "found",
        "missed",
        "false alarms",
    ]
    rows = []
    for number, name in comparison.scored_classes.items():
        for entry in having(comparison.entries, f"auroc/{number}"):
            counts = _at_threshold(entry, number)
            calls = [None] * 3 if counts is None else counts.ravel()[:3].tolist()
            threshold = ThresholdCell(entry.thresholds[number])
            rows.append([entry.name, name, threshold, *entry.cells(names, suffix=f"/{number}"), *calls])
    note = f"A {kind} is called where its raw probability reaches the threshold. {comparison.thresholds_note}"
    if comparison.is_repeated:
        note += " The threshold and the counts are the winner’s."
    if not comparison.models[0].table.headline:
        note += " Each row takes its own class for the positive one. data.positive, or --positive, chooses one."
    return comparison.table("classes", header, rows, f"Each {kind} at its threshold", note)


def _draw_roc(comparison: ModelComparison, number: int, axes: Axes) -> None:
    for entry in having(comparison.classifying, f"auroc/{number}"):
        _, p, positive = entry.table.against_rest(number)
        axes.plot(*roc_curve(p, positive), **line_of(entry.first_name, entry.baseline))
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.5)
    axes.legend(loc="lower right")


def _matrices(comparison: ModelComparison, model: Entry) -> Iterator[Plot]:
    """At the thresholds, as the table is. Among more than two classes, no threshold can show which are confused."""
    table, classes = model.table, comparison.classes
    diseases = table.headline or table.reported
    for number in diseases if len(diseases) <= FEW_CLASSES else ():
        counts = _at_threshold(model, number)
        if counts is not None:
            names = [classes[number], classes[1 - number] if table.task.is_binary else "the rest"]
            detail = f"{class_in_words(names[0])} is called from {threshold_text(model.thresholds[number])}"
            draw = partial(_draw_confusion, names, counts)
            of = "" if table.task.is_binary and len(diseases) == 1 else f" of {class_in_words(names[0])}"
            yield Plot(f"Confusion matrix{of}: {model.first_name}", "called", "true", draw, detail)
    if len(classes) > 2 and not comparison.multilabel:
        counts = np.zeros((len(classes), len(classes)), dtype=int)
        np.add.at(counts, (table.ground_truth.labels, table.probabilities.argmax(axis=1)), 1)
        draw = partial(_draw_confusion, classes, counts)
        yield Plot(f"Confusion matrix: {model.first_name}", "likeliest class", "true", draw, "with no threshold")


def _at_threshold(entry: Entry, number: int) -> np.ndarray | None:
    """[[found, missed], [false alarms, cleared]]"""
    called, positive = entry.table.called(number, entry.thresholds), entry.table.against_rest(number).positive
    return None if called is None else np.bincount(2 * ~positive + ~called, minlength=4).reshape(2, 2)


def _draw_confusion(classes: Sequence[str], counts: np.ndarray, axes: Axes) -> None:
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.set_position((0.27, 0.27, 0.68, 0.7))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if len(classes) > MOST_NAMED:
        return
    names = shortened(classes, 12)
    axes.set_xticks(range(len(names)), names, fontsize=7, rotation=40 if len("".join(names)) > 24 else 0)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize=8)
