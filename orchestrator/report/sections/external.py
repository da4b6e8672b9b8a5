"""Each external test set beside the internal one: how far a model drops there, and whether review would notice."""

from collections.abc import Iterator
from itertools import zip_longest

from orchestrator.report.blocks import AlarmText, Block, Fold, Objection, Plots, Table, Text, Verdict, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.drawing import Plot
from orchestrator.report.entry import Entry, clear_sign
from orchestrator.report.forest import forest
from orchestrator.report.short_answer import AT_THRESHOLD, MOST_CLASSES, diseases_in
from orchestrator.report.verdicts import leader
from orchestrator.report.words import class_in_words, decimal, listed, spelt
from trainables.evaluation import external as elsewhere
from trainables.evaluation.figures import named
from trainables.evaluation.metric_names import CALIBRATED, EXTERNAL


@section("external", "External test sets")
def external(comparison: ModelComparison) -> Iterator[Block]:
    best = leader(comparison)
    names = list(best.first.external)
    if not names:
        return
    failures = {model.name: _failures(comparison, model) for model in (best, *comparison.models)}
    if failing := [name for name, clauses in failures.items() if clauses]:
        first, *others = failing
        too = f" Such a fall shows for {listed(others, 20)} too." if others else ""
        yield AlarmText(f"For {first}, {'; '.join(failures[first][:3])}.{too} {elsewhere.ADVICE}", elsewhere.LEAD)
    if failures[best.name]:
        yield Objection(failures[best.name][0], grave=True)
    else:
        drops = {name: best.estimates.get(f"{EXTERNAL}/{name}/drop") for name in names}
        clear = {name: drop for name, drop in drops.items() if drop and clear_sign(drop) > 0}
        yield from (Objection(f"its AUROC drops by {decimal(drop.value)} on {name}") for name, drop in clear.items())
    yield Verdict(" ".join(_in_words(comparison, best, name) for name in names[:3]), "Elsewhere.")
    yield from (Text(_lacking(comparison, best, name)) for name in names)

    sets = {"internal test": ""} | {name: f"{EXTERNAL}/{name}/" for name in names}  # with the prefix of their metrics
    yield _discrimination(comparison, sets)
    yield _calibration(comparison, sets)
    yield Plots("external", list(_forests(comparison, sets)))
    if len(best.table.ranked) > 1:
        yield Fold(f"Each {comparison.kind}", [_each_class(comparison, sets)])


def _failures(comparison: ModelComparison, model: Entry) -> list[str]:
    """Each set's worst comes before any set's second."""

    def figures(prefix: str) -> dict[str, elsewhere.Bounded]:
        own = {name.removeprefix(prefix): one for name, one in model.estimates.items() if name.startswith(prefix)}
        judged = named(elsewhere.judged(own), comparison.classes)
        return {name: elsewhere.Bounded(one.value, *one.interval()) for name, one in judged.items()}

    positive = model.table.ground_truth.positive
    each = [
        elsewhere.failures(name, figures(f"{EXTERNAL}/{name}/"), figures(""), comparison.classes, positive)
        for name in model.first.external
    ]
    return [clause for turn in zip_longest(*each) for clause in turn if clause]


def _in_words(comparison: ModelComparison, model: Entry, name: str) -> str:
    prefix = f"{EXTERNAL}/{name}/"
    flagged = model.reviewed.get(f"{EXTERNAL}/{name}")
    review = "" if flagged is None else f"; review would flag {flagged:.0%} of it"
    area, drop = model.estimates.get(f"{prefix}auroc"), model.estimates.get(f"{prefix}drop")
    if area and drop:
        change = {1: f"a drop of {spelt(drop)}", 0: "no clear change", -1: "which is clearly higher"}[clear_sign(drop)]
        return f"On {name}, {model.name} has an AUROC of {decimal(area.value)}, {change}{review}."
    shares = [
        f"a {label} of {spelt(model.estimates[prefix + metric])}"
        for metric, label in _shares(comparison).items()
        if prefix + metric in model.estimates
    ]
    kind = "" if area else ", whose images all have one label"
    return f"On {name}{kind}, {model.name} has {listed(shares) or 'no threshold to be judged at'}{review}."


def _shares(comparison: ModelComparison) -> dict[str, str]:
    """With their labels. A mean over several classes would give a set of healthy images a sensitivity."""
    classes = comparison.classes
    diseases = diseases_in(comparison.models[0].table, classes)
    if comparison.multilabel or comparison.positive or len(diseases) > MOST_CLASSES:
        return comparison.labels(AT_THRESHOLD)
    return {f"{share}/{n}": f"{share} for {class_in_words(classes[n])}" for n in diseases for share in AT_THRESHOLD}


def _forests(comparison: ModelComparison, sets: dict[str, str]) -> Iterator[Plot]:
    """Where a set has no AUROC, the figures that it has are drawn too."""
    first = comparison.models[0].estimates
    has_every_auroc = all(f"{prefix}auroc" in first for prefix in sets.values())
    for metric, label in comparison.labels(("auroc",) if has_every_auroc else elsewhere.JUDGED).items():
        having = {name: prefix for name, prefix in sets.items() if prefix + metric in first}
        if len(having) > 1:
            each = {one.name: [one.estimates.get(at + metric) for at in having.values()] for one in comparison.models}
            yield forest(f"{label[0].upper()}{label[1:]} on each set", label, list(having), each)


def _lacking(comparison: ModelComparison, model: Entry, name: str) -> str:
    classes, prefix = comparison.scored_classes, f"{EXTERNAL}/{name}/"
    lacking = [classes[number] for number in classes if f"{prefix}auroc/{number}" not in model.estimates]
    if not lacking or f"{prefix}drop" not in model.estimates:
        return ""
    return f"{name} cannot score {listed(lacking)}, so its drop is over the rest, on both sides."


def _discrimination(comparison: ModelComparison, sets: dict[str, str]) -> Table:
    metrics = {"auroc": "AUROC", "drop": "drop"} | comparison.labels(AT_THRESHOLD)
    rows = [
        [model.name, name, len(model.first.external.get(name, model.table)), *model.cells(metrics, prefix)]
        for model in comparison.models
        for name, prefix in sets.items()
    ]
    note = (
        "The drop is the internal AUROC minus the external one. Nothing was refitted: "
        f"sensitivity and specificity are at the model’s own thresholds. {comparison.thresholds_note}"
    )
    if len(comparison.models[0].table.headline) > 1:
        note += f" Each figure is the mean over every {comparison.kind} for which the set has it."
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
            cells = dict(zip(metrics, model.cells(metrics, prefix), strict=True))
            if f"{prefix}auroc" not in model.estimates:  # the choice of one class has fixed what is observed
                cells = {key: None if key.startswith("oe") else cell for key, cell in cells.items()}
            rows.append([model.name, name, *cells.values(), *shares])
    header = ["model", "set", *metrics.values(), "share sent to review", "share called foreign"]
    note = "The shares are the winner’s. `jemsweep calibrate` refits a model on a site’s own labelled images."
    return Table("external-calibration", header, rows, "Calibration and review", note)


def _each_class(comparison: ModelComparison, sets: dict[str, str]) -> Table:
    rows = []
    for model in comparison.models:
        for name, table in model.first.external.items():
            for number, class_name in comparison.scored_classes.items():
                cells = model.cells(("auroc", "drop", *AT_THRESHOLD), sets[name], f"/{number}")
                if any(cells):
                    rows.append([model.name, name, class_name, int((table.truth[:, number] == 1).sum()), *cells])
    header = ["model", "set", comparison.kind, "images with it", "AUROC", "drop", *AT_THRESHOLD]
    return Table("external-classes", header, rows, f"Each {comparison.kind} on the external sets")
