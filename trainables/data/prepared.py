"""Data that has been split and decoded: a table for each set, whose rows point into the cache."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from trainables.data import splits
from trainables.data.dataset import ImageSet, PixelFile, Shape, Split, TrainingData
from trainables.seeds import derive


@dataclass(frozen=True)
class Part:
    """The labelled data or one OOD set. Its table's `row` points into `pixels`."""

    table: pd.DataFrame
    dropped: dict[str, int]
    pixels: PixelFile | None = None  # None if only the labels were read

    @property
    def fingerprint(self) -> str:
        """Of the stored images, their labels and their splits; not of where they lie."""
        return digest_of(self.table["digest"] + " " + self.table["split"] + " " + self.table["label"])

    @property
    def shape(self) -> Shape:
        return self.images().shape

    def images(self, rows: pd.Series | None = None, classes: tuple[str, ...] = ()) -> ImageSet:
        assert self.pixels, "only the labels were read"
        table = self.table if rows is None else self.table[rows]
        labels = pd.Index(classes, dtype=object).get_indexer(table["label"])
        names, patients = table["image"].to_numpy(dtype=object), table["unit"].factorize()[0]
        return ImageSet(self.pixels, table["row"].to_numpy(), labels, names, patients)


@dataclass(frozen=True)
class Prepared:
    classes: tuple[str, ...]
    data: Part
    ood: dict[str, Part]
    searched: tuple[str, ...]  # the OOD sets that validation sees
    cautions: list[str]
    own_validation: bool  # whether the data came with its validation part

    @property
    def parts(self) -> dict[str, Part]:
        return {"data": self.data} | {f"ood.{name}": part for name, part in self.ood.items()}

    @property
    def fingerprints(self) -> dict[str, str]:
        return {key: part.fingerprint for key, part in self.parts.items()}

    def split(self, name: str) -> Split:
        ood = {key: part for key, part in self.ood.items() if name == "test" or key in self.searched}
        return Split(
            self.data.images(self.data.table["split"] == name, self.classes),
            {key: part.images(part.table["split"] == name) for key, part in ood.items()},
            tuple(key for key in ood if key not in self.searched),
        )

    def training(self, fraction: float = 1.0) -> TrainingData:
        rows = (self.data.table["split"] == "train") & (self.data.table["before"] < fraction)
        return TrainingData(self.classes, self.data.images(rows, self.classes), self.split("val"))

    def for_repeat(self, seed: int, repeat: int) -> Self:
        """With training and validation patients drawn anew, unless the data has its own. Repeat 0 is the search."""
        if not repeat or self.own_validation:
            return self
        seed = derive(seed, "repeat", repeat)
        table = self.data.table.assign(split=splits.redrawn(self.data.table, seed))
        table["before"] = splits.shares_before(table[table["split"] == "train"], seed)
        return replace(self, data=replace(self.data, table=table))


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()[:32]
