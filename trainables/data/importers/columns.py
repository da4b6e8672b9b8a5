"""The columns that every kind of sheet may have, and what their cells mean."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.request import Request
from trainables.data.sheets.groups import GROUP
from trainables.data.sheets.reader import Header, Sheet, refuse
from trainables.data.sheets.words import SPLIT_NAMES, TRAIT_HEADERS, TRAITS, is_missing, split_named

USUAL_HEADERS = {
    "image": (
        *("image", "image path", "file path", "path", "file", "file name"),
        *("image file", "image name", "image id", "image index"),
    ),
    "label": ("label", "class", "diagnosis", "finding", "category", "target"),
    "patient": ("patient", "patient id", "subject", "subject id"),
    "split": ("split", "set", "subset", "partition"),
}
NO_PATIENT = ("none", "unknown", "-")  # each may be a class, but none is a patient


def missing_in(cells: pd.Series) -> pd.Series:
    """Whether each cell is a word for a missing value."""
    return cells.isin([cell for cell in cells.unique() if is_missing(cell)])


def refuse_empty(cells: pd.Series) -> None:
    refuse(cells == "", cells, f"it has no {cells.name}. Fill it in, or remove the row")


def trait_headers(request: Request) -> dict[str, tuple[str, ...]]:
    """The columns that say more of an image or its patient: the usual ones, and the groups that the user names."""
    return {**TRAIT_HEADERS, **{GROUP + name: (name,) for name in request.groups}}


def traits_in(rows: pd.DataFrame) -> dict[str, pd.Series]:
    traits = {name: rows[name].fillna("") for name in rows if name in TRAITS or name.startswith(GROUP)}
    return {trait: cells.mask(missing_in(cells), "") for trait, cells in traits.items()}


def patients_in(cells: pd.Series, request: Request) -> pd.Series:
    """Labelled images are split by patient, so each needs one. Other images may lack theirs."""
    if request.labelled:
        refuse_empty(cells)
    if request.first_reading:
        return cells
    missing = missing_in(cells) | cells.str.lower().isin(NO_PATIENT)
    if request.labelled:
        refuse(missing, cells, "it has no patient, since {} means a missing value. Fill it in, or remove the row")
    return cells.mask(missing, "")


def splits_in(cells: pd.Series) -> pd.Series:
    refuse_empty(cells)
    splits = cells.map({cell: split_named(cell) for cell in cells.unique()})
    refuse(splits == "", cells, "the split {} is none of train, val and test")
    return splits


def unused_splits(sheet: Sheet, header: Header, used: Sequence[str]) -> Iterator[str]:
    """Warns of a column that holds splits under a header that is not known. `used` are the headers to pass over."""
    for place, name in enumerate(header.cells):
        cells = sheet.sample(header, place)
        if name and cells and place != header.place(used) and all(cell.lower() in SPLIT_NAMES for cell in cells):
            yield f"The column {name!r} looks like a split, but is not used. To keep it, name it in `columns.split`."


def once_each(catalog: Catalog, request: Request) -> Catalog:
    """Drops repeated rows, and sorts by image so that the order of the rows decides nothing."""
    images = catalog.table["image"]
    if request.labelled:
        refuse(images == "", images, "it names no image. Fill it in, or remove the row")
    catalog = catalog.without(images == "", "row with no image")
    compared = ["image", "label", "patient", "split"] if request.labelled else ["image"]
    catalog = catalog.without(catalog.table.duplicated(compared), "listed twice")
    images = catalog.table["image"]
    refuse(images.duplicated(), images, "{} is listed before with another label, patient or split. Keep one")
    return replace(catalog, table=catalog.table.sort_values("image", ignore_index=True))
