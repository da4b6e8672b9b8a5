"""From a catalog to a decoded part: what the labelled data, OOD sets and further test sets all go through."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trainables.data.cache import decode
from trainables.data.decoded_set import DecodedSet, digest_of
from trainables.data.decoding.dicom import tag_named
from trainables.data.decoding.pixels import Unreadable, is_colour
from trainables.data.decoding.preprocess import picture_of
from trainables.data.decoding.read import changed_since_first_reading
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import Catalog
from trainables.data.sheets.groups import GROUP, trait_named
from trainables.data.sheets.words import TRAITS
from trainables.errors import InputError, some
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Source

COLOUR_SAMPLE = 32  # images by which a set is judged grey or colour


def identified(catalog: Catalog, labels_only: bool = False, groups: Sequence[str] = ()) -> Catalog:
    """Adds each image's `digest`, what a DICOM file says of it, and the `unit` that a split keeps together.

    Each of `groups` is a column of the sheet, or else a trait or a DICOM tag.
    """
    table = catalog.table.reset_index(drop=True)
    nameless = isinstance(catalog.pictures, Arrays)  # so their content stands for them, whatever their order
    unlisted = [name for name in groups if GROUP + name not in table]
    if nameless or not labels_only:
        tags = {name: tag for name in unlisted if not trait_named(name) and (tag := tag_named(name))}
        distinct = sorted(set(tags.values()))
        facts = catalog.pictures.scan(list(table["image"]), distinct)
        scanned = pd.DataFrame(facts, columns=["digest", "patient", *TRAITS, *distinct], dtype=object)
        table["digest"] = scanned["digest"]
        for fact in ("patient", *TRAITS):
            table[fact] = table[fact].where(table[fact] != "", scanned[fact].fillna("").astype(str))
        for name, tag in tags.items():
            table[GROUP + name] = scanned[tag].fillna("").astype(str)
    for name in unlisted:
        if trait := trait_named(name):
            table[GROUP + name] = table[trait]

    warnings = catalog.warnings
    patients = table["patient"].unique()
    if len(table) > 1 and len(patients) == 1 and patients[0]:
        table["patient"] = ""
        warnings += (f"All images name one patient, which is taken for an anonymiser's placeholder: {patients[0]}.",)

    table["unit"] = table["patient"].where(table["patient"] != "", table["digest" if nameless else "image"])
    return replace(catalog, table=table, warnings=warnings)


def with_own_range(preprocessing: Preprocessing, catalog: Catalog, source: Source) -> Preprocessing:
    """With the range of this source: the one that the user gave it, or else that of its arrays as a whole."""
    if not isinstance(catalog.pictures, Arrays):
        return replace(preprocessing, pixel_range=source.pixel_range, detected_range=None)
    if source.pixel_range:
        return replace(preprocessing, pixel_range=catalog.pictures.within, detected_range=None)
    return replace(preprocessing, pixel_range=None, detected_range=catalog.pictures.within)


def detected_channels(catalog: Catalog, preprocessing: Preprocessing) -> int:
    """Three if more than a tenth of a sample has colour: a few X-rays with coloured marks are still grey data."""
    images = catalog.table["image"]
    stride = -(-len(images) // COLOUR_SAMPLE)
    coloured = []
    for image in images.iloc[::stride]:
        with suppress(Unreadable):
            coloured.append(is_colour(picture_of(catalog.pictures.find(image), preprocessing)))
    return 3 if sum(coloured) > len(coloured) / 10 else 1


def decoded(catalog: Catalog, source: Source, preprocessing: Preprocessing, key: str | None = None) -> DecodedSet:
    """Decodes the images into the cache. `key` is where the source stands in a sweep file, if it does."""
    table, pictures = catalog.table, catalog.pictures
    if isinstance(pictures, Arrays):  # one range for all its images
        preprocessing = replace(preprocessing, pixel_range=pictures.within)

    content = f"{digest_of(table['digest'])} {preprocessing.pixel_range} {preprocessing.detected_range}"
    names = list(table["image"])
    fit = source.fit or preprocessing.fit

    def read(name: str) -> np.ndarray:
        return picture_of(pictures.find(name), preprocessing)

    result = decode(read, names, content, preprocessing.shape, fit)

    if result.unreadable and not source.skip_unreadable:
        listed = some([f"{image}: {why}" for image, why in result.unreadable.items()], 50, "\n  ")
        otherwise = f"set {key}.skip_unreadable=true to go on without them" if key else "take them out"
        raise InputError(
            f"{len(result.unreadable):,} of {len(table):,} images in {source.paths[0]} cannot be read:\n"
            f"  {listed}\nMend them, or {otherwise}."
        )
    catalog = replace(catalog, table=table.assign(**result.columns))
    catalog = catalog.without(result.marks == 0, "unreadable")
    return DecodedSet(catalog.table, dict(catalog.dropped), result.pixels, fit)


def read_differently(catalog: Catalog, source: Source) -> list[str]:
    """The files to which the first reading gave other pixels than they get now."""
    changed = []
    for name in catalog.table["image"]:
        with suppress(Unreadable, OSError):
            image = catalog.pictures.find(name)
            if isinstance(image, Path) and changed_since_first_reading(image, source.pixel_range):
                changed.append(name)
    return changed
