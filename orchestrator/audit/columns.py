"""Which columns of a sheet hold the labels, and which the probabilities."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells, check_classes
from orchestrator.audit.names import class_key, counterparts, finding_key, with_lists_parted
from orchestrator.audit.numbers import MOSTLY, as_plain_numbers, numbers_in
from orchestrator.audit.options import AuditOptions, Remarks
from trainables.data.sheets.columns import missing_labels, unknown_in
from trainables.data.sheets.marks import marks_in
from trainables.errors import InputError

SAMPLE = 2000  # rows, evenly spread, from which a column's kind is told
SAMPLE_CELLS = 100_000  # so that a wide sheet gives fewer rows

Family = dict[str, str]  # headers, by the class that each is about. A header that names no class is under ""


@dataclass(frozen=True)
class LabelColumns:
    """The columns that may hold the labels: one of names, or one of 1 and 0 for each finding."""

    sheet: Cells
    of_names: str | None
    findings: Family

    @classmethod
    def of(cls, sheet: Cells, options: AuditOptions) -> Self:
        if options.label:
            chosen = list(sheet.chosen(options.label, "--label").values())
            marked = chosen if len(chosen) > 1 or _holds_marks(sheet[chosen[0]]) else []
            return cls(sheet, chosen[0] if len(chosen) == 1 else None, _by_class(marked, headers.LABEL, class_key))

        plain: Family = {}
        worded: Family = {}
        for header, cells in _sample(sheet, options).items():
            _, name = headers.named_by(header, headers.LABEL) or ("", "")
            is_worded = name and name.lower() not in headers.PROBABILITY  # as `label_Edema` is, and `pred_label` is not
            is_plain = not is_worded and not headers.named_by(header, headers.PROBABILITY)
            if (is_worded or is_plain) and not headers.is_among(header, headers.FACTS) and _holds_marks(cells):
                (worded if is_worded else plain)[name if is_worded else header] = header
        return cls(sheet, sheet.find(headers.LABEL_COLUMN), plain | worded)

    @cached_property
    def of_marks(self) -> Family:
        """The findings' headers, by `class_key`."""
        return {class_key(name): header for name, header in self.findings.items()}

    @property
    def headers(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.of_names, *self.findings.values()])))

    @cached_property
    def labels(self) -> pd.Series:
        """The distinct cells of the column of names."""
        cells = pd.Series(self.sheet[self.of_names].unique()[:SAMPLE] if self.of_names else [], dtype=str)
        return cells[cells != ""]

    @property
    def count(self) -> int:
        return self.labels[~missing_labels(self.labels)].map(class_key).nunique()

    @cached_property
    def classes(self) -> dict[str, str]:
        """All that these columns name, by `class_key`."""
        parted = with_lists_parted(as_plain_numbers(self.labels), ())
        listed = [name.strip(" '\"[]") for cell in parted for name in re.split("[|;,]", cell)]
        return {class_key(name): name for name in (*self.labels, *listed, *self.findings) if name}


def probability_columns(
    sheet: Cells, labels: LabelColumns, options: AuditOptions, remarks: Remarks
) -> tuple[Family, list[str]]:
    """Under the labels' names for the classes; and the other headers that may be a finding's."""
    known = set(map(finding_key, labels.classes))
    passed_over: list[str] = []
    if options.probability:
        chosen = list(sheet.chosen(options.probability, "--probability").values())
        as_they_are = all(finding_key(header) in known for header in chosen)
        family = _by_class(chosen, () if as_they_are else headers.PROBABILITY, str)
    else:
        sample = _sample(sheet, options).drop(columns=labels.headers if labels.sheet is sheet else [], errors="ignore")
        family, passed_over = _likeliest_family(sample, known)
    if not family:
        raise InputError(
            f"{sheet.name} has no column of probabilities that can be told for sure. Name it with --probability, once "
            f"for each class, or by a pattern such as 'prob_*'. {sheet.listing}"
        )
    check_classes(sheet.name, len(family))

    pairs = counterparts(family, labels.classes.values()).items()
    renamed = {ours: theirs for ours, theirs in pairs if class_key(ours) != class_key(theirs)}
    for ours, theirs in renamed.items():
        remarks.caution(f"{ours} in {sheet.name} is taken for the labels' {theirs}.")
    return {renamed.get(name, name): header for name, header in family.items()}, passed_over


def _likeliest_family(sample: pd.DataFrame, known: Collection[str]) -> tuple[Family, list[str]]:
    """`known` has the `finding_key` of each of the labels' classes."""

    def likelihood(family: Family) -> tuple[int, bool, bool]:
        is_softmax = len(family) > 1 and _is_softmax(numeric[list(family.values())])
        return sum(finding_key(name) in known for name in family), len(family) > 1, is_softmax

    numbers = {str(header): numbers_in(cells[~unknown_in(cells)]) for header, cells in sample.items()}
    numeric = pd.DataFrame({header: own for header, own in numbers.items() if own.notna().mean() >= MOSTLY})
    numeric = numeric[[header for header in numeric if not headers.RUNNER_UP.search(header)]]
    family = max(_families(numeric, known), key=likelihood, default={})
    return family, _passed_over(numeric, family, known) if family else []


def _passed_over(numeric: pd.DataFrame, family: Family, known: Collection[str]) -> list[str]:
    """The other columns that may be a finding's: they name one that the family lacks, or are as bare as its own."""
    own = numeric[list(family.values())]
    if _is_softmax(own):
        return []
    lacking = set(known) - set(map(finding_key, family))
    is_bare = all(name == header and finding_key(name) in known for name, header in family.items())

    def may_be_one(header: str) -> bool:
        is_alike = is_bare and (_are_shares(numeric[header]) or not _are_shares(own))
        is_named = finding_key(headers.word_and_class(header)[1]) in lacking
        return (is_alike or is_named) and not headers.is_among(header, (*headers.FACTS, *family.values()))

    return [header for header in numeric if may_be_one(header) and (numeric[header] % 1 > 0).any()]


def _families(numeric: pd.DataFrame, known: Collection[str]) -> Iterator[Family]:
    """Each set of columns that may hold the probabilities, the likelier first. A column of classes is a decision."""
    classes = [0, 1, *numbers_in(pd.Series(list(known), dtype=str)).dropna()]
    graded = [str(header) for header, values in numeric.items() if not values.dropna().isin(classes).all()]
    worded: dict[tuple[bool, str], Family] = {}
    for header in numeric:
        word, name = headers.named_by(header, headers.PROBABILITY) or ("", "")
        if name.lower() not in headers.NO_CLASS or finding_key(name) in known:
            worded.setdefault((bool(name), word), {})[name] = header
    families = [worded.get((has_name, word), {}) for has_name in (False, True) for word in headers.PROBABILITY]
    families.append({header: header for header in numeric if finding_key(header) in known})
    families = [family for family in families if not set(graded).isdisjoint(family.values())]
    yield from families

    shares = [header for header in graded if _are_shares(numeric[header])]
    if _is_softmax(numeric[shares]) or (len(shares) == 1 and not families):
        yield {header: header for header in shares}


def _are_shares(numbers: pd.Series | pd.DataFrame) -> bool:
    values = numbers.to_numpy()
    return not ((values < 0) | (values > 1)).any()


def _is_softmax(numbers: pd.DataFrame) -> bool:
    return bool((numbers.sum(axis=1) - 1).abs().median() < 0.01)


def _by_class(chosen: list[str], words: tuple[str, ...], key: Callable[[str], str]) -> Family:
    """Under their whole headers, unless each has a class's name of its own beside one of these words."""
    names = [headers.word_and_class(header, words)[1] for header in chosen]
    if len(chosen) > 1 and (len(set(map(key, names))) < len(names) or "" in names):
        names = chosen
    return dict(zip(names, chosen, strict=True))


def _holds_marks(cells: pd.Series) -> bool:
    return bool(marks_in(cells).notna().mean() >= MOSTLY)


def _sample(sheet: Cells, options: AuditOptions) -> pd.DataFrame:
    """Of the columns that the user has not given to another role."""
    free = [header for header in sheet.headers if not headers.is_among(header, (*options.headers, headers.UNNAMED))]
    return sheet.frame[free].iloc[:: 1 + len(sheet.frame) // min(SAMPLE, SAMPLE_CELLS // len(sheet.headers))]
