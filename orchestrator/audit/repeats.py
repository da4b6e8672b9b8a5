"""Sheets with several rows for an image, such as one for each box that is drawn on it."""

import re
from collections.abc import Collection

import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import LabelColumns
from orchestrator.audit.options import AuditOptions, Remarks, rows
from trainables.data.labels import PRESENT
from trainables.data.sheets.columns import USUAL_HEADERS
from trainables.data.sheets.marks import marks_in
from trainables.data.sheets.reader import refuse
from trainables.data.sheets.words import header_key, is_healthy

SIDE = "[xywh]|width|height|left|top|right|bottom|[xy](?:min|max|[012]|c|center|centre)|(?:min|max|c|center)[xy]"
COORDINATE = re.compile(rf"(?:b?box|boundingbox|roi)?[\[(]?(?:{SIDE})[\])]?")
WHOLE_BOX = re.compile(r"b?box(?:es)?|boundingbox(?:es)?|encodedpixels|rle|polygon|segmentation")


def labels_once_each(sheet: Cells, key: str, options: AuditOptions, remarks: Remarks) -> Cells:
    """An image's rows may differ only in what the audit does not read, and in the findings of their boxes."""
    boxes = _box_columns(sheet, options)
    sheet = sheet.without(boxes).only(sheet[key] != "")
    if not sheet[key].duplicated().any():
        return sheet
    labels = LabelColumns.of(sheet, options)
    if boxes:
        sheet = _with_findings_of_all_boxes(sheet, key, labels, remarks)
    facts = [header for header in sheet.headers if headers.is_among(header, (*headers.ABOUT_PEOPLE, *options.headers))]
    return sheet.only(~_repeated(sheet, [key], [*labels.headers, *facts]))


def predictions_once_each(sheet: Cells, key: str | None, options: AuditOptions, remarks: Remarks) -> Cells:
    """Without boxes, rows of one name that differ stay: they may be of several images of one study."""
    boxes = _box_columns(sheet, options)
    if boxes and not key:  # RSNA's sheet names an image by its patient
        key = sheet.named_or_usual(options.patient, "--patient", headers.PATIENT)
    if not key:  # two equal rows may well be two images
        return sheet
    sheet = sheet.without(boxes)
    if boxes and sheet[key].duplicated().any():
        sheet = _with_findings_of_all_boxes(sheet, key, LabelColumns.of(sheet, options), remarks)
        split = sheet.named_or_usual(options.split, "--split", USUAL_HEADERS["split"])
        alike = [header for header in sheet.headers if not header_key(header).endswith("id")]  # a box has its own id
        repeated = _repeated(sheet, [key, split] if split else [key], alike)
    else:
        repeated = sheet.frame.duplicated() & (sheet[key] != "")
    if repeated.any():
        remarks.caution(f"{sheet.name} has {rows(repeated.sum())} twice or more. Each counts once.")
    return sheet.only(~repeated)


def _repeated(sheet: Cells, keys: list[str], alike: list[str]) -> pd.Series:
    """Which rows are not their image's first. They must agree with it in the columns `alike`."""
    names, advice = sheet[keys[0]], "Give each image one row, or name the column that tells images apart with --on"
    for header in alike:
        differs = _differs(sheet, keys, header) & (names != "")
        refuse(differs, names, f"{keys[0]} is {{}} again, with another {header}. {advice}")
    return sheet.frame.duplicated(keys) & (names != "")


def _box_columns(sheet: Cells, options: AuditOptions) -> list[str]:
    """One coordinate alone may be something else, as the label `y` is."""
    keys = {header: header_key(header) for header in sheet.headers}
    coordinates = [header for header, key in keys.items() if COORDINATE.fullmatch(key)]
    boxes = [header for header, key in keys.items() if WHOLE_BOX.fullmatch(key)]
    boxes += coordinates if len(coordinates) >= 4 else []
    return [header for header in boxes if not headers.is_among(header, options.headers)]


def _differs(sheet: Cells, keys: Collection[str], header: str) -> pd.Series:
    """Whether each row has another value than its image's first row."""
    return sheet[header] != sheet[header].groupby([sheet[key] for key in keys]).transform("first")


def _with_findings_of_all_boxes(sheet: Cells, key: str, labels: LabelColumns, remarks: Remarks) -> Cells:
    """An image has a finding if any of its boxes has. A healthy label beside another is left to be refused."""

    def listed(cells: pd.Series) -> pd.Series | str:
        names = sorted(set(cells) - {""})
        return cells if len(names) > 1 and any(map(is_healthy, names)) else "|".join(names)

    frame, images = sheet.frame.copy(), sheet[key]
    for header in labels.headers:
        cells = sheet[header]
        differs = _differs(sheet, [key], header).groupby(images).transform("any") & (images != "")
        if header != labels.of_names:
            frame[header] = cells.mask(differs & (marks_in(cells) == PRESENT).groupby(images).transform("any"), "1")
        elif differs.any() and marks_in(cells).isna().any():
            frame.loc[differs, header] = cells[differs].groupby(images[differs]).transform(listed)
    remarks.note(f"{sheet.name} has a row for each box. An image has the findings of all its boxes.")
    return Cells(sheet.name, frame)
