"""The one table of predictions, which all metrics, intervals, subgroups and reports read. Imports no torch.

It has a row for each image. `GroundTruth` holds the columns that all models share, and `Predictions` the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from trainables.data.dataset import ImageSet, Split
from trainables.data.positive import headline_classes
from trainables.evaluation.bootstrap import Resamples
from trainables.evaluation.predictions import Predictions, joined_columns
from trainables.seeds import derive
from trainables.tasks import UNKNOWN, Task


@dataclass(frozen=True)
class GroundTruth:
    """A labelled set without its images."""

    labels: np.ndarray  # (images,) class numbers, or (images, findings) of 1, 0 and -1 for unknown
    patients: np.ndarray
    foreign_patients: dict[str, np.ndarray] = field(default_factory=dict)  # of each OOD set that is scored beside it
    groups: dict[str, np.ndarray] = field(default_factory=dict)  # by column, a text for each image; "" is unknown
    names: np.ndarray | None = None  # of the images
    source: str = ""  # an external set's name. Sets of different sources are resampled independently
    positive: int | None = None  # the number of the positive class

    @classmethod
    def of(cls, split: Split) -> Self:
        foreign_patients = {name: images.patients for name, images in split.ood.items()}
        return replace(cls.of_images(split.images), foreign_patients=foreign_patients, positive=split.positive)

    @classmethod
    def of_images(cls, images: ImageSet, source: str = "") -> Self:
        groups = {column: values.astype(str) for column, values in images.groups.items()}
        return cls(images.labels, images.patients, {}, groups, images.names.astype(str), source)

    @cached_property
    def resamples(self) -> Resamples:
        """The same for every model, which pairs their differences."""
        return Resamples.of(self.patients, derive("resample", self.source))

    @cached_property
    def foreign_resamples(self) -> dict[str, Resamples]:
        """For each OOD set: of the labelled images, followed by that set's."""
        return {
            name: self.resamples.followed_by(Resamples.of(patients, derive("resample", "ood", name)))
            for name, patients in self.foreign_patients.items()
        }

    def subset(self, which: np.ndarray) -> Self:
        return replace(
            self,
            labels=self.labels[which],
            patients=self.patients[which],
            groups={column: values[which] for column, values in self.groups.items()},
            names=None if self.names is None else self.names[which],
        )


class OneClass(NamedTuple):
    """One class against the rest, or one finding, on the images of which that is known."""

    known: np.ndarray  # (all images,): True for those that the other two hold
    probabilities: np.ndarray
    positive: np.ndarray


@dataclass(frozen=True)
class PredictionTable:
    """One model's predictions for a labelled set."""

    ground_truth: GroundTruth
    predictions: Predictions
    averaged: Sequence[int] = ()  # the only classes that a mean takes in, where a subgroup has too few of the others

    @classmethod
    def of(cls, images: ImageSet, predictions: Predictions, source: str = "") -> Self:
        return cls(GroundTruth.of_images(images, source), predictions)

    @classmethod
    def pooled(cls, folds: Sequence["PredictionTable"]) -> Self:
        """The out-of-fold predictions as one table. Each fold has numbered its own patients."""
        truths = [fold.ground_truth for fold in folds]
        patients, first = [], 0
        for truth in truths:
            distinct, numbers = np.unique(truth.patients, return_inverse=True)
            patients.append(first + numbers)
            first += len(distinct)
        names = [truth.names for truth in truths if truth.names is not None]
        whole = GroundTruth(
            labels=np.concatenate([truth.labels for truth in truths]),
            patients=np.concatenate(patients),
            groups=joined_columns([truth.groups for truth in truths]),
            names=np.concatenate(names) if len(names) == len(truths) else None,
            source="/folds",  # which no external set can be called
            positive=truths[0].positive,
        )
        return cls(whole, Predictions.joined([fold.predictions for fold in folds]))

    def __len__(self) -> int:
        return len(self.ground_truth.labels)

    @property
    def task(self) -> Task:
        return self.predictions.task

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(images, classes)"""
        return self.predictions.probabilities

    @cached_property
    def truth(self) -> np.ndarray:
        """(images, classes): 1 where an image has the class, 0 where it has not, and -1 where that is unknown."""
        return self.task.truth(self.ground_truth.labels)

    @property
    def reported(self) -> Sequence[int]:
        """The classes that are shown one by one."""
        return self.task.reported(self.ground_truth.positive)

    @property
    def ranked(self) -> Sequence[int]:
        """Those of them that have an AUROC of their own. Two classes have the same."""
        return self.reported[-1:] if self.task.is_binary else self.reported

    @property
    def headline(self) -> Sequence[int]:
        """The classes that a figure such as `sensitivity` is the mean over."""
        return headline_classes(self.task.classes, self.task.multilabel, self.ground_truth.positive)

    def in_the_mean(self, metric: str) -> Sequence[int]:
        """The classes that this metric, with no class in its name, is the mean over."""
        numbers = self.ranked if metric == "auroc" else self.headline
        return self.averaged if self.averaged and len(numbers) > 1 else numbers

    @property
    def calibrated(self) -> Self | None:
        """The same table with the calibrated probabilities, if the model has a calibration."""
        if self.predictions.calibrated is None:
            return None
        return replace(self, predictions=Predictions(self.predictions.calibrated, self.predictions.scores))

    def against_rest(self, number: int) -> OneClass:
        known = self.truth[:, number] != UNKNOWN
        return OneClass(known, self.probabilities[known, number], self.truth[known, number] == 1)

    def called(self, number: int, thresholds: np.ndarray) -> np.ndarray | None:
        """For the images of `against_rest`, whether the class is called. None if it has no threshold.

        Two classes have one operating point: the other class is called wherever the positive one is not.
        """
        deciding = number if number in self.reported else self.reported[0]
        if np.isnan(thresholds[deciding]):
            return None
        return (self.against_rest(deciding).probabilities >= thresholds[deciding]) == (deciding == number)

    def about(self, positive: int | None) -> Self:
        return replace(self, ground_truth=replace(self.ground_truth, positive=positive))

    def subset(self, which: np.ndarray) -> Self:
        return replace(self, ground_truth=self.ground_truth.subset(which), predictions=self.predictions.subset(which))
