"""Which columns of a sheet hold the labels, and which the probabilities."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Self

import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.numbers import MOSTLY, numbers_in
from orchestrator.audit.options import AuditOptions
from trainables.data.sheets.columns import unknown_in
from trainables.data.sheets.marks import marks_in
from trainables.errors import InputError

SAMPLE = 2000  # rows, evenly spread, from which a column's kind is told
MOST_CLASSES = 1000

Family = dict[str, str]  # headers, by the class that each is about. A header that names no class is under ""


@dataclass(frozen=True)
class LabelColumns:
    """The columns that may hold the labels: one of names, or one of 1 and 0 for each finding."""

    of_names: str | None
    of_marks: Family  # by `class_key`

    @classmethod
    def of(cls, sheet: Cells, options: AuditOptions) -> Self:
        if options.label:
            chosen = list(sheet.chosen(options.label, "--label").values())
            marked = chosen if len(chosen) > 1 or _holds_marks(sheet[chosen[0]]) else []
            return cls(chosen[0] if len(chosen) == 1 else None, _by_class(marked, headers.LABEL, headers.class_key))

        plain, worded = {}, {}
        for header, cells in _sample(sheet, options).items():
            _, name = headers.named_by(header, headers.LABEL) or ("", "")
            if headers.is_among(header, headers.FACTS) or not _holds_marks(cells):
                continue
            if name and name.lower() not in headers.PROBABILITY:  # as `label_Edema` is, and `pred_label` is not
                worded[headers.class_key(name)] = header
            elif not headers.named_by(header, headers.PROBABILITY):
                plain[headers.class_key(header)] = header
        return cls(sheet.find(headers.LABEL_COLUMN), plain | worded)

    def classes(self, sheet: Cells) -> set[str]:
        """The keys of all that these columns name."""
        cells = sheet[self.of_names].unique()[:SAMPLE] if self.of_names else []
        names = {name.strip(" '\"[]") for cell in cells for name in (cell, *re.split("[|;,]", cell))}
        return {*self.of_marks, *map(headers.class_key, names)} - {""}


def probability_columns(
    sheet: Cells, options: AuditOptions, classes: Collection[str], labels: Collection[str]
) -> Family:
    """`classes` are the keys of the labels' classes, and `labels` the headers that hold labels in this same sheet."""
    if options.probability:
        chosen = list(sheet.chosen(options.probability, "--probability").values())
        as_they_are = all(headers.class_key(header) in classes for header in chosen)
        family = _by_class(chosen, () if as_they_are else headers.PROBABILITY, str)
    else:

        def likelihood(family: Family) -> tuple[int, bool]:
            return sum(headers.class_key(name) in classes for name in family), len(family) > 1

        free = _sample(sheet, options).drop(columns=list(labels), errors="ignore")
        family = max(_families(free, classes), key=likelihood, default={})
    if not family:
        raise InputError(
            f"{sheet.name} has no column of probabilities that can be told for sure. Name it with --probability, once "
            f"for each class, or by a pattern such as 'prob_*'. {sheet.listing}"
        )
    if len(family) > MOST_CLASSES:
        raise InputError(f"{sheet.name} has probabilities of {len(family):,} classes. The limit is {MOST_CLASSES:,}.")
    return family


def _families(sample: pd.DataFrame, classes: Collection[str]) -> Iterator[Family]:
    """Each set of columns that may hold the probabilities, the likelier first. A column of 0 and 1 is a decision."""
    numbers = {header: numbers_in(cells[~unknown_in(cells)]) for header, cells in sample.items()}
    numeric = {str(header): values.dropna() for header, values in numbers.items() if values.notna().mean() >= MOSTLY}
    graded = {header for header, values in numeric.items() if not values.isin([0, 1]).all()}

    worded: dict[tuple[bool, str], Family] = {}
    for header in numeric:
        word, name = headers.named_by(header, headers.PROBABILITY) or ("", "")
        if name.lower() not in headers.NO_CLASS or headers.class_key(name) in classes:
            worded.setdefault((bool(name), word), {})[name] = header
    families = [worded.get((has_name, word), {}) for has_name in (False, True) for word in headers.PROBABILITY]
    families.append({header: header for header in numeric if headers.class_key(header) in classes})
    families = [family for family in families if graded.intersection(family.values())]
    yield from families

    shares = [header for header in numeric if header in graded and numeric[header].between(0, 1).all()]
    is_softmax = bool(shares) and (pd.DataFrame(numeric)[shares].sum(axis=1) - 1).abs().median() < 0.01
    if is_softmax or (len(shares) == 1 and not families):
        yield {header: header for header in shares}


def _by_class(chosen: list[str], words: tuple[str, ...], spelt: Callable[[str], str]) -> Family:
    names = [spelt((headers.named_by(header, words) or ("", header))[1]) for header in chosen]
    if len(chosen) > 1 and (len(set(names)) < len(names) or "" in names):
        names = list(map(spelt, chosen))
    return dict(zip(names, chosen, strict=True))


def _holds_marks(cells: pd.Series) -> bool:
    return bool(marks_in(cells).notna().mean() >= MOSTLY)


def _sample(sheet: Cells, options: AuditOptions) -> pd.DataFrame:
    """Of the columns that the user has not given to another role."""
    free = [header for header in sheet.headers if not headers.is_among(header, (*options.headers, headers.UNNAMED))]
    return sheet.frame[free].iloc[:: 1 + len(sheet.frame) // SAMPLE]
