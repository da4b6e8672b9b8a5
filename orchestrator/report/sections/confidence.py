"""Whether a model's probabilities mean what they say, raw and after the calibration that it ships with."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Objection, Plots, Table, Verdict, folded_if, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.drawing import COLOURS, GREY, Plot
from orchestrator.report.entry import Entry, cell_of, having
from orchestrator.report.verdicts import contest, leader, ranked, with_values
from trainables.evaluation.metric_names import CALIBRATED, METRICS
from trainables.evaluation.metrics import bins_of
from trainables.evaluation.table import PredictionTable

BINS = 15
LARGE_ECE = 0.05
MOST_DIAGRAMS = 6  # that are not folded
CALIBRATED_ECE = f"{CALIBRATED}/ece"


@section("confidence", "Honest confidence")
def confidence(comparison: ModelComparison) -> Iterator[Block]:
    calibrated = ranked(comparison.models, CALIBRATED_ECE)
    after = f" After calibration: {with_values(calibrated, CALIBRATED_ECE)}." if calibrated else ""
    yield Verdict(contest(comparison, "ece") + after, "Honest confidence.")
    error = leader(comparison).estimates.get("ece")
    if error and error.interval()[0] > LARGE_ECE:
        yield Objection(f"its raw probabilities are off by {error.value:.2f} on average")
    yield _side_by_side(comparison)
    if not comparison.multilabel:  # each finding has its curve among the clinical figures
        entries = having([*comparison.models, *comparison.baselines], "ece")
        diagrams = [diagram for entry in entries for diagram in _diagrams(entry)]
        note = "A bar under the dashed line is overconfident. The number on it counts its images."
        plots = Plots("reliability", diagrams, note=note)
        yield folded_if(len(diagrams) > MOST_DIAGRAMS, "Reliability diagrams", plots)


def _side_by_side(comparison: ModelComparison) -> Table:
    names = ("ece", "brier", "loss") if comparison.multilabel else ("ece", "brier", "accuracy")
    header = [f"{METRICS[name].label}, {state}" for name in names for state in ("raw", "calibrated")]
    keys = [key for name in names for key in (name, f"{CALIBRATED}/{name}")]
    rows = []
    for model in having(comparison.models, CALIBRATED_ECE):
        change = model.estimates[CALIBRATED_ECE] - model.estimates["ece"]
        rows.append([model.name, *model.cells(keys), cell_of(change), model.first.calibration])
    note = (
        "A calibration ships with the model where it clearly helps on validation data, and `predict --calibrated` "
        "applies it. "
        "It cannot mend a shift between validation and test data, for which there is `jemsweep calibrate`."
    )
    header = ["model", *header, "change in ECE", "the winner’s calibration"]
    return Table("calibration", header, rows, "Raw and calibrated", note)


def _diagrams(entry: Entry) -> Iterator[Plot]:
    for prefix, after, table in (("", "", entry.table), (f"{CALIBRATED}/", ", calibrated", entry.table.calibrated)):
        if table:
            ece, mce = (entry.each[0][prefix + name].value for name in ("ece", "mce"))
            draw = partial(_draw_reliability, table, GREY if entry.baseline else COLOURS[0])
            yield Plot(entry.first_name + after, "confidence", "accuracy", draw, f"ECE {ece:.3f}, MCE {mce:.3f}")


def _draw_reliability(table: PredictionTable, colour: str, axes: Axes) -> None:
    p = table.probabilities
    bins, right = bins_of(p.max(axis=1), BINS), p.argmax(axis=1) == table.ground_truth.labels
    for number in np.unique(bins):
        middle, inside = (number + 0.5) / BINS, bins == number
        axes.bar(middle, right[inside].mean(), 0.9 / BINS, color=colour, alpha=0.55)
        axes.text(middle, 0.03, str(inside.sum()), ha="center", va="bottom", fontsize=7, rotation=90)
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8, linestyle="--")
    axes.set(xlim=(max(0, 1 / p.shape[1] - 0.05), 1), ylim=(0, 1.08))
