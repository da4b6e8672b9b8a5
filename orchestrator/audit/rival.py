"""Another tool's predictions for a sweep's test images, so that `compare` can set them against its winners."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from orchestrator.audit.cells import Cells, read_cells
from orchestrator.audit.columns import LabelColumns
from orchestrator.audit.matching import key_of
from orchestrator.audit.names import counterparts
from orchestrator.audit.options import AuditOptions, Remarks
from orchestrator.audit.pairing import paired
from orchestrator.audit.reading import Reading, read
from orchestrator.audit.run import check_directions
from orchestrator.records.predictions import StoredPredictions
from orchestrator.report.comparison import ModelComparison
from trainables.data.sheets.words import positive_class
from trainables.errors import InputError
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth
from trainables.tasks import UNKNOWN


def on_test_images(
    sheet: Cells, sweep: str, tested: ModelComparison, options: AuditOptions, remarks: Remarks
) -> ModelComparison:
    """The sheet as a model, on those of the sweep's test images and findings that it has, with the sweep's labels."""
    table, key = tested.models[0].table, key_of(sheet, options)
    truth = table.ground_truth
    if truth.names is None:
        raise InputError(f"{sweep} has not stored its test images' names, so {sheet.name} cannot be paired with it.")
    if not key:
        raise InputError(f"Name the column of {sheet.name} that holds the images' names, with --on. {sheet.listing}")

    reading = _read(sheet, key, sweep, tested, options, remarks)
    if reading.multilabel and not tested.multilabel:
        reading = _as_two_classes(reading, tested.classes)
    facts = pd.DataFrame({"image": truth.names, "place": range(len(table))})
    winner = Reading(sweep, tuple(tested.classes), truth.labels, table.predictions.log_probabilities, facts)
    reading = paired([winner, reading], remarks)[1]

    truth = replace(truth.subset(reading.facts["place"].to_numpy()), labels=reading.labels)
    predictions = Predictions(reading.log_probabilities, {})
    results = ModelResults(None, truth.labels, predictions, SplitPredictions(predictions, {}))
    rival = ModelComparison(reading.classes).add_model(sheet.name, [StoredPredictions(truth, results)])
    if "auroc" not in rival.models[0].estimates:
        raise InputError(f"The test images of {sweep} that {sheet.name} has all have the same label. Give it more.")
    check_directions(rival, remarks)
    remarks.caution(f"If the model of {sheet.name} was trained on these patients, its figures flatter it.")
    return rival


def _read(
    sheet: Cells, key: str, sweep: str, tested: ModelComparison, options: AuditOptions, remarks: Remarks
) -> Reading:
    """With its own labels, which also show what it calls each class; or else with the sweep's."""
    options, said = replace(options, on=key, multilabel=tested.multilabel, positive=None), Remarks()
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
    return reading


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
