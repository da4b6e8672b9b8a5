"""From settings to split, decoded and fingerprinted images: the way in to this package."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from trainables.data import splits
from trainables.data.cache import decode
from trainables.data.catalog import TRAITS, Catalog, folded
from trainables.data.dataset import Shape
from trainables.data.decoding.pixels import Unreadable, is_colour
from trainables.data.degraded import degraded
from trainables.data.formats import read_catalog
from trainables.data.formats.arrays import Arrays
from trainables.data.prepared import Part, Prepared, digest_of
from trainables.data.warnings import cautions
from trainables.errors import InputError, some
from trainables.seeds import derive
from trainables.settings.sources import DIGITS, Data, Ood, Source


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
    given, catalog = set(catalog.table["split"]) - {""}, replace(catalog, table=table)

    part, foreign = Part(table, dict(catalog.dropped)), {}
    if not labels_only:
        size = data.size or catalog.pictures.size
        shape = (data.channels or _channels(catalog), size, size)
        part = _decoded(catalog, data, shape, "data")
        _check_trainable(part.table, data)
        foreign = {name: _foreign(name, source, data, whole, part, seed) for name, source in ood.items()}
    searched = tuple(name for name, source in ood.items() if source.use == "search")
    said = [] if data.path == DIGITS else list(cautions(part.table, classes, bool(given)))
    return Prepared(classes, part, foreign, searched, said, own_validation="val" in given)


def whole_set(source: Source, shape: Shape, classes: Sequence[str] = ()) -> Part:
    """Every image of a source, with no split made. Given a model's `classes`, those of them, spelt its way."""
    if not classes:
        return _decoded(_identified(read_catalog(source, labelled=False), labels_only=False), source, shape, "")
    try:  # which lets a release with several findings to an image choose among them
        catalog = read_catalog(replace(source, classes=tuple(classes)), labelled=True)
    except InputError:
        catalog = read_catalog(source, labelled=True)
    spelling = {folded(name): name for name in classes}
    labels = catalog.table["label"].map(lambda label: spelling.get(folded(label), ""))
    if (labels == "").all():
        raise InputError(
            f"{source.paths[0]} has none of the model's classes ({some(classes)}), but {some(catalog.classes)}. "
            "Classes are matched by name, so rename its folders or labels."
        )
    catalog = replace(catalog, table=catalog.table.assign(label=labels)).without(labels == "", "class not the model's")
    return _decoded(_identified(catalog, labels_only=False), source, shape, "")


def _foreign(name: str, source: Ood, data: Data, labelled: Catalog, part: Part, seed: int) -> Part:
    if source.paths or source.classes:
        part = _halved(name, source, data, labelled, part.shape, seed)
    else:
        held = part.table[part.table["split"] != "train"].sample(frac=1, random_state=seed % 2**32)
        kept = held.groupby("split").head(source.limit // 2) if source.limit else held
        part = Part(kept.sort_index(), {}, part.pixels)
    return degraded(part, source.blur, source.noise) if source.blur or source.noise else part


def _halved(name: str, source: Ood, data: Data, labelled: Catalog, shape: Shape, seed: int) -> Part:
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
    """Adds each image's `digest`, what a DICOM file says of its patient, and the `unit` that a split keeps together."""
    table = catalog.table.reset_index(drop=True)
    nameless = isinstance(catalog.pictures, Arrays)  # so their content stands for them, whatever their order
    if nameless or not labels_only:
        scanned = pd.DataFrame(
            catalog.pictures.scan(list(table["image"])), columns=["digest", "patient", *TRAITS], dtype=object
        )
        table["digest"] = scanned["digest"]
        for fact in ("patient", *TRAITS):
            table[fact] = table[fact].where(table[fact] != "", scanned[fact].fillna("").astype(str))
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
    content = f"{digest_of(table['digest'])} {source.pixel_range}"
    decoded = decode(catalog.pictures.read, list(table["image"]), content, shape)
    if decoded.unreadable and not source.skip_unreadable:
        listed = some([f"{image}: {why}" for image, why in decoded.unreadable.items()], 50, "\n  ")
        raise InputError(
            f"{len(decoded.unreadable):,} of {len(table):,} images in {source.paths[0]} cannot be read:\n"
            f"  {listed}\nMend them"
            + (f", or set {key}.skip_unreadable=true to go on without them." if key else ", or take them out.")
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
