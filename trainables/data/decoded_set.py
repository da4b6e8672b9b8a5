"""One decoded set of images: the labelled data, an OOD set or an external test set."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from trainables.data.dataset import ImageSet, PixelFile, Shape
from trainables.data.labels import FINDINGS, label_matrix
from trainables.data.sheets.groups import groups_of
from trainables.settings.preprocessing import Fit


@dataclass(frozen=True)
class DecodedSet:
    """A table with a row for each image, whose column `row` points into `pixels`."""

    table: pd.DataFrame
    dropped: dict[str, int]  # how many images were left out, by the reason
    pixels: PixelFile | None = None  # None if only the labels were read
    fit: Fit = "squeeze"

    @property
    def fingerprint(self) -> str:
        """A hash of the stored images, their labels and their splits, but not of where they lie."""
        lines = self.table["digest"] + " " + self.table["split"] + " " + self.table["label"]
        return digest_of(lines + " " + self.table[FINDINGS] if self.multilabel else lines)

    @property
    def multilabel(self) -> bool:
        return FINDINGS in self.table

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Of the whole table, so that every split spells a group alike."""
        return pd.DataFrame(groups_of(self.table), self.table.index)

    @property
    def shape(self) -> Shape:
        assert self.pixels, "only the labels were read"
        _, channels, height, width = self.pixels.shape
        return channels, height, width

    def images(self, rows: pd.Series | None = None, classes: tuple[str, ...] = ()) -> ImageSet:
        """The images of these rows, with each label as its place among `classes`, or as a mark for each of them."""
        assert self.pixels, "only the labels were read"
        table = self.table if rows is None else self.table[rows]
        groups = self.groups if rows is None else self.groups[rows]
        if self.multilabel:
            labels = label_matrix(table, len(classes))
        else:
            labels = pd.Index(classes, dtype=object).get_indexer(table["label"])
        return ImageSet(
            pixels=self.pixels,
            rows=table["row"].to_numpy(),
            labels=labels,
            names=table["image"].to_numpy(dtype=object),
            patients=table["unit"].factorize()[0],
            groups={column: groups[column].to_numpy(dtype=str) for column in groups},
        )


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()[:32]
