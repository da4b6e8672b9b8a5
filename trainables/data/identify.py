"""Adds to an importer's rows what only the images themselves can tell."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from trainables.data.decoding.dicom import tag_named
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import Catalog
from trainables.data.sheets.groups import GROUP, trait_named
from trainables.data.sheets.reader import is_sheet
from trainables.data.sheets.words import TRAITS
from trainables.settings.sources import Source


def identified(catalog: Catalog, labels_only: bool = False, groups: Sequence[str] = ()) -> Catalog:
    """Adds each image's `digest`, what a DICOM file says of it, and the `unit` that a split keeps together.

    Each of `groups` is a column of the sheet, or else a trait or a DICOM tag.
    """
    table = catalog.table.reset_index(drop=True)
    nameless = isinstance(catalog.pictures, Arrays)  # so their content stands for them, whatever their order
    unlisted = [name for name in groups if GROUP + name not in table]
    if nameless or not labels_only:
        tags = {name: tag for name in unlisted if not trait_named(name) and (tag := tag_named(name))}
        distinct = sorted(set(tags.values()))
        facts = catalog.pictures.scan(list(table["image"]), distinct)
        scanned = pd.DataFrame(facts, columns=["digest", "patient", *TRAITS, *distinct], dtype=object)
        table["digest"] = scanned["digest"]
        # Folders may be a patient's studies. Then the files name fewer patients than there are folders.
        named = scanned["patient"].fillna("")
        if catalog.guessed_patients and 1 < named[named != ""].nunique() <= table["patient"].nunique():
            table["patient"] = table["patient"].mask(named != "", "")
        for fact in ("patient", *TRAITS):
            table[fact] = table[fact].where(table[fact] != "", scanned[fact].fillna("").astype(str))
        for name, tag in tags.items():
            table[GROUP + name] = scanned[tag].fillna("").astype(str)
    for name in unlisted:
        if trait := trait_named(name):
            table[GROUP + name] = table[trait]

    warnings = catalog.warnings
    patients = table["patient"].unique()
    if len(table) > 1 and len(patients) == 1 and patients[0]:
        table["patient"] = ""
        warnings += (f"All images name one patient, which is taken for an anonymiser's placeholder: {patients[0]}.",)

    table["unit"] = table["patient"].where(table["patient"] != "", table["digest" if nameless else "image"])
    return replace(catalog, table=table, warnings=warnings)


def sheet_digest(source: Source) -> str:
    """A hash of the sheets that the source names or has in its folder, or "" if there are none."""
    paths = [file for path in map(Path, source.paths) for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    digest = hashlib.sha256()
    for sheet in (sheets := [path for path in paths if is_sheet(path) and path.is_file()]):
        with sheet.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32] if sheets else ""
