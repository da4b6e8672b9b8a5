"""Where a model finds its answer: its AUROC with a part of each image hidden, and how the classes differ on average."""

from collections.abc import Iterable, Iterator

import numpy as np

from trainables.data.checks.border import WIDE, border_mask
from trainables.data.checks.guessing import Sample
from trainables.data.dataset import ImageSet, TrainingData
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


def hidden_metrics(settings: Training, net: Predictor, data: TrainingData, test: ImageSet) -> dict[str, float]:
    """`hidden/PART/auroc[/CLASS]` for the parts `nothing`, `centre` and `border`, on one sample of the test images.

    The mean training image takes the place of a hidden part, since a black patch would be foreign in itself.
    """
    images, usual = _sample(test, data.task), _mean(data.train.some(BATCH)).round().astype(np.uint8)
    border = border_mask(images.shape[-1], WIDE)

    def hiding(mask: np.ndarray) -> Iterator[ImageSet]:
        return (ImageSet.of(np.where(mask, usual, batch)) for batch in images.in_batches(BATCH))

    parts: dict[str, Iterable[ImageSet]] = {"nothing": [images], "centre": hiding(~border), "border": hiding(border)}
    found: dict[str, float] = {}
    for part, batches in parts.items():
        predictions = Predictions.joined([forward.predict(settings, net, batch) for batch in batches])
        metrics = figures.metrics_of(PredictionTable.of(images, predictions), with_clinical=False)
        areas = {name: value for name, value in metrics.items() if name.startswith("auroc")}
        found |= figures.named(areas, data.classes, f"hidden/{part}")
    return found


def class_means(train: ImageSet, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of some classes, and (classes, 2, channels, height, width): the mean image with each and without."""
    images = _sample(train, task)
    truth = task.truth(images.labels)
    classes = np.flatnonzero((truth == PRESENT).any(axis=0) & (truth == ABSENT).any(axis=0))[:MOST_CLASSES]
    means = [[_mean(images.subset(truth[:, number] == mark)) for mark in (PRESENT, ABSENT)] for number in classes]
    return classes, np.array(means, np.float16)


def _sample(images: ImageSet, task: Task) -> ImageSet:
    return images.subset(Sample.of(task.truth(images.labels), images.patients, SAMPLE).rows)


def _mean(images: ImageSet) -> np.ndarray:
    return np.sum([batch.sum(axis=0) for batch in images.in_batches(BATCH)], axis=0) / len(images)
