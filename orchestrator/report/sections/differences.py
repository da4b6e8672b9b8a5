"""Every paired difference between two models, or between a model and a baseline."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product

from orchestrator.report.blocks import Block, Text, folded_if, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import LEADING, Entry, cell_of
from orchestrator.report.verdicts import UNCORRECTED, lead, verdict_on

MOST_ROWS = 12  # that are not folded


@section("differences", "Differences")
def differences(comparison: ModelComparison) -> Iterator[Block]:
    baselines = [entry for entry in comparison.entries if entry.baseline]
    pairs = [*combinations(comparison.models, 2), *product(comparison.models, baselines)]
    rows = [row for one, other in pairs for row in _rows(comparison, one, other)]
    if not rows:
        return
    yield Text(
        "Each difference is paired: both sides are scored on the same resampled patients. "
        "Where its interval holds zero, the data cannot tell them apart."
    )
    header = ["model", "less", "figure", "difference", "verdict"]
    table = comparison.table("differences", header, rows, "Paired differences on the test images", UNCORRECTED)
    table = replace(table, headings={"less": "minus", "figure": "metric"})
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
    better = {1: one, -1: other}.get(lead(one, other, metric))
    if better and better.guesses:
        return f"none: {better.name} cannot be told from a constant guess"
    return verdict_on(better.name if better else None)
