"""Another tool's predictions for a sweep's test images, so that `compare` can set them against its winners."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from orchestrator.audit.cells import Cells, read_cells
from orchestrator.audit.columns import LabelColumns
from orchestrator.audit.matching import key_of, places_in
from orchestrator.audit.names import counterparts
from orchestrator.audit.options import AuditOptions, Remarks, rows
from orchestrator.audit.pairing import distinct_names
from orchestrator.audit.reading import Reading, read
from orchestrator.records.predictions import StoredPredictions
from orchestrator.report.comparison import ModelComparison
from trainables.data.sheets.words import positive_class
from trainables.errors import InputError, some
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth
from trainables.tasks import UNKNOWN


def on_test_images(
    sheet: Cells, sweep: str, tested: ModelComparison, options: AuditOptions, remarks: Remarks
) -> ModelComparison:
    """The sheet as a model, on those of the sweep's test images and findings that it has, with the sweep's labels."""
    truth, key = tested.models[0].first.ground_truth, key_of(sheet, options)
    if truth.names is None:
        raise InputError(f"{sweep} has not stored its test images' names, so {sheet.name} cannot be paired with it.")
    if not key:
        raise InputError(f"Name the column of {sheet.name} that holds the images' names, with --on. {sheet.listing}")

    reading = _read(sheet, key, sweep, tested, options, remarks)
    if reading.multilabel and not tested.multilabel:
        reading = _as_two_classes(reading, tested.classes)
    places = places_in(distinct_names(reading), pd.Series(truth.names, dtype=str), remarks)
    if (places < 0).all():
        raise InputError(
            f"{sheet.name} has none of the test images of {sweep}, such as {str(truth.names[0])!r}. It begins with "
            f"{sheet[key].iloc[0]!r}. Name the right column with --on."
        )
    if (places < 0).any():
        remarks.caution(f"{sheet.name} has only {(places >= 0).sum():,} of the {len(places):,} test images of {sweep}.")
    reading, truth = reading.of_rows(places[places >= 0]), truth.subset(places >= 0)

    classes, labels = list(tested.classes), truth.labels
    if tested.multilabel:
        shared = counterparts(classes, reading.classes)
        labels = labels[:, [name in shared for name in classes]]
        classes = [name for name in classes if name in shared]
        order = [reading.classes.index(shared[name]) for name in classes]
    else:
        order = _order_of(reading, classes, labels)
    if not order:
        raise InputError(
            f"{sheet.name} has probabilities of {some(reading.classes, 20)}, which do not fit the classes of {sweep}: "
            f"{some(tested.classes, 20)}. Give it a column for each, such as p_{tested.classes[-1]}."
        )
    reading = reading.of_classes(order)
    truth = replace(truth, labels=_agreed(labels, reading, sweep))
    predictions = Predictions(reading.log_probabilities, {})
    results = ModelResults(None, truth.labels, predictions, SplitPredictions(predictions, {}))
    return ModelComparison(classes).add_model(sheet.name, [StoredPredictions(truth, results)])


def _read(
    sheet: Cells, key: str, sweep: str, tested: ModelComparison, options: AuditOptions, remarks: Remarks
) -> Reading:
    """With its own labels, which also show what it calls each class; or else with the sweep's."""
    options, said = replace(options, on=key, multilabel=tested.multilabel), Remarks()
    columns = LabelColumns.of(sheet, options)
    has_labels = columns.of_names or counterparts(tested.classes, columns.findings)
    its_own_classes = columns.classes.values() if has_labels else tested.classes
    if tested.positive and len(tested.classes) == 2 and not positive_class(tested.classes):
        options = replace(options, positive=counterparts([tested.positive], its_own_classes).get(tested.positive))
    truth, test_set = tested.models[0].first.ground_truth, f"the test set of {sweep}"
    labels = None if has_labels else read_cells(_sheet_of(truth, tested.classes, key), test_set, AuditOptions())
    reading = read(sheet, labels, options, said)
    remarks.notes += [note for note in said.notes if sheet.name in note]
    remarks.cautions += [text for text in said.cautions if test_set not in text]  # `compare` says what the two share
    return replace(reading, positive=None)


def _sheet_of(truth: GroundTruth, classes: Sequence[str], key: str) -> pd.DataFrame:
    if truth.labels.ndim == 1:
        return pd.DataFrame({key: truth.names, "label": np.array(classes)[truth.labels]})
    marks = pd.DataFrame(truth.labels, columns=classes).add_prefix("label_").astype(object)
    return marks.mask(marks == UNKNOWN, "unknown").assign(**{key: truth.names})


def _as_two_classes(reading: Reading, classes: Sequence[str]) -> Reading:
    """A model of many findings is set against a sweep of one disease by that finding alone."""
    shared = counterparts(classes, reading.classes)
    name = shared.get(positive_class(classes) or next(iter(shared), ""))
    if len(classes) != 2 or not name:
        return reading
    number = reading.classes.index(name)
    labels, log_probabilities = reading.labels[:, number], reading.log_probabilities[:, number]
    alone = replace(reading, classes=(f"not {name}", name), labels=labels, log_probabilities=log_probabilities)
    return alone.of_rows(labels != UNKNOWN)


def _order_of(reading: Reading, classes: Sequence[str], labels: np.ndarray) -> list[int]:
    """The file's number for each of the sweep's classes: by name, or else by the labels. Empty if they do not fit."""
    if reading.multilabel or len(reading.classes) != len(classes):
        return []
    if len(names := counterparts(classes, reading.classes)) == len(classes):
        return [reading.classes.index(names[name]) for name in classes]
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (labels, reading.labels), 1)
    order = counts.argmax(axis=1).tolist()
    return order if len(set(order)) == len(classes) else []


def _agreed(labels: np.ndarray, reading: Reading, sweep: str) -> np.ndarray:
    """The sweep's labels, but unknown where the file's are. Other labels show that images were matched wrongly."""
    differ = (labels != reading.labels) & (labels != UNKNOWN) & (reading.labels != UNKNOWN)
    places = np.flatnonzero(differ.reshape(len(differ), -1).any(axis=1))
    if len(places):
        raise InputError(
            f"{reading.name} has other labels than {sweep} in {rows(len(places))}, the first being "
            f"{reading.facts['image'][places[0]]!r}. If these are the same images, remove its columns of labels, "
            "and the sweep's are used."
        )
    return np.minimum(labels, reading.labels)
