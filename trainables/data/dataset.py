"""Decoded, split images, as the trainer takes them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from trainables.tasks import Task, task_for

Shape = tuple[int, int, int]  # channels, height, width


@dataclass
class PixelFile:
    """Images in the cache, mapped on first use. It travels to another process as its path, not its contents."""

    path: Path
    shape: tuple[int, ...]

    @cached_property
    def _array(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, dtype=np.uint8, mode="r", shape=self.shape))

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._array[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        return PixelFile, (self.path, self.shape)


@dataclass(frozen=True)
class ImageSet:
    """Some of a source's decoded images, with their labels, names and patients."""

    pixels: np.ndarray | PixelFile  # bytes, (images, channels, height, width); shared by the sets of one source
    rows: np.ndarray  # which of those images are in this set
    labels: np.ndarray  # (images,) class numbers, -1 in an OOD set; or (images, findings) of 1, 0 and -1 for unknown
    names: np.ndarray
    patients: np.ndarray  # a number for each; an image whose patient is not known has its own
    groups: dict[str, np.ndarray] = field(default_factory=dict)  # by column, a text for each image; "" is unknown

    @classmethod
    def of(cls, pixels: np.ndarray, labels: np.ndarray | None = None) -> Self:
        """A set of all these images."""
        rows = np.arange(len(pixels))
        return cls(pixels, rows, np.full(len(rows), -1) if labels is None else labels, rows.astype(str), rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> Shape:
        _, channels, height, width = self.pixels.shape
        return channels, height, width

    def take(self, which: np.ndarray | slice) -> np.ndarray:
        return self.pixels[self.rows[which]]

    def sample(self, most: int) -> np.ndarray:
        return self.some(most).take(slice(None))

    def some(self, most: int) -> Self:
        """Up to `most` images in a shuffled order, the same ones every time."""
        return self.subset(np.random.default_rng(0).permutation(len(self))[:most])

    def subset(self, which: np.ndarray) -> Self:
        columns = {key: getattr(self, key)[which] for key in ("rows", "labels", "names", "patients")}
        return replace(self, **columns, groups={column: values[which] for column, values in self.groups.items()})


@dataclass(frozen=True)
class Split:
    """Labelled images, and the foreign ones that are scored beside them."""

    images: ImageSet
    ood: dict[str, ImageSet] = field(default_factory=dict)
    unsteered: tuple[str, ...] = ()  # the OOD sets that took no part in the search
    shifted: dict[str, ImageSet] = field(default_factory=dict)  # labelled, altered copies of the images, by kind
    positive: int | None = None  # the number of the positive class


@dataclass(frozen=True)
class TrainingData:
    """All that a trial may see. The test part is not here, so it cannot inform a choice."""

    classes: tuple[str, ...]
    train: ImageSet
    val: Split
    unlabelled: ImageSet | None = None  # more training images, from which only a density can learn

    @property
    def task(self) -> Task:
        return task_for(len(self.classes), multilabel=self.train.labels.ndim == 2)


SPLITS = ("train", "val", "test")
