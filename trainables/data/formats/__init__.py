"""Tells a source's format from its path, and reads it into a catalog.

To add a format, write a module here whose `read` returns a `Catalog`, and add a branch for it to `_read`.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from trainables.data.catalog import Catalog, folded, in_order
from trainables.data.formats import arrays, findings, folders, label_sheet, sheets
from trainables.errors import InputError, some, suggestion
from trainables.settings.references import is_reference
from trainables.settings.sources import DIGITS, Source


def read_catalog(source: Source, labelled: bool, held_out: Sequence[str] = (), first_reading: bool = False) -> Catalog:
    """The images of the source's classes and of `held_out`. Unless `labelled`, it need not have labels at all."""
    labelled = labelled or source.classes is not None
    catalog = _read(source, labelled, held_out)
    if labelled:
        catalog = _chosen(catalog, source, held_out)
    if catalog.table.empty:
        dropped = "".join(f" {count} were dropped: {reason}." for reason, count in catalog.dropped.items())
        raise InputError(f"{source.paths[0]} has no images to use.{dropped}")
    return _with_patients(catalog, source.patient_pattern) if source.patient_pattern else catalog


def _read(source: Source, labelled: bool, held_out: Sequence[str]) -> Catalog:
    if source.path == DIGITS:
        return arrays.digits()
    if is_reference(source.path):
        return arrays.read(source.paths[0], source, labelled)
    if gone := source.missing():
        raise InputError(f"{gone} does not exist.")
    paths = [Path(path) for path in source.paths]
    if len(paths) == 1 and paths[0].suffix.lower() in (".npy", ".npz"):
        return arrays.read(paths[0], source, labelled)
    if len(paths) == 1 and paths[0].is_dir():
        if not (release := findings.release_sheets(paths[0])):
            return folders.read(paths[0], source, labelled)
        paths = release
    for path in paths:
        if path.suffix.lower() not in sheets.SUFFIXES:
            raise InputError(f"{path} is of no known format. Give a folder, or a .npz, .npy, .csv, .tsv or .xlsx file.")
    if release_kind := findings.kind_of(paths[0], source):
        return findings.read(release_kind, paths, source, labelled, held_out)
    return label_sheet.read(paths, source, labelled, held_out)


def _chosen(catalog: Catalog, source: Source, held_out: Sequence[str]) -> Catalog:
    """Keeps the classes that the user asked for, in the user's order and spelling."""
    labels = catalog.table["label"]
    present = catalog.classes or in_order(labels.unique())
    by_fold = {folded(label): label for label in labels.unique()}
    spelling = {}
    for name in (*(source.classes or ()), *held_out):
        if folded(name) not in by_fold:
            raise InputError(
                f"{source.paths[0]} has no image of the class {name!r}. {suggestion(name, by_fold.values())}"
            )
        spelling[by_fold[folded(name)]] = name
    if source.classes is None:
        spelling = {label: spelling.get(label, label) for label in present if folded(label) in by_fold}
    catalog = catalog.without(~labels.isin(spelling), "class not asked for")
    table = catalog.table.assign(label=catalog.table["label"].map(spelling))
    return replace(catalog, table=table, classes=tuple(spelling.values()))


def _with_patients(catalog: Catalog, pattern: str) -> Catalog:
    search = re.compile(pattern).search
    matches = {image: search(PurePosixPath(image).name) for image in catalog.table["image"]}
    patients = {image: match[0] for image, match in matches.items() if match and match[0]}
    if unmatched := [image for image in matches if image not in patients]:
        raise InputError(f"patient_pattern finds no patient in the names of {some(unmatched)}. Widen it: {pattern}")
    return replace(catalog, table=catalog.table.assign(patient=catalog.table["image"].map(patients)))
