"""The truth about each class that a model gave a probability for.

A single column of probabilities is about one class against the rest. Several columns have their labels in a column for
each, in one column of lists, or in one column of names.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import Family, LabelColumns
from orchestrator.audit.findings import marks_from_columns, marks_from_lists
from orchestrator.audit.headers import LABEL, is_among
from orchestrator.audit.names import class_key, is_known, may_mean, unquoted, with_lists_parted
from orchestrator.audit.numbers import Outputs, as_plain_numbers
from orchestrator.audit.options import AuditOptions, Remarks
from trainables.data.labels import ABSENT, PRESENT
from trainables.data.sheets.columns import missing_labels
from trainables.data.sheets.marks import look_joined, marks_in
from trainables.data.sheets.reader import refuse
from trainables.data.sheets.words import folded, is_healthy, one_spelling, positive_class
from trainables.errors import InputError, some, suggestion
from trainables.tasks import UNKNOWN

NOT_KNOWN = re.compile(
    r"un(?:known|certain|sure|clear)|(?:un|not)(?:labell?ed|read|graded)|ungradable|pending|tbd|todo"
)


@dataclass(frozen=True)
class Truth:
    """A mark for each image and probability column: 1, 0, or -1 for unknown."""

    marks: pd.DataFrame  # its columns are the classes. One that the labels say nothing of is left out
    headers: list[str]  # of the columns that it was read from
    negative: str | None = None  # for a single column of probabilities, the name of the other class
    is_of_positive: bool = False  # whether that column is the positive class's because --positive says so
    strange: Sequence[str] = ()  # the labels that have no probability, and are taken for other classes or findings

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

    columns: LabelColumns
    probabilities: Family
    outputs: Outputs
    options: AuditOptions
    remarks: Remarks

    @property
    def sheet(self) -> Cells:
        return self.columns.sheet

    def read(self) -> Truth:
        return self._of_one_class() if len(self.probabilities) == 1 else self._of_each_class()

    # One column of probabilities

    def _of_one_class(self) -> Truth:
        """Whose probability the column is, is told by its header, or else by --positive, or else by the labels."""
        (name,) = self.probabilities
        asked = self.options.positive
        if not asked or class_key(name) in self.columns.classes:
            return self._against_the_rest(name)

        header = self._header_for(asked)
        labels = [label for label in self._labels_in(header, [asked]).unique() if label]
        has_its_own_column = header != self.columns.of_names or is_among(header, [asked])
        if not has_its_own_column and class_key(asked) not in self.columns.classes:
            problem = f"--positive is {asked!r}, which the column {header} of {self.sheet.name} never is."
            raise InputError(f"{problem} {suggestion(asked, labels)}")
        return replace(self._against_the_rest(asked), is_of_positive=True)

    def _against_the_rest(self, name: str) -> Truth:
        """`name` is "" where nothing but the labels can say whose probability it is."""
        header = self._header_for(name)
        cells = self._labels_in(header, [name])
        if name and look_joined(cells):
            return replace(self._of_lists(cells, [name]), negative=f"not {name}")

        labels = {class_key(label): label for label in cells.unique() if label}
        own, marks = labels.get(class_key(name)), marks_in(cells)
        if marks.notna().all() and (marks[cells == own] == PRESENT).all():  # as it is not for `p_0`
            return self._of_yes_or_no(cells, header)

        own = own or self._meant_by(name, list(labels.values()), header)
        others = [label for label in labels.values() if label != own]
        marks = (cells == own).astype(int).mask(cells == "", UNKNOWN).to_frame(own)
        if len(others) == 1:
            return Truth(marks, [header], others[0])
        return self._without_doubts(Truth(marks, [header], f"not {own}"), others, cells.eq)

    def _header_for(self, name: str) -> str:
        """The class's own column, or else the label column, or else the only column of 1 and 0."""
        header = self.columns.of_marks.get(class_key(name)) or self.columns.of_names
        if not header and len(self.columns.of_marks) == 1:
            (header,) = self.columns.of_marks.values()
            self.remarks.caution(f"The column {header} is taken for the label. --label names another.")
        return header or self._label_column()

    def _of_yes_or_no(self, cells: pd.Series, header: str) -> Truth:
        """The classes are named after a header such as `Pneumonia`, or else as the cells spell them."""
        marks = self._marks_from_columns({header: header})[header]
        if not is_among(header, LABEL):
            return Truth(marks.to_frame(header), [header], f"not {header}")
        yes, no = (cells[(marks == mark) & (cells != "")].mode().get(0, str(mark)) for mark in (PRESENT, ABSENT))
        return Truth(marks.to_frame(yes), [header], no)

    def _meant_by(self, name: str, classes: list[str], header: str) -> str:
        """A name that is no label, such as `risk` or `densenet`, stands for the disease unless it tells otherwise."""
        disease = positive_class(classes)
        if disease and not (is_known(name) and is_known(disease)):
            return next(one for one in classes if one != disease) if is_healthy(name) else disease
        (column,) = self.probabilities.values()
        more = "" if len(classes) == 2 else ", or give a column of probabilities for each class"
        raise InputError(
            f"{self.sheet.name} has the labels {some(list(map(repr, classes)), 10)} in its column {header}, and "
            f"nothing says whose probability {column} is. Name that class with --positive{more}."
        )

    # A column of probabilities for each class

    def _of_each_class(self) -> Truth:
        names = list(self.probabilities)
        if headers := self._column_of_each(names):
            return Truth(self._marks_from_columns(headers), list(headers.values()))
        header = self._label_column()
        cells = self._labels_in(header, names)
        if self._are_lists(cells):
            return self._of_lists(cells, names)
        return Truth(self._marks_from_names(cells), [header])

    def _column_of_each(self, names: list[str]) -> Family:
        """The header of each class's labels. Empty where one column holds the labels of all."""
        of_marks, are_named = self.columns.of_marks, bool(self.options.label)
        by_name = {name: of_marks[class_key(name)] for name in names if class_key(name) in of_marks}
        if are_named and not by_name and len(of_marks) == len(names):
            pairs = map(" with ".join, zip(of_marks.values(), self.probabilities.values(), strict=True))
            self.remarks.caution(f"The columns are paired by their order: {some(list(pairs), 20)}.")
            return {header: header for header in of_marks.values()}
        prefers_label_column = self.columns.of_names and not are_named and len(by_name) < len(names)
        return {} if prefers_label_column else by_name

    def _are_lists(self, cells: pd.Series) -> bool:
        """A class may have a comma in its name, so only the labels that are no class can be lists."""
        classes, labels = set(map(class_key, self.probabilities)), cells.unique()
        strange = [label for label in labels if class_key(label) not in classes]
        if self.options.multilabel and not self.outputs.are_a_softmax and 0 < len(strange) < len(labels):
            return True  # of one name each
        joins_classes = any(classes.issuperset(map(class_key, re.split("[|;,]", label))) for label in strange)
        return any(strange) and (joins_classes or look_joined(cells))

    def _marks_from_names(self, cells: pd.Series) -> pd.DataFrame:
        """Each image has one label."""
        labels = {class_key(label): label for label in cells.unique() if label}
        classes = self._classes_by_key(labels, str(cells.name))
        strange = [label for key, label in labels.items() if key not in classes]
        if not self.outputs.are_a_softmax:  # the healthy class then needs no column
            strange = [label for label in strange if not is_healthy(label)]
        problem = (
            f"the label {{}} is none of the classes that have a probability: {some(list(classes.values()), 20)}. "
            "Mend it or remove the row. If each column is the chance of one finding, whatever the others are, "
            "add --multilabel"
        )
        refuse(cells.isin(strange), cells, problem)
        keys = cells.map({label: class_key(label) for label in cells.unique()})
        marks = pd.DataFrame({name: (keys == key).astype(int) for key, name in classes.items()})
        marks.loc[cells == ""] = UNKNOWN
        return marks

    def _classes_by_key(self, labels: dict[str, str], header: str) -> dict[str, str]:
        """Each probability column's class, by the key of the label that stands for it."""
        classes = {class_key(name): name for name in self.probabilities}
        if len(classes) < len(self.probabilities):
            raise InputError(f"Two of the columns {some(list(self.probabilities.values()), 20)} name the same class.")
        if labels.keys().isdisjoint(classes):
            return dict(zip(self._numbers_of_columns(list(labels.values()), header), classes.values(), strict=True))
        # The header `class_1` is about the label `1`, and takes its spelling.
        return {key: labels.get(key, name) if key.isdecimal() else name for key, name in classes.items()}

    def _numbers_of_columns(self, labels: list[str], header: str) -> list[str]:
        """The label that stands for each probability column, where the labels count them from 0 or from 1."""
        columns = list(self.probabilities.values())
        for first in (0, 1):
            numbers = [str(first + place) for place in range(len(columns))]
            if set(labels) <= set(numbers) and (self.outputs.are_a_softmax or self.outputs.are_logits):
                pairs = list(map(" is ".join, zip(numbers, columns, strict=True)))
                self.remarks.caution(f"The labels are taken to count the probability columns: {some(pairs, 10)}.")
                return numbers
        raise InputError(
            f"The labels in the column {header} of {self.sheet.name} ({some(labels)}) match none of the probability "
            f"columns ({some(columns)}). Name each column after its class, as in p_{labels[0] if labels else 'CLASS'}. "
            "If the columns are several models, choose one with --probability, or give each a file of its own."
        )

    # The cells

    def _marks_from_columns(self, headers: Family) -> pd.DataFrame:
        return marks_from_columns(self.columns, headers, self.options, self.remarks)

    def _of_lists(self, cells: pd.Series, findings: Sequence[str]) -> Truth:
        """An empty cell may say that an image has no finding. A word such as `NA` or `unknown` does not."""
        says_unknown = (cells == "") & ~self.sheet[str(cells.name)].isin(["", "-"]) & (not self.options.blank)
        marks, others = marks_from_lists(cells.mask(says_unknown, "NA"), findings, self.options, self.remarks)
        return self._without_doubts(Truth(marks, [str(cells.name)]), list(others), lambda name: others[name] == PRESENT)

    def _without_doubts(self, truth: Truth, others: Iterable[str], images_of: Callable[[str], pd.Series]) -> Truth:
        """`others` are the labels with no probability. One that may yet mean a scored class is not its absence."""
        marks, strange = truth.marks.copy(), []
        for label in (label for label in others if not is_healthy(label, marks.columns)):
            if meant := [name for name in marks if may_mean(label, name)]:
                marks[meant] = marks[meant].mask((marks[meant] == ABSENT).mul(images_of(label), axis=0), UNKNOWN)
                self.remarks.caution(
                    f"The label {label!r} may mean {some(meant)}, whose figures therefore leave its images out. "
                    "If it does, spell it so. If it is something else, give it another name."
                )
            else:
                strange.append(label)
        return replace(truth, marks=marks, strange=strange)

    def _label_column(self) -> str:
        if not self.columns.of_names:
            raise InputError(
                f"{self.sheet.name} has no column of labels that can be told for sure. Name it with --label, or join a "
                f"sheet that has them with --labels SHEET --on COLUMN. {self.sheet.listing}"
            )
        return self.columns.of_names

    def _labels_in(self, header: str, classes: Sequence[str]) -> pd.Series:
        """In one spelling each, with "" for a missing one. One of `classes` stays as it is, whatever it looks like."""
        written = self.sheet[header].map(unquoted)
        keys, cells = set(map(class_key, classes)), as_plain_numbers(written)
        unknown = [cell for cell in cells.unique() if NOT_KNOWN.fullmatch(folded(cell)) and class_key(cell) not in keys]
        cells = cells.mask(missing_labels(cells) | cells.isin(unknown), "").mask(written.isin(classes), written)
        if (cells == "").all():
            raise InputError(f"The column {header} of {self.sheet.name} holds no label. Name another with --label.")
        return one_spelling(with_lists_parted(cells, classes), class_key)
