"""What the names of images tell: which of them `exclude` leaves out, and their patients."""

import fnmatch
import re

import numpy as np
import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.sheets.columns import PATIENT_FOLDER
from trainables.data.sheets.words import tidy
from trainables.errors import InputError, some
from trainables.settings.sources import Source


def without_excluded(catalog: Catalog, source: Source) -> Catalog:
    """A pattern may match a file's name, a folder's name or several parts of the path, in any case."""
    for pattern in source.exclude_patterns:
        parts = re.sub(r"^(\*+/|\./)+", "", tidy(pattern).replace("\\", "/")).strip("/")
        match = re.compile(fnmatch.translate(f"*/{parts}/*"), re.IGNORECASE).match
        rows = np.array([bool(match(f"/{tidy(image)}/")) for image in catalog.table["image"]], dtype=bool)
        if not rows.any():
            catalog = catalog.warn(f"A pattern in `exclude` leaves no image out: {pattern}.")
        catalog = catalog.without(rows, "excluded")
    return catalog


def with_patients(catalog: Catalog, pattern: str | None) -> Catalog:
    """The patient is what `pattern` matches, or else what the source says, or else a folder that is named as one."""
    images, patients = catalog.table["image"], catalog.table["patient"]
    if (patients == "").all():
        folders = images.str.extract(PATIENT_FOLDER, expand=False).fillna("")
        # A folder that is an image's class is not its patient: the task may be to tell people apart.
        patients = folders.where(folders != catalog.table["label"], "").str.lower()
    if not pattern:
        return catalog.assign(patient=patients)
    matches = (re.search(pattern, image.rpartition("/")[2]) or re.search(pattern, image) for image in images)
    matched = pd.Series([match[0] if match else "" for match in matches], images.index, dtype=str)
    if (matched == "").all():
        raise InputError(f"patient_pattern finds no patient in the names of {some(list(images))}. Widen it: {pattern}")
    return catalog.assign(patient=np.where(matched != "", matched, patients))
