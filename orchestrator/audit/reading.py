"""From one model's sheet, and perhaps a sheet of labels, to its labels and probabilities as numbers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import Family, LabelColumns, probability_columns
from orchestrator.audit.confidence import without_confidences
from orchestrator.audit.labels import LabelReader, Truth
from orchestrator.audit.matching import joined, key_of
from orchestrator.audit.names import is_known
from orchestrator.audit.numbers import Outputs
from orchestrator.audit.options import AuditOptions, Remarks, rows
from orchestrator.audit.people import facts_of
from orchestrator.audit.repeats import predictions_once_each
from trainables.data.labels import PRESENT
from trainables.data.positive import number_of, positive_of
from trainables.data.sheets.reader import refuse
from trainables.data.sheets.words import is_healthy
from trainables.errors import InputError, some
from trainables.tasks import UNKNOWN


@dataclass(frozen=True)
class Reading:
    """One model's predictions, for the rows of every split."""

    name: str
    classes: tuple[str, ...]
    labels: np.ndarray  # (images,) class numbers, or (images, findings) marks
    log_probabilities: np.ndarray
    facts: pd.DataFrame  # as `facts_of` gives them
    positive: int | None = None  # the number of the positive class

    @property
    def multilabel(self) -> bool:
        return self.labels.ndim == 2

    def of_rows(self, which: np.ndarray) -> Self:
        facts = self.facts.iloc[which].reset_index(drop=True)
        return replace(self, labels=self.labels[which], log_probabilities=self.log_probabilities[which], facts=facts)

    def of_classes(self, order: list[int]) -> Self:
        labels = self.labels[:, order] if self.multilabel else np.argsort(order)[self.labels]
        classes = tuple(self.classes[number] for number in order)
        log_p = self.log_probabilities[:, order]
        positive = None if self.positive is None else order.index(self.positive)
        return replace(self, classes=classes, labels=labels, log_probabilities=log_p, positive=positive)


def read(own: Cells, labels: Cells | None, options: AuditOptions, remarks: Remarks) -> Reading:
    key = key_of(own, options)
    own = predictions_once_each(own, key, options, remarks)
    own, labelled = joined(own, labels, options, remarks) if labels else (own, own)

    columns = LabelColumns.of(labelled, options)
    probabilities, passed_over = probability_columns(own, columns, options, remarks)
    outputs = Outputs.read(own, list(probabilities.values()), options, remarks)
    probabilities, outputs = without_confidences(own, probabilities, outputs, columns, options, remarks)
    truth = LabelReader(columns, probabilities, outputs, options, remarks).read()

    has_all = truth.marks.shape[1] == len(probabilities)  # though perhaps under other names
    unlabelled = [] if has_all else [name for name in probabilities if name not in truth.marks]
    _check_left_out(own, [*unlabelled, *passed_over], truth, columns, options, remarks)
    outputs = replace(outputs, values=outputs.values[:, [name not in unlabelled for name in probabilities]])
    probabilities = {name: header for name, header in probabilities.items() if name not in unlabelled}
    remarks.note(
        f"{own.name} has {'logits' if outputs.are_logits else 'probabilities'} in "
        f"{some(list(probabilities.values()), 3)}. The labels are in {some(truth.headers, 3)} of {labelled.name}."
    )

    facts = facts_of(own.beside(labelled) if labels else own, key, options, remarks)
    if _is_single_label(own, truth, probabilities, outputs, options):
        positive = _positive(truth, options)
        number = number_of(positive, truth.classes)
        reading = Reading(own.name, truth.classes, truth.class_numbers, outputs.of_classes(), facts, number)
        which = "" if positive is None else f" The positive class is {positive}."
        remarks.note(f"An image has one of {len(truth.classes)} classes.{which}")
    else:  # a finding that lacks its probability is left out, as if its label were unknown
        positive_of(tuple(truth.marks), True, None if truth.negative else options.positive)  # which refuses any
        marks = np.where(np.isnan(outputs.values), UNKNOWN, truth.marks).astype(np.int8)
        reading = Reading(own.name, tuple(truth.marks), marks, outputs.of_findings(), facts)
        remarks.note("An image may have several findings.")
    return reading.of_rows(_usable(reading, outputs, remarks))


def _check_left_out(
    own: Cells, unlabelled: list[str], truth: Truth, columns: LabelColumns, options: AuditOptions, remarks: Remarks
) -> None:
    """Probabilities without labels, beside labels without probabilities, may be one finding under two names."""
    sheet, is_by_column = columns.sheet.name, columns.of_names not in truth.headers
    spare = [name for name, header in columns.findings.items() if is_by_column and header not in truth.headers]
    unscored = [name for name in truth.strange or spare if not is_healthy(name)]
    ours = [name for name in unlabelled if not is_healthy(name)]
    if ours and unscored and not all(map(is_known, (*ours, *unscored))) and not options.probability:
        raise InputError(
            f"No labels match {some(ours, 20)} of {own.name}, and no probabilities match {some(unscored, 20)} of "
            f"{sheet}. If two of these are one finding, give them one name, in a header like the other findings'. "
            "If not, name the columns to score with --probability."
        )
    if unlabelled:
        remarks.caution(f"No labels of {sheet} match {some(unlabelled, 20)}, which the figures leave out.")
    if unscored and (truth.strange or not truth.negative):
        kinds = "classes" if truth.negative else "findings"
        remarks.caution(
            f"These labels of {sheet} match no probabilities, and are taken for other {kinds}: {some(unscored, 20)}."
        )


def _positive(truth: Truth, options: AuditOptions) -> str | None:
    """Where neither the user nor the names tell, it is the class of a single column of probabilities."""
    named = None if truth.is_of_positive else positive_of(truth.classes, False, options.positive)
    return named or (truth.classes[1] if truth.negative else None)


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


def _usable(reading: Reading, outputs: Outputs, remarks: Remarks) -> np.ndarray:
    """Which rows have both a prediction and a label. Training rows often have no prediction, and need none."""
    empty = np.isnan(outputs.values)
    unpredicted = empty.all(axis=1) if reading.multilabel else empty.any(axis=1)
    unlabelled = (reading.labels.reshape(len(empty), -1) == UNKNOWN).all(axis=1) & ~unpredicted
    partly = empty.any(axis=1) & ~unpredicted
    for lacking, what in (
        (unpredicted, "probability"),
        (unlabelled, "label"),
        (partly, "probability of some findings"),
    ):
        if count := (lacking & (reading.facts.get("split") != "train")).sum():
            remarks.caution(f"{reading.name} has no {what} in {rows(count)}, which the figures leave out.")
    if (unpredicted | unlabelled).all():
        raise InputError(f"No row of {reading.name} has both a label and a probability.")
    return ~unpredicted & ~unlabelled
