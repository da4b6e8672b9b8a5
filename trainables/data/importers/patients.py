"""Patients that are told from an image's path."""

import re
from dataclasses import replace

from trainables.data.importers.catalog import Catalog
from trainables.errors import InputError, some

# A folder such as patient12, Subject_003 or sub-01.
PATIENT_FOLDER = re.compile(r"(?i)(?:^|/)((?:patient|subject|participant|person|pat|sub|pt)[\s_-]*\d+)/")


def by_pattern(catalog: Catalog, pattern: str) -> Catalog:
    """The patient is what the pattern matches in the file's name, or failing that, in its path."""
    search = re.compile(pattern).search
    patients = {}
    for image in catalog.table["image"]:
        match = search(image.rpartition("/")[2]) or search(image)
        patients[image] = match[0] if match else ""
    if unmatched := [image for image, patient in patients.items() if not patient]:
        raise InputError(f"patient_pattern finds no patient in the names of {some(unmatched)}. Widen it: {pattern}")
    return replace(catalog, table=catalog.table.assign(patient=catalog.table["image"].map(patients)))


def by_folder(catalog: Catalog) -> Catalog:
    """Where the source names no patients, an image in a folder that is named as a patient belongs to that patient."""
    table = catalog.table
    if (table["patient"] != "").any():
        return catalog
    folders = table["image"].str.extract(PATIENT_FOLDER, expand=False).fillna("")
    # A folder that is an image's class is not its patient: the task may be to tell people apart.
    patients = folders.where(folders != table["label"], "").str.lower()
    return replace(catalog, table=table.assign(patient=patients))
