"""What the cells of a sheet of findings mean: lists of names in one column, or a column for each finding.

Both become *marks*: a table of numbers with a column for each finding, which say present, absent, uncertain or unknown.
"""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd

from trainables.data.labels import ABSENT, PRESENT, UNCERTAIN
from trainables.data.sheets.words import folded, in_order, is_missing, means_no_finding, one_spelling
from trainables.errors import InputError
from trainables.tasks import UNKNOWN

MOST_FINDINGS = 1000
BLANK = -3  # the mark of an empty cell, until it is known what that means
WORDS = {
    **dict.fromkeys(("true", "yes", "y", "x", "+", "present", "positive"), PRESENT),
    **dict.fromkeys(("false", "no", "n", "absent", "negative"), ABSENT),
    **dict.fromkeys(("u", "uncertain"), UNCERTAIN),
    "unknown": UNKNOWN,
    "": BLANK,
}
BECOMES = {"ones": PRESENT, "zeros": ABSENT, "ignore": UNKNOWN, "drop": UNCERTAIN}  # by the rule in `uncertain`
OTHERS = "others"  # in `uncertain`, the findings that it does not name

Warn = Callable[[str], None]


def marks_in(cells: pd.Series) -> pd.Series:
    """A finding's column as marks, with NaN for a cell that is none. R saves an empty cell as NA."""
    words = {cell: BLANK if is_missing(cell) else WORDS.get(cell.lower()) for cell in cells.unique()}
    return numeric_marks(cells).fillna(cells.map(words | {"?": UNKNOWN}).astype(float))


def numeric_marks(cells: pd.Series) -> pd.Series:
    """The marks that 1, 0 and -1 stand for, however the numbers are written. Any other cell is NaN."""
    distinct = pd.Series(cells.unique(), cells.unique(), dtype=str)
    numbers = pd.to_numeric(distinct.str.normalize("NFKC").str.replace(",", "."), errors="coerce")
    return cells.map(numbers.map({1: PRESENT, 0: ABSENT, -1: UNCERTAIN}).astype(float))


def holds_marks(cells: pd.Series, marks: pd.Series) -> bool:
    """Whether a column is a finding's, perhaps with slips. A count, such as of visits, has many 0 and 1 too."""
    filled = marks[marks != BLANK]
    may_be_count = cells[marks.isna()].str.isdecimal().all()
    return len(filled) > 0 and filled.notna().mean() > (0.9 if may_be_count else 0.5)


def look_joined(cells: pd.Series) -> bool:
    """Whether a label column lists several names in some cells. `Pneumonia, viral` alone is no sign of that."""
    whole = {folded(cell) for cell in cells.unique()}
    lists = (_split(cell, "[|;,]") for cell in cells.unique())
    has_known_list = any(len(names) > 1 and all(folded(name) in whole for name in names) for names in lists)
    return has_known_list or any("|" in cell or cell.startswith("['") for cell in cells.unique())


def marks_of_columns(marks: pd.DataFrame, blank: str | None, warn: Warn) -> pd.DataFrame:
    """Gives the empty cells their meaning. In a row that has a 1 for `No Finding`, they are absent."""
    says_absent = bool((marks == ABSENT).any(axis=None))
    for name in filter(means_no_finding, marks.columns):
        marks = marks.mask((marks == BLANK).mul(marks[name] == PRESENT, axis=0), ABSENT)
        marks[name] = marks[name].replace(BLANK, ABSENT)
    return _without_blanks(marks, blank, says_absent, warn)


def marks_of_lists(cells: pd.Series, blank: str | None, warn: Warn) -> pd.DataFrame:
    """A column of marks for each name that the cells list, such as `Edema|Mass` or `['Edema', 'Mass']`."""
    lists = _lists([cell for cell in cells.unique() if cell and not is_missing(cell)])
    listed = pd.Series([name for names in lists.values() for name in names], dtype=str)
    spelling = dict(zip(listed, one_spelling(listed, folded), strict=True))
    findings = in_order([name for name in spelling.values() if not means_no_finding(name)])
    if len(findings) > MOST_FINDINGS:
        raise InputError(
            f"{cells.index[0][0]} lists {len(findings):,} findings, and the limit is {MOST_FINDINGS:,}. "
            "If that column holds free text, name the right one in `columns.label`."
        )

    def marks(cell: str) -> list[int]:
        if cell not in lists:
            return [UNKNOWN if cell else BLANK] * len(findings)
        named = {spelling[name] for name in lists[cell]}
        return [PRESENT if finding in named else ABSENT for finding in findings]

    numbers, distinct = cells.factorize()
    by_cell = np.array([marks(cell) for cell in distinct], np.int8).reshape(len(distinct), len(findings))
    found = pd.DataFrame(by_cell[numbers], cells.index, list(findings))
    return _without_blanks(found, blank, any(map(means_no_finding, distinct)), warn)


def without_uncertain(marks: pd.DataFrame, uncertain: str | Mapping[str, str]) -> pd.DataFrame:
    """Applies one rule to all the findings, or its own to each. Under `drop` a mark stays uncertain."""
    rules = {OTHERS: uncertain} if isinstance(uncertain, str) else {folded(k): rule for k, rule in uncertain.items()}
    marks = marks.astype(np.int8)
    for finding in marks:
        rule = rules.get(folded(finding), rules.get(OTHERS, "ones"))
        marks[finding] = marks[finding].replace(UNCERTAIN, BECOMES[rule])
    return marks


def _without_blanks(marks: pd.DataFrame, blank: str | None, says_absent: bool, warn: Warn) -> pd.DataFrame:
    """Unless `blank` says what it means, an empty cell is absent where the sheet has no other way to say that."""
    is_blank = marks == BLANK
    is_unknown = blank == "unknown" if blank else says_absent
    if is_unknown and not blank and is_blank.any(axis=None):
        warn(
            f"{is_blank.any(axis=1).sum():,} images have an empty cell for a label, which is taken for unknown. "
            "Set `blank` to unknown to confirm that, or to absent."
        )
    return marks.mask(is_blank, UNKNOWN if is_unknown else ABSENT)


def _lists(cells: Collection[str]) -> dict[str, list[str]]:
    """Where `|` or `;` joins the names, a comma may be part of one. It then separates only names that are known."""
    if not any(re.search("[|;]", cell) for cell in cells):
        return {cell: _split(cell, ",") for cell in cells}
    lists = {cell: _split(cell, "[|;]") for cell in cells}
    known = {folded(name) for names in lists.values() for name in names}

    def parts(name: str) -> list[str]:
        pieces = _split(name, ",")
        return pieces if all(folded(piece) in known for piece in pieces) else [name]

    return {cell: [part for name in names for part in parts(name)] for cell, names in lists.items()}


def _split(cell: str, separators: str) -> list[str]:
    inner = cell[1:-1] if cell.startswith("[") and cell.endswith("]") else cell
    names = (" ".join(name.split()).strip("'\"") for name in re.split(separators, inner))
    return [name for name in names if name]
