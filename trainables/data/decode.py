"""Puts a catalog's images into the cache, which gives its table."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from trainables.data import set_range
from trainables.data.cache import Cached, cached
from trainables.data.decoding.pixels import RangeOf, Unreadable, is_colour
from trainables.data.decoding.preprocess import picture_of
from trainables.data.identify import sheet_digest
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import Catalog
from trainables.data.table import ImageTable, digest_of
from trainables.errors import InputError, some
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Source

COLOUR_SAMPLE = 32  # images by which a set is judged grey or colour
UNREADABLE = "unreadable"  # why an image that cannot be decoded is left out


def with_own_range(preprocessing: Preprocessing, catalog: Catalog, source: Source) -> Preprocessing:
    """With the range of this source: the one that the user gave it, or else that of its images as a whole."""
    preprocessing = replace(preprocessing, range_per_file=source.range_per_file)
    if not isinstance(catalog.pictures, Arrays):
        return replace(preprocessing, pixel_range=source.pixel_range, detected_range=catalog.pixel_range)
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


def decoded(
    catalog: Catalog,
    source: Source,
    preprocessing: Preprocessing,
    key: str | None = None,
    done: dict[str, Cached] | None = None,
) -> ImageTable:
    """`key` is where the source stands in a sweep file, if it does. Such a source has a pixel range of its own.

    Calls that share `done`, each with some of the last one's images, decode none of them twice.
    """
    earlier = {} if done is None else done
    rows, pictures, fit = catalog.table, catalog.pictures, source.fit or preprocessing.fit
    names, data_range = list(rows.get("found_as", rows["image"])), preprocessing.detected_range
    if key:
        preprocessing = with_own_range(preprocessing, catalog, source)
    pixel_range = pictures.within if isinstance(pictures, Arrays) else None
    preprocessing = replace(preprocessing, pixel_range=pixel_range or preprocessing.pixel_range)

    def decode(ranges: str, range_of: RangeOf | None = None) -> Cached:
        def read(name: str) -> np.ndarray:
            return picture_of(pictures.find(name), preprocessing, range_of)

        content = f"{digest_of(rows['digest'])} {ranges}"
        earlier[ranges] = cached(read, names, content, preprocessing.shape, fit, earlier.get(ranges))
        return earlier[ranges]

    ranges = f"{preprocessing.pixel_range} {preprocessing.detected_range}"
    if preprocessing.pixel_range or preprocessing.range_per_file:
        result = decode(ranges)
    elif known := catalog.pixel_range or (data_range if key == "data" else None):  # as stored, or for a held-out class
        result, pixel_range = set_range.decoded_within(known, decode)
        set_range.refuse_wider(pixel_range, known, source)
    else:
        sample = set_range.sampled_extremes(pictures, names)
        if not key and set_range.suits(data_range, sample):
            result = decode(f"{ranges} as the model reads them")
        else:
            result, pixel_range = set_range.decoded_within(set_range.first_guess(sample, data_range), decode)
            catalog = catalog.warn(*set_range.warnings_of(pixel_range, sample, None if key else data_range))
    if result.unreadable and not source.skip_unreadable:
        listed = some([f"{image}: {why}" for image, why in result.unreadable.items()], 50, "\n  ")
        otherwise = f"set {key}.skip_unreadable=true to go on without them" if key else "take them out"
        raise InputError(
            f"{len(result.unreadable):,} of {len(rows):,} images in {source.paths[0]} cannot be read:\n"
            f"  {listed}\nMend them, or {otherwise}."
        )

    rows = rows.drop(columns="found_as", errors="ignore").assign(**result.columns)
    catalog = replace(catalog, table=rows).without(result.marks == 0, UNREADABLE)
    return ImageTable(
        rows=catalog.table.reset_index(drop=True),
        dropped=dict(catalog.dropped),
        pixels=result.pixels,
        fit=fit,
        pixel_range=pixel_range,
        sheet_digest=sheet_digest(source),
        warnings=catalog.warnings,
    )
