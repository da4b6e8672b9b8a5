"""From a model and a split to predictions, and from those to named metrics."""

import math
from dataclasses import dataclass

import numpy as np

from trainables.data.dataset import Split
from trainables.evaluation import metrics
from trainables.evaluation.forward import predict
from trainables.evaluation.metric_names import OOD_AUROC, UNSTEERED_AUROC
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.settings import VARIANCES, Training


@dataclass(frozen=True)
class Evaluation:
    """A model's metrics on one split, and the predictions behind them."""

    metrics: dict[str, float]  # an undefined metric is absent
    predictions: SplitPredictions


def evaluate(settings: Training, net: Predictor, classes: tuple[str, ...], split: Split, prefix: str) -> Evaluation:
    """Every metric of one split, named `PREFIX/…`."""
    familiar = predict(settings, net, split.images)
    foreign = {name: predict(settings, net, images) for name, images in split.ood.items()}
    found = _classification(familiar, split.images.labels, classes) | _variances(familiar)
    for name, predictions in foreign.items():
        found |= {f"ood/{name}/{kind}": value for kind, value in _variances(predictions).items()}
        for by, scores in predictions.scores.items():
            detection = metrics.ood_detection(familiar.scores[by], scores)
            found |= {f"ood/{name}/{by}/auroc": detection.auroc, f"ood/{name}/{by}/fpr95": detection.fpr95}
    if foreign:
        own = method_of(settings).own_score
        for mean, sets in ((UNSTEERED_AUROC, split.unsteered), (OOD_AUROC, tuple(foreign))):
            if sets:
                found[mean] = float(np.mean([found[f"ood/{name}/{own}/auroc"] for name in sets]))
    named = {f"{prefix}/{name}": value for name, value in found.items() if math.isfinite(value)}
    return Evaluation(named, SplitPredictions(familiar, foreign))


def _variances(predictions: Predictions) -> dict[str, float]:
    return {kind: -float(predictions.scores[kind].mean()) for kind in VARIANCES if kind in predictions.scores}


def _classification(predictions: Predictions, labels: np.ndarray, classes: tuple[str, ...]) -> dict[str, float]:
    p = predictions.probabilities
    if not np.isfinite(p).all():
        return {}
    return {
        "auroc": metrics.auroc(p, labels),
        **{f"auroc/{classes[number]}": area for number, area in metrics.class_aurocs(p, labels).items()},
        "accuracy": metrics.accuracy(p, labels),
        "loss": metrics.cross_entropy(predictions.log_probabilities, labels),
        **metrics.calibration(p, labels)._asdict(),
    }
