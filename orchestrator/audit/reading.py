"""From one model's sheet, and perhaps a sheet of labels, to its labels and probabilities as numbers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.columns import Family, LabelColumns, probability_columns
from orchestrator.audit.labels import LabelReader, Truth
from orchestrator.audit.matching import joined, key_of
from orchestrator.audit.numbers import Outputs
from orchestrator.audit.options import AuditOptions, Remarks, rows
from orchestrator.audit.people import facts_of
from trainables.data.labels import PRESENT
from trainables.data.positive import number_of, positive_of
from trainables.data.sheets.reader import refuse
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
    if key:  # without a name for the image, two equal rows may well be two images
        repeated = own.frame.duplicated() & (own[key] != "")
        if repeated.any():
            remarks.caution(f"{own.name} has {rows(repeated.sum())} twice or more. Each counts once.")
        own = own.only(~repeated)
    own, labelled = joined(own, labels, options, remarks) if labels else (own, own)

    label_columns = LabelColumns.of(labelled, options)
    own_labels = set() if labels else {label_columns.of_names or "", *label_columns.of_marks.values()}
    class_keys = label_columns.classes(labelled)
    probabilities = probability_columns(own, options, class_keys, own_labels)
    outputs = Outputs.read(own, list(probabilities.values()), options.scale, remarks)
    # --positive also says whose probability a single column is, unless its header does.
    headers_tell = len(probabilities) > 1 or headers.class_key(next(iter(probabilities))) in class_keys
    asked = options.positive if headers_tell else None
    for_labels = replace(options, positive=None) if headers_tell else options
    truth = LabelReader(labelled, label_columns, probabilities, outputs, for_labels, remarks).read()
    if truth.negative:
        _refuse_a_confidence(own, probabilities, outputs)
    elif len(truth.marks.columns) < len(probabilities):
        unlabelled = [name for name in probabilities if name not in truth.marks]
        remarks.caution(
            f"{labelled.name} has no labels for {some(unlabelled, 20)}, which is left out. "
            "If that is a matter of spelling, rename the column."
        )
        outputs = replace(outputs, values=outputs.values[:, [name in truth.marks for name in probabilities]])
        probabilities = {name: probabilities[name] for name in truth.marks}

    remarks.note(
        f"{own.name} has {'logits' if outputs.are_logits else 'probabilities'} in "
        f"{some(list(probabilities.values()), 3)}. The labels are in {some(truth.headers, 3)} of {labelled.name}."
    )
    facts = facts_of(own.beside(labelled) if labels else own, key, options, remarks)
    if _is_single_label(own, truth, probabilities, outputs, options):
        positive = truth.classes[1] if options.positive and not asked else positive_of(truth.classes, False, asked)
        if positive is None and truth.negative:  # the one class that the model gave a probability for
            positive = truth.classes[1]
        number = number_of(positive, truth.classes)
        reading = Reading(own.name, truth.classes, truth.class_numbers, outputs.of_classes(), facts, number)
        which = "" if positive is None else f" The positive class is {positive}."
        remarks.note(f"An image has one of {len(truth.classes)} classes.{which}")
    else:  # a finding that lacks its probability is left out, as if its label were unknown
        positive_of(tuple(truth.marks), True, None if truth.negative else asked)  # which refuses any
        marks = np.where(np.isnan(outputs.values), UNKNOWN, truth.marks).astype(np.int8)
        reading = Reading(own.name, tuple(truth.marks), marks, outputs.of_findings(), facts)
        remarks.note("An image may have several findings.")
    return reading.of_rows(_usable(reading, outputs, remarks))


def _refuse_a_confidence(sheet: Cells, probabilities: Family, outputs: Outputs) -> None:
    """Many tools write the predicted class and the probability of that, whichever it is."""
    (header,) = probabilities.values()
    predicted = sheet.find(name for name in headers.PREDICTED_CLASS if not headers.is_among(header, [name]))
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
