"""What CheXpert, MIMIC-CXR and ChestX-ray14 have in common: they are told by their sheets, and have several findings.

Where one class to an image is asked for, the images with exactly one of the chosen findings are kept, and the class
`none` takes those with none of them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from trainables.data.importers import label_sheet
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.multilabel import NONE, check_uncertain, narrowed, resolved, with_marks
from trainables.data.importers.request import Labelling, Request, spelt_as_in
from trainables.data.importers.sheet_rows import read_rows, splits_in
from trainables.data.sheets.columns import USUAL_HEADERS
from trainables.data.sheets.reader import Header, Sheet, Wanted, is_sheet, stem_of
from trainables.data.sheets.words import is_clutter
from trainables.errors import InputError
from trainables.settings.sources import Columns


@dataclass(frozen=True)
class Release:
    """A public data set: its findings, and how to recognise the header of its sheet of labels."""

    name: str
    findings: tuple[str, ...]
    default_classes: tuple[str, ...]
    is_header: Callable[[Header], bool]

    def header_of(self, sheet: Sheet) -> Header | None:
        return next(filter(self.is_header, sheet.possible_headers()), None)

    def fits(self, request: Request) -> bool:
        """Naming its columns makes it a sheet of one's own."""
        named = request.source.columns
        if not request.sheets or (request.labelled and (named.image or named.label or named.patient)):
            return False
        is_own = named != Columns() and label_sheet.find_header(request.sheets[0], request)
        return not is_own and self.header_of(request.sheets[0]) is not None

    def rows(self, sheet: Sheet, wanted: Wanted, request: Request) -> pd.DataFrame:
        """The wanted columns, and the split if the user has added a column for it."""
        header, named_split = self.header_of(sheet), request.source.columns.split
        if not header:
            raise InputError(f"{sheet.path} does not have {self.name}'s header, as the first sheet does.")
        if not request.labelled:
            return read_rows(sheet, header, wanted, request)
        rows = read_rows(
            sheet, header, {**wanted, "split": [named_split] if named_split else request.split_headers}, request
        )
        if named_split and "split" not in rows:
            raise InputError(f"{sheet.path} has no column {named_split!r}, which `columns.split` names.")
        return rows.assign(split=splits_in(rows["split"])) if "split" in rows else rows

    def findings_for(self, request: Request) -> list[str]:
        """Those that the labels are made of."""
        if request.labelling is Labelling.ONE_CLASS:
            return [name for name in self._classes(request) if name != NONE]
        return list(self.findings) if request.labelled else []

    def labelled(self, catalog: Catalog, marks: pd.DataFrame, request: Request) -> Catalog:
        """The catalog with one label for each image, or with a mark for each finding."""
        if request.labelling is not Labelling.ONE_CLASS:
            return with_marks(catalog, marks)
        check_uncertain(request.source, self.findings)
        classes = self._classes(request)
        return narrowed(*resolved(replace(catalog, classes=classes), marks, request.source), keeps_none=NONE in classes)

    def _classes(self, request: Request) -> tuple[str, ...]:
        names = (*(request.source.classes or self.default_classes), *request.held_out)
        classes = tuple(spelt_as_in((*self.findings, NONE), names, f"{self.name} has no finding {{}}"))
        if classes == (NONE,):
            raise InputError(f"The class {NONE!r} means none of the other classes: name a finding beside it.")
        return classes


def _is_chexperts(header: Header) -> bool:
    """Its test sheet has no column of views, but only the paths and the findings."""
    if header.has({"image": ["Path"], "side": ["Frontal/Lateral"]}):
        return True
    has_its_paths = any(re.search(r"patient\d+.study\d+", path) for path in header.sample("Path"))
    return (
        has_its_paths and header.place(CHEXPERT.findings) is not None and header.place(USUAL_HEADERS["label"]) is None
    )


CHEXPERT = Release(
    "CheXpert",
    (
        *("No Finding", "Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema"),
        *("Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion", "Pleural Other"),
        *("Fracture", "Support Devices"),
    ),
    ("Cardiomegaly", "Pleural Effusion", "Fracture", "Lung Lesion"),
    _is_chexperts,
)


def sheets_in(folder: Path) -> list[Path]:
    """The sheets of a release in this folder, or in a CheXpert folder just below it."""
    places = (folder, *sorted(path for path in folder.glob("[Cc]he[Xx]pert*") if path.is_dir()))
    for chexpert_stems in (("train", "valid"), ("val_labels", "test_labels")):
        for sheets in map(sheets_by_stem, places):
            if nih := [path for stem, path in sheets.items() if stem.startswith("data_entry_2017")]:
                return nih[:1]
            chexpert = [path for stem, path in sheets.items() if stem in chexpert_stems and ".csv" in path.name.lower()]
            if chexpert and CHEXPERT.header_of(Sheet(chexpert[0])):
                return chexpert
    return mimic_sheets_in(folder)


def mimic_sheets_in(folder: Path) -> list[Path]:
    """Such as `mimic-cxr-2.0.0-split.csv.gz`."""
    sheets = sheets_by_stem(folder)
    return [path for stem, path in sheets.items() if re.fullmatch("mimic.*(chexpert|split|metadata)", stem)]


def sheets_by_stem(folder: Path) -> dict[str, Path]:
    """The sheets in a folder. Of `train.csv` and `train.csv.gz`, the first is kept."""
    sheets: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if is_sheet(path) and not is_clutter(path.name):
            sheets.setdefault(stem_of(path), path)
    return sheets
