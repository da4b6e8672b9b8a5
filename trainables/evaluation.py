"""From a model and a split to predictions, and from those to named metrics."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from trainables import metrics
from trainables.data.dataset import ImageSet, Split
from trainables.data.feed import scaled
from trainables.methods import Method
from trainables.networks import Net

BATCH_PIXELS = 2**17  # height × width × images


@dataclass(frozen=True)
class Predictions:
    log_probabilities: np.ndarray  # (images, classes)
    scores: dict[str, np.ndarray]  # each higher for a more familiar image

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.log_probabilities)


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]  # an undefined figure is absent
    predictions: Predictions  # for the labelled images


def predict(method: type[Method], net: Net, images: ImageSet) -> Predictions:
    net.eval()
    size = max(8, BATCH_PIXELS // math.prod(images.shape[1:]))
    batches = (
        scaled(images.take(slice(start, start + size)), net.mean.device) for start in range(0, len(images), size)
    )
    outputs, scores = zip(*(method.predict(net, batch) for batch in batches), strict=True)
    return Predictions(
        torch.cat(outputs).cpu().numpy(),
        {name: torch.cat([batch[name] for batch in scores]).cpu().numpy() for name in scores[0]},
    )


def evaluate(method: type[Method], net: Net, classes: tuple[str, ...], split: Split, prefix: str) -> Evaluation:
    """Every metric of one split, named `PREFIX/…`."""
    familiar = predict(method, net, split.images)
    figures = _classification(familiar, split.images.labels, classes)
    for name, images in split.ood.items():
        for by, foreign in predict(method, net, images).scores.items():
            detection = metrics.ood_detection(familiar.scores[by], foreign)
            figures |= {f"ood/{name}/{by}/auroc": detection.auroc, f"ood/{name}/{by}/fpr95": detection.fpr95}
    if split.ood:
        figures["ood/auroc"] = float(np.mean([figures[f"ood/{name}/{method.own_score}/auroc"] for name in split.ood]))
    return Evaluation({f"{prefix}/{name}": value for name, value in figures.items() if math.isfinite(value)}, familiar)


def _classification(predictions: Predictions, labels: np.ndarray, classes: tuple[str, ...]) -> dict[str, float]:
    p = predictions.probabilities
    if not np.isfinite(p).all():
        return {}
    return {
        "auroc": metrics.auroc(p, labels),
        **{f"auroc/{classes[number]}": area for number, area in metrics.class_aurocs(p, labels).items()},
        "accuracy": float((p.argmax(axis=1) == labels).mean()),
        "loss": float(-predictions.log_probabilities[np.arange(len(labels)), labels].mean()),
        **metrics.calibration(p, labels)._asdict(),
    }
