"""From one model's sheet, and perhaps a sheet of labels, to a table of predictions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from orchestrator.audit import headers, people
from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import Family, LabelColumns, probability_columns
from orchestrator.audit.labels import LabelReader, Truth
from orchestrator.audit.matching import joined, key_of
from orchestrator.audit.numbers import Outputs
from orchestrator.audit.options import AuditOptions, Remarks, rows
from trainables.data.labels import PRESENT
from trainables.data.sheets.reader import refuse
from trainables.errors import InputError, some
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.table import GroundTruth, PredictionTable
from trainables.tasks import UNKNOWN


@dataclass(frozen=True)
class Reading:
    """One model's predictions, for the rows of every split."""

    name: str
    classes: tuple[str, ...]
    table: PredictionTable  # its patients are text, which is "" where one is not known
    splits: np.ndarray | None

    def subset(self, which: np.ndarray) -> Self:
        return replace(self, table=self.table.subset(which), splits=None if self.splits is None else self.splits[which])


def read(own: Cells, labels: Cells | None, options: AuditOptions, remarks: Remarks) -> Reading:
    key = key_of(own, options)
    own = _without_repeats(own, key, remarks)
    if labels is not None:
        own, labels = joined(own, labels, options, remarks)
    labelled, sheets = (own, [own]) if labels is None else (labels, [own, labels])

    label_columns = LabelColumns.of(labelled, options)
    own_labels = {label_columns.of_names or "", *label_columns.of_marks.values()} if labels is None else set()
    probabilities = probability_columns(own, options, label_columns.classes(labelled), own_labels)
    outputs = Outputs.read(own, list(probabilities.values()), options.scale, remarks)
    truth = LabelReader(labelled, label_columns, probabilities, outputs, options, remarks).read()
    if truth.negative:
        _refuse_a_confidence(own, probabilities, outputs)
    elif len(truth.marks.columns) < len(probabilities):
        outputs = replace(outputs, values=outputs.values[:, [name in truth.marks for name in probabilities]])
        probabilities = {name: probabilities[name] for name in truth.marks}

    is_single_label = _is_single_label(own, truth, probabilities, outputs, options)
    classes, marks, log_probabilities = (_of_classes if is_single_label else _of_findings)(truth, outputs)
    remarks.note(
        f"{own.name} has {'logits' if outputs.are_logits else 'probabilities'} in "
        f"{some(list(probabilities.values()), 3)}. The labels are in {some(truth.headers, 3)} of {labelled.name}. "
        + (f"An image has one of {len(classes)} classes." if is_single_label else "An image may have several findings.")
        + (f" The positive class is {classes[1]}." if is_single_label and len(classes) == 2 else "")
    )

    names = own[key] if key else None
    ground_truth = GroundTruth(
        labels=marks,
        patients=people.patients_of(sheets, names, options, remarks),
        groups=people.groups_of(sheets, options, remarks),
        names=None if names is None else names.to_numpy(dtype=object),
    )
    table = PredictionTable(ground_truth, Predictions(log_probabilities, {}))
    reading = Reading(own.name, classes, table, people.splits_of(sheets, options))
    return reading.subset(_usable(reading, outputs, remarks))


def _without_repeats(sheet: Cells, key: str | None, remarks: Remarks) -> Cells:
    """Without a name for the image, two equal rows may well be two images."""
    if not key:
        return sheet
    row_numbers = [headers.UNNAMED] if key != headers.UNNAMED else []
    repeated = sheet.frame.drop(columns=row_numbers, errors="ignore").duplicated() & (sheet[key] != "")
    if repeated.any():
        remarks.caution(f"{sheet.name} has {rows(repeated.sum())} twice or more. Each counts once.")
    return sheet.only(~repeated)


def _refuse_a_confidence(sheet: Cells, probabilities: Family, outputs: Outputs) -> None:
    """Many tools write the predicted class and the probability of that, whichever it is."""
    (header,) = probabilities.values()
    predicted = sheet.find(name for name in headers.PREDICTED if headers.key(name) != headers.key(header))
    if predicted and not outputs.are_logits and sheet[predicted].nunique() > 1 and np.nanmin(outputs.values) >= 0.5:
        raise InputError(
            f"In {sheet.name}, {header} is never under 0.5, so it seems to be the confidence in {predicted}, whichever "
            "class that is. An audit needs one class's probability. Add a column with that, and name it with "
            f"--probability. If {header} is one after all, remove the column {predicted}."
        )


def _is_single_label(
    sheet: Cells, truth: Truth, probabilities: Family, outputs: Outputs, options: AuditOptions
) -> bool:
    if truth.negative or options.multilabel:
        return not options.multilabel
    marks = truth.marks[(truth.marks != UNKNOWN).any(axis=1)]
    if not ((marks == PRESENT).sum(axis=1) == 1).all() or len(marks.columns) < 2:
        return False
    if outputs.are_a_softmax:
        sums = pd.Series(outputs.values.sum(axis=1), sheet.frame.index)
        problem = f"{some(list(probabilities.values()))} sum to {{}}, while those of most rows sum to 1. Mend the row"
        refuse(~outputs.sum_to_one & sums.notna(), sums.map("{:.3g}".format), problem)
    return outputs.are_a_softmax or outputs.are_logits


def _of_classes(truth: Truth, outputs: Outputs) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    marks = truth.marks.to_numpy()
    if truth.negative:
        return (truth.negative, *truth.marks), marks[:, 0], outputs.of_classes()
    labels = np.where((marks == PRESENT).any(axis=1), marks.argmax(axis=1), UNKNOWN)
    return tuple(truth.marks), labels, outputs.of_classes()


def _of_findings(truth: Truth, outputs: Outputs) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """A finding that lacks its probability is left out, as if its label were unknown."""
    marks = np.where(np.isnan(outputs.values), UNKNOWN, truth.marks.to_numpy()).astype(np.int8)
    return tuple(truth.marks), marks, outputs.of_findings()


def _usable(reading: Reading, outputs: Outputs, remarks: Remarks) -> np.ndarray:
    """Which rows have both a prediction and a label. Training rows often have no prediction, and need none."""
    empty, labels = np.isnan(outputs.values), reading.table.ground_truth.labels
    unpredicted = empty.all(axis=1) if reading.table.task.multilabel else empty.any(axis=1)
    unlabelled = (labels.reshape(len(labels), -1) == UNKNOWN).all(axis=1) & ~unpredicted
    matters = np.full(len(labels), True) if reading.splits is None else reading.splits != "train"
    for lacking, what in ((unpredicted & matters, "probability"), (unlabelled & matters, "label")):
        if lacking.any():
            remarks.caution(f"{reading.name} has no {what} in {rows(lacking.sum())}, which the figures leave out.")
    partly = empty.any(axis=1) & ~unpredicted & matters
    if partly.any():
        remarks.caution(
            f"{reading.name} lacks some probabilities in {rows(partly.sum())}. Those findings are left out."
        )
    if (unpredicted | unlabelled).all():
        raise InputError(f"No row of {reading.name} has both a label and a probability.")
    return ~unpredicted & ~unlabelled
