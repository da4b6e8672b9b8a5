"""Folders inside the classes' folders, which are patients if there are many."""

from dataclasses import replace

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.folders import FOLD
from trainables.data.importers.image_names import with_patients
from trainables.data.importers.request import Request
from trainables.data.sheets.words import folded
from trainables.errors import InputError, some

MANY = 10  # different names in all. Fewer will do if they are numbered, and each belongs to one class
MANY_IN_A_CLASS = 3  # on average


def with_folders_as_patients(catalog: Catalog, request: Request) -> Catalog:
    """The first level with many folders counts. One name is one patient, whose images may be of several classes."""
    if not request.labelled or (catalog.table["patient"] != "").any():
        return catalog
    for _, names in subfolders_of(catalog.table).items():
        if _are_many(names.dropna(), catalog.table["label"]):
            _refuse_if_none_is_left(names, catalog.table["split"], request)
            named = with_patients(catalog, None).table["patient"]
            catalog = catalog.assign(patient=named.where(named != "", names.fillna("")).astype(str))
            return replace(catalog, guessed_patients=(named == "").all() and not request.source.patient_pattern)
    return catalog


def subfolders_of(table: pd.DataFrame) -> pd.DataFrame:
    """The folders between each image and the folder of its class, in lower case, with a column for each level."""

    def below(image: str, label: str) -> list[str]:
        above = image.lower().split("/")[:-1]
        start = next((depth for depth, name in enumerate(above, 1) if folded(name) == folded(label)), len(above))
        return [name for name in above[start:] if not FOLD.fullmatch(name)]

    return pd.DataFrame(list(map(below, table["image"], table["label"])), table.index, dtype=object)


def _refuse_if_none_is_left(names: pd.Series, splits: pd.Series, request: Request) -> None:
    """Folders of sites or subtypes recur in every given split. As patients they would leave nothing to train on."""
    trained, scored = set(names[splits == "train"]), set(names[splits != "train"].dropna())
    if trained and trained <= scored and not request.source.patient_pattern and not request.expected:
        raise InputError(
            f"Every folder inside the training classes of {request.paths[0]} is in another split too: "
            f"{some(sorted(trained))}. If they are patients, pool the splits. If they are not, set "
            "`patient_pattern: '.+/.+'`, which makes each image a patient of its own."
        )


def _are_many(names: pd.Series, labels: pd.Series) -> bool:
    in_each = names.groupby(labels[names.index]).nunique()
    are_numbered = names.str.contains(r"\d").all() and names.nunique() == in_each.sum()
    return in_each.sum() >= MANY_IN_A_CLASS * labels.nunique() and (names.nunique() >= MANY or are_numbered)
