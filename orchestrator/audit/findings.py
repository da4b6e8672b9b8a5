"""The labels of several findings as marks: from a column for each, or from one column of lists.

`trainables.data.sheets` says what the cells mean. This module adds what only the model's own findings can tell.
"""

from collections.abc import Sequence

import pandas as pd

from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import Family, LabelColumns
from orchestrator.audit.headers import LABEL, word_and_class
from orchestrator.audit.names import class_key
from orchestrator.audit.numbers import as_plain_numbers
from orchestrator.audit.options import AuditOptions, Remarks
from trainables.data.importers import mimic
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.labels import ABSENT, UNCERTAIN
from trainables.data.sheets import marks as rules
from trainables.data.sheets.reader import refuse
from trainables.data.sheets.words import means_no_finding
from trainables.errors import InputError, some
from trainables.tasks import UNKNOWN

ONLY_CHEXPERTS = ("enlargedcardiomediastinum", "lunglesion", "pleuralother", "supportdevices")
ENOUGH_OF_CHEXPERTS = 5  # findings, which is as many as its competition scored


def marks_from_columns(columns: LabelColumns, headers: Family, options: AuditOptions, remarks: Remarks) -> pd.DataFrame:
    """`headers` has each finding's column."""
    sheet, own = columns.sheet, list(headers.values())
    marks = _marks_in(sheet, own)
    for header in own:
        refuse(marks[header].isna(), sheet[header], f"{header} is {{}}, where 1, 0, -1 or nothing is needed")

    blank, uncertain = options.blank, options.uncertain
    if _is_chexperts(sheet):
        blank = blank or "absent"
        remarks.note(f"{sheet.name} has CheXpert's layout. An empty cell counts as {blank}.")
    elif own == [columns.of_names]:  # an empty cell in the label column is a missing label
        marks = marks.replace(rules.BLANK, ABSENT if blank == "absent" else UNKNOWN)
    else:  # the sheet's other findings help to tell what an empty cell means
        others = [*columns.of_marks.values(), *filter(means_no_finding, sheet.headers)]
        marks = _marks_in(sheet, [*own, *others]).dropna(axis=1)

    if not uncertain and not marks[own].isin([ABSENT, rules.BLANK]).any(axis=None):
        uncertain = "zeros"  # the labels are 1 and -1
    elif not uncertain and (count := (marks[own] == UNCERTAIN).sum().sum()):
        remarks.caution(
            f"{count:,} labels are uncertain (-1), and are left out. "
            "--uncertain ones or zeros counts them as present or as absent."
        )
    marks = rules.marks_of_columns(marks, blank, remarks.caution)[own]
    return rules.without_uncertain(marks.set_axis(list(headers), axis=1), uncertain or "ignore")


def _marks_in(sheet: Cells, headers: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({header: rules.marks_in(as_plain_numbers(sheet[header])) for header in dict.fromkeys(headers)})


def _is_chexperts(sheet: Cells) -> bool:
    """Whether CheXpert's program wrote the labels, though they may since have been copied into another sheet."""
    if CHEXPERT.is_header(sheet.header) or sheet.header.has(mimic.LABELS):
        return True
    named = {class_key(word_and_class(header, LABEL)[1]): header for header in sheet.headers}
    findings = [named[key] for key in map(class_key, CHEXPERT.findings) if key in named]
    if findings and sheet.frame.iloc[0].str.contains(r"patient\d+.study\d+").any():
        return True
    has_uncertain = (sheet.frame[findings] == "-1").any(axis=None)
    return len(findings) >= ENOUGH_OF_CHEXPERTS and (bool(has_uncertain) or any(key in named for key in ONLY_CHEXPERTS))


def marks_from_lists(
    cells: pd.Series, findings: Sequence[str], options: AuditOptions, remarks: Remarks
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The marks of those of `findings` that the cells list, and the marks of all the other names in them."""
    listed = rules.marks_of_lists(cells, options.blank, remarks.caution).astype(int)
    by_key = dict(listed.T.groupby(class_key).max().T.items())
    for name in filter(means_no_finding, findings):
        by_key[class_key(name)] = (listed == ABSENT).all(axis=1).astype(int).mask(listed.min(axis=1) < 0, UNKNOWN)

    marks = pd.DataFrame({name: by_key[class_key(name)] for name in findings if class_key(name) in by_key})
    if marks.empty:
        raise InputError(
            f"The column {cells.name} lists {some(list(listed), 20)}, but none of the findings that have a "
            f"probability: {some(findings, 20)}. Name each probability column after its finding."
        )
    scored = set(map(class_key, findings))
    return marks, listed[[name for name in listed if class_key(name) not in scored]]
