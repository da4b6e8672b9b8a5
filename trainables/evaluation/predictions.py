"""What a model says about images, as NumPy arrays. Imports no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from trainables.data.dataset import ImageSet, Split
from trainables.evaluation.review import confidences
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
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """One after another, with the columns that all of them have."""
        calibrated = [part.calibrated for part in parts if part.calibrated is not None]
        return Predictions(
            np.concatenate([part.log_probabilities for part in parts]),
            joined_columns([part.scores for part in parts]),
            np.concatenate(calibrated) if len(calibrated) == len(parts) else None,
            joined_columns([part.flags for part in parts]),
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


def joined_columns(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The columns that every part has, with the parts' rows one after another."""
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}
