"""CheXpert and NIH ChestX-ray14, in which an image may have several findings. Those with exactly one of the chosen
findings are kept, and the class `none` takes those with none of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from trainables.data.catalog import Catalog, folded, table_of
from trainables.data.files import Files, is_clutter
from trainables.data.formats.sheets import TRAIT_HEADERS, find_header, once_each, read_sheet, refuse, traits_in
from trainables.errors import InputError, suggestion
from trainables.settings.sources import Columns, Source

NONE = "none"
UNCERTAIN = -1


@dataclass(frozen=True)
class Release:
    """A public data set's sheet: how to recognise it, and how to read its patients and findings."""

    name: str
    headers: dict[str, tuple[str]]  # a sheet with these columns is taken for this release
    findings: tuple[str, ...]
    default_classes: tuple[str, ...]
    patients: Callable[[pd.DataFrame], pd.Series]
    marks: Callable[[pd.DataFrame, Sequence[str]], pd.DataFrame]  # for each of these findings 1, 0 or UNCERTAIN


def _chexpert_patients(sheet: pd.DataFrame) -> pd.Series:
    patients = sheet["image"].str.extract(r"(?i)(patient\d+)", expand=False).str.lower()
    refuse(patients.isna(), sheet["image"], "the path {} has no folder like patient00001")
    return patients


def _chexpert_marks(sheet: pd.DataFrame, findings: Sequence[str]) -> pd.DataFrame:
    marks = {}
    for finding in findings:
        if finding not in sheet:
            raise InputError(f"{sheet.index[0][0]} has no column {finding!r}.")
        marks[finding] = sheet[finding].map({"1": 1, "0": 0, "-1": UNCERTAIN, "": 0})
        refuse(marks[finding].isna(), sheet[finding], f"{finding} is {{}}, where 1.0, 0.0, -1.0 or nothing is needed")
    return pd.DataFrame(marks, sheet.index)


def _nih_patients(sheet: pd.DataFrame) -> pd.Series:
    refuse(sheet["patient"] == "", sheet["patient"], "it has no Patient ID")
    return sheet["patient"]


def _nih_marks(sheet: pd.DataFrame, findings: Sequence[str]) -> pd.DataFrame:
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


def release_sheets(folder: Path) -> list[Path]:
    """The label sheets of a release in this folder, or in a CheXpert folder just below it."""
    for place in (folder, *sorted(path for path in folder.glob("[Cc]he[Xx]pert*") if path.is_dir())):
        sheets = sorted(path for path in place.iterdir() if path.suffix.lower() == ".csv" and not is_clutter(path.name))
        if nih := [path for path in sheets if path.name.lower().startswith("data_entry_2017")]:
            return nih[:1]
        chexpert = [path for path in sheets if path.stem.lower() in ("train", "valid")]
        if chexpert and find_header(chexpert[0], CHEXPERT.headers):
            return chexpert
    return []


def kind_of(sheet: Path, source: Source) -> Release | None:
    """The release that a sheet belongs to, or None. A sheet whose columns the user names belongs to none."""
    if source.columns != Columns():
        return None
    return next((release for release in (CHEXPERT, NIH) if find_header(sheet, release.headers)), None)


def read(release: Release, paths: Sequence[Path], source: Source, labelled: bool, held_out: Sequence[str]) -> Catalog:
    classes = _classes(release, [*(source.classes or release.default_classes), *held_out]) if labelled else ()
    findings = [name for name in classes if name != NONE]
    sheet = pd.concat([_read(release, path, findings) for path in paths])
    files = Files(Path(source.images or paths[0].parent), source.pixel_range)
    catalog = Catalog(table_of(sheet["image"], patient=release.patients(sheet), **traits_in(sheet)), files, classes)
    if "side" in sheet and source.views == "frontal":
        views = sheet["side"].str.lower()
        refuse(~views.isin(["frontal", "lateral"]), sheet["side"], "the view {} is neither Frontal nor Lateral")
        catalog, sheet = catalog.without(views == "lateral", "lateral view"), sheet[views == "frontal"]
    if labelled and len(sheet):
        catalog = _single_findings(catalog, release.marks(sheet, findings), source.uncertain)
    return once_each(catalog)


def _read(release: Release, path: Path, findings: Sequence[str]) -> pd.DataFrame:
    if not (header := find_header(path, release.headers)):
        raise InputError(f"{path} does not have {release.name}'s header, as the first sheet does.")
    return read_sheet(path, header, TRAIT_HEADERS | release.headers | {finding: (finding,) for finding in findings})


def _classes(release: Release, names: Sequence[str]) -> tuple[str, ...]:
    known = {folded(name): name for name in (*release.findings, NONE)}
    for name in names:
        if folded(name) not in known:
            raise InputError(f"{release.name} has no finding {name!r}. {suggestion(name, known.values())}")
    if {folded(name) for name in names} == {NONE}:
        raise InputError(f"The class {NONE!r} means none of the other classes: name a finding beside it.")
    return tuple(dict.fromkeys(known[folded(name)] for name in names))


def _single_findings(catalog: Catalog, marks: pd.DataFrame, uncertain: str) -> Catalog:
    if uncertain == "drop":
        unsure = (marks == UNCERTAIN).any(axis=1)
        catalog, marks = catalog.without(unsure, "uncertain finding"), marks[~unsure]
    present = marks == 1 if uncertain == "negative" else marks != 0
    count = present.sum(axis=1)
    catalog = replace(catalog, table=catalog.table.assign(label=present.idxmax(axis=1).where(count > 0, NONE)))
    catalog = catalog.without(count > 1, "several of the findings")
    if NONE in catalog.classes:
        return catalog
    return catalog.without(catalog.table["label"] == NONE, "none of the findings")
