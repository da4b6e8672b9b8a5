"""The truth about each class that a model gave a probability for.

The labels are a column for each class, one column of lists, or one column of names. `trainables.data.sheets` says what
their cells mean. This module matches them with the probabilities.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import Family, LabelColumns
from orchestrator.audit.headers import LABEL, class_key, is_among
from orchestrator.audit.numbers import Outputs, numbers_in
from orchestrator.audit.options import AuditOptions, Remarks
from trainables.data.importers import mimic
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.labels import ABSENT, PRESENT, UNCERTAIN
from trainables.data.sheets import marks as rules
from trainables.data.sheets.columns import missing_labels
from trainables.data.sheets.reader import refuse
from trainables.data.sheets.words import folded, is_healthy, means_no_finding, one_spelling
from trainables.errors import InputError, some, suggestion
from trainables.tasks import UNKNOWN


@dataclass(frozen=True)
class Truth:
    """A mark for each image and probability column: 1, 0, or -1 for unknown."""

    marks: pd.DataFrame  # its columns are the classes. One that the labels say nothing of is left out
    headers: list[str]  # of the columns that it was read from
    negative: str | None = None  # for a single column of probabilities, the name of the other class

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.negative, *self.marks) if self.negative else tuple(self.marks)

    @property
    def class_numbers(self) -> np.ndarray:
        """Where each image has one of the classes."""
        marks = self.marks.to_numpy()
        return marks[:, 0] if self.negative else np.where(marks.max(axis=1) == PRESENT, marks.argmax(axis=1), UNKNOWN)


@dataclass(frozen=True)
class LabelReader:
    """Matches a sheet's labels with the classes of the probability columns."""

    sheet: Cells
    columns: LabelColumns
    probabilities: Family
    outputs: Outputs
    options: AuditOptions
    remarks: Remarks

    def read(self) -> Truth:
        names = list(self.probabilities)
        if len(names) == 1:
            return self._of_one_class(self.options.positive or names[0])
        if self.options.positive:
            raise InputError(
                f"--positive is for a single column of probabilities, and there are {len(names)}: "
                f"{some(list(self.probabilities.values()))}. Remove it, or choose one of them with --probability."
            )
        if own_columns := self._column_of_each(names):
            return Truth(self._of_columns(own_columns), list(own_columns.values()))
        cells = self._labels_in(self.columns.of_names)
        marks = self._of_lists(cells, names) if self._are_lists(cells) else self._of_names(cells, names)
        return Truth(marks, [str(cells.name)])

    def _column_of_each(self, names: list[str]) -> Family:
        """The header of each class's labels. Empty where one column holds the labels of all."""
        of_marks = self.columns.of_marks
        by_name = {name: of_marks[class_key(name)] for name in names if class_key(name) in of_marks}
        if self.options.label and not by_name and len(of_marks) == len(names):
            pairs = map(" with ".join, zip(of_marks.values(), self.probabilities.values(), strict=True))
            self.remarks.caution(f"The columns are paired by their order: {some(list(pairs), 20)}.")
            return {header: header for header in of_marks.values()}
        return by_name if len(by_name) == len(names) or self.options.label or not self.columns.of_names else {}

    def _of_one_class(self, name: str) -> Truth:
        """`name` is "" where neither the header nor the user says whose probability it is."""
        cells = self._labels_in(self._header_for(name))
        header, values = str(cells.name), {class_key(value): value for value in cells.unique() if value}
        if name and rules.look_joined(cells):
            return Truth(self._of_lists(cells, [name]), [header], f"not {name}")

        positive, marks = values.get(class_key(name)), rules.marks_in(cells)
        is_its_own_column = header != self.columns.of_names or is_among(header, [name])
        if self.options.positive and not positive and not is_its_own_column:
            problem = f"--positive is {name!r}, which the column {header} of {self.sheet.name} never is."
            raise InputError(f"{problem} {suggestion(name, values.values())}")
        if marks.notna().all() and (marks[cells == positive] == PRESENT).all():  # as it is not for `p_0`
            return self._of_yes_or_no(cells, header)

        positive = positive or self._disease_among(list(values.values()), header)
        others = [value for value in values.values() if value != positive]
        if len(others) > 1:
            self.remarks.caution(f"These labels all count as not {positive}: {some(others, 10)}.")
        marks = (cells == positive).astype(int).mask(cells == "", UNKNOWN)
        return Truth(marks.to_frame(positive), [header], others[0] if len(others) == 1 else f"not {positive}")

    def _header_for(self, name: str) -> str | None:
        """The class's own column, or else the label column, or else the only column of 1 and 0."""
        header = self.columns.of_marks.get(class_key(name)) or self.columns.of_names
        if not header and len(self.columns.of_marks) == 1:
            (header,) = self.columns.of_marks.values()
            self.remarks.caution(f"The column {header} is taken for the label. --label names another.")
        return header

    def _of_yes_or_no(self, cells: pd.Series, header: str) -> Truth:
        """The classes are named after a header such as `Pneumonia`, or else as the cells spell them."""
        marks = self._of_columns({header: header})[header]
        if not is_among(header, LABEL):
            return Truth(marks.to_frame(header), [header], f"not {header}")
        yes, no = (cells[(marks == mark) & (cells != "")].mode().get(0, str(mark)) for mark in (PRESENT, ABSENT))
        return Truth(marks.to_frame(yes), [header], no)

    def _disease_among(self, classes: list[str], header: str) -> str:
        """Of two classes, the one that is not the healthy one."""
        diseases = [name for name in classes if not is_healthy(name, classes)]
        if len(classes) == 2 and len(diseases) == 1:
            return diseases[0]
        (column,) = self.probabilities.values()
        more = "" if len(classes) == 2 else ", or give a column of probabilities for each class"
        raise InputError(
            f"{self.sheet.name} has the labels {some(list(map(repr, classes)), 10)} in its column {header}, and "
            f"nothing says whose probability {column} is. Name that class with --positive{more}."
        )

    def _of_columns(self, headers: Family) -> pd.DataFrame:
        """Each class has a column of marks."""
        own, uncertain = list(headers.values()), self.options.uncertain
        marks = self._marks_in(own)
        for header in own:
            refuse(marks[header].isna(), self.sheet[header], f"{header} is {{}}, where 1, 0, -1 or nothing is needed")

        blank = self.options.blank
        if CHEXPERT.is_header(self.sheet.header) or self.sheet.header.has(mimic.LABELS):
            blank = blank or "absent"
        elif own == [self.columns.of_names]:  # an empty cell in the label column is a missing label
            marks = marks.replace(rules.BLANK, ABSENT if blank == "absent" else UNKNOWN)
        else:  # the sheet's other findings help to tell what an empty cell means
            others = [*self.columns.of_marks.values(), *filter(means_no_finding, self.sheet.headers)]
            marks = self._marks_in([*own, *others]).dropna(axis=1)

        if not uncertain and not marks[own].isin([ABSENT, rules.BLANK]).any(axis=None):
            uncertain = "zeros"  # the labels are 1 and -1
        elif not uncertain and (count := (marks[own] == UNCERTAIN).sum().sum()):
            self.remarks.caution(
                f"{count:,} labels are uncertain (-1), and are left out. "
                "--uncertain ones or zeros counts them as present or as absent."
            )
        marks = rules.marks_of_columns(marks, blank, self.remarks.caution)[own]
        return rules.without_uncertain(marks.set_axis(list(headers), axis=1), uncertain or "ignore")

    def _marks_in(self, headers: list[str]) -> pd.DataFrame:
        return pd.DataFrame({header: rules.marks_in(_unwrapped(self.sheet[header])) for header in headers})

    def _are_lists(self, cells: pd.Series) -> bool:
        """With --multilabel a lone name is a list too. A class may have a comma in its name."""
        known = set(map(class_key, self.probabilities))
        strange = [cell for cell in cells.unique() if class_key(cell) not in known]
        if self.options.multilabel and not self.outputs.are_a_softmax and 0 < len(strange) < cells.nunique():
            return True
        joins_known = any(known.issuperset(map(class_key, re.split("[|;,]", cell))) for cell in strange)
        return any(strange) and (joins_known or rules.look_joined(cells))

    def _of_lists(self, cells: pd.Series, names: list[str]) -> pd.DataFrame:
        """Each cell lists an image's findings."""
        listed = rules.marks_of_lists(cells, self.options.blank, self.remarks.caution).astype(int)
        by_key = {class_key(str(finding)): marks for finding, marks in listed.items()}
        for name in filter(means_no_finding, names):
            by_key[class_key(name)] = (listed == ABSENT).all(axis=1).astype(int).mask(listed.min(axis=1) < 0, UNKNOWN)

        marks = {name: by_key[class_key(name)] for name in names if class_key(name) in by_key}
        if not marks:
            raise InputError(
                f"The column {cells.name} of {self.sheet.name} lists {some(list(listed), 20)}, but none of the "
                f"findings that have a probability: {some(names, 20)}. Name each probability column after its finding."
            )
        if unscored := [finding for finding in listed if class_key(finding) not in map(class_key, names)]:
            self.remarks.note(f"These findings have labels, but no probabilities: {some(unscored, 20)}.")
        return pd.DataFrame(marks)

    def _of_names(self, cells: pd.Series, names: list[str]) -> pd.DataFrame:
        """Each image has one label, which names its class or else counts the probability columns."""
        values = {class_key(value): value for value in cells.unique() if value}
        keys = list(map(class_key, names))
        if values.keys().isdisjoint(keys):
            keys = self._numbers_of_columns(list(values.values()), str(cells.name))
        else:  # the header `class_1` is about the label `1`, and takes its spelling
            numbered = {name: class_key(name) for name in names if class_key(name).isdecimal() and not name.isdecimal()}
            names = [values.get(numbered.get(name, ""), name) for name in names]

        strange = [value for key, value in values.items() if key not in keys]
        if not self.outputs.are_a_softmax:  # the healthy class then needs no column
            strange = [value for value in strange if not is_healthy(value)]
        problem = (
            f"the label {{}} is none of the classes that have a probability: {some(names, 20)}. Mend it or remove "
            "the row. If each column is the chance of one finding, whatever the others are, add --multilabel"
        )
        refuse(cells.isin(strange), cells, problem)
        own_keys = cells.map({value: class_key(value) for value in cells.unique()})
        marks = pd.DataFrame({name: (own_keys == key).astype(int) for name, key in zip(names, keys, strict=True)})
        marks.loc[cells == ""] = UNKNOWN
        return marks

    def _numbers_of_columns(self, values: list[str], header: str) -> list[str]:
        """The label that stands for each probability column, where the labels count them from 0 or from 1."""
        columns = list(self.probabilities.values())
        for first in (0, 1):
            numbers = [str(first + place) for place in range(len(columns))]
            if set(values) <= set(numbers) and (self.outputs.are_a_softmax or self.outputs.are_logits):
                pairs = list(map(" is ".join, zip(numbers, columns, strict=True)))
                self.remarks.caution(f"The labels are taken to count the probability columns: {some(pairs, 10)}.")
                return numbers
        raise InputError(
            f"The labels in the column {header} of {self.sheet.name} ({some(values)}) match none of the probability "
            f"columns ({some(columns)}). Name each column after its class, as in p_{values[0] if values else 'CLASS'}. "
            "If the columns are several models, choose one with --probability, or give each a file of its own."
        )

    def _labels_in(self, header: str | None) -> pd.Series:
        """A column's labels in one spelling each, with "" for a missing one."""
        if not header:
            raise InputError(
                f"{self.sheet.name} has no column of labels that can be told for sure. Name it with --label, or join a "
                f"sheet that has them with --labels SHEET --on COLUMN. {self.sheet.listing}"
            )
        cells = _unwrapped(self.sheet[header])
        return one_spelling(cells.mask(missing_labels(cells), ""), folded)


def _unwrapped(cells: pd.Series) -> pd.Series:
    """With `1` for `1.000e+00` or `tensor(1)`, as programs write a label. `1,2` may be a list, and stays."""
    distinct = pd.Series(cells.unique(), cells.unique(), dtype=str)
    numbers = numbers_in(distinct[~distinct.str.contains(",") & ~distinct.str.isdecimal()])
    return cells.replace({cell: f"{number:.0f}" for cell, number in numbers.items() if number.is_integer()})
