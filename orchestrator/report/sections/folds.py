"""Cross-validation of each winner's settings: every fold, their spread, and the pooled out-of-fold figures."""

from collections.abc import Iterator
from statistics import fmean, stdev

from orchestrator.report.blocks import Block, Plots, Table, Text, Verdict, section
from orchestrator.report.entry import Estimates, cell_of
from orchestrator.report.forest import forest
from orchestrator.report.results import Folds, Results
from orchestrator.report.words import decimal, listed
from trainables.evaluation.metric_names import METRICS


@section("folds", "Cross-validation")
def folds(results: Results) -> Iterator[Block]:
    validations = results.cross_validations
    if not validations:
        return
    column = results.record.sweep.file.search.fold_by
    said = [_in_words(name, each, pooled) for name, (each, pooled) in validations.items() if "auroc" in pooled]
    caveat = "The settings were chosen on part of that data."
    yield Verdict(f"Out of fold, the pooled AUROC is {listed(said)}. {caveat}" if said else "", "Cross-validation.")

    parts = f"one {column} at a time" if column else f"each of {len(results.record.folds)} folds, by patient,"
    yield Text(
        f"Each winner’s settings were trained again, leaving out {parts} of the training and validation data. "
        f"The test set took no part. {caveat} Each fold’s best epoch was also chosen on its held-out part. "
        "So these figures are a little flattered: read their spread, and take the level from the test set."
    )
    for name, (each, _) in validations.items():
        missing = [fold for fold in results.record.folds if fold not in each]
        yield Text(f"{name} has no result for the folds {listed(missing)}." if missing else "")

    metrics = ("auroc", "ap" if results.record.multilabel else "accuracy", "ece")
    rows = [row for name, one in validations.items() for row in _rows(name, *one, metrics)]
    note = (
        "The pooled row scores every image by the model that did not train on it. "
        "Its AUROC falls below the folds’ where their probabilities are on different scales."
    )
    header = ["model", "fold", "images", *(METRICS[name].label for name in metrics)]
    yield Table("folds", header, rows, "Each fold of the cross-validation, on its held-out images", note)
    series = {}
    for name, (each, pooled) in validations.items():
        areas = {fold: estimates.get("auroc") for fold, (_, estimates) in each.items()}
        series[name] = [*map(areas.get, results.record.folds), pooled.get("auroc")]
    yield Plots("folds", [forest("AUROC of each fold", "AUROC", [*results.record.folds, "pooled"], series)])


def _values(each: Folds, metric: str) -> list[float]:
    """In the folds where it is defined."""
    return [estimates[metric].value for _, estimates in each.values() if metric in estimates]


def _in_words(model: str, each: Folds, pooled: Estimates) -> str:
    areas = _values(each, "auroc")
    spread = f" (folds {decimal(min(areas))} to {decimal(max(areas))})" if areas else ""
    return f"{decimal(pooled['auroc'].value)} for {model}{spread}"


def _rows(model: str, each: Folds, pooled: Estimates, metrics: tuple[str, ...]) -> Iterator[list[object]]:
    for fold, (images, estimates) in each.items():
        yield [model, fold, images, *(cell_of(estimates.get(name)) for name in metrics)]
    columns = [_values(each, metric) for metric in metrics]
    yield [model, "mean", None, *(fmean(values) if values else None for values in columns)]
    yield [model, "standard deviation", None, *(stdev(values) if len(values) > 1 else None for values in columns)]
    images = sum(images for images, _ in each.values())
    yield [model, "pooled", images, *(cell_of(pooled.get(name)) for name in metrics)]
