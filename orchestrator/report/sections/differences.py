"""Every paired difference between two models, or between a model and a baseline."""

from collections.abc import Iterator
from itertools import combinations, product

from orchestrator.report.blocks import Block, Table, Text, folded_if, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import LEADING, Entry, cell_of
from orchestrator.report.verdicts import beats

MOST_ROWS = 12  # that are not folded


@section("differences", "Differences")
def differences(comparison: ModelComparison) -> Iterator[Block]:
    pairs = [
        *combinations(comparison.models, 2),
        *product(comparison.models, [*comparison.scaled, *comparison.on_pixels]),
    ]
    rows = [row for one, other in pairs for row in _rows(comparison, one, other)]
    if not rows:
        return
    yield Text(
        "Each difference is paired: both sides are scored on the same resampled patients. "
        "Where its interval holds zero, the data cannot tell them apart."
    )
    table = Table(
        "differences",
        ["model", "less", "figure", "difference", "verdict"],
        rows,
        note="No allowance is made for the number of comparisons: expect one clear verdict in twenty by chance.",
        headings=["model", "minus", "metric", "difference", "verdict"],
        csv_only=comparison.csv_only,
    )
    count = len(table.shown_rows)
    yield folded_if(count > MOST_ROWS, f"All {count} differences", table)


def _rows(comparison: ModelComparison, one: Entry, other: Entry) -> Iterator[list[object]]:
    names = comparison.headline | {LEADING: "OOD AUROC, own scores"}
    if not other.baseline:
        names |= {f"{LEADING}:{score}": f"OOD AUROC, both by {score}" for score in one.scores}
    for metric, name in names.items():
        if metric in one.estimates and metric in other.estimates:
            difference = cell_of(one.estimates[metric] - other.estimates[metric])
            yield [one.name, other.name, name, difference, _verdict(one, other, metric)]


def _verdict(one: Entry, other: Entry, metric: str) -> str:
    for better, worse in ((one, other), (other, one)):
        if beats(better, worse, metric):
            if better.guesses:
                return f"none: {better.name} cannot be told from a constant guess"
            return f"{better.name} is better"
    return "the data cannot tell them apart"
