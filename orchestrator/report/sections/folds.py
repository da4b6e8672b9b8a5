"""Cross-validation of each winner's settings: every fold, their spread, and the pooled out-of-fold figures."""

from collections.abc import Iterator

from orchestrator.report.blocks import Block, Plots, Table, Text, Verdict, section
from orchestrator.report.cross_validation import POOLED, CrossValidation
from orchestrator.report.entry import cell_of
from orchestrator.report.forest import forest
from orchestrator.report.results import Results
from orchestrator.report.words import decimal, listed
from trainables.evaluation.metric_names import METRICS


@section("folds", "Cross-validation")
def folds(results: Results) -> Iterator[Block]:
    validations = results.cross_validations
    if not validations:
        return
    column = results.record.sweep.file.search.fold_by
    said = [_in_words(name, one) for name, one in validations.items() if "auroc" in one.pooled]
    caveat = "The settings were chosen on part of that data."
    yield Verdict(f"Out of fold, the pooled AUROC is {listed(said)}. {caveat}" if said else "", "Cross-validation.")

    parts = f"one {column} at a time" if column else f"each of {len(results.record.folds)} folds, by patient,"
    yield Text(
        f"Each winner’s settings were trained again, leaving out {parts} of the training and validation data. "
        f"The test set took no part. {caveat} Each fold’s best epoch was also chosen on its held-out part. "
        "So these figures are a little flattered: read their spread, and take the level from the test set."
    )
    for name, one in validations.items():
        missing = [fold for fold in results.record.folds if fold not in one.folds]
        yield Text(f"{name} has no result for the folds {listed(missing)}." if missing else "")

    metrics = ("auroc", "ap" if results.record.multilabel else "accuracy", "ece")
    rows = [row for name, one in validations.items() for row in _rows(name, one, metrics)]
    note = (
        "The pooled row scores every image by the model that did not train on it. "
        "Its AUROC falls below the folds’ where their probabilities are on different scales."
    )
    yield Table("folds", ["model", "fold", "images", *(METRICS[name].label for name in metrics)], rows, note=note)
    names = [*results.record.folds, POOLED]
    series = {
        name: [*(cell_of(one.each.get(fold, {}).get("auroc")) for fold in names[:-1]), cell_of(one.pooled.get("auroc"))]
        for name, one in validations.items()
    }
    yield Plots("folds", [forest("AUROC of each fold", "AUROC", names, series)])


def _in_words(model: str, validation: CrossValidation) -> str:
    areas = validation.values("auroc")
    spread = f" (folds {decimal(min(areas))} to {decimal(max(areas))})" if areas else ""
    return f"{decimal(validation.pooled['auroc'].value)} for {model}{spread}"


def _rows(model: str, validation: CrossValidation, metrics: tuple[str, ...]) -> Iterator[list[object]]:
    for fold, estimates in validation.each.items():
        yield [model, fold, len(validation.folds[fold]), *(cell_of(estimates.get(name)) for name in metrics)]
    yield [model, "mean", None, *map(validation.mean, metrics)]
    yield [model, "standard deviation", None, *map(validation.deviation, metrics)]
    images = sum(map(len, validation.folds.values()))
    yield [model, POOLED, images, *(cell_of(validation.pooled.get(name)) for name in metrics)]
