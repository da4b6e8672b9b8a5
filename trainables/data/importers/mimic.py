"""MIMIC-CXR, whose sheets must be joined: labels are by study, and splits and views by image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.chest_releases import CHEXPERT, mimic_sheets_in
from trainables.data.importers.chexpert import marks_of_rows
from trainables.data.importers.files import Files
from trainables.data.importers.request import Request
from trainables.data.importers.sheet_rows import catalog_of, once_each, patients_in, read_rows, splits_in
from trainables.data.sheets.columns import USUAL_HEADERS
from trainables.data.sheets.reader import Sheet, Wanted, refuse, refuse_empty
from trainables.errors import InputError

MIMIC = replace(CHEXPERT, name="MIMIC-CXR")  # labelled by the same program
FRONTAL = ("PA", "AP")

# The headers of its three sheets.
_STUDY = {"patient": ("subject_id",), "study": ("study_id",)}
LABELS = _STUDY | {"finding": MIMIC.findings}
SPLITS = _STUDY | {"file": ("dicom_id",), "split": ("split",)}
METADATA = _STUDY | {"file": ("dicom_id",), "view": ("ViewPosition",)}


class MimicFiles(Files):
    """The release's JPEG files, or the DICOM files of which they were made."""

    def _likely_paths(self, name: str) -> Iterator[Path]:
        yield from super()._likely_paths(name)
        yield from super()._likely_paths(name.removesuffix(".jpg") + ".dcm")


def fits(request: Request) -> bool:
    """A sheet that has a column of paths is one's own, though it was made of the release's."""
    if not request.sheets or request.source.columns.image:
        return False
    first = request.sheets[0]
    has_paths = first.find_header({"image": USUAL_HEADERS["image"]})
    return not has_paths and any(first.find_header(headers) for headers in (LABELS, SPLITS, METADATA))


def read(request: Request) -> Catalog:
    """The sheets that are not given are looked for beside the first."""
    folder = request.paths[0].parent
    sheets = [*request.sheets, *map(Sheet, mimic_sheets_in(folder))]
    labels, listed, metadata = (_rows(sheets, headers, request) for headers in (LABELS, SPLITS, METADATA))
    rows = metadata if listed is None else listed
    if rows is None or (labels is None and request.labelled):
        kind = "split" if rows is None else "chexpert"
        raise InputError(
            f"MIMIC-CXR also needs its sheet mimic-cxr-2.0.0-{kind}.csv.gz. Put it into {folder}, or list it in `path`."
        )
    if metadata is not None:
        rows = _joined(rows, metadata, "file")

    patients = patients_in(rows["patient"], request)
    images = "files/p" + patients.str[:2] + "/p" + patients + "/s" + rows["study"] + "/" + rows["file"] + ".jpg"
    splits = splits_in(rows["split"]) if request.labelled and "split" in rows else ""
    files = MimicFiles(Path(request.source.images or folder))
    catalog = catalog_of(rows.assign(image=images, patient=patients, split=splits), files)
    if request.source.views == "frontal" and metadata is None:
        request.warn("Without MIMIC-CXR's metadata sheet the views are not known, so lateral ones are kept.")
    elif request.source.views == "frontal":
        is_frontal = rows["view"].str.upper().isin(FRONTAL)
        catalog, rows = catalog.without(~is_frontal, "view neither PA nor AP"), rows[is_frontal]
    if labels is not None and request.labelled:
        has_labels = rows["study"].isin(labels["study"])
        by_study = marks_of_rows(labels, request).assign(study=labels["study"])
        marks = _joined(rows.loc[has_labels, ["study"]], by_study, "study").drop(columns="study")
        catalog = MIMIC.labelled(catalog.without(~has_labels, "study with no labels"), marks, request)
    return once_each(catalog, request)


def _rows(sheets: Sequence[Sheet], headers: Wanted, request: Request) -> pd.DataFrame | None:
    """Of the first sheet that has these headers."""
    findings = {finding: [finding] for finding in MIMIC.findings_for(request) if headers is LABELS}
    for sheet in sheets:
        if header := sheet.find_header(headers):
            rows = read_rows(sheet, header, {**headers, **findings}, request)
            refuse_empty(rows["study"])
            return rows
    return None


def _joined(rows: pd.DataFrame, other: pd.DataFrame, key: str) -> pd.DataFrame:
    """The rows, with the columns that only `other` has."""
    other = other[[key, *other.columns.difference(rows.columns, sort=False)]].drop_duplicates()
    refuse(other[key].duplicated(), other[key], f"the {key} {{}} is listed before with other values. Keep one")
    return rows.join(other.set_index(key), on=key).fillna("")
