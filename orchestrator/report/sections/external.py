"""Each external test set beside the internal one: how far a model drops there, and whether review would notice."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.report.blocks import Block, Fold, Plots, Table, Text, Verdict, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import Entry, Estimates, cell_of, is_clear
from orchestrator.report.forest import forest
from orchestrator.report.verdicts import ranked
from orchestrator.report.words import decimal, listed, spelt
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import CALIBRATED, EXTERNAL
from trainables.evaluation.table import PredictionTable

INTERNAL = "internal test"


@dataclass(frozen=True)
class Visit:
    """One model on one labelled set."""

    model: Entry
    name: str
    table: PredictionTable  # the winner's
    estimates: Estimates
    key: str  # of the set in `Entry.reviewed`

    @property
    def drop(self) -> Estimate | None:
        return self.estimates.get("drop")


@section("external", "External test sets")
def external(comparison: ModelComparison) -> Iterator[Block]:
    names = list(dict.fromkeys(name for model in comparison.models for name in model.external))
    if not names:
        return
    visits = [visit for model in comparison.models for visit in _visits(model)]
    best, *_ = ranked(comparison.models, "auroc") or comparison.models
    elsewhere = [visit for visit in visits if visit.model is best and visit.key != "test"]
    yield Verdict(" ".join(map(_in_words, elsewhere[:3])), "Elsewhere.")
    yield from (Text(_lacking(comparison, visit)) for visit in elsewhere)

    yield _discrimination(comparison, visits)
    yield _calibration(comparison, visits)
    rows = [INTERNAL, *names]
    areas = {(visit.model.name, visit.name): cell_of(visit.estimates.get("auroc")) for visit in visits}
    series = {model.name: [areas.get((model.name, row)) for row in rows] for model in comparison.models}
    yield Plots("external", [forest("AUROC on each set", "AUROC", rows, series)])
    if len(comparison.scored_classes) > 1:
        yield Fold(f"Each {comparison.kind}", [_each_class(comparison, visits)])


def _visits(model: Entry) -> Iterator[Visit]:
    yield Visit(model, INTERNAL, model.table, model.estimates, "test")
    for name, estimates in model.external.items():
        yield Visit(model, name, model.first.external[name], estimates, f"{EXTERNAL}/{name}")


def _in_words(visit: Visit) -> str:
    if "auroc" not in visit.estimates or not visit.drop:
        return f"{visit.name} has too few classes for an AUROC."
    change = "no clear change"
    if is_clear(visit.drop):
        change = f"a drop of {spelt(visit.drop)}" if visit.drop.value > 0 else "which is clearly higher"
    flagged = visit.model.reviewed.get(visit.key)
    review = "" if flagged is None else f"; review would flag {flagged:.0%} of it"
    area = decimal(visit.estimates["auroc"].value)
    return f"On {visit.name}, {visit.model.name} has an AUROC of {area}, {change}{review}."


def _lacking(comparison: ModelComparison, visit: Visit) -> str:
    lacking = [name for number, name in comparison.scored_classes.items() if f"auroc/{number}" not in visit.estimates]
    if not lacking or not visit.drop:
        return ""
    return f"{visit.name} cannot score {listed(lacking)}, so its drop is over the rest, on both sides."


def _discrimination(comparison: ModelComparison, visits: list[Visit]) -> Table:
    names = ("auroc", "drop", "sensitivity", "specificity")
    rows = [
        [visit.model.name, visit.name, len(visit.table), *(cell_of(visit.estimates.get(name)) for name in names)]
        for visit in visits
    ]
    note = (
        "The drop is the internal AUROC minus the external one. Nothing was refitted: "
        f"sensitivity and specificity are at the model’s own thresholds. {comparison.thresholds_note}"
    )
    return Table("external", ["model", "set", "images", "AUROC", *names[1:]], rows, "Discrimination", note)


def _calibration(comparison: ModelComparison, visits: list[Visit]) -> Table:
    names = {"ece": "ECE", f"{CALIBRATED}/ece": "ECE, calibrated", "slope": "slope", "oe": "observed over expected"}
    if not comparison.is_calibrated:
        del names[f"{CALIBRATED}/ece"]
    rows = [
        [
            visit.model.name,
            visit.name,
            *(cell_of(visit.estimates.get(name)) for name in names),
            *map(visit.model.reviewed.get, (visit.key, f"{visit.key}/foreign")),
        ]
        for visit in visits
    ]
    header = ["model", "set", *names.values(), "share sent to review", "share called foreign"]
    note = "The shares are the winner’s. `jemsweep calibrate` refits a model on a site’s own labelled images."
    return Table("external-calibration", header, rows, "Calibration and review", note)


def _each_class(comparison: ModelComparison, visits: list[Visit]) -> Table:
    rows = [
        [
            visit.model.name,
            visit.name,
            name,
            int((visit.table.truth[:, number] == 1).sum()),
            *(cell_of(visit.estimates.get(f"{metric}/{number}")) for metric in ("auroc", "drop")),
        ]
        for visit in visits
        for number, name in comparison.scored_classes.items()
        if f"drop/{number}" in visit.estimates
    ]
    return Table("external-classes", ["model", "set", comparison.kind, "images with it", "AUROC", "drop"], rows)
