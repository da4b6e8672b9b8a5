"""All the metrics of a table of predictions, by name. Each has a value for each resample of the weights.

A class stands in these names as its number, as in `auroc/3`, since its own name may be any text. `named` spells it out.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from trainables.evaluation import clinical, metrics
from trainables.evaluation.bootstrap import Estimate, Resamples
from trainables.evaluation.metric_names import CALIBRATED, METRICS, metric_of
from trainables.evaluation.table import PredictionTable
from trainables.evaluation.weights import ONCE, Weights, ratio

Value = TypeVar("Value")
Figures = Iterator[tuple[str, np.ndarray]]
ClassFigures = dict[str, np.ndarray]  # of one class against the rest, or of one finding


def all_figures(
    table: PredictionTable, weights: Weights, thresholds: np.ndarray | None = None, with_clinical: bool = True
) -> Figures:
    """With those under `calibrated/`, if the model has a calibration.

    A class is called where its probability reaches its threshold. One whose threshold is NaN has no sensitivity.
    """
    if not table.probabilities.size or not np.isfinite(table.probabilities).all():
        return
    by_class = []
    for number in range(table.task.classes):
        known, p, positive = table.against_rest(number)
        own = _ranking(p, positive, weights[known])
        if table.task.multilabel:
            own |= _of_finding(p, positive, weights[known])
        if with_clinical:
            own |= _clinical(p, positive, weights[known])
        if thresholds is not None and (called := table.called(number, thresholds)) is not None:
            own |= _of_decisions(called, positive, weights[known])
        by_class.append(own)

    for name in dict.fromkeys(name for own in by_class for name in own):
        each = {number: own[name] for number, own in enumerate(by_class) if name in own}
        yield from _with_mean(name, each, table.in_the_mean(name))
    yield "loss", weights.mean(_losses(table))
    if not table.task.multilabel:
        yield from _of_top_class(table, weights)
    if table.calibrated is not None:
        calibrated = all_figures(table.calibrated, weights, with_clinical=with_clinical)
        yield from ((f"{CALIBRATED}/{name}", values) for name, values in calibrated)


def metrics_of(
    table: PredictionTable, thresholds: np.ndarray | None = None, with_clinical: bool = True
) -> dict[str, float]:
    """Those that are defined."""
    found = all_figures(table, ONCE, thresholds, with_clinical)
    return {name: float(values[0]) for name, values in found if np.isfinite(values[0])}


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
    for prefix in ("", f"{CALIBRATED}/"):
        # A class that is told perfectly has no finite slope, and the others' mean cannot stand for it.
        if any(f"auroc/{n}" in estimates and f"{prefix}slope/{n}" not in estimates for n in table.in_the_mean("slope")):
            estimates.pop(f"{prefix}slope", None)
    return estimates


def one_figure(
    kind: str, number: int, table: PredictionTable, weights: Weights, thresholds: np.ndarray | None
) -> np.ndarray:
    """A class's `auroc`, `oe` or metric at its threshold, without the cost of all the others."""
    known, p, positive = table.against_rest(number)
    if formula := {"auroc": metrics.weighted_auroc, "oe": clinical.observed_over_expected}.get(kind):
        return formula(p, positive, weights[known])
    called = None if thresholds is None else table.called(number, thresholds)
    assert called is not None
    return _of_decisions(called, positive, weights[known])[kind]


def cases_behind(name: str, table: PredictionTable, thresholds: np.ndarray | None) -> float:
    """How many patients a metric such as `sensitivity/3` rests on. Its variance falls in proportion."""
    kind, _, of_class = name.removeprefix(f"{CALIBRATED}/").partition("/")
    if kind not in ("auroc", "ap", "oe", "sensitivity", "specificity", "ppv", "npv"):
        return len(np.unique(table.ground_truth.patients))
    cases = 0.0
    for number in [int(of_class)] if of_class else table.in_the_mean(kind):
        known, _, positive = table.against_rest(number)
        called = table.called(number, thresholds) if kind in ("ppv", "npv") and thresholds is not None else None
        marked = positive if called is None else called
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


def _ranking(p: np.ndarray, positive: np.ndarray, weights: Weights) -> ClassFigures:
    """With no negative the average precision is undefined, as the AUROC is, so both means are over the same classes."""
    precision = metrics.weighted_average_precision(p, positive, weights) * (np.nan if positive.all() else 1)
    return {"auroc": metrics.weighted_auroc(p, positive, weights), "ap": precision}


def _of_finding(p: np.ndarray, positive: np.ndarray, weights: Weights) -> ClassFigures:
    """On the probability of presence. The top answer's confidence would hide a rare finding's errors."""
    accuracy, brier = weights.mean((p > 0.5) == positive), weights.mean(np.square(p - positive))
    ece, mce = metrics.weighted_calibration(p, positive, weights)
    return {"accuracy": accuracy, "brier": brier, "ece": ece, "mce": mce}


def _clinical(p: np.ndarray, positive: np.ndarray, weights: Weights) -> ClassFigures:
    return {
        "slope": clinical.calibration_slope(p, positive, weights),
        "intercept": clinical.calibration_intercept(p, positive, weights),
        "oe": clinical.observed_over_expected(p, positive, weights),
    }


def _of_decisions(called: np.ndarray, positive: np.ndarray, weights: Weights) -> ClassFigures:
    cleared, false_alarms, missed, caught = weights.totals(np.ones(len(called)), 2 * positive + called, 4)
    return {
        "sensitivity": ratio(caught, caught + missed),
        "specificity": ratio(cleared, cleared + false_alarms),
        "ppv": ratio(caught, caught + false_alarms),
        "npv": ratio(cleared, cleared + missed),
    }


def _losses(table: PredictionTable) -> np.ndarray:
    """(images,): −log p(its known labels | image)."""
    losses = np.zeros(len(table))
    questions = table.task.questions(table.predictions.log_probabilities, table.ground_truth.labels)
    for known, log_probabilities, labels in questions:
        losses[known] -= log_probabilities[np.arange(len(labels)), labels]
    return losses


def _with_mean(name: str, each: dict[int, np.ndarray], among: Sequence[int]) -> Figures:
    """Each class's values, and their mean. Where a resample lacks a rare class, it counts with the data's value."""
    defined = {number: values for number, values in each.items() if np.isfinite(values[0])}
    counted = [values for number, values in defined.items() if number in among]
    if len(counted) > 1:
        counted = [np.where(np.isfinite(values), values, values[0]) for values in counted]
    if counted:
        yield name, np.stack(counted, axis=1).mean(axis=1)
    yield from ((f"{name}/{number}", values) for number, values in defined.items())
