"""Keeps every patient, and every picture with its copies, in one split. What that costs is counted."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trainables.data.checks.copies import linked, originals_of, pairs_of_equals, picture_numbers
from trainables.data.importers.catalog import Catalog
from trainables.data.table import ImageTable
from trainables.errors import some

RANKS = {"": 0, "train": 0, "val": 1, "test": 2}  # of two splits that share something, the lower loses it
DIMMED = 0.1  # the change in mean brightness, on a scale of 1, from which a copy was altered on purpose
PICTURE = "picture"  # a column with a number that an image shares with its copies


def with_pictures(catalog: Catalog, decoded: ImageTable | None) -> Catalog:
    """`decoded` has the catalog's images. One that it lacks is taken for no copy."""
    numbers = -1 - np.arange(len(catalog.table))
    if decoded:
        numbers[decoded.rows["row"]] = picture_numbers(decoded)
    return replace(catalog, table=catalog.table.assign(**{PICTURE: numbers}))


def without_pictures(catalog: Catalog) -> Catalog:
    return replace(catalog, table=catalog.table.drop(columns=PICTURE))


def without_leaks(catalog: Catalog) -> Catalog:
    """Where splits share a patient or a picture, training loses it to validation, and both lose it to the test."""
    rows = catalog.table
    ranks = rows["split"].map(RANKS)
    of_patient = (rows["patient"] != "") & (ranks < ranks.groupby(rows["patient"]).transform("max"))
    of_picture = ranks < ranks.groupby(rows[PICTURE]).transform("max")
    catalog = catalog.without(of_patient, "its patient is in a later split too")
    return catalog.without(of_picture[~of_patient], "a copy of it is in a later split")


def with_copies_joined(catalog: Catalog) -> Catalog:
    """Patients, or lone images, that share a picture become one unit, which no split parts."""
    rows = catalog.table.reset_index(drop=True)
    numbers = linked(len(rows), np.concatenate([pairs_of_equals(rows["unit"]), pairs_of_equals(rows[PICTURE])]))
    is_joined = rows["unit"].groupby(numbers).transform("nunique") > 1
    rows.loc[is_joined, "unit"] = rows["unit"][is_joined].groupby(numbers[is_joined]).transform("min")
    catalog = replace(catalog, table=rows)

    copied = rows[is_joined & rows[PICTURE].duplicated(keep=False)]
    if copied.empty:
        return catalog
    examples = [" = ".join(images.iloc[:2]) for _, images in copied.groupby(PICTURE)["image"]]
    return catalog.warn(
        f"{len(examples):,} pictures are there more than once, and are kept in one split: {some(examples, 3)}."
    )


def without_the_datas(catalog: Catalog, decoded: ImageTable, data: ImageTable, is_altered: bool) -> Catalog:
    """An OOD set loses what is in the labelled data."""
    familiar = familiar_in(decoded, data, is_altered)["row"]
    return catalog.without(np.isin(np.arange(len(catalog.table)), familiar), "it is in the labelled data")


def familiar_in(ood: ImageTable, data: ImageTable, is_altered: bool = False) -> pd.DataFrame:
    """The rows that are copies of the data's images.

    A copy may be foreign if it is far darker or brighter, or if it is a changed copy of a test image.
    """
    originals = originals_of(ood, data)
    copies = ood.rows.loc[originals.index]
    is_as_bright = (copies["brightness"] - originals["brightness"]).abs() < DIMMED
    is_unchanged = copies["mark"].isin(data.rows["mark"]) & (not is_altered)
    return copies[is_as_bright & ((originals["split"] != "test") | is_unchanged)]
