"""All the metrics of a table of predictions, by name. Each has a value for each resample of the weights.

A class stands in these names as its number, as in `auroc/3`, since its own name may be any text. `named` spells it out.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from trainables.evaluation import clinical, metrics
from trainables.evaluation.bootstrap import Estimate, Resamples
from trainables.evaluation.metric_names import CALIBRATED, METRICS, metric_of
from trainables.evaluation.table import PredictionTable
from trainables.evaluation.weights import ONCE, Weights, ratio

Value = TypeVar("Value")
Figures = Iterator[tuple[str, np.ndarray]]
Formula = Callable[[np.ndarray, np.ndarray, Weights], np.ndarray]  # of one class's probabilities and positives

CLINICAL: dict[str, Formula] = {
    "slope": clinical.calibration_slope,
    "intercept": clinical.calibration_intercept,
    "oe": clinical.observed_over_expected,
}


def classification(table: PredictionTable, weights: Weights) -> Figures:
    """The metrics that every epoch records."""
    if not len(table) or not table.probabilities.size or not np.isfinite(table.probabilities).all():
        return
    yield from _with_mean("auroc", _each(table, weights, metrics.weighted_auroc), range(table.task.classes))
    yield from _with_mean("ap", _each(table, weights, _average_precision), table.reported)
    yield "loss", weights.mean(_losses(table))
    yield from _of_findings(table, weights) if table.task.multilabel else _of_top_class(table, weights)


def clinical_figures(table: PredictionTable, weights: Weights) -> Figures:
    for name, formula in CLINICAL.items():
        yield from _with_mean(name, _each(table, weights, formula), table.reported)


def operating_points(table: PredictionTable, weights: Weights, thresholds: np.ndarray) -> Figures:
    """A class is called where its probability reaches its threshold. One whose threshold is NaN has none of these."""
    found: dict[str, dict[int, np.ndarray]] = {"sensitivity": {}, "specificity": {}, "ppv": {}, "npv": {}}
    for number in map(int, np.flatnonzero(np.isfinite(thresholds))):
        known, p, positive = table.against_rest(number)
        cell_of = 2 * positive + (p >= thresholds[number])
        cleared, false_alarms, missed, caught = weights[known].totals(np.ones(len(p)), cell_of, 4)
        found["sensitivity"][number] = ratio(caught, caught + missed)
        found["specificity"][number] = ratio(cleared, cleared + false_alarms)
        found["ppv"][number] = ratio(caught, caught + false_alarms)
        found["npv"][number] = ratio(cleared, cleared + missed)
    for name, each in found.items():
        yield from _with_mean(name, each, table.reported)


def all_figures(table: PredictionTable, weights: Weights, thresholds: np.ndarray | None = None) -> Figures:
    """With those under `calibrated/`, if the model has a calibration."""
    if not len(table) or not np.isfinite(table.probabilities).all():
        return
    yield from classification(table, weights)
    yield from clinical_figures(table, weights)
    if thresholds is not None:
        yield from operating_points(table, weights, thresholds)
    calibrated = table.calibrated
    if calibrated is not None:
        yield from ((f"{CALIBRATED}/{name}", values) for name, values in all_figures(calibrated, weights))


def values_of(figures: Iterable[tuple[str, np.ndarray]]) -> dict[str, float]:
    """Those that are defined."""
    return {name: float(values[0]) for name, values in figures if np.isfinite(values[0])}


def metrics_of(table: PredictionTable, thresholds: np.ndarray | None = None) -> dict[str, float]:
    return values_of(all_figures(table, ONCE, thresholds))


def estimates_of(
    table: PredictionTable, thresholds: np.ndarray | None = None, resamples: Resamples | None = None
) -> dict[str, Estimate]:
    """The metrics with their intervals. `resamples` are those of a larger table's rows, where this is a part of one."""
    estimates, is_one_patient = {}, len(np.unique(table.ground_truth.patients)) == 1
    for name, values in all_figures(table, resamples or table.ground_truth.resamples, thresholds):
        if not np.isfinite(values[0]):
            continue
        if is_one_patient:  # every resample is then the same, which is no sign of certainty
            values[1:] = np.nan
        metric = metric_of(name)
        # An AUROC counts pairs, so it can be all but perfect, with resamples that hardly stray.
        needs_bound = values[0] in (0, 1) or metric.name == "auroc"
        cases = cases_behind(name, table, thresholds) if needs_bound else np.inf
        if metric.name in ("ece", "mce"):
            estimates[name] = Estimate.of_calibration_error(values, cases)
        else:
            estimates[name] = Estimate.of(values, metric.span, cases)
    return estimates


def cases_behind(name: str, table: PredictionTable, thresholds: np.ndarray | None) -> float:
    """How many patients a metric such as `sensitivity/3` rests on. Its variance falls in proportion."""
    kind, _, of_class = name.removeprefix(f"{CALIBRATED}/").partition("/")
    if kind not in ("auroc", "ap", "oe", "sensitivity", "specificity", "ppv", "npv"):
        return len(np.unique(table.ground_truth.patients))
    cases = 0.0
    for number in [int(of_class)] if of_class else table.reported:
        known, p, positive = table.against_rest(number)
        marked = p >= thresholds[number] if kind in ("ppv", "npv") and thresholds is not None else positive
        having, lacking = (len(np.unique(table.ground_truth.patients[known][side])) for side in (marked, ~marked))
        cases += {"auroc": auroc_cases(having, lacking), "specificity": lacking, "npv": lacking}.get(kind, having)
    return max(1.0, cases)


def auroc_cases(positives: int, negatives: int) -> float:
    """An AUROC near 1 varies as a share of this many cases does, by Hanley and McNeil's variance."""
    return 4 * positives * negatives / max(1, positives + negatives)


def named(figures: Mapping[str, Value], classes: Sequence[str], prefix: str = "") -> dict[str, Value]:
    """With each class's name in place of its number, and under `PREFIX/`."""
    spelt = {}
    for name, value in figures.items():
        *before, last = name.split("/")
        if before and before[-1] in METRICS and last.isdecimal():
            last = classes[int(last)]
        spelt["/".join([prefix, *before, last] if prefix else [*before, last])] = value
    return spelt


def _of_top_class(table: PredictionTable, weights: Weights) -> Figures:
    p, labels = table.probabilities, table.ground_truth.labels
    right = p.argmax(axis=1) == labels
    yield "accuracy", weights.mean(right)
    yield "brier", weights.mean(np.square(p - table.truth).sum(axis=1) / 2)  # halved, so that it runs from 0 to 1
    yield from zip(("ece", "mce"), metrics.weighted_calibration(p.max(axis=1), right, weights), strict=True)


def _of_findings(table: PredictionTable, weights: Weights) -> Figures:
    """On the probability of presence. The top answer's confidence would hide a rare finding's errors."""
    found: dict[str, dict[int, np.ndarray]] = {"accuracy": {}, "brier": {}, "ece": {}, "mce": {}}
    for number in table.reported:
        known, p, positive = table.against_rest(number)
        own = weights[known]
        found["accuracy"][number] = own.mean((p > 0.5) == positive)
        found["brier"][number] = own.mean(np.square(p - positive))
        found["ece"][number], found["mce"][number] = metrics.weighted_calibration(p, positive, own)
    for name, each in found.items():
        yield from _with_mean(name, each, table.reported)


def _losses(table: PredictionTable) -> np.ndarray:
    """(images,): −log p(its known labels | image)."""
    losses = np.zeros(len(table))
    questions = table.task.questions(table.predictions.log_probabilities, table.ground_truth.labels)
    for known, log_probabilities, labels in questions:
        losses[known] -= log_probabilities[np.arange(len(labels)), labels]
    return losses


def _average_precision(p: np.ndarray, positive: np.ndarray, weights: Weights) -> np.ndarray:
    """Undefined with no negative, as the AUROC is, so that both means are over the same classes."""
    return metrics.weighted_average_precision(p, positive, weights) * (np.nan if positive.all() else 1)


def _each(table: PredictionTable, weights: Weights, formula: Formula) -> dict[int, np.ndarray]:
    found = {}
    for number in range(table.task.classes):
        known, p, positive = table.against_rest(number)
        found[number] = formula(p, positive, weights[known])
    return found


def _with_mean(name: str, each: dict[int, np.ndarray], among: range) -> Figures:
    """Each class's values, and their mean. Where a resample lacks a rare class, it counts with the data's value."""
    defined = {number: values for number, values in each.items() if np.isfinite(values[0])}
    counted = [values for number, values in defined.items() if number in among]
    if len(counted) > 1:
        counted = [np.where(np.isfinite(values), values, values[0]) for values in counted]
    if counted:
        yield name, np.stack(counted, axis=1).mean(axis=1)
    yield from ((f"{name}/{number}", values) for number, values in defined.items())
