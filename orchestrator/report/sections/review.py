"""What it buys to pass some of the images to a person."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from orchestrator.report.blocks import Block, Plots, Table, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.drawing import Plot, line_of
from orchestrator.report.entry import Entry
from trainables.evaluation.referral import error_curve
from trainables.evaluation.review import SHARE

MOST_PASSED = 0.8  # beyond this share, too few images are left for an error rate
AXES = ("share passed to a person", "error on the rest")


@section("person", "Asking a person")
def review(comparison: ModelComparison) -> Iterator[Block]:
    flagging = [model for model in comparison.models if model.table.predictions.flags]
    detecting = [model for model in comparison.models if "combined" in model.scores]
    plots = [Plot("The least confident first", *AXES, partial(_draw_errors, comparison.classifying, None))]
    if detecting:
        plots.append(Plot("The most foreign first", *AXES, partial(_draw_errors, detecting, "combined")))
    notes = ["A curve that does not fall buys nothing."]
    if flagging:
        notes.append("A dot marks what `predict` does, which passes both the unsure and the foreign.")
    if comparison.multilabel:
        notes.append("The error is the share of wrong answers about the findings, at a probability of 0.5.")
    else:
        notes.append("The error is the share of the images whose likeliest class is wrong.")
    yield Plots("review", plots, "What review buys", " ".join(notes))

    rows = [[model.first_name, float(error_curve(model.table)[1][0]), *_under_review(model)] for model in flagging]
    note = f"On the test images, with `predict --review {SHARE}`."
    yield Table(
        "review-errors", ["model", "error with no review", *AXES], rows, "The error with review and without", note
    )
    yield _flagged(comparison)


def _flagged(comparison: ModelComparison) -> Table:
    keys = {"test": "test images"} | {f"ood/{name}": name for name in comparison.ood_sets}
    rows = []
    for ending, words in (("", ""), ("/foreign", ", as foreign")):
        models = [model for model in comparison.models if f"test{ending}" in model.reviewed]
        rows += [[model.name + words, *(model.reviewed.get(key + ending) for key in keys)] for model in models]
    note = f"By each winner, with its thresholds set on the validation images for `--review {SHARE}`."
    return Table("review", ["model", *keys.values()], rows, "The share of each set that is passed", note)


def _under_review(model: Entry) -> tuple[float, float]:
    """The share of the test images that `predict` passes, and the error on the others."""
    passed = np.any(list(model.table.predictions.flags.values()), axis=0)
    error = np.nan if passed.all() else error_curve(model.table.subset(~passed))[1][0]
    return float(passed.mean()), float(error)


def _draw_errors(entries: list[Entry], score: str | None, axes: Axes) -> None:
    for entry in entries:
        predictions = entry.table.predictions
        passed, errors = error_curve(entry.table, -predictions.scores[score] if score else None)
        shown = passed <= MOST_PASSED
        (line,) = axes.plot(passed[shown], errors[shown], **line_of(entry.first_name, entry.baseline))
        if predictions.flags:
            axes.plot(*_under_review(entry), "o", color=line.get_color(), markersize=5, markeredgecolor="white")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
