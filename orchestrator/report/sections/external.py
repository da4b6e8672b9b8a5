"""Each external test set beside the internal one: how far a model drops there, and whether review would notice."""

from collections.abc import Iterator

from orchestrator.report.blocks import Block, Fold, Plots, Table, Text, Verdict, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import Entry, clear_sign
from orchestrator.report.forest import forest
from orchestrator.report.verdicts import leader
from orchestrator.report.words import decimal, listed, spelt
from trainables.evaluation.metric_names import CALIBRATED, EXTERNAL


@section("external", "External test sets")
def external(comparison: ModelComparison) -> Iterator[Block]:
    best = leader(comparison)
    names = list(best.first.external)
    if not names:
        return
    yield Verdict(" ".join(_in_words(best, name) for name in names[:3]), "Elsewhere.")
    yield from (Text(_lacking(comparison, best, name)) for name in names)

    sets = {"internal test": ""} | {name: f"{EXTERNAL}/{name}/" for name in names}  # with the prefix of their metrics
    yield _discrimination(comparison, sets)
    yield _calibration(comparison, sets)
    areas = {one.name: [one.estimates.get(f"{prefix}auroc") for prefix in sets.values()] for one in comparison.models}
    yield Plots("external", [forest("AUROC on each set", "AUROC", list(sets), areas)])
    if len(best.table.ranked) > 1:
        yield Fold(f"Each {comparison.kind}", [_each_class(comparison, sets)])


def _in_words(model: Entry, name: str) -> str:
    area, drop = (model.estimates.get(f"{EXTERNAL}/{name}/{metric}") for metric in ("auroc", "drop"))
    if not area or not drop:
        return f"{name} has too few classes for an AUROC."
    change = {1: f"a drop of {spelt(drop)}", 0: "no clear change", -1: "which is clearly higher"}[clear_sign(drop)]
    flagged = model.reviewed.get(f"{EXTERNAL}/{name}")
    review = "" if flagged is None else f"; review would flag {flagged:.0%} of it"
    return f"On {name}, {model.name} has an AUROC of {decimal(area.value)}, {change}{review}."


def _lacking(comparison: ModelComparison, model: Entry, name: str) -> str:
    classes, prefix = comparison.scored_classes, f"{EXTERNAL}/{name}/"
    lacking = [classes[number] for number in classes if f"{prefix}auroc/{number}" not in model.estimates]
    if not lacking or f"{prefix}drop" not in model.estimates:
        return ""
    return f"{name} cannot score {listed(lacking)}, so its drop is over the rest, on both sides."


def _discrimination(comparison: ModelComparison, sets: dict[str, str]) -> Table:
    metrics = {"auroc": "AUROC", "drop": "drop"} | comparison.labels(("sensitivity", "specificity"))
    rows = [
        [model.name, name, len(model.first.external.get(name, model.table)), *model.cells(metrics, prefix)]
        for model in comparison.models
        for name, prefix in sets.items()
    ]
    note = (
        "The drop is the internal AUROC minus the external one. Nothing was refitted: "
        f"sensitivity and specificity are at the model’s own thresholds. {comparison.thresholds_note}"
    )
    return Table("external", ["model", "set", "images", *metrics.values()], rows, "Discrimination", note)


def _calibration(comparison: ModelComparison, sets: dict[str, str]) -> Table:
    metrics = {"ece": "ECE", f"{CALIBRATED}/ece": "ECE, calibrated"}
    metrics |= {key: label.removeprefix("calibration ") for key, label in comparison.labels(("slope", "oe")).items()}
    if not comparison.is_calibrated:
        del metrics[f"{CALIBRATED}/ece"]
    rows = []
    for model in comparison.models:
        for name, prefix in sets.items():
            key = prefix.removesuffix("/") or "test"
            shares = map(model.reviewed.get, (key, f"{key}/foreign"))
            rows.append([model.name, name, *model.cells(metrics, prefix), *shares])
    header = ["model", "set", *metrics.values(), "share sent to review", "share called foreign"]
    note = "The shares are the winner’s. `jemsweep calibrate` refits a model on a site’s own labelled images."
    return Table("external-calibration", header, rows, "Calibration and review", note)


def _each_class(comparison: ModelComparison, sets: dict[str, str]) -> Table:
    rows = []
    for model in comparison.models:
        for name, table in model.first.external.items():
            for number, class_name in comparison.scored_classes.items():
                area, drop = model.cells(("auroc", "drop"), sets[name], f"/{number}")
                if drop:
                    rows.append([model.name, name, class_name, int((table.truth[:, number] == 1).sum()), area, drop])
    return Table("external-classes", ["model", "set", comparison.kind, "images with it", "AUROC", "drop"], rows)
