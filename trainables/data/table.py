"""What a sweep has read: a row for each image. It is stored, so that no label, patient or split is derived twice.

| Column            | Holds |
| ----------------- | ----- |
| `image`           | The name that the image had when it was read |
| `digest`          | A hash of its content, by which it is found again |
| `label`           | Its class. A multi-label table has `findings` too |
| `patient`, `unit` | The unit is what a split keeps together: the patient, or else the image itself |
| `split`, `before` | `before` is the share of its split that is taken first, where only some of that is used |
| `split/r1`, …     | Those two again, for each repeat and each fold |
| `sex`, `group …`  | Its groups |
| `follows`         | Of an unlabelled image, the unit of the training patient whose it is, if any |
"""

import gzip
import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from trainables.data.dataset import ImageSet, PixelFile, Shape
from trainables.data.labels import FINDINGS, UNCERTAIN_COLUMN, label_matrix, uncertain_in, without_labels
from trainables.data.sheets.groups import GROUP, groups_of
from trainables.data.sheets.words import TRAITS
from trainables.settings.preprocessing import Fit, Range
from trainables.tasks import UNKNOWN

# What decoding adds to the rows. It depends on the size, so it is stored only beside the pixels.
DECODED = ["row", "mark", "aspect_ratio", "brightness"]


@dataclass(frozen=True)
class ImageTable:
    """One set of images: the labelled data, an OOD set or an external test set."""

    rows: pd.DataFrame
    dropped: dict[str, int]  # how many images were left out, by the reason
    pixels: PixelFile | None = None  # into which the column `row` points, once the images are decoded
    fit: Fit = "squeeze"
    pixel_range: Range | None = None  # where one holds for the whole set
    sheet_digest: str = ""  # of the sheets that listed the images
    warnings: tuple[str, ...] = ()

    @property
    def fingerprint(self) -> str:
        """A hash of the stored images, their labels and their splits, but not of where they lie."""
        lines = self.rows["digest"] + " " + self.rows["split"] + " " + self.rows["label"]
        return digest_of(lines + " " + self.rows[FINDINGS] if self.multilabel else lines)

    @property
    def multilabel(self) -> bool:
        return FINDINGS in self.rows

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Of the whole table, so that every split spells a group alike."""
        return pd.DataFrame(groups_of(self.rows), self.rows.index)

    @property
    def shape(self) -> Shape:
        assert self.pixels, "only the labels were read"
        _, channels, height, width = self.pixels.shape
        return channels, height, width

    def images(self, which: pd.Series | None = None, classes: tuple[str, ...] = ()) -> ImageSet:
        """The images of these rows, with each label as its place among `classes`, or as a mark for each of them."""
        assert self.pixels, "only the labels were read"
        rows = self.rows if which is None else self.rows[which]
        groups = self.groups if which is None else self.groups[which]
        if self.multilabel:
            labels = label_matrix(rows, len(classes))
            # A repeat or a fold validates on images that the search trained on.
            labels[uncertain_in(rows, len(classes)) & (rows[["split"]] != "train").to_numpy()] = UNKNOWN
        else:
            labels = pd.Index(classes, dtype=object).get_indexer(rows["label"])
        return ImageSet(
            pixels=self.pixels,
            rows=rows["row"].to_numpy(),
            labels=labels,
            names=rows["image"].to_numpy(dtype=object),
            patients=rows["unit"].factorize()[0],
            groups={column: groups[column].to_numpy(dtype=str) for column in groups},
        )

    def unlabelled_images(self, which: pd.Series) -> ImageSet:
        """A name or a place in the table may tell the class, so they are named and sorted by their digests."""
        rows = without_labels(self.rows[which]).sort_values("digest", kind="stable")
        return replace(self, rows=rows.assign(image=rows["digest"])).images()

    def warn(self, *warnings: str) -> Self:
        return replace(self, warnings=(*self.warnings, *warnings))

    def without_pixels(self) -> Self:
        return replace(self, rows=self.rows.drop(columns=DECODED, errors="ignore"), pixels=None)

    def without_names(self) -> Self:
        """Patients become numbers. Groups stay only where they may be scored, and ages only as bands."""
        splits = self.rows.filter(regex="^split")
        rows = self.rows.filter(regex=rf"^(digest|label|{FINDINGS}|{UNCERTAIN_COLUMN}|(split|before)(/.*)?)$")
        groups = self.groups.where((splits != "train").any(axis=1), "", axis=0)
        groups = groups.rename(columns=lambda name: name if name in TRAITS else GROUP + name)
        return replace(self, rows=rows.assign(unit=self.rows["unit"].factorize()[0]).join(groups), warnings=())

    def to_json(self) -> dict[str, Any]:
        pixels = self.pixels and {"file": self.pixels.path.name, "shape": self.pixels.shape}
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"rows": self.rows.to_dict("list"), "pixels": pixels}

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Self:
        """Whole numbers in the range stay whole, since the digest of an array's image covers the range as written."""
        pixels = raw["pixels"] and PixelFile(Path(raw["pixels"]["file"]), tuple(raw["pixels"]["shape"]))
        pixel_range = raw["pixel_range"] and tuple(raw["pixel_range"])
        return replace(
            cls(**raw),
            rows=pd.DataFrame(raw["rows"]),
            pixels=pixels,
            pixel_range=pixel_range,
            warnings=tuple(raw["warnings"]),
        )


@dataclass(frozen=True, kw_only=True)
class SweepTable:
    """All the sets of a sweep, and what was learnt of the labelled one as a whole."""

    classes: tuple[str, ...]
    sets: dict[str, ImageTable]  # by their keys in a sweep file: `data`, `data.unlabelled`, `ood.NAME`, `tests.NAME`
    size: int  # in pixels, for a model that asks for none
    channels: int
    own_validation: bool  # whether the data came with its validation split
    fold_names: tuple[str, ...] = ()
    image_shortcuts: dict[str, dict[str, Any]] = field(default_factory=dict)  # found while its files were at hand

    @property
    def data(self) -> ImageTable:
        return self.sets["data"]

    def with_set(self, key: str, table: ImageTable) -> Self:
        return replace(self, sets=self.sets | {key: table})

    def only(self, keys: Collection[str]) -> Self:
        return replace(self, sets={key: table for key, table in self.sets.items() if key in keys})

    def with_only_resplits(self, names: Collection[str]) -> Self:
        """Keeps the splits of these repeats and folds, such as `r1` and `f2`."""
        rows = self.data.rows
        others = [column for column in resplit_columns(rows) if column.partition("/")[2] not in names]
        return replace(self.with_set("data", replace(self.data, rows=rows.drop(columns=others))), fold_names=())

    def without_names(self) -> Self:
        """As a pulled model carries it."""
        return replace(self, sets={key: table.without_names() for key, table in self.sets.items()})

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(SweepTable)}
        return values | {"sets": {key: table.to_json() for key, table in self.sets.items()}}

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Self:
        sets = {key: ImageTable.from_json(table) for key, table in raw["sets"].items()}
        return replace(cls(**raw), classes=tuple(raw["classes"]), fold_names=tuple(raw["fold_names"]), sets=sets)

    def packed(self) -> bytes:
        """The content of a `table.json.gz`."""
        return gzip.compress(json.dumps(self.to_json()).encode(), compresslevel=1, mtime=0)

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        return cls.from_json(json.loads(gzip.decompress(content)))


def resplit_name(repeat: int = 0, fold: int = 0) -> str:
    """What the columns of a repeat or a fold end in."""
    return f"f{fold}" if fold else f"r{repeat}"


def resplit_columns(rows: pd.DataFrame) -> list[str]:
    return [column for column in rows if column.startswith(("split/", "before/"))]


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()[:32]
