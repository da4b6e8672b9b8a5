"""A sheet of one's own, with a column for the image, its label, and perhaps the patient and the split.

The label may be one column, or a column of 0 and 1 for each class. Lists with no header are read here too.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from trainables.data.importers import columns, exclusion, finding_cells
from trainables.data.importers.catalog import Catalog, table_of
from trainables.data.importers.columns import USUAL_HEADERS
from trainables.data.importers.files import SUFFIXES
from trainables.data.importers.pooling import pool
from trainables.data.importers.request import Request
from trainables.data.sheets.reader import Header, Sheet, Wanted, refuse, stem_of
from trainables.data.sheets.words import folded, one_spelling, split_named
from trainables.errors import InputError, some

IMAGE_NAME = rf"\S+(?:{'|'.join(map(re.escape, SUFFIXES))})"
# Patient, file, label and source. Some of its patients' names have a space, and early lists have no source.
COVIDX_LINE = re.compile(rf"(?i)(.+?)\s+({IMAGE_NAME})\s+(positive|negative|normal|pneumonia|covid-19)(?:\s+\S+)?")
IF_SEVERAL = "If an image may have several findings, or none, set data.multilabel=true"

Rows = tuple[pd.DataFrame, list[str]]  # a sheet's rows, and what to warn of


def read(sheets: Sequence[Sheet], request: Request) -> Catalog:
    catalog, rows = pooled(sheets, [_read(sheet, request) for sheet in sheets], request)
    if request.labelled:
        catalog = replace(catalog, table=catalog.table.assign(label=_labels(rows, request)))
        if request.multilabel is False and finding_cells.look_joined(rows["label"]):
            catalog = catalog.warn(
                "Some labels look like several names in one cell, and each such list is taken for a class of its own. "
                "If they are findings, set data.multilabel=true."
            )
    if "one_hot" in rows and not request.source.classes:
        catalog = catalog.warn(
            "The sheet has no label column, so its columns of 0 and 1 are taken for the classes. "
            "Confirm them with `classes`, or name the label in `columns`."
        )
    return columns.once_each(exclusion.apply(catalog, request.source), request)


def pooled(sheets: Sequence[Sheet], read: Sequence[Rows], request: Request) -> tuple[Catalog, pd.DataFrame]:
    """A catalog that still lacks its labels, and the rows of all the sheets."""
    tables, warnings = zip(*read, strict=True)
    rows, files = pool(sheets, tables, request, request.files)
    facts = columns.traits_in(rows)
    if "patient" in rows:
        facts["patient"] = one_spelling(columns.patients_in(rows["patient"], request), str.casefold)
    if request.labelled and "split" in rows:
        facts["split"] = columns.splits_in(rows["split"])
    catalog = Catalog(table_of(rows["image"], **facts), files).warn(*(text for texts in warnings for text in texts))

    named_splits = {split_named(stem_of(sheet.path)) for sheet in sheets} - {""}
    if request.labelled and len(named_splits) > 1 and "split" not in rows:
        catalog = catalog.warn(
            "The sheets are named for splits, but are pooled and split anew. To keep them apart, add a split column."
        )
    return catalog, rows


def find_header(sheet: Sheet, request: Request) -> Header | None:
    """A header with the image, a label column if one is needed, and the columns that the user names."""
    header = sheet.find_header(required_headers(request))
    if header or request.labelled:
        return header
    # Without labels the image is enough. A model's `columns` may describe another sheet than this one.
    return sheet.find_header({"image": wanted_headers(request)["image"]})


def _named(request: Request) -> dict[str, tuple[str, ...]]:
    names = {column: request.source.columns.at(column) for column in USUAL_HEADERS}
    return {column: (name,) for column, name in names.items() if name}


def required_headers(request: Request) -> dict[str, tuple[str, ...]]:
    needed = ("image", "label") if request.labelled else ("image",)
    return {column: USUAL_HEADERS[column] for column in needed} | _named(request)


def wanted_headers(request: Request) -> dict[str, tuple[str, ...]]:
    named = _named(request)
    wanted = USUAL_HEADERS if request.labelled else ("image", "patient")
    headers = {column: (*named.get(column, ()), *USUAL_HEADERS[column]) for column in wanted}
    return headers | columns.trait_headers(request)


def _read(sheet: Sheet, request: Request) -> Rows:
    wanted, required = wanted_headers(request), required_headers(request)
    header = find_header(sheet, request)
    if header:
        rows = sheet.read(header, wanted)
        if request.labelled and "split" not in rows:
            return rows, list(columns.unused_splits(sheet, header, wanted["label"]))
        if "patient" in required and "patient" not in rows:
            return rows, [f"The sheet has no column {required['patient'][0]!r}, so it names no patients."]
        return rows, []

    header = sheet.find_header({column: names for column, names in required.items() if column != "label"})
    if not header:
        rows = _read_list(sheet, request)
    elif not request.source.columns.label:
        rows = _read_one_hot(sheet, header, wanted, request)
    else:
        rows = None
    if rows is not None:
        return rows, list(columns.unused_splits(sheet, header, ())) if header and "split" not in rows else []

    first_row = sheet.first_row()
    if re.search(IMAGE_NAME, first_row, re.IGNORECASE):
        advice = "That is a row of data. Put a header above it, such as `image,label`, with commas between the columns."
    else:
        advice = "Name yours, as in `columns: {image: File, label: Diagnosis, patient: Case}`."
        if header:
            advice += " A sheet with a column for each class needs two such columns, with only 0 and 1 in them."
            advice += f" {IF_SEVERAL}."
    raise InputError(
        f"{sheet.path} has no header with the columns {', '.join(names[0] for names in required.values())}; "
        f"it begins with: {first_row}\n{advice}"
    )


def _read_list(sheet: Sheet, request: Request) -> pd.DataFrame | None:
    """A text file with no header: COVIDx's list or, where no label is needed, one image on each line."""
    lines = sheet.lines()
    if not lines:
        return None
    if COVIDX_LINE.fullmatch(next(iter(lines.values()))):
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
    if not request.labelled and all(line.lower().endswith(SUFFIXES) for line in lines.values()):
        return sheet.table({number: [line] for number, line in lines.items()}, ["image"])
    return None


def _read_one_hot(sheet: Sheet, header: Header, wanted: Wanted, request: Request) -> pd.DataFrame | None:
    """A sheet with a column of 0 and 1 for each class, as ISIC's. None if it has no two such columns."""
    taken = {header.place(names) for names in wanted.values()}
    others = [cell.strip() for place, cell in enumerate(header.cells) if cell.strip() and place not in taken]
    # The prefix keeps a class that is called `view`, say, apart from the column of that name.
    rows = sheet.read(header, {**wanted, **{f"class {name}": (name,) for name in others}})
    asked = {folded(name) for name in request.named_classes}
    marks = pd.DataFrame(index=rows.index)
    for name in others:
        cells = rows.pop(f"class {name}")
        numbers = pd.to_numeric(cells.str.lower().replace({"true": "1", "false": "0", "": "0"}), errors="coerce")
        is_binary = numbers.isin([0, 1])
        if folded(name) in asked:
            refuse(~is_binary, cells, f"{name} is {{}}, where 1 or 0 is needed. {IF_SEVERAL}")
        if is_binary.all() and numbers.any():
            marks[name] = numbers == 1
    if len(marks.columns) < 2:
        return None

    chosen = marks[[name for name in marks if not request.source.classes or folded(name) in asked]]
    count, images = chosen.sum(axis=1), rows["image"]
    several = f"{{}} has a 1 for several of {some(list(chosen))}, where one class is needed"
    refuse(count > 1, images, f"{several}. Mend it, or choose the columns with `classes`. {IF_SEVERAL}")
    none = f"{{}} has a 1 for none of {some(list(marks))}"
    refuse(~marks.any(axis=1), images, f"{none}. Mend it, or remove the row. {IF_SEVERAL}")
    # A row of a class that was not asked for keeps that label, and is counted when the classes are chosen.
    preferred = marks[[*chosen, *marks.columns.difference(chosen.columns)]]
    return rows.assign(label=preferred.idxmax(axis=1), one_hot="yes")


def _labels(rows: pd.DataFrame, request: Request) -> pd.Series:
    cells = rows["label"]
    columns.refuse_empty(cells)
    asked = cells.map(folded).isin([folded(name) for name in request.named_classes])
    if not request.first_reading:
        lone_dash = (cells == "-") & ~(cells == "+").any()  # beside a plus, it means negative
        missing = (columns.missing_in(cells) | lone_dash) & ~asked
        advice = "Fill it in, remove the row, or list it in `classes` if it is one"
        refuse(missing, cells, f"it has no label, since {{}} means a missing value. {advice}")
    if request.source.classes and "one_hot" not in rows:
        known = some(request.named_classes)
        advice = IF_SEVERAL if finding_cells.look_joined(cells) else "Mend it, or add the class"
        refuse(~asked, cells, f"the label {{}} is none of the classes ({known}). {advice}")
    return one_spelling(cells, str.casefold if request.first_reading else folded)
