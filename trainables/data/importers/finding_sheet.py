"""A sheet of one's own with several findings to an image: in a column for each, or in one that lists their names."""

import pandas as pd

from trainables.data.importers import label_sheet
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.multilabel import with_marks
from trainables.data.importers.request import Labelling, Request
from trainables.data.importers.sheet_rows import candidates_in, once_each, read_rows
from trainables.data.labels import PRESENT, UNCERTAIN
from trainables.data.sheets import marks as rules
from trainables.data.sheets.columns import LIST_HEADERS
from trainables.data.sheets.reader import Sheet, refuse
from trainables.data.sheets.words import folded, means_no_finding, one_spelling
from trainables.errors import InputError, some


def fits(request: Request) -> bool:
    wants_findings = request.labelling in (Labelling.FINDINGS, Labelling.AS_GIVEN)
    return (
        wants_findings
        and bool(request.sheets)
        and all(label_sheet.image_header(one, request) for one in request.sheets)
    )


def read(request: Request) -> Catalog:
    """Unless findings are asked for, a sheet with one label for each image is left to `label_sheet`."""
    source, tables = request.source, [_rows(sheet, request) for sheet in request.sheets]
    if len({"label" in rows for rows in tables}) > 1:
        raise InputError(f"Only some of {some(source.paths)} have a label column. Give them all one layout.")
    catalog, rows = label_sheet.unlabelled(tables, request)
    if rows.empty:
        return catalog

    if "label" in rows:
        if request.labelling is Labelling.AS_GIVEN and not rules.look_joined(rows["label"]):
            return label_sheet.read(request)
        marks = rules.marks_of_lists(rows["label"], source.blank, request.warn)
        if source.classes and (others := [name for name in marks if not request.names(name)]):
            request.warn(f"The sheet also names findings that `classes` leaves out: {some(others, 10)}.")
    else:
        marks = _marks_in_columns(rows, request)
        is_one_hot = ((marks == PRESENT).sum(axis=1) == 1).all() and not (marks == UNCERTAIN).any(axis=None)
        if request.labelling is Labelling.AS_GIVEN and (marks.empty or is_one_hot):
            return label_sheet.read(request)
        if not source.classes:
            request.warn(
                "The sheet's columns of 1 and 0 are taken for the findings. If one is not, choose with `classes` "
                f"among {some([name for name in marks if not means_no_finding(name)], 30)}."
            )
        if source.uncertain == "ones" and (count := (marks == UNCERTAIN).sum().sum()):
            request.warn(
                f"{count:,} labels are uncertain (-1). They are never scored, and count as present in training. "
                "`uncertain` may make them zeros, or ignore them."
            )
        marks = rules.marks_of_columns(marks, source.blank, request.warn)
    if marks.empty:
        raise InputError(
            f"{request.paths[0]} names no finding. It needs a column of 1 and 0 for each, or a column that lists them, "
            f"as in `columns: {{label: Findings}}`. Its columns are: {some(request.sheets[0].headers, 20)}."
        )
    return once_each(with_marks(catalog, marks), request)


def _rows(sheet: Sheet, request: Request) -> pd.DataFrame:
    """With the label column if there is one, and else with every column that may be a finding."""
    header, wanted = label_sheet.image_header(sheet, request), label_sheet.wanted_headers(request)
    assert header
    named, classes = request.source.columns.label, request.named_classes
    wanted["label"] = (named,) if named else (*LIST_HEADERS, *wanted["label"])
    if named and header.place([named]) is None:
        raise InputError(f"{sheet.path} has no column {named!r}, which `columns.label` names.")
    if not named and classes and header.has({name: [name] for name in classes}):
        del wanted["label"]
    has_label = header.place(wanted.get("label", ())) is not None
    return read_rows(sheet, header, wanted, request, with_candidates=not has_label)


def _marks_in_columns(rows: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Of the columns that `classes` names, or else of those that hold marks."""
    candidates = candidates_in(rows)
    spellings = one_spelling(pd.Series(list(candidates), dtype=str), folded)  # each sheet may have its own
    found: dict[str, pd.Series] = {}
    for (name, cells), spelling in zip(candidates.items(), spellings, strict=True):
        marks = rules.marks_in(cells)
        is_open = not request.source.classes or means_no_finding(name)
        if request.names(name) or (is_open and rules.holds_marks(cells, marks)):
            advice = "Mend it, or choose the findings with `classes`"
            refuse(marks.isna(), cells, f"{name} is {{}}, where 1, 0, -1 or nothing is needed. {advice}")
            found[spelling] = marks.where(marks != rules.BLANK, found.get(spelling, rules.BLANK))
    return pd.DataFrame(found, rows.index)
