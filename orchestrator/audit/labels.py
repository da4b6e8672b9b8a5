"""The truth about each class that a model gave a probability for, from however the sheet writes its labels."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import Family, LabelColumns
from orchestrator.audit.headers import LABEL, class_key, key
from orchestrator.audit.numbers import Outputs, numbers_in
from orchestrator.audit.options import AuditOptions, Remarks
from trainables.data.importers.columns import missing_in
from trainables.data.importers.finding_cells import BLANK, look_joined, marks_in, marks_of_lists
from trainables.data.importers.multilabel import BECOMES, means_no_finding
from trainables.data.labels import ABSENT, PRESENT, UNCERTAIN
from trainables.data.sheets.reader import refuse
from trainables.data.sheets.words import one_spelling
from trainables.errors import InputError, some, suggestion
from trainables.tasks import UNKNOWN

WELL = ("normal", "healthy", "benign", "control", "negative", "neg", "nofinding", "nofindings", "none")


@dataclass(frozen=True)
class Truth:
    """A mark for each image and probability column: 1, 0, or -1 for unknown."""

    marks: pd.DataFrame  # its columns are the classes. One that the labels say nothing of is left out
    headers: list[str]  # of the columns that it was read from
    negative: str | None = None  # for a single column of probabilities, the name of the other class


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
        names, of_names, of_marks = list(self.probabilities), self.columns.of_names, self.columns.of_marks
        if len(names) == 1:
            return self._of_one_class(self.options.positive or names[0])
        if self.options.positive:
            raise InputError(
                f"--positive is for a single column of probabilities, and there are {len(names)}: "
                f"{some(list(self.probabilities.values()))}. Remove it, or choose one of them with --probability."
            )
        matched = {name: of_marks[class_key(name)] for name in names if class_key(name) in of_marks}
        if self.options.label and not matched and len(of_marks) == len(names):
            return self._paired_by_order()
        if matched and (len(matched) == len(names) or not of_names or self.options.label):
            return self._of_columns(matched)
        if not of_names:
            raise self._no_labels()
        cells = self._filled(of_names)
        return Truth(self._of_lists(cells) if self._are_lists(cells) else self._of_names(cells), [of_names])

    def _of_one_class(self, name: str) -> Truth:
        """`name` is "" where neither the header nor the user says whose probability it is."""
        header = self.columns.of_marks.get(class_key(name)) or self.columns.of_names
        if not header and len(self.columns.of_marks) == 1:
            (header,) = self.columns.of_marks.values()
            self.remarks.caution(f"The column {header} is taken for the label. --label names another.")
        if not header:
            raise self._no_labels()
        cells = self._filled(header)
        values = {class_key(value): value for value in cells.unique() if value}
        are_marks = bool(marks_in(cells).notna().all())
        if look_joined(cells) and name:
            return Truth(self._of_lists(cells, [name]), [header], f"not {name}")
        if class_key(name) not in values and are_marks:
            if self.options.positive and header == self.columns.of_names and key(header) != key(name):
                raise self._no_such_class(name, header, values)
            return self._of_yes_or_no(cells, header)

        positive = values.get(class_key(name)) or self._positive_among(values, header)
        if are_marks and marks_in(pd.Series([positive])).item() == PRESENT:
            return self._of_yes_or_no(cells, header)
        others = [value for value in values.values() if value != positive]
        if len(others) > 1:
            self.remarks.caution(f"These labels all count as not {positive}: {some(others, 10)}.")
        marks = (cells == positive).astype(int).mask(cells == "", UNKNOWN)
        return Truth(marks.to_frame(positive), [header], others[0] if len(others) == 1 else f"not {positive}")

    def _of_yes_or_no(self, cells: pd.Series, header: str) -> Truth:
        """The classes are named after a header such as `Pneumonia`, or else as the cells spell them."""
        marks = self._resolved(marks_in(cells).to_frame(header), is_one_label=header == self.columns.of_names)[header]
        if key(header) not in map(key, LABEL):
            return Truth(marks.to_frame(header), [header], f"not {header}")
        yes, no = (cells[(marks == mark) & (cells != "")].mode().get(0, str(mark)) for mark in (PRESENT, ABSENT))
        return Truth(marks.to_frame(yes), [header], no)

    def _positive_among(self, values: dict[str, str], header: str) -> str:
        """Of two classes, the one that is not plainly the healthy one."""
        if self.options.positive:
            raise self._no_such_class(self.options.positive, header, values)
        ill = [value for own, value in values.items() if own not in WELL and not self._denies(own, values)]
        if len(values) == 2 and len(ill) == 1:
            return ill[0]
        (column,) = self.probabilities.values()
        labels = some([repr(value) for value in values.values()], 10)
        more = "" if len(values) == 2 else ", or give a column of probabilities for each class"
        raise InputError(
            f"{self.sheet.name} has the labels {labels} in its column {header}, and nothing "
            f"says whose probability {column} is. Name that class with --positive{more}."
        )

    @staticmethod
    def _denies(own: str, values: dict[str, str]) -> bool:
        """As `no tumour` does `tumour`."""
        return any(re.fullmatch(f"no[nt]?{re.escape(other)}", own) for other in values)

    def _of_columns(self, matched: Family) -> Truth:
        marks = {name: marks_in(self.sheet[header]) for name, header in matched.items()}
        for name, header in matched.items():
            refuse(marks[name].isna(), self.sheet[header], f"{header} is {{}}, where 1, 0, -1 or nothing is needed")
        self._caution_unlabelled([name for name in self.probabilities if name not in matched])
        return Truth(self._resolved(pd.DataFrame(marks)), list(matched.values()))

    def _paired_by_order(self) -> Truth:
        """The user has named as many columns of labels as of probabilities, and no two headers match."""
        pairs = list(zip(self.probabilities, self.columns.of_marks.values(), strict=True))
        said = [f"{header} with {self.probabilities[name]}" for name, header in pairs]
        self.remarks.caution(f"The columns are paired by their order: {some(said, 20)}.")
        truth = self._of_columns(dict(pairs))
        return replace(truth, marks=truth.marks.rename(columns=dict(pairs)))

    def _of_names(self, cells: pd.Series) -> pd.DataFrame:
        """Each image has one label."""
        names = list(self.probabilities)
        number_of = {class_key(name): number for number, name in enumerate(names)}
        values = [value for value in cells.unique() if value]
        if not any(class_key(value) in number_of for value in values):
            number_of = self._numbered(values, str(cells.name))
        else:  # the labels' spelling, since a header may have another
            spelt = {class_key(value): value for value in values}
            names = [name if key(name) == class_key(name) else spelt.get(class_key(name), name) for name in names]

        numbers = cells.map({value: number_of.get(class_key(value), np.nan) for value in values})
        strange = numbers.isna() & (cells != "")
        if self.outputs.are_a_softmax or not self.options.multilabel:
            is_well = cells.isin([value for value in values if key(value) in WELL])
            problem = (
                f"the label {{}} is none of the classes that have a probability: {some(names, 20)}. Mend it or remove "
                "the row. If each column is the chance of one finding, whatever the others are, add --multilabel"
            )
            refuse(strange & (~is_well | self.outputs.are_a_softmax), cells, problem)
        marks = pd.DataFrame({name: (numbers == number).astype(int) for number, name in enumerate(names)})
        marks.loc[cells == ""] = UNKNOWN
        return marks

    def _numbered(self, values: list[str], header: str) -> dict[str, int]:
        """Labels that are the places of the probability columns, counted from 0 or from 1."""
        columns = list(self.probabilities.values())
        for first in (0, 1):
            places = {str(first + place): place for place in range(len(columns))}
            if places.keys() >= set(values) and (self.outputs.are_a_softmax or self.outputs.are_logits):
                pairs = [f"{number} is {columns[place]}" for number, place in places.items()]
                self.remarks.caution(f"The labels are taken to count the probability columns: {some(pairs, 10)}.")
                return places
        raise InputError(
            f"The labels in the column {header} of {self.sheet.name} ({some(values)}) match none of the probability "
            f"columns ({some(columns)}). Name each column after its class, as in p_{values[0] if values else 'CLASS'}. "
            "If the columns are several models, choose one with --probability, or give each a file of its own."
        )

    def _are_lists(self, cells: pd.Series) -> bool:
        known = set(map(class_key, self.probabilities))
        strange = [cell for cell in cells.unique() if class_key(cell) not in known]
        pieces = [re.split("[|;,]", cell) for cell in strange]
        joins_known = any(len(names) > 1 and known.issuperset(map(class_key, names)) for names in pieces)
        return any(strange) and (joins_known or look_joined(cells))

    def _of_lists(self, cells: pd.Series, names: list[str] | None = None) -> pd.DataFrame:
        """Each cell lists an image's findings. An empty one means none, unless the sheet has a word for that."""
        names = names or list(self.probabilities)
        listed = marks_of_lists(cells).astype(int)
        says_none = any(map(means_no_finding, cells.unique()))
        meaning = self.options.blank or ("unknown" if says_none else "absent")
        listed = listed.replace(BLANK, UNKNOWN if meaning == "unknown" else ABSENT)
        by_key = {class_key(str(finding)): marks for finding, marks in listed.items()}
        for name in filter(means_no_finding, names):
            by_key[class_key(name)] = (listed == ABSENT).all(axis=1).astype(int).mask(listed.min(axis=1) < 0, UNKNOWN)

        marks = {name: by_key[class_key(name)] for name in names if class_key(name) in by_key}
        if not marks:
            raise InputError(
                f"The column {cells.name} of {self.sheet.name} lists {some(list(listed), 20)}, but none of the "
                f"findings that have a probability: {some(names, 20)}. Name each probability column after its finding."
            )
        self._caution_unlabelled([name for name in names if name not in marks])
        unscored = [finding for finding in listed if class_key(finding) not in map(class_key, names)]
        if unscored:
            self.remarks.note(f"These findings have labels, but no probabilities: {some(unscored, 20)}.")
        return pd.DataFrame(marks)

    def _resolved(self, marks: pd.DataFrame, is_one_label: bool = False) -> pd.DataFrame:
        """With the uncertain and the empty cells given their meaning."""
        uncertain, blank = marks == UNCERTAIN, marks == BLANK
        says_absent = bool((marks == ABSENT).any(axis=None))
        if not says_absent and not self.options.uncertain and (is_one_label or not blank.any(axis=None)):
            marks = marks.mask(uncertain, ABSENT)  # the labels are 1 and -1
        elif uncertain.any(axis=None):
            marks = marks.mask(uncertain, BECOMES[self.options.uncertain or "ignore"])
            if not self.options.uncertain:
                self.remarks.caution(
                    f"{uncertain.sum().sum():,} labels are uncertain (-1), and are left out. "
                    "--uncertain ones or zeros counts them as present or as absent."
                )

        is_chexpert = uncertain.any(axis=None) and any(map(means_no_finding, self.sheet.headers))
        meaning = self.options.blank or ("unknown" if is_one_label or (says_absent and not is_chexpert) else "absent")
        if blank.any(axis=None) and not self.options.blank and not is_one_label:
            other = "absent" if meaning == "unknown" else "unknown"
            self.remarks.caution(
                f"{blank.sum().sum():,} labels are empty, and are taken for {meaning}. --blank {other} changes that."
            )
        return marks.mask(blank, UNKNOWN if meaning == "unknown" else ABSENT).astype(int)

    def _filled(self, header: str) -> pd.Series:
        """A column's labels in one spelling each, with "" for a missing one."""
        cells = self.sheet[header]
        distinct = pd.Series(cells.unique(), cells.unique(), dtype=str)
        numbers = numbers_in(distinct[~distinct.str.contains(",") & ~distinct.str.isdecimal()])  # 1,2 may be a list
        whole = {cell: f"{number:.0f}" for cell, number in numbers.items() if number.is_integer()}  # such as 1.000e+00
        return one_spelling(cells.replace(whole).mask(missing_in(cells), ""), key).rename(header)

    def _caution_unlabelled(self, names: list[str]) -> None:
        if names:
            self.remarks.caution(
                f"{self.sheet.name} has no labels for {some(names, 20)}, which is left out. "
                "If that is a matter of spelling, rename the column."
            )

    def _no_labels(self) -> InputError:
        return InputError(
            f"{self.sheet.name} has no column of labels that can be told for sure. Name it with --label, or join a "
            f"sheet that has them with --labels SHEET --on COLUMN. {self.sheet.listing}"
        )

    def _no_such_class(self, name: str, header: str, values: dict[str, str]) -> InputError:
        advice = suggestion(name, values.values())
        return InputError(f"--positive is {name!r}, which the column {header} of {self.sheet.name} never is. {advice}")
