"""Decoded, split images, as the trainer takes them."""

from collections.abc import Iterator, Sequence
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
class Stacked:
    """The pixels or features of several sources, one after another, with none of them copied."""

    parts: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(part.shape[0] for part in self.parts), *self.parts[0].shape[1:]

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *(part.shape[0] for part in self.parts[:-1])])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        taken = [self.parts[owner][rows[owners == owner] - self.starts[owner]] for owner in np.unique(owners)]
        return np.concatenate(taken)[owners.argsort(kind="stable").argsort()] if taken else self.parts[0][rows]


@dataclass(frozen=True)
class ImageSet:
    """Some of a source's decoded images, with their labels, names and patients."""

    pixels: np.ndarray | PixelFile | Stacked  # bytes, (images, channels, height, width); shared by a source's sets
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

    @classmethod
    def pooled(cls, sets: Sequence["ImageSet"]) -> Self:
        """The images of all these sets, without their labels and groups. No two sets share a patient's number."""
        pixels = Stacked(tuple(one.pixels for one in sets))
        rows = np.concatenate([one.rows + start for one, start in zip(sets, pixels.starts, strict=True)])
        patients = np.concatenate([one.patients * len(sets) + number for number, one in enumerate(sets)])
        names = np.concatenate([one.names for one in sets])
        return cls(pixels if len(sets) > 1 else sets[0].pixels, rows, np.full(len(rows), -1), names, patients)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> Shape:
        _, channels, height, width = self.pixels.shape
        return channels, height, width

    def take(self, which: np.ndarray | slice) -> np.ndarray:
        return self.pixels[self.rows[which]]

    def in_batches(self, size: int) -> Iterator[np.ndarray]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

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
    hidden: int = 0  # how many of those are the data's own, whose labels were dropped

    @property
    def epoch_images(self) -> int:
        """What an epoch's steps are counted from. Fewer labels do not shorten it, so that all models train as long."""
        return len(self.train) + self.hidden

    @property
    def task(self) -> Task:
        return task_for(len(self.classes), multilabel=self.train.labels.ndim == 2)


SPLITS = ("train", "val", "test")
