"""Altered copies of decoded images: OOD sets that are made of them, and shifted copies of the validation images."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from trainables.data.cache import cached
from trainables.data.labels import without_labels
from trainables.data.shifts import SHIFTS, blurred, noisy, rotated, zoomed
from trainables.data.table import ImageTable, digest_of
from trainables.seeds import derive
from trainables.settings.sources import Ood

MOST_SHIFTED = 500  # images of each kind, since every epoch scores them all

# From a picture, (height, width, channels) in [0, 1], to another of that shape.
Alteration = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def foreign_copy(data: ImageTable, source: Ood, seed: int) -> ImageTable:
    """Of the data's validation and test images, each in its own split. No training image is copied."""
    rows = data.rows[data.rows["split"].isin(["val", "test"])]
    if source.limit:
        shuffled = rows.sample(frac=1, random_state=seed % 2**32)
        rows = shuffled.groupby("split").head(source.limit // 2)
    return altered(ImageTable(without_labels(rows.sort_index()), {}, data.pixels, data.fit), source)


def altered(table: ImageTable, source: Ood) -> ImageTable:
    """The same images, altered as the source asks."""
    if not source.is_altered:
        return table
    description = f"blur {source.blur} noise {source.noise}"  # which stored fingerprints hold
    if source.rotate or source.invert or source.crop < 1:
        description += f" rotate {source.rotate} invert {source.invert} crop {source.crop}"
    return _copy(table, description, partial(_as_asked, source=source))


def shifted_copies(data: ImageTable) -> dict[str, ImageTable]:
    """For each kind of shift, the same sample of the validation images, with their labels."""
    rows = data.rows[data.rows["split"] == "val"]
    sample = replace(data, rows=rows.loc[rows["before"].nsmallest(MOST_SHIFTED).index].sort_index())
    return {kind: _copy(sample, kind, shift) for kind, shift in SHIFTS.items()}


def _copy(table: ImageTable, description: str, alter: Alteration) -> ImageTable:
    """Puts the altered images into the cache, where `description` stands for `alter`."""
    assert table.pixels
    images = table.images()
    digests = list(table.rows["digest"] + f" {description}")

    def read(name: str) -> np.ndarray:
        row = int(name)
        picture = np.moveaxis(images.take(np.array([row]))[0], 0, 2) / 255
        # Seeded by the image, so that its noise does not depend on the order of the rows.
        random = np.random.default_rng(derive("noise", digests[row]))
        return np.clip(alter(picture, random), 0, 1)

    names = [str(row) for row in range(len(digests))]
    decoded = cached(read, names, f"{table.pixels.path.name} {digest_of(digests)}", table.shape)
    columns = decoded.columns
    del columns["aspect_ratio"]  # a copy keeps that of the stored picture
    return replace(table, rows=table.rows.assign(digest=digests, **columns), pixels=decoded.pixels)


def _as_asked(picture: np.ndarray, random: np.random.Generator, source: Ood) -> np.ndarray:
    if source.rotate:
        picture = rotated(picture, source.rotate)
    if source.crop < 1:
        picture = zoomed(picture, source.crop)
    if source.invert:
        picture = 1 - picture
    return noisy(blurred(picture, source.blur), source.noise, random)
