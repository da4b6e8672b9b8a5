"""CheXpert and NIH ChestX-ray14, in which an image may have several findings.

Unless all findings are asked for, the images with exactly one of the chosen findings are kept, and the class `none`
takes those with none of them.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from trainables.data.importers import columns, downloads, exclusion, finding_cells, label_sheet, multilabel
from trainables.data.importers.catalog import Catalog, table_of
from trainables.data.importers.columns import USUAL_HEADERS
from trainables.data.importers.files import Files
from trainables.data.importers.multilabel import NO_FINDING, NONE
from trainables.data.importers.pooling import pool
from trainables.data.importers.request import Request
from trainables.data.labels import ABSENT
from trainables.data.sheets.reader import Header, Sheet, refuse
from trainables.data.sheets.words import folded
from trainables.errors import InputError, some, suggestion
from trainables.settings.sources import Columns, Source
from trainables.tasks import UNKNOWN


@dataclass(frozen=True)
class Release:
    """A public data set's sheet: how to recognise it, and how to read its patients and findings."""

    name: str
    headers: dict[str, tuple[str]]  # a sheet with these columns is taken for this release
    findings: tuple[str, ...]
    default_classes: tuple[str, ...]
    patients: Callable[[pd.DataFrame, Request], pd.Series]
    marks: Callable[[pd.DataFrame, Sequence[str] | None, Source], pd.DataFrame]  # of these findings, or of all


def _chexpert_patients(sheet: pd.DataFrame, request: Request) -> pd.Series:
    patients = sheet["image"].str.extract(r"(?i)(patient\d+)", expand=False).str.lower()
    if request.labelled:
        refuse(patients.isna(), sheet["image"], "the path {} has no folder like patient00001")
    return patients.fillna("")


def _chexpert_marks(sheet: pd.DataFrame, findings: Sequence[str] | None, source: Source) -> pd.DataFrame:
    marks = {}
    for finding in findings or [name for name in CHEXPERT.findings if name in sheet]:
        if finding not in sheet:
            raise InputError(f"{sheet.index[0][0]} has no column {finding!r}.")
        cells = sheet[finding].mask(columns.missing_in(sheet[finding]), "")  # R saves an empty cell as NA
        blank = UNKNOWN if source.blank == "unknown" and finding != NO_FINDING else ABSENT
        marks[finding] = finding_cells.numeric_marks(cells).mask(cells == "", blank)
        refuse(marks[finding].isna(), sheet[finding], f"{finding} is {{}}, where 1.0, 0.0, -1.0 or nothing is needed")
    return pd.DataFrame(marks, sheet.index)


def _nih_patients(sheet: pd.DataFrame, request: Request) -> pd.Series:
    return columns.patients_in(sheet["patient"], request)


def _nih_marks(sheet: pd.DataFrame, findings: Sequence[str] | None, _: Source) -> pd.DataFrame:
    findings = findings or NIH.findings
    cells = sheet["findings"]
    named = {cell: {folded(name) for name in cell.split("|")} for cell in cells.unique()}
    known = {folded(name) for name in NIH.findings}
    refuse(
        cells.map({c: not names <= known for c, names in named.items()}), cells, "{} is not a list of known findings"
    )
    marks = {f: cells.map({cell: int(folded(f) in names) for cell, names in named.items()}) for f in findings}
    return pd.DataFrame(marks, sheet.index)


CHEXPERT = Release(
    "CheXpert",
    {"image": ("Path",), "side": ("Frontal/Lateral",)},
    (
        *("No Finding", "Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema"),
        *("Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion", "Pleural Other"),
        *("Fracture", "Support Devices"),
    ),
    ("Cardiomegaly", "Pleural Effusion", "Fracture", "Lung Lesion"),
    _chexpert_patients,
    _chexpert_marks,
)
_NIH_FINDINGS = (
    *("No Finding", "Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Effusion", "Emphysema", "Fibrosis"),
    *("Hernia", "Infiltration", "Mass", "Nodule", "Pleural_Thickening", "Pneumonia", "Pneumothorax"),
)
NIH = Release(
    "ChestX-ray14",
    {"image": ("Image Index",), "findings": ("Finding Labels",), "patient": ("Patient ID",)},
    _NIH_FINDINGS,
    _NIH_FINDINGS,
    _nih_patients,
    _nih_marks,
)


def sheets_in(folder: Path, request: Request) -> list[Path]:
    """The label sheets of a release in this folder, or in a CheXpert folder just below it."""
    places = (folder, *sorted(path for path in folder.glob("[Cc]he[Xx]pert*") if path.is_dir()))
    for chexpert_stems in (("train", "valid"), ("val_labels", "test_labels")):
        for place in places:
            sheets = downloads.sheets_by_stem(place)
            if request.first_reading:
                sheets = {stem: path for stem, path in sheets.items() if path.suffix.lower() == ".csv"}
            if nih := [path for stem, path in sheets.items() if stem.startswith("data_entry_2017")]:
                return nih[:1]
            chexpert = [path for stem, path in sheets.items() if stem in chexpert_stems and ".csv" in path.name.lower()]
            if chexpert and _find_header(CHEXPERT, Sheet(chexpert[0]), request):
                return chexpert
        if request.first_reading:
            break
    return []


def release_of(sheet: Sheet, request: Request) -> Release | None:
    """The release that a sheet belongs to, or None. Naming its columns makes it a sheet of one's own."""
    named = request.source.columns
    if request.labelled and (named.image or named.label or named.patient):
        return None
    if named != Columns() and label_sheet.find_header(sheet, request):
        return None
    return next((release for release in (CHEXPERT, NIH) if _find_header(release, sheet, request)), None)


def _find_header(release: Release, sheet: Sheet, request: Request) -> Header | None:
    header = sheet.find_header(release.headers)
    if header or release is not CHEXPERT or request.first_reading:
        return header
    # CheXpert's test sheet has only the paths and the findings.
    header = sheet.find_header({"image": ("Path",), "finding": CHEXPERT.findings})
    if not header or header.place(USUAL_HEADERS["label"]) is not None:
        return None
    paths = sheet.sample(header, header.place(("Path",)) or 0)
    return header if any(re.search(r"patient\d+.study\d+", path) for path in paths) else None


def read(release: Release, sheets: Sequence[Sheet], request: Request) -> Catalog:
    source = request.source
    findings = findings_to_read(release, request)

    def files_in(folder: Path) -> Files:
        batched = release is CHEXPERT and not request.first_reading
        return downloads.BatchedFiles(folder) if batched else request.files(folder)

    tables, warnings = zip(*(_read(release, sheet, findings, request) for sheet in sheets), strict=True)
    rows, files = pool(sheets, tables, request, files_in)
    table = table_of(rows["image"], patient=rows["patient"], split=rows["split"], **columns.traits_in(rows))
    catalog = Catalog(table, files).warn(*(text for texts in warnings for text in texts))
    if release is CHEXPERT and source.views == "frontal":
        views = rows["side"].str.lower()
        refuse(~views.isin(["frontal", "lateral"]), rows["side"], "the view {} is neither Frontal nor Lateral")
        catalog, rows = catalog.without(views == "lateral", "lateral view"), rows[views == "frontal"]
    if request.labelled and len(rows):
        catalog = labelled(catalog, release, marks_to_use(release, rows, request), request)
    return columns.once_each(exclusion.apply(catalog, source), request)


def findings_to_read(release: Release, request: Request) -> Sequence[str]:
    if not request.labelled:
        return ()
    if request.multilabel is False:
        return [name for name in _classes(release, request) if name != NONE]
    return release.findings


def marks_to_use(release: Release, rows: pd.DataFrame, request: Request) -> pd.DataFrame:
    is_narrowed = request.multilabel is False
    return release.marks(rows, findings_to_read(release, request) if is_narrowed else None, request.source)


def labelled(catalog: Catalog, release: Release, marks: pd.DataFrame, request: Request) -> Catalog:
    """The catalog with one label for each image, or with a mark for each finding."""
    if request.multilabel is not False:
        return multilabel.with_marks(catalog, marks)
    multilabel.check_uncertain(request.source, release.findings)
    classes = _classes(release, request)
    catalog, marks = multilabel.resolved(replace(catalog, classes=classes), marks, request.source)
    return multilabel.narrowed(catalog, marks, keeps_none=NONE in classes)


def _read(release: Release, sheet: Sheet, findings: Sequence[str], request: Request) -> tuple[pd.DataFrame, list[str]]:
    """The sheet's rows, each with its patient and split, and what to warn of."""
    header = _find_header(release, sheet, request)
    if not header:
        raise InputError(f"{sheet.path} does not have {release.name}'s header, as the first sheet does.")
    keeps_splits = request.labelled and not request.first_reading
    split_header = request.source.columns.split
    wanted = columns.trait_headers(request) | release.headers | {finding: (finding,) for finding in findings}
    if keeps_splits:
        wanted["split"] = (split_header,) if split_header else USUAL_HEADERS["split"]
    rows = sheet.read(header, wanted)
    rows["patient"] = release.patients(rows, request)
    if release is CHEXPERT and "side" not in rows:
        file_names = rows["image"].str.replace(r".*/", "", regex=True)
        rows["side"] = file_names.str.extract(r"(?i)(frontal|lateral)", expand=False).fillna(file_names)

    if not keeps_splits:
        return rows.assign(split=""), []
    if "split" in rows:
        return rows.assign(split=columns.splits_in(rows["split"])), []
    if split_header:
        raise InputError(f"{sheet.path} has no column {split_header!r}, which `columns.split` names.")
    rows["split"] = downloads.listed_splits(sheet.path.parent, rows["image"]) if release is NIH else ""
    warnings = list(columns.unused_splits(sheet, header, ()))
    unlisted = rows["image"][rows["split"] == ""]
    if len(unlisted) and (rows["split"] == "train").any():
        warnings.append(
            f"{len(unlisted):,} images are in none of the release's lists of splits, and join the training images: "
            f"{some(list(unlisted), 3)}."
        )
    return rows, warnings


def _classes(release: Release, request: Request) -> tuple[str, ...]:
    names = [*(request.source.classes or release.default_classes), *request.held_out]
    known = {folded(name): name for name in (*release.findings, NONE)}
    for name in names:
        if folded(name) not in known:
            raise InputError(f"{release.name} has no finding {name!r}. {suggestion(name, known.values())}")
    if {folded(name) for name in names} == {NONE}:
        raise InputError(f"The class {NONE!r} means none of the other classes: name a finding beside it.")
    return tuple(dict.fromkeys(known[folded(name)] for name in names))
