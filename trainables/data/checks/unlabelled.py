"""Keeps whatever is scored, by its patient or by a copy of its picture, out of the unlabelled images."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from trainables.data.checks.copies import linked, pairs_of_equals, picture_numbers
from trainables.data.checks.crops import cropped_pairs
from trainables.data.checks.leaks import PICTURE
from trainables.data.importers.catalog import Catalog
from trainables.data.table import ImageTable
from trainables.errors import InputError, some
from trainables.settings.sources import UNLABELLED

FOLLOWS = "follows"  # a column with the data's unit that an image belongs to, or ""

Scored = Sequence[tuple[str, ImageTable]]  # OOD and external sets, with their keys


def without_the_scored(catalog: Catalog, decoded: ImageTable, data: ImageTable, scored: Scored) -> Catalog:
    """`decoded` has the catalog's images. One of a training patient follows that patient, whom a fold may hold out."""
    rows, labelled, *others = _with_pictures(decoded, data, *(table for _, table in scored))
    places = [(f"the {split} split", labelled[labelled["split"] == split]) for split in ("test", "val")]
    places += [(key, other) for (key, _), other in zip(scored, others, strict=True)]
    trained = labelled[labelled["split"] == "train"]
    units = _units_in(rows, trained).groupby(level=0)

    leaks = [leak for place, other in places for leak in _leaks(rows, other, place)]
    leaks.append(("a copy of it is in the train split", rows[PICTURE].isin(trained[PICTURE])))
    leaks.append(("its patient shares pictures with several training patients", rows["unit"].map(units.nunique()) > 1))
    followed = rows["unit"].map(units.first()).reindex(catalog.table.index)
    catalog = catalog.assign(**{FOLLOWS: followed.astype(object).fillna("")})
    for reason, is_leak in leaks:
        catalog = catalog.without(catalog.table.index.isin(rows.index[is_leak]), reason)

    alike = [key for key, other in places if key.startswith("ood.") and rows[PICTURE].isin(other[PICTURE]).any()]
    warning = f"{UNLABELLED} held images of {some(alike)}. If it holds more of their kind, a density will learn them."
    return catalog.warn(warning) if alike else catalog


def refuse_learnt(unlabelled: ImageTable, added: Scored) -> None:
    """A set that is added to a started sweep cannot take back what its trials have learnt from."""
    for key, table in added:
        rows, other = _with_pictures(unlabelled, table)
        for reason, is_leak in _leaks(rows, other, key):
            if is_leak.any():
                raise InputError(
                    f"{key} cannot be added, since the sweep has trained on {is_leak.sum():,} images of {UNLABELLED} "
                    f"that it would have dropped ({reason}): {some(list(rows['image'][is_leak]), 3)}. "
                    f"Name those of the new set in {key}.exclude, or start a new sweep with name=ANOTHER."
                )


def _with_pictures(unlabelled: ImageTable, *others: ImageTable) -> list[pd.DataFrame]:
    """The rows of each table. Unlabelled ones are indexed as in their catalog, and share a unit with their copies."""
    tables = unlabelled, *others
    ends = np.cumsum([len(table.rows) for table in tables])
    crops = np.concatenate([cropped_pairs([unlabelled], others), cropped_pairs(others, [unlabelled])[:, ::-1]])
    links = np.concatenate([pairs_of_equals(pd.Series(picture_numbers(*tables))), crops + np.array([0, ends[0]])])
    numbers = np.split(linked(ends[-1], links), ends[:-1])
    rows, *rest = (table.rows.assign(**{PICTURE: own}) for table, own in zip(tables, numbers, strict=True))
    units = linked(len(rows), np.concatenate([pairs_of_equals(rows["unit"]), pairs_of_equals(rows[PICTURE])]))
    return [rows.assign(unit=units).set_index("row"), *rest]


def _leaks(rows: pd.DataFrame, other: pd.DataFrame, place: str) -> Iterator[tuple[str, pd.Series]]:
    yield f"a copy of it is in {place}", rows[PICTURE].isin(other[PICTURE])
    yield f"its patient is in {place}", rows["unit"].isin(_units_in(rows, other).index)


def _units_in(rows: pd.DataFrame, other: pd.DataFrame) -> pd.Series:
    """By the units of `rows`, those of `other` with which they share a picture or a patient's name."""
    named = other[other["patient"] != ""]
    pairs = [
        rows[["unit", column]].drop_duplicates().merge(theirs[["unit", column]].drop_duplicates(), on=column)
        for column, theirs in ((PICTURE, other), ("patient", named))
    ]
    return pd.concat(pairs).set_index("unit_x")["unit_y"]
