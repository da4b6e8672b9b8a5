"""One decoded set of images: the labelled data, or an OOD set."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from trainables.data.dataset import ImageSet, PixelFile, Shape


@dataclass(frozen=True)
class Part:
    """A table with a row for each image, whose column `row` points into `pixels`."""

    table: pd.DataFrame
    dropped: dict[str, int]  # how many images were left out, by the reason
    pixels: PixelFile | None = None  # None if only the labels were read

    @property
    def fingerprint(self) -> str:
        """A hash of the stored images, their labels and their splits, but not of where they lie."""
        return digest_of(self.table["digest"] + " " + self.table["split"] + " " + self.table["label"])

    @property
    def shape(self) -> Shape:
        return self.images().shape

    def images(self, rows: pd.Series | None = None, classes: tuple[str, ...] = ()) -> ImageSet:
        """The images of these rows, with each label as its place among `classes`."""
        assert self.pixels, "only the labels were read"
        table = self.table if rows is None else self.table[rows]
        return ImageSet(
            pixels=self.pixels,
            rows=table["row"].to_numpy(),
            labels=pd.Index(classes, dtype=object).get_indexer(table["label"]),
            names=table["image"].to_numpy(dtype=object),
            patients=table["unit"].factorize()[0],
        )


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()[:32]
