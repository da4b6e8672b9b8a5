"""A sheet of one's own in which an image may have several findings.

It has a column for each finding, or one column that lists their names.
"""

from collections.abc import Sequence

import pandas as pd

from trainables.data.importers import columns, exclusion, finding_cells, label_sheet
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.finding_cells import BLANK
from trainables.data.importers.multilabel import means_no_finding, with_marks
from trainables.data.importers.request import Request
from trainables.data.labels import ABSENT, PRESENT, UNCERTAIN
from trainables.data.sheets.reader import Header, Sheet, refuse
from trainables.data.sheets.words import folded, one_spelling
from trainables.errors import InputError, some
from trainables.settings.sources import Source
from trainables.tasks import UNKNOWN

LIST_HEADERS = ("labels", "findings", "finding labels", "diagnoses", "classes", "tags")
CANDIDATE = "finding "  # before a header in the rows, so that a finding called `view` is not taken for that column


def read(sheets: Sequence[Sheet], request: Request) -> Catalog | None:
    """None if the sheets are for `label_sheet`: they have no header, or one label for each image will do."""
    required = {name: headers for name, headers in label_sheet.required_headers(request).items() if name != "label"}
    read = []
    for sheet in sheets:
        header = sheet.find_header(required)
        if not header:
            return None
        read.append(_read(sheet, header, request))
    if len({"label" in rows for rows, _ in read}) > 1:
        raise InputError(f"Only some of {some(request.source.paths)} have a label column. Give them all one layout.")
    catalog, rows = label_sheet.pooled(sheets, read, request)
    if rows.empty:
        return catalog

    if "label" in rows:
        if request.multilabel is None and not finding_cells.look_joined(rows["label"]):
            return None
        catalog, marks = _from_lists(catalog, rows["label"], request)
    else:
        marks = _marks_in_columns(rows, request)
        is_one_hot = ((marks == PRESENT).sum(axis=1) == 1).all() and not (marks == UNCERTAIN).any(axis=None)
        if request.multilabel is None and (marks.empty or is_one_hot):
            return None
        catalog, marks = _from_columns(catalog, marks, request.source)
    if marks.empty:
        raise InputError(
            f"{sheets[0].path} names no finding. It needs a column of 1 and 0 for each, or a column that lists them, "
            f"as in `columns: {{label: Findings}}`. Its columns are: {some(sheets[0].headers, 20)}."
        )
    return columns.once_each(exclusion.apply(with_marks(catalog, marks), request.source), request)


def _read(sheet: Sheet, header: Header, request: Request) -> label_sheet.Rows:
    """The rows, with the label column if there is one, and else with every column that may be a finding."""
    wanted = label_sheet.wanted_headers(request)
    named, classes = request.source.columns.label, request.named_classes
    wanted["label"] = (named,) if named else (*LIST_HEADERS, *wanted["label"])
    if named and header.place([named]) is None:
        raise InputError(f"{sheet.path} has no column {named!r}, which `columns.label` names.")
    if not named and classes and all(header.place([name]) is not None for name in classes):
        del wanted["label"]
    if header.place(wanted.get("label", ())) is None:
        taken = {header.place(names) for names in wanted.values()}
        others = [cell.strip() for place, cell in enumerate(header.cells) if cell.strip() and place not in taken]
        wanted |= {CANDIDATE + name: (name,) for name in others}
    rows = sheet.read(header, wanted)
    return rows, [] if "split" in rows else list(columns.unused_splits(sheet, header, wanted.get("label", ())))


def _from_lists(catalog: Catalog, cells: pd.Series, request: Request) -> tuple[Catalog, pd.DataFrame]:
    marks = finding_cells.marks_of_lists(cells)
    asked = {folded(name) for name in request.named_classes}
    if request.source.classes and (others := [name for name in marks if folded(name) not in asked]):
        catalog = catalog.warn(f"The sheet also names findings that `classes` leaves out: {some(others, 10)}.")
    says_absent = any(map(means_no_finding, cells.unique()))
    return _without_blanks(catalog, marks, request.source, says_absent)


def _marks_in_columns(rows: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Of the columns that `classes` names, or else of those that hold marks."""
    asked = {folded(name) for name in request.named_classes}
    candidates = pd.Series([name.removeprefix(CANDIDATE) for name in rows if name.startswith(CANDIDATE)], dtype=str)
    found: dict[str, pd.Series] = {}
    for name, spelling in zip(candidates, one_spelling(candidates, folded), strict=True):
        cells = rows[CANDIDATE + name]
        marks = finding_cells.marks_in(cells)
        is_open = not request.source.classes or means_no_finding(name)
        if folded(name) in asked or (is_open and finding_cells.holds_marks(cells, marks)):
            advice = "Mend it, or choose the findings with `classes`"
            refuse(marks.isna(), cells, f"{name} is {{}}, where 1, 0, -1 or nothing is needed. {advice}")
            found[spelling] = marks.where(marks != BLANK, found.get(spelling, BLANK))  # each sheet has its spelling
    return pd.DataFrame(found, rows.index)


def _from_columns(catalog: Catalog, marks: pd.DataFrame, source: Source) -> tuple[Catalog, pd.DataFrame]:
    if not source.classes:
        findings = [name for name in marks if not means_no_finding(name)]
        catalog = catalog.warn(
            f"The sheet's columns of 1 and 0 are taken for the findings. If one is not, choose with `classes` "
            f"among {some(findings, 30)}."
        )
    uncertain = int((marks == UNCERTAIN).sum().sum())
    if uncertain and source.uncertain == Source.uncertain:
        catalog = catalog.warn(
            f"{uncertain:,} labels are uncertain (-1), and count as present. "
            "Set `uncertain` to ones to confirm that, or to zeros or ignore."
        )
    says_absent = bool((marks == ABSENT).any(axis=None))
    for name in filter(means_no_finding, marks.columns):
        marks = marks.mask((marks == BLANK).mul(marks[name] == PRESENT, axis=0), ABSENT)
        marks[name] = marks[name].replace(BLANK, ABSENT)
    return _without_blanks(catalog, marks, source, says_absent)


def _without_blanks(
    catalog: Catalog, marks: pd.DataFrame, source: Source, says_absent: bool
) -> tuple[Catalog, pd.DataFrame]:
    """An empty cell means absent, unless the sheet has another way to say that."""
    is_blank = marks == BLANK
    meaning = source.blank or ("unknown" if says_absent else "absent")
    if meaning == "unknown" and not source.blank and is_blank.any(axis=None):
        catalog = catalog.warn(
            f"{is_blank.any(axis=1).sum():,} images have an empty cell for a label, which is taken for unknown. "
            "Set `blank` to unknown to confirm that, or to absent."
        )
    return catalog, marks.mask(is_blank, UNKNOWN if meaning == "unknown" else ABSENT)
