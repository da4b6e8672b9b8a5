"""A row for each finding: every model's AUROC, and its paired difference from the best model's."""

from collections.abc import Iterator

from orchestrator.report.blocks import Block, Caution, Fold, Objection, Plots, Table, Verdict, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import Entry, cell_of, having
from orchestrator.report.forest import forest
from orchestrator.report.verdicts import leader
from orchestrator.report.words import decimal, listed

FEW_POSITIVES = 10  # test images with a finding, under which its figures say little


@section("findings", "Each finding")
def findings(comparison: ModelComparison) -> Iterator[Block]:
    if not comparison.multilabel:
        return
    best = leader(comparison)
    yield from _range(comparison, best)
    yield from map(Caution, _too_rare(comparison))

    note = "Mean is the plain mean over the findings. An image whose label is unknown is left out of that row."
    yield _table(comparison, best, "auroc", "AUROC of each finding", note)
    classes = comparison.scored_classes
    series = {one.name: [one.estimates.get(f"auroc/{number}") for number in classes] for one in comparison.classifying}
    grey = [entry.name for entry in comparison.on_pixels]
    plot = forest("AUROC, with 95% intervals", "AUROC", list(classes.values()), series, grey, 0.5)
    yield Plots("findings", [plot] if classes else [])
    note = "A model that guesses scores the finding’s share of the images."
    yield Fold("Average precision", [_table(comparison, best, "ap", "Average precision of each finding", note)])
    note = "On the probability that the finding is present, before any calibration. Lower is better."
    yield Fold("Calibration error", [_table(comparison, best, "ece", "ECE of each finding", note)])


def _range(comparison: ModelComparison, best: Entry) -> Iterator[Block]:
    areas = {name: best.estimates.get(f"auroc/{number}") for number, name in comparison.scored_classes.items()}
    order = sorted((area.value, name) for name, area in areas.items() if area)
    if len(order) < 2:
        return
    (lowest, worst), (highest, easiest) = order[0], order[-1]
    said = f"{best.name}’s AUROC runs from {decimal(lowest)} for {worst} to {decimal(highest)} for {easiest}."
    unclear = [name for name, area in areas.items() if area and not area.interval()[0] > 0.5]
    if unclear:
        said += f" It is not clearly above chance for {listed(unclear, 5)}."
        yield Objection(f"it is not clearly above chance for {listed(unclear, 3)}")
    yield Verdict(said, "Each finding.")


def _too_rare(comparison: ModelComparison) -> Iterator[str]:
    scored, positives = comparison.scored_classes, (comparison.models[0].table.truth == 1).sum(axis=0)
    unscored = [name for number, name in enumerate(comparison.classes) if number not in scored]
    if unscored:
        yield f"The test images cannot score {listed(unscored, 5)}, which the mean AUROC leaves out."
    rare = [name for number, name in scored.items() if positives[number] < FEW_POSITIVES]
    if rare:
        yield f"Fewer than {FEW_POSITIVES} test images show {listed(rare, 5)}."


def _table(comparison: ModelComparison, best: Entry, metric: str, title: str, note: str) -> Table:
    entries = having(comparison.classifying, metric)
    others = [entry for entry in entries if entry is not best]

    def figures(key: str) -> list[object]:
        own, theirs = best.estimates.get(key), [other.estimates.get(key) for other in others]
        leads = [cell_of(own - estimate) if own and estimate else None for estimate in theirs]
        return [*(entry.cell(key) for entry in entries), *leads]

    truth = best.table.truth
    rows = [
        [name, int((truth[:, number] == 1).sum()), *figures(f"{metric}/{number}")]
        for number, name in enumerate(comparison.classes)
    ]
    header = ["finding", "images with it", *(entry.name for entry in entries)]
    header += [f"{best.name} minus {other.name}" for other in others]
    if others:
        note += " Differences are paired, with no allowance for their number."
    return Table(f"findings-{metric}", header, [*rows, ["Mean", None, *figures(metric)]], title, note)
