"""Whether a model's probabilities mean what they say."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Plot, Plots, Verdict, section
from orchestrator.report.comparison import Comparison, Entry, having
from orchestrator.report.drawing import COLOURS, GREY
from orchestrator.report.verdicts import contest
from trainables.evaluation.metrics import confidence_bins

BINS = 15


@section("confidence", "Honest confidence")
def confidence(comparison: Comparison) -> Iterator[Block]:
    yield Verdict(contest(comparison, "ece"), "Honest confidence.")
    if comparison.multilabel:
        return
    diagrams = [
        Plot(entry.first_name, "confidence", "accuracy", partial(_draw_reliability, entry), _errors(entry))
        for entry in having(comparison.entries, "ece")
    ]
    note = "A bar under the dashed line is overconfident. The number on it counts its images."
    yield Plots("reliability", diagrams, note=note)


def _errors(entry: Entry) -> str:
    return f"ECE {entry.each[0]['ece'].value:.3f}, MCE {entry.each[0]['mce'].value:.3f}"


def _draw_reliability(entry: Entry, axes: Axes) -> None:
    p = entry.probabilities
    bins, right = confidence_bins(p, BINS), p.argmax(axis=1) == entry.first.ground_truth.labels
    for number in np.unique(bins):
        middle, inside = (number + 0.5) / BINS, bins == number
        axes.bar(middle, right[inside].mean(), 0.9 / BINS, color=GREY if entry.baseline else COLOURS[0], alpha=0.55)
        axes.text(middle, 0.02, str(inside.sum()), ha="center", fontsize=7)
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8, linestyle="--")
    axes.set(xlim=(max(0, 1 / p.shape[1] - 0.05), 1), ylim=(0, 1.08))
