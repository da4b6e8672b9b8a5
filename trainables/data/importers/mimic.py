"""MIMIC-CXR, whose sheets must be joined: labels are by study, and splits and views by image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from trainables.data.importers import chest_releases, columns, downloads, exclusion
from trainables.data.importers.catalog import Catalog, table_of
from trainables.data.importers.files import Files
from trainables.data.importers.request import Request
from trainables.data.sheets.reader import Sheet, Wanted, refuse
from trainables.errors import InputError

MIMIC = replace(chest_releases.CHEXPERT, name="MIMIC-CXR")  # labelled by the same program
FRONTAL = ("PA", "AP")

_STUDY = {"patient": ("subject_id",), "study": ("study_id",)}
_IMAGE = _STUDY | {"file": ("dicom_id",)}
# The headers of each sheet, by the last word of its name in the release.
HEADERS: dict[str, Wanted] = {
    "chexpert": _STUDY | {"finding": MIMIC.findings},
    "split": _IMAGE | {"split": ("split",)},
    "metadata": _IMAGE | {"view": ("ViewPosition",)},
}


class MimicFiles(Files):
    """The release's JPEG files, or the DICOM files of which they were made."""

    def _likely_paths(self, name: str) -> Iterator[Path]:
        yield from super()._likely_paths(name)
        yield from super()._likely_paths(name.removesuffix(".jpg") + ".dcm")


def sheets_in(folder: Path) -> list[Path]:
    """The release's sheets in this folder, such as `mimic-cxr-2.0.0-split.csv.gz`."""
    sheets = downloads.sheets_by_stem(folder)
    return [path for stem, path in sheets.items() if stem.startswith("mimic") and stem.endswith(tuple(HEADERS))]


def is_release(sheets: Sequence[Sheet], request: Request) -> bool:
    """A sheet that has a column of paths is one's own, though it was made of the release's."""
    if request.first_reading or request.source.columns.image:
        return False
    has_paths = sheets[0].find_header({"image": columns.USUAL_HEADERS["image"]})
    return not has_paths and any(sheets[0].find_header(wanted) for wanted in HEADERS.values())


def read(sheets: Sequence[Sheet], request: Request) -> Catalog:
    """The sheets that are not given are looked for beside the first."""
    folder = sheets[0].path.parent
    sheets = [*sheets, *map(Sheet, sheets_in(folder))]
    tables = {kind: _table(sheets, kind, request) for kind in HEADERS}
    labels, listed, metadata = tables.values()
    rows = metadata if listed is None else listed
    if rows is None or (labels is None and request.labelled):
        kind = "split" if rows is None else "chexpert"
        raise InputError(
            f"MIMIC-CXR also needs its sheet mimic-cxr-2.0.0-{kind}.csv.gz. Put it into {folder}, or list it in `path`."
        )
    if metadata is not None:
        rows = _joined(rows, metadata, "file")

    catalog = _catalog(rows, folder, request)
    if request.source.views == "frontal" and metadata is None:
        catalog = catalog.warn("Without MIMIC-CXR's metadata sheet the views are not known, so lateral ones are kept.")
    elif request.source.views == "frontal":
        is_frontal = rows["view"].str.upper().isin(FRONTAL)
        catalog, rows = catalog.without(~is_frontal, "view neither PA nor AP"), rows[is_frontal]
    if labels is not None and request.labelled:
        has_labels = rows["study"].isin(labels["study"])
        marks = chest_releases.marks_to_use(MIMIC, labels, request)
        marks = _joined(rows.loc[has_labels, ["study"]], marks.assign(study=labels["study"]), "study")
        catalog = catalog.without(~has_labels, "study with no labels")
        catalog = chest_releases.labelled(catalog, MIMIC, marks.drop(columns="study"), request)
    return columns.once_each(exclusion.apply(catalog, request.source), request)


def _table(sheets: Sequence[Sheet], kind: str, request: Request) -> pd.DataFrame | None:
    """The rows of the first sheet of this kind."""
    wanted = {**columns.trait_headers(request), **HEADERS[kind]}
    if kind == "chexpert":
        wanted |= {finding: (finding,) for finding in chest_releases.findings_to_read(MIMIC, request)}
    for sheet in sheets:
        if header := sheet.find_header(HEADERS[kind]):
            rows = sheet.read(header, wanted)
            columns.refuse_empty(rows["study"])
            return rows
    return None


def _joined(rows: pd.DataFrame, other: pd.DataFrame, key: str) -> pd.DataFrame:
    """The rows, with the columns that only `other` has."""
    other = other[[key, *other.columns.difference(rows.columns, sort=False)]].drop_duplicates()
    refuse(other[key].duplicated(), other[key], f"the {key} {{}} is listed before with other values. Keep one")
    return rows.join(other.set_index(key), on=key).fillna("")


def _catalog(rows: pd.DataFrame, folder: Path, request: Request) -> Catalog:
    patients = columns.patients_in(rows["patient"], request)
    images = "files/p" + patients.str[:2] + "/p" + patients + "/s" + rows["study"] + "/" + rows["file"] + ".jpg"
    splits = columns.splits_in(rows["split"]) if request.labelled and "split" in rows else ""
    table = table_of(images, patient=patients, split=splits, **columns.traits_in(rows))
    return Catalog(table, MimicFiles(Path(request.source.images or folder)))
