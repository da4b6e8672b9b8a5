"""What it buys to pass some of the images to a person."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Plot, Plots, Table, section
from orchestrator.report.comparison import Comparison
from orchestrator.report.drawing import line_of
from trainables.evaluation.metrics import referral_curve
from trainables.evaluation.review import SHARE

MOST_PASSED = 0.8  # beyond this share, too few images are left for an error rate


@section("person", "Asking a person")
def review(comparison: Comparison) -> Iterator[Block]:
    if not comparison.multilabel:
        curve = partial(_draw_errors, comparison)
        plot = Plot("The least confident are passed first", "share passed to a person", "error on the rest", curve)
        yield Plots("review", [plot])
    yield _flagged(comparison)


def _flagged(comparison: Comparison) -> Table:
    keys = {"test": "test images"} | {f"ood/{name}": name for name in comparison.ood_sets}
    return Table(
        "review",
        ["model", *keys.values()],
        [[model.name, *map(model.reviewed.get, keys)] for model in comparison.models if model.reviewed],
        title="The share that predict sends to review",
        note=f"By each winner, with its thresholds set for {SHARE:.0%} of the validation images.",
    )


def _draw_errors(comparison: Comparison, axes: Axes) -> None:
    for entry in comparison.classifying:
        passed, accuracy = referral_curve(entry.probabilities, entry.first.ground_truth.labels)
        shown = passed <= MOST_PASSED
        axes.plot(passed[shown], 1 - accuracy[shown], **line_of(entry.first_name, entry.baseline))
    axes.set_ylim(bottom=0)
