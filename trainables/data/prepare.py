"""From settings to split, decoded and fingerprinted images: the way in to this package."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trainables.data import splits
from trainables.data.cache import decode
from trainables.data.catalog import Catalog
from trainables.data.cautions import cautions
from trainables.data.dataset import ImageSet, PixelFile, Shape, Split, TrainingData
from trainables.data.formats import read_catalog
from trainables.data.formats.arrays import Arrays
from trainables.data.pixels import Unreadable, is_colour
from trainables.data.sources import DIGITS, Data, Ood, Source
from trainables.errors import InputError, some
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
        return _digest(self.table["digest"] + " " + self.table["split"] + " " + self.table["label"])

    def images(self, rows: pd.Series, classes: tuple[str, ...] = ()) -> ImageSet:
        assert self.pixels, "only the labels were read"
        table = self.table[rows]
        labels = pd.Index(classes, dtype=object).get_indexer(table["label"])
        return ImageSet(self.pixels, table["row"].to_numpy(), labels, table["image"].to_numpy(dtype=object))


@dataclass(frozen=True)
class Prepared:
    classes: tuple[str, ...]
    data: Part
    ood: dict[str, Part]
    searched: tuple[str, ...]  # the OOD sets that validation sees
    cautions: list[str]

    @property
    def fingerprints(self) -> dict[str, str]:
        return {"data": self.data.fingerprint} | {f"ood.{name}": part.fingerprint for name, part in self.ood.items()}

    def split(self, name: str) -> Split:
        ood = {key: part for key, part in self.ood.items() if name == "test" or key in self.searched}
        return Split(
            self.data.images(self.data.table["split"] == name, self.classes),
            {key: part.images(part.table["split"] == name) for key, part in ood.items()},
        )

    def training(self, fraction: float = 1.0) -> TrainingData:
        rows = (self.data.table["split"] == "train") & (self.data.table["before"] < fraction)
        return TrainingData(self.classes, self.data.images(rows, self.classes), self.split("val"))


def prepare(data: Data, ood: Mapping[str, Ood] | None = None, seed: int = 0, labels_only: bool = False) -> Prepared:
    """With `labels_only` it looks for no image file, and leaves the OOD sets out."""
    ood = ood or {}
    held_out = [name for source in ood.values() if not source.paths for name in source.classes or ()]
    whole = read_catalog(data, labelled=True, held_out=held_out)
    classes = tuple(name for name in whole.classes if name not in held_out)
    if len(classes) < 2:
        raise InputError(
            f"{data.paths[0]} leaves {some(classes) or 'no class'} to train on. Two classes are the least."
        )
    catalog = _identified(whole.without(whole.table["label"].isin(held_out), "held out as an OOD set"), labels_only)
    table = catalog.table.assign(split=splits.split(catalog.table, data.split, seed))
    table["before"] = splits.shares_before(table[table["split"] == "train"], seed)
    own_splits, catalog = bool((catalog.table["split"] != "").any()), replace(catalog, table=table)

    part, foreign = Part(table, dict(catalog.dropped)), {}
    if not labels_only:
        size = data.size or catalog.pictures.size
        shape = (data.channels or _channels(catalog), size, size)
        part = _decoded(catalog, data, shape, "data")
        _check_trainable(part.table, data)
        foreign = {name: _foreign(name, source, data, whole, shape, seed) for name, source in ood.items()}
    searched = tuple(name for name, source in ood.items() if source.use == "search")
    said = [] if data.path == DIGITS else list(cautions(part.table, classes, own_splits))
    return Prepared(classes, part, foreign, searched, said)


def _foreign(name: str, source: Ood, data: Data, labelled: Catalog, shape: Shape, seed: int) -> Part:
    if source.paths:
        catalog = read_catalog(source, labelled=False)
    else:
        catalog = Catalog(labelled.table[labelled.table["label"].isin(source.classes)], labelled.pictures)
    if source.limit:
        places = np.argsort(np.argsort([derive(seed, "limit", image) for image in catalog.table["image"]]))
        catalog = catalog.without(places >= source.limit, "past the limit")
    catalog = _identified(catalog, labels_only=False)
    catalog = replace(catalog, table=catalog.table.assign(label="", split=splits.halves(catalog.table, seed)))
    part = _decoded(catalog, *((source, shape, f"ood.{name}") if source.paths else (data, shape, "data")))
    if part.table["split"].nunique() < 2:
        raise InputError(f"ood.{name} cannot be halved: it needs different images of at least two patients.")
    return part


def _identified(catalog: Catalog, labels_only: bool) -> Catalog:
    """Adds each image's `digest`, the patient that a DICOM file names, and the `unit` that a split keeps together."""
    table = catalog.table.reset_index(drop=True)
    nameless = isinstance(catalog.pictures, Arrays)  # so their content stands for them, whatever their order
    if nameless or not labels_only:
        scanned = pd.DataFrame(catalog.pictures.scan(list(table["image"])), columns=["digest", "patient"])
        table["digest"] = scanned["digest"]
        table["patient"] = table["patient"].where(table["patient"] != "", scanned["patient"])
    table["unit"] = table["patient"].where(table["patient"] != "", table["digest" if nameless else "image"])
    return replace(catalog, table=table)


def _channels(catalog: Catalog) -> int:
    """Three if more than a tenth of a sample has colour: a few X-rays with coloured marks are still grey data."""
    images, colour = catalog.table["image"], []
    for image in images.iloc[:: -(-len(images) // 32)]:
        with suppress(Unreadable):
            colour.append(is_colour(catalog.pictures.read(image)))
    return 3 if sum(colour) > len(colour) / 10 else 1


def _decoded(catalog: Catalog, source: Source, shape: Shape, key: str) -> Part:
    table = catalog.table
    decoded = decode(catalog.pictures, list(table["image"]), f"{_digest(table['digest'])} {source.pixel_range}", shape)
    if decoded.unreadable and not source.skip_unreadable:
        listed = some([f"{image}: {why}" for image, why in decoded.unreadable.items()], 50, "\n  ")
        raise InputError(
            f"{len(decoded.unreadable):,} of {len(table):,} images in {source.paths[0]} cannot be read:\n"
            f"  {listed}\nMend them, or set {key}.skip_unreadable=true to go on without them."
        )
    catalog = replace(catalog, table=table.assign(row=np.arange(len(table)), mark=decoded.marks))
    catalog = catalog.without(decoded.marks == 0, "unreadable")
    return Part(catalog.table, dict(catalog.dropped), decoded.pixels)


def _check_trainable(table: pd.DataFrame, data: Data) -> None:
    for split in ("train", "val", "test"):
        if (found := table["label"][table["split"] == split].nunique()) < 2:
            raise InputError(
                f"The {split} split of {data.paths[0]} would hold {found} of the classes, and an AUROC needs two. "
                "Each class needs images of at least three patients."
            )


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()[:32]
