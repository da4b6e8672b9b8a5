"""The columns that every kind of sheet may have: their usual headers, and what their cells mean."""

import re

import pandas as pd

from trainables.data.sheets.words import is_missing

USUAL_HEADERS = {
    "image": (
        *("image", "image path", "file path", "path", "file", "file name"),
        *("image file", "image name", "image id", "image index"),
    ),
    "label": ("label", "class", "diagnosis", "finding", "category", "target"),
    "patient": ("patient", "patient id", "subject", "subject id"),
    "split": ("split", "set", "subset", "partition"),
}
LIST_HEADERS = ("labels", "findings", "finding labels", "diagnoses", "classes", "tags")  # of a column of several names
# A folder such as patient12, Subject_003 or sub-01.
PATIENT_FOLDER = re.compile(r"(?i)(?:^|/)((?:patient|subject|participant|person|pat|sub|pt)[\s_-]*\d+)/")


def missing_in(cells: pd.Series) -> pd.Series:
    """Whether each cell is a word for a missing value."""
    return cells.isin([cell for cell in cells.unique() if is_missing(cell)])


def missing_labels(cells: pd.Series) -> pd.Series:
    """A dash is a missing label too, but beside a plus it means negative."""
    return missing_in(cells) | ((cells == "-") & ~(cells == "+").any())


def unknown_in(cells: pd.Series) -> pd.Series:
    """For patients and numbers, which cannot be `none` or `unknown` as a class can."""
    return missing_in(cells) | cells.str.lower().isin(["", "none", "unknown", "-"])
