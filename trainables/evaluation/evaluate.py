"""From a model and a split to predictions, and from those to the metrics that a sweep records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainables.data.dataset import ImageSet, Split
from trainables.evaluation import figures, metrics
from trainables.evaluation.fitted import Fitted
from trainables.evaluation.forward import predict
from trainables.evaluation.measures.own import own_metrics
from trainables.evaluation.metric_names import OOD_AUROC, ROBUST, ROBUST_METRICS, UNSTEERED_AUROC
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.subgroups import groups_in, metrics_in
from trainables.evaluation.table import GroundTruth, PredictionTable
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.settings import VARIANCES, Training


@dataclass(frozen=True)
class Evaluation:
    """A model's metrics on one split, and the predictions behind them."""

    metrics: dict[str, float]  # an undefined metric is absent
    predictions: SplitPredictions


def evaluate(
    settings: Training,
    net: Predictor,
    classes: Sequence[str],
    split: Split,
    prefix: str,
    fitted: Fitted | None = None,
    others: Sequence[Predictor] = (),
    calibrated: bool = False,
) -> Evaluation:
    """What is `fitted` adds its scores and `PREFIX/calibrated/…`. With `calibrated`, no probability is left raw."""

    def predicted(images: ImageSet) -> Predictions:
        raw = predict(settings, net, images, fitted.detectors if fitted else None, others)
        if not fitted:
            return raw
        after = fitted.calibration.apply(raw.log_probabilities)
        return Predictions(after if calibrated else raw.log_probabilities, raw.scores, after)

    predictions = SplitPredictions.of(predicted, split)
    found = split_metrics(split, predictions, classes, method_of(settings).own_score, prefix)
    own = own_metrics(settings, PredictionTable.of(split.images, predictions.familiar), strict=prefix == "val")
    return Evaluation(found | {f"{prefix}/{name}": value for name, value in own.items()}, predictions)


def split_metrics(
    split: Split, predictions: SplitPredictions, classes: Sequence[str], own_score: str, prefix: str
) -> dict[str, float]:
    """What each epoch records of a split, named `PREFIX/…`. An undefined metric is absent."""
    found = _classification(split, split.images, predictions.familiar) | _variances(predictions.familiar)
    found |= _detection(split, predictions, own_score) | _robustness(split, predictions)
    return figures.named({name: value for name, value in found.items() if math.isfinite(value)}, classes, prefix)


def table_metrics(
    table: PredictionTable, classes: Sequence[str], prefix: str, thresholds: np.ndarray | None = None
) -> dict[str, float]:
    """What is recorded once, of a winner on a labelled set: the clinical figures and the subgroups too."""
    found = figures.named(figures.metrics_of(table, thresholds), classes, prefix)
    for group in groups_in(table):
        found |= figures.named(metrics_in(group, table, thresholds), classes, f"{prefix}/{group.name}")
    return found


def _classification(split: Split, images: ImageSet, predictions: Predictions) -> dict[str, float]:
    table = PredictionTable(GroundTruth(images.labels, images.patients, positive=split.positive), predictions)
    return figures.metrics_of(table, with_clinical=False)


def _variances(predictions: Predictions) -> dict[str, float]:
    return {kind: -float(predictions.scores[kind].mean()) for kind in VARIANCES if kind in predictions.scores}


def _detection(split: Split, predictions: SplitPredictions, own_score: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, foreign in predictions.foreign.items():
        found |= {f"ood/{name}/{kind}": value for kind, value in _variances(foreign).items()}
        for by, scores in foreign.scores.items():
            detection = metrics.ood_detection(predictions.familiar.scores[by], scores)
            found |= {f"ood/{name}/{by}/auroc": detection.auroc, f"ood/{name}/{by}/fpr95": detection.fpr95}
    for mean, sets in ((UNSTEERED_AUROC, split.unsteered), (OOD_AUROC, tuple(predictions.foreign))):
        if sets and predictions.foreign:
            found[mean] = float(np.mean([found[f"ood/{name}/{own_score}/auroc"] for name in sets]))
    return found


def _robustness(split: Split, predictions: SplitPredictions) -> dict[str, float]:
    """On each shifted copy, and as the mean over the copies."""
    by_kind = {kind: _classification(split, split.shifted[kind], own) for kind, own in predictions.shifted.items()}
    found: dict[str, float] = {}
    for name in ROBUST_METRICS if by_kind else ():
        each = {f"{ROBUST}/{kind}/{name}": own.get(name, math.nan) for kind, own in by_kind.items()}
        found |= {f"{ROBUST}/{name}": float(np.mean(list(each.values()))), **each}
    return found
