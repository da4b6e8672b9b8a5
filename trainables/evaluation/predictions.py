"""What a model says about images, as NumPy arrays. Imports no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from trainables.data.dataset import ImageSet, Split
from trainables.tasks import Task, task_of


@dataclass(frozen=True)
class Predictions:
    """A model's probabilities and OOD scores for a set of images."""

    log_probabilities: np.ndarray  # (images, classes), or (images, findings, 2) for absent and present
    scores: dict[str, np.ndarray]  # each higher for a more familiar image
    calibrated: np.ndarray | None = None  # the log-probabilities after the model's calibration, if it has one
    flags: dict[str, np.ndarray] = field(default_factory=dict)  # by the reason, which images review would flag

    @classmethod
    def with_msp(cls, log_probabilities: np.ndarray) -> "Predictions":
        """With the one score that follows from the probabilities."""
        return cls(log_probabilities, {"msp": confidences(log_probabilities).mean(axis=1)})

    @classmethod
    def joined(cls, batches: Sequence["Predictions"]) -> "Predictions":
        """One after another, with the columns that all of them have."""
        calibrated = [batch.calibrated for batch in batches if batch.calibrated is not None]
        return Predictions(
            np.concatenate([batch.log_probabilities for batch in batches]),
            joined_columns([batch.scores for batch in batches]),
            np.concatenate(calibrated) if len(calibrated) == len(batches) else None,
            joined_columns([batch.flags for batch in batches]),
        )

    @property
    def task(self) -> Task:
        return task_of(self.log_probabilities)

    @property
    def probabilities(self) -> np.ndarray:
        """(images, classes): the chance of each class, or of each finding's presence."""
        return self.task.probabilities(self.log_probabilities)

    def subset(self, which: np.ndarray) -> "Predictions":
        scores = {name: values[which] for name, values in self.scores.items()}
        calibrated = None if self.calibrated is None else self.calibrated[which]
        flags = {reason: flagged[which] for reason, flagged in self.flags.items()}
        return Predictions(self.log_probabilities[which], scores, calibrated, flags)


@dataclass(frozen=True)
class SplitPredictions:
    """The predictions for a split's labelled images, its OOD sets and its shifted copies."""

    familiar: Predictions  # for the labelled images
    foreign: dict[str, Predictions]  # for each OOD set
    shifted: dict[str, Predictions] = field(default_factory=dict)  # for each kind of shift

    @classmethod
    def of(cls, predict: Callable[[ImageSet], Predictions], split: Split) -> "SplitPredictions":
        foreign = {name: predict(images) for name, images in split.ood.items()}
        return cls(predict(split.images), foreign, {kind: predict(images) for kind, images in split.shifted.items()})


def joined_columns(batches: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The columns that every batch has, with the batches' rows one after another."""
    shared = [name for name in batches[0] if all(name in batch for batch in batches)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in shared}


def confidences(log_probabilities: np.ndarray) -> np.ndarray:
    """(images, questions): the probability of the likeliest answer."""
    return np.exp(log_probabilities.max(axis=-1)).reshape(len(log_probabilities), -1)
