"""Subgroups of the images: by sex, age band and view, and by the columns that `data.groups` names."""

import math
import re
import unicodedata

import pandas as pd

from trainables.data.sheets.words import TRAIT_HEADERS, TRAITS, folded, is_missing, one_spelling

GROUP = "group "  # a table's column for one of `data.groups` has this before its name
AGE_BANDS = {"0-19": 0, "20-39": 20, "40-59": 40, "60-79": 60, "80 and over": 80}  # each with its first year
YEARS = r"(\d{1,3}(?:[.,]\d+)?(?:E[+-]\d+)?)"
AGE = rf"{YEARS}[\s-]*([DWM]?)[A-Z ./-]*"  # DICOM writes 045Y, and an infant's age in days, weeks or months
PER_YEAR = {"": 1, "M": 12, "W": 52, "D": 365}
# Anonymised sheets give the oldest, and sometimes the youngest, a bound in place of their age.
FROM = r"(?<!\dE)\+|>=|=>|≥|PLUS|AT LEAST|(?:OR|AND|&) (?:MORE|OVER|OLDER|ABOVE|UP|GREATER|HIGHER)"
OVER = r">|OVER|ABOVE|(?:OLDER|MORE|GREATER) THAN"
UP_TO = r"<=|=<|≤|UP TO|(?:OR|AND|&) (?:LESS|UNDER|YOUNGER|BELOW)"
UNDER = r"<|UNDER|BELOW|(?:YOUNGER|LESS) THAN"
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
    if trait == "age" and _are_ages(cells):
        return cells.map({cell: _band_of(cell) for cell in cells.unique()})
    if trait == "sex":
        return one_spelling(cells, lambda cell: SAME_SEX.get(cell.lower(), cell.lower()))
    return one_spelling(cells, lambda cell: unicodedata.normalize("NFKC", cell).casefold().rstrip("."))


def trait_named(column: str) -> str | None:
    """The trait that a header such as `Patient Gender` stands for."""
    return next((trait for trait, names in TRAIT_HEADERS.items() if folded(column) in map(folded, names)), None)


def years_of(cells: pd.Series) -> pd.Series:
    """Ages as numbers, or NaN. A cell such as `90+` gives the least age that it may stand for."""
    return cells.map({cell: ages[0] for cell in cells.unique() if (ages := _ages_in(cell))}).astype(float)


def _band_of(cell: str) -> str:
    """A cell such as `65+`, which lies in no one band, is a group of its own."""
    bands = {[band for band, first in AGE_BANDS.items() if first <= age][-1] for age in _ages_in(cell) or ()}
    return cell if len(bands) > 1 else next(iter(bands), "")


def _ages_in(cell: str) -> tuple[float, float] | None:
    """The least and the greatest age, in years, that a cell may stand for."""
    text = unicodedata.normalize("NFKC", cell).upper()
    if ends := re.fullmatch(r"(\d{1,3})\s*(?:-|–|TO)\s*(\d{1,3})\s*(?:Y[A-Z]*)?", text):
        return float(ends[1]), float(ends[2])
    age = re.search(AGE, text)
    years = float(age[1].replace(",", ".")) / PER_YEAR[age[2]] if age else math.inf
    if not age or years > OLDEST:
        return None
    words = text.replace(age[1], "", 1)
    for pattern, ages in (
        (FROM, (years, OLDEST)),
        (UP_TO, (0, years)),
        (OVER, (years + 1, OLDEST)),
        (UNDER, (0, max(0, years - 1))),
    ):
        if re.search(pattern, words):
            return ages
    return (years, years) if age[0] == text else None


def _are_ages(cells: pd.Series) -> bool:
    """A sheet may have its own bands, such as `40-49` or `adult`, which are then kept."""
    known = [cell.upper() for cell in cells.unique() if cell]
    unbounded = [cell for cell in known if not re.search(f"{FROM}|{OVER}|{UP_TO}|{UNDER}", cell)]
    return sum(bool(re.fullmatch(AGE, cell)) for cell in unbounded) > len(unbounded) / 2
