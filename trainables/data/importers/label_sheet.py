"""A sheet of one's own, with a column for the image, its label, and perhaps the patient and the split.

The label may be one column, or a column of 0 and 1 for each class. Lists with no header are read here too.
"""

import re
from collections.abc import Sequence

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.files import SUFFIXES
from trainables.data.importers.request import Request
from trainables.data.importers.sheet_rows import (
    candidates_in,
    catalog_of,
    once_each,
    patients_in,
    pooled,
    read_rows,
    splits_in,
)
from trainables.data.sheets.columns import LIST_HEADERS, USUAL_HEADERS, missing_labels
from trainables.data.sheets.marks import holds_marks, look_joined, marks_in
from trainables.data.sheets.reader import Header, Sheet, refuse, refuse_empty
from trainables.data.sheets.words import folded, one_spelling
from trainables.errors import InputError, some

IMAGE_NAME = rf"\S+(?:{'|'.join(map(re.escape, SUFFIXES))})"
# Patient, file, label and source. Some of its patients' names have a space, and early lists have no source.
COVIDX_LINE = re.compile(rf"(?i)(.+?)\s+({IMAGE_NAME})\s+(positive|negative|normal|pneumonia|covid-19)(?:\s+\S+)?")
IF_SEVERAL = "If an image may have several findings, or none, set data.multilabel=true"


def fits(request: Request) -> bool:
    return bool(request.sheets)


def read(request: Request) -> Catalog:
    catalog, rows = unlabelled([_rows(sheet, request) for sheet in request.sheets], request)
    if request.labelled:
        catalog = catalog.assign(label=_labels(rows, request))
    return once_each(catalog, request)


def unlabelled(tables: Sequence[pd.DataFrame], request: Request) -> tuple[Catalog, pd.DataFrame]:
    """A catalog that still lacks its labels, and the rows of all the sheets."""
    rows, files = pooled(tables, request)
    if "patient" in rows:
        rows["patient"] = one_spelling(patients_in(rows["patient"], request), str.casefold)
    if "split" in rows:
        rows["split"] = splits_in(rows["split"])
    for mend in request.mends.of_cells if "label" in rows else ():
        rows["label"] = mend(rows["label"], request)
    return catalog_of(rows, files), rows


def find_header(sheet: Sheet, request: Request) -> Header | None:
    """A header with the image, a label column if one is needed, and the columns that the user names."""
    if request.labelled:
        return sheet.find_header({"label": USUAL_HEADERS["label"]} | required_headers(request))
    # Without labels the image is enough. A model's `columns` may describe another sheet than this one.
    return sheet.find_header(required_headers(request)) or sheet.find_header(
        {"image": wanted_headers(request)["image"]}
    )


def image_header(sheet: Sheet, request: Request) -> Header | None:
    """A header that may lack the label column."""
    return sheet.find_header(
        {column: names for column, names in required_headers(request).items() if column != "label"}
    )


def has_labels(sheet: Sheet, request: Request) -> bool:
    """Whether it gives labels in any way, as the test sheet of a competition does not."""
    header, named = image_header(sheet, request), request.source.columns.label
    if not header:
        return bool(COVIDX_LINE.fullmatch(next(iter(sheet.lines().values()), "")))
    if any(header.sample(name) for name in ([named] if named else (*USUAL_HEADERS["label"], *LIST_HEADERS))):
        return True
    others = (pd.Series(header.sample(name), dtype=str) for name in header.others(wanted_headers(request)))
    return sum(holds_marks(cells, marks_in(cells)) for cells in others) > 1


def required_headers(request: Request) -> dict[str, tuple[str, ...]]:
    """The image's, and those that the user names."""
    named = {column: (name,) for column in USUAL_HEADERS if (name := request.source.columns.at(column))}
    return {"image": USUAL_HEADERS["image"]} | named


def wanted_headers(request: Request) -> dict[str, tuple[str, ...]]:
    required, columns = required_headers(request), USUAL_HEADERS if request.labelled else ("image", "patient")
    usual = USUAL_HEADERS | {"split": request.split_headers}
    return {column: (*required.get(column, ()), *usual[column]) for column in columns}


def _rows(sheet: Sheet, request: Request) -> pd.DataFrame:
    named = request.source.columns
    if header := find_header(sheet, request):
        rows = read_rows(sheet, header, wanted_headers(request), request)
        if named.patient and "patient" not in rows:
            request.warn(f"The sheet has no column {named.patient!r}, so it names no patients.")
        return rows

    header = image_header(sheet, request)
    if not header and (rows := _read_list(sheet, request)) is not None:
        return rows
    if header and not named.label and (rows := _read_one_hot(sheet, header, request)) is not None:
        return rows

    first_row = sheet.first_row()
    advice = "Name yours, as in `columns: {image: File, label: Diagnosis, patient: Case}`."
    if re.search(IMAGE_NAME, first_row, re.IGNORECASE):
        advice = "That is a row of data. Put a header above it, such as `image,label`, with commas between the columns."
    elif header:
        advice += f" A sheet with a column for each class needs two such columns, with only 0 and 1. {IF_SEVERAL}."
    needed = ({"image": (), "label": USUAL_HEADERS["label"]} if request.labelled else {}) | required_headers(request)
    raise InputError(
        f"{sheet.path} has no header with the columns {', '.join(names[0] for names in needed.values())}; "
        f"it begins with: {first_row}\n{advice}"
    )


def _read_list(sheet: Sheet, request: Request) -> pd.DataFrame | None:
    """A text file with no header: COVIDx's list or, where no label is needed, one image on each line."""
    lines = sheet.lines()
    if lines and COVIDX_LINE.fullmatch(next(iter(lines.values()))):
        rows = {}
        for number, line in lines.items():
            match = COVIDX_LINE.fullmatch(line)
            if not match:
                raise InputError(
                    f"{sheet.path}, row {number}: it is not a patient, file, label and source, as in COVIDx's list. "
                    "Mend it, or give the file a header and commas between its columns."
                )
            rows[number] = match.groups()
        return sheet.table(rows, ["patient", "image", "label"])
    if lines and not request.labelled and all(line.lower().endswith(SUFFIXES) for line in lines.values()):
        return sheet.table({number: [line] for number, line in lines.items()}, ["image"])
    return None


def _read_one_hot(sheet: Sheet, header: Header, request: Request) -> pd.DataFrame | None:
    """A sheet with a column of 0 and 1 for each class, as ISIC's. None if it has no two such columns."""
    rows = read_rows(sheet, header, wanted_headers(request), request, with_candidates=True)
    marks = pd.DataFrame(index=rows.index)
    for name, cells in candidates_in(rows).items():
        numbers = pd.to_numeric(cells.str.lower().replace({"true": "1", "false": "0", "": "0"}), errors="coerce")
        is_binary = numbers.isin([0, 1])
        if request.names(name):
            refuse(~is_binary, cells, f"{name} is {{}}, where 1 or 0 is needed. {IF_SEVERAL}")
        if is_binary.all() and numbers.any():
            marks[name] = numbers == 1
    if len(marks.columns) < 2:
        return None

    chosen = marks[[name for name in marks if not request.source.classes or request.names(name)]]
    count, images = chosen.sum(axis=1), rows["image"]
    several = f"{{}} has a 1 for several of {some(list(chosen))}, where one class is needed"
    refuse(count > 1, images, f"{several}. Mend it, or choose the columns with `classes`. {IF_SEVERAL}")
    none = f"{{}} has a 1 for none of {some(list(marks))}"
    refuse(~marks.any(axis=1), images, f"{none}. Mend it, or remove the row. {IF_SEVERAL}")
    if not request.source.classes:
        request.warn(
            "The sheet has no label column, so its columns of 0 and 1 are taken for the classes. "
            "Confirm them with `classes`, or name the label in `columns`."
        )
    # A row of a class that was not asked for keeps that label, and is counted when the classes are chosen.
    preferred = marks[[*chosen, *marks.columns.difference(chosen.columns)]]
    return rows.assign(label=preferred.idxmax(axis=1), one_hot="yes")


def _labels(rows: pd.DataFrame, request: Request) -> pd.Series:
    cells = rows["label"]
    refuse_empty(cells)
    asked, are_lists = cells.isin(list(filter(request.names, cells.unique()))), look_joined(cells)
    advice = "Fill it in, remove the row, or list it in `classes` if it is one"
    refuse(missing_labels(cells) & ~asked, cells, f"it has no label, since {{}} means a missing value. {advice}")
    if request.source.classes and "one_hot" not in rows:
        advice = IF_SEVERAL if are_lists else "Mend it, or add the class"
        refuse(~asked, cells, f"the label {{}} is none of the classes ({some(request.named_classes)}). {advice}")
    return one_spelling(cells, folded)
