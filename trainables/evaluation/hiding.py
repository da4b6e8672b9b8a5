"""Where a model finds its answer: its AUROC with a part of each image hidden, and how the classes differ on average."""

from dataclasses import replace

import numpy as np

from trainables.data.checks.border import WIDE, border_mask
from trainables.data.checks.guessing import Sample
from trainables.data.dataset import ImageSet
from trainables.data.labels import ABSENT, PRESENT
from trainables.evaluation import figures, forward
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.table import PredictionTable
from trainables.networks import Predictor
from trainables.settings import Training
from trainables.tasks import Task

SAMPLE = 1000  # images
BATCH = 256
MOST_CLASSES = 20  # that get mean images


def hidden_metrics(settings: Training, net: Predictor, train: ImageSet, test: ImageSet) -> dict[str, float]:
    """`hidden/PART/auroc` for the parts `nothing`, `centre` and `border`, all on one sample of the test images.

    The mean training image takes the place of a hidden part, since a black patch would be foreign in itself.
    """
    images, usual = _sample(test, net.task), _mean(train.some(BATCH)).round().astype(np.uint8)
    border = border_mask(images.shape[-1], WIDE)
    found = {}
    for part, mask in {"nothing": False, "centre": ~border, "border": border}.items():
        batches = (ImageSet.of(np.where(mask, usual, images.take(rows))) for rows in _batches(images))
        predictions = Predictions.joined([forward.predict(settings, net, batch) for batch in batches])
        metrics = figures.metrics_of(PredictionTable.of(images, predictions), with_clinical=False)
        found |= {f"hidden/{part}/auroc": metrics["auroc"]} if "auroc" in metrics else {}
    return found


def class_means(train: ImageSet, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of some classes, and (classes, 2, channels, height, width): the mean image with each and without."""
    images = _sample(train, task)
    truth = task.truth(images.labels)
    classes = np.flatnonzero((truth == PRESENT).any(axis=0) & (truth == ABSENT).any(axis=0))[:MOST_CLASSES]
    means = [[_mean(images.subset(truth[:, number] == mark)) for mark in (PRESENT, ABSENT)] for number in classes]
    return classes, np.array(means, np.float16)


def _sample(images: ImageSet, task: Task) -> ImageSet:
    return replace(images, groups={}).subset(Sample.of(task.truth(images.labels), images.patients, SAMPLE).rows)


def _mean(images: ImageSet) -> np.ndarray:
    return np.sum([images.take(rows).sum(axis=0) for rows in _batches(images)], axis=0) / len(images)


def _batches(images: ImageSet) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, len(images), BATCH)]
