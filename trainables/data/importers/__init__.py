"""Tells a source's format from its path, and reads it into a catalog.

To add a format, write a module here whose `read` returns a `Catalog`, and add a branch for it to `_read`.
The formats are `arrays`, `folders`, `findings`, `mimic`, `label_sheet` and `finding_sheet`. The other modules serve
several of them.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trainables.data.importers import (
    arrays,
    chest_releases,
    exclusion,
    finding_sheet,
    folders,
    label_sheet,
    mimic,
    patients,
)
from trainables.data.importers import multilabel as several
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.request import Request
from trainables.data.sheets.reader import Sheet, is_sheet
from trainables.data.sheets.words import folded, in_order, is_missing
from trainables.errors import InputError, suggestion
from trainables.settings.references import is_reference
from trainables.settings.sources import DIGITS, Source


def read_catalog(
    source: Source,
    labelled: bool,
    held_out: Sequence[str] = (),
    multilabel: bool = False,
    groups: Sequence[str] = (),
) -> Catalog:
    """The images of the source's classes and of `held_out`. Unless `labelled`, it need not have labels at all.

    `Request` explains the other arguments. An array with several findings to an image is always read as multi-label.
    """
    needs_labels = labelled or source.classes is not None
    request = Request(source, needs_labels, tuple(held_out), False, multilabel, tuple(groups))
    catalog = _read(request)
    if needs_labels and len(catalog.table) and (multilabel or catalog.multilabel):
        catalog = several.chosen(catalog, source, held_out)
        if not labelled:
            catalog = catalog.without(~several.having(catalog, catalog.classes), "class not asked for")
    elif needs_labels:
        catalog = _chosen(catalog, request)
    return _finished(catalog, request)


def read_as_labelled(request: Request) -> Catalog:
    """With every class or finding that the source has, and with its uncertain labels still uncertain."""
    catalog = _read(request)
    if not catalog.multilabel:
        catalog = _chosen(catalog, request)
    return _finished(catalog, request)


def _finished(catalog: Catalog, request: Request) -> Catalog:
    source = request.source
    if catalog.table.empty:
        dropped = "".join(f" {count} were dropped: {reason}." for reason, count in catalog.dropped.items())
        raise InputError(f"{source.paths[0]} has no images to use.{dropped}")
    catalog = exclusion.warn_of_masks(catalog)
    if source.patient_pattern:
        return patients.by_pattern(catalog, source.patient_pattern)
    return catalog if request.first_reading else patients.by_folder(catalog)


def _read(request: Request) -> Catalog:
    source = request.source
    if source.path == DIGITS:
        return exclusion.apply(arrays.digits(), source)
    if is_reference(source.path):
        return exclusion.apply(arrays.read(source.paths[0], source, request.labelled), source)
    if gone := source.missing():
        raise InputError(f"{gone} does not exist.")
    paths = [Path(path) for path in source.paths]
    if len(paths) == 1 and paths[0].suffix.lower() in (".npy", ".npz"):
        return exclusion.apply(arrays.read(paths[0], source, request.labelled), source)
    if len(paths) == 1 and paths[0].is_dir():
        release_sheets = chest_releases.sheets_in(paths[0], request)
        if not release_sheets and not request.first_reading:
            release_sheets = mimic.sheets_in(paths[0])
        if not release_sheets:
            return folders.read(paths[0], request)
        paths = release_sheets
    for path in paths:
        if not is_sheet(path):
            raise InputError(f"{path} is of no known format. Give a folder, or a .npz, .npy, .csv, .tsv or .xlsx file.")
    sheets = [Sheet(path) for path in paths]
    return replace(_read_sheets(sheets, request), headers=sheets[0].headers)


def _read_sheets(sheets: Sequence[Sheet], request: Request) -> Catalog:
    if release := chest_releases.release_of(sheets[0], request):
        return chest_releases.read(release, sheets, request)
    if mimic.is_release(sheets, request):
        return mimic.read(sheets, request)
    may_have_several = request.labelled and request.multilabel is not False
    return (may_have_several and finding_sheet.read(sheets, request)) or label_sheet.read(sheets, request)


def _chosen(catalog: Catalog, request: Request) -> Catalog:
    """Keeps the classes that the user asked for, in the user's order and spelling."""
    source, labels = request.source, catalog.table["label"]
    present = catalog.classes or in_order(labels.unique())
    by_fold = {folded(label): label for label in labels.unique()}
    spelling = {}
    for name in request.named_classes:
        if folded(name) not in by_fold:
            raise InputError(
                f"{source.paths[0]} has no image of the class {name!r}. {suggestion(name, by_fold.values())}"
            )
        spelling[by_fold[folded(name)]] = name
    if source.classes is None:
        spelling = {label: spelling.get(label, label) for label in present if folded(label) in by_fold}
        for label in filter(is_missing, spelling):
            catalog = catalog.warn(
                f"The class {label!r} looks like a missing value. Choose the classes with `classes`."
            )
    catalog = catalog.without(~labels.isin(spelling), "class not asked for")
    table = catalog.table.assign(label=catalog.table["label"].map(spelling))
    return replace(catalog, table=table, classes=tuple(spelling.values()))
