"""Subgroups of the images: by sex, age band and view, and by the columns that `data.groups` names."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from trainables.data.sheets.words import TRAIT_HEADERS, TRAITS, folded, is_missing, one_spelling

GROUP = "group "  # a table's column for one of `data.groups` has this before its name
AGE_BANDS = {"0-19": 0, "20-39": 20, "40-59": 40, "60-79": 60, "80 and over": 80}  # each with its first year
AGE = r"^(?P<number>\d{1,3}(?:[.,]\d+)?(?:E[+-]\d+)?)\s*(?P<unit>[DWM]?)[A-Z]*$"
OLDEST = 120  # years. ChestX-ray14 has ages of over 400
MOST_VALUES = 200  # of one column
UNKNOWN_WORDS = ("unknown", "-")
SAME_SEX = {"male": "m", "female": "f"}


def groups_of(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of a catalog's table by which it can be broken down. What is not known is ""."""
    named = {column.removeprefix(GROUP): table[column] for column in table if column.startswith(GROUP)}
    traits = {trait: table[trait] for trait in TRAITS if trait in table}
    groups = {column: group_values(column, cells) for column, cells in (traits | named).items()}
    return {column: values for column, values in groups.items() if (values != "").any()}


def group_values(column: str, cells: pd.Series) -> pd.Series:
    """A column's text as groups: ages in bands, other values in one spelling each, and "" for a missing one."""
    unknown = [cell for cell in cells.unique() if is_missing(cell) or cell.lower() in UNKNOWN_WORDS]
    cells = cells.mask(cells.isin(unknown), "")
    trait = trait_named(column)
    if trait == "age" and _are_ages(cells.unique()):
        bands = pd.cut(years_of(cells), [*AGE_BANDS.values(), np.inf], right=False, labels=list(AGE_BANDS))
        return bands.astype(object).fillna("").astype(str)
    if trait == "sex":
        return one_spelling(cells, lambda cell: SAME_SEX.get(cell.lower(), cell.lower()))
    return one_spelling(cells, str.casefold)


def trait_named(column: str) -> str | None:
    """The trait that a header such as `Patient Gender` stands for."""
    return next((trait for trait, names in TRAIT_HEADERS.items() if folded(column) in map(folded, names)), None)


def years_of(cells: pd.Series) -> pd.Series:
    """Ages as numbers, or NaN. DICOM writes an age as 045Y, and an infant's in days, weeks or months."""
    distinct = pd.Series(cells.unique(), cells.unique(), dtype=str)
    parts = distinct.str.upper().str.extract(AGE)
    per_year = parts["unit"].map({"": 1, "M": 12, "W": 52, "D": 365}).astype(float)
    years = parts["number"].str.replace(",", ".").astype(float) / per_year
    return cells.map(years.where(years <= OLDEST)).astype(float)


def _are_ages(values: Iterable[str]) -> bool:
    """A sheet may have its own bands, such as `40-49` or `adult`, which are then kept."""
    known = pd.Series([value for value in values if value], dtype=str)
    return bool(len(known)) and known.str.upper().str.match(AGE).mean() > 0.5
