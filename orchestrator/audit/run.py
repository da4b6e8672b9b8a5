"""An audit from start to end: reads the sheets, chooses the rows to score, and compares the models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from orchestrator.audit.cells import read_cells
from orchestrator.audit.options import AuditOptions, Remarks, rows
from orchestrator.audit.pairing import paired
from orchestrator.audit.reading import Reading, read
from orchestrator.audit.result import Audit
from orchestrator.records.predictions import StoredPredictions
from orchestrator.report.comparison import ModelComparison
from trainables.data.checks.shortcuts import predicting_columns, warnings_of
from trainables.data.sheets.groups import GROUP
from trainables.data.sheets.words import printable
from trainables.errors import InputError, some
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.operating_points import Goal, goal_of
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth, PredictionTable

Source: TypeAlias = Path | pd.DataFrame

MOST_MODELS = 20
FEW_PATIENTS = 30  # under which resampling them understates the error


def audit(sources: Mapping[str, Source], labels: Source | None, options: AuditOptions) -> Audit:
    """`sources` holds each model's predictions, by its name."""
    if not 0 < len(sources) <= MOST_MODELS:
        raise InputError(f"An audit takes the predictions of 1 to {MOST_MODELS} models, not {len(sources)}.")
    options, goal = replace(options, sheets=len(sources)), goal_of(options.sensitivity, options.specificity)
    remarks, labels_name = Remarks(), printable(labels.name) if isinstance(labels, Path) else "labels"
    label_sheet = None if labels is None else read_cells(labels, labels_name, options)
    sheets = (read_cells(source, name, options) for name, source in sources.items())
    readings = paired([read(sheet, label_sheet, options, remarks) for sheet in sheets], remarks)

    first = readings[0]
    unstated = {"image": "", "patient": "", "split": "test"}
    facts = first.facts.assign(**{name: value for name, value in unstated.items() if name not in first.facts})
    scored, val = _scored_and_validation_rows(facts, options, goal, remarks)
    patients, groups = _numbered_patients(facts[scored], remarks), _groups(facts[scored])
    names = facts["image"][scored].to_numpy(dtype=object) if "image" in first.facts else None
    truth = GroundTruth(
        first.labels[scored], patients, groups=groups, names=names, positive=_positive(readings, options)
    )
    comparison = ModelComparison(first.classes, goal=goal)
    for reading in readings:
        comparison.add_model(reading.name, [StoredPredictions(truth, _results(reading, scored, val, options))])
    _check_classes(comparison.models[0].table, first, remarks)
    check_directions(comparison, remarks)
    _check_shortcuts(comparison.models[0].table, first.classes, remarks)
    return Audit(comparison, remarks.cautions, remarks.notes, remarks.objections)


def named(paths: Sequence[Path]) -> dict[str, Source]:
    """Each file under its name, or under its whole path where the names are alike."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is named twice. Name each once.")
    are_distinct = len({path.name for path in paths}) == len(paths)
    return {printable(path.name if are_distinct else str(path)): path for path in paths}


def _positive(readings: Sequence[Reading], options: AuditOptions) -> int | None:
    """The files have their classes in one order by now, but one may name them where another only numbers them."""
    first, named = readings[0], {reading.positive for reading in readings} - {None}
    needs_one = options.threshold is not None and len(first.classes) == 2 and not first.multilabel
    if len(named) > 1 or (needs_one and not named):
        raise InputError(f"Say which of {some(first.classes)} is the positive class, with --positive.")
    return named.pop() if named else None


def _scored_and_validation_rows(
    facts: pd.DataFrame, options: AuditOptions, goal: Goal, remarks: Remarks
) -> tuple[np.ndarray, np.ndarray]:
    """Without validation rows beside the scored ones, the thresholds come from the scored rows themselves."""
    splits = facts["split"].to_numpy(dtype=str)
    train, val, unsaid = splits == "train", splits == "val", splits == ""
    scored = ~(train | val | unsaid)
    if not scored.any():
        scored, kind = (val, "validation") if val.any() else (train, "training")
        remarks.caution(
            f"There are no test rows, so the {kind} rows are scored. That flatters a model that has met them."
        )
    if unsaid.any():
        remarks.caution(f"The split is missing in {rows(unsaid.sum())}, which the figures leave out.")
    if not scored.all():
        remarks.note(f"Of {len(scored):,} rows, {scored.sum():,} are scored. The others are of other splits.")

    shared = (set(facts["patient"][scored]) & set(facts["patient"][(train | val) & ~scored])) - {""}
    if shared:
        remarks.caution(
            f"{len(shared):,} of the scored patients have training or validation rows too, which flatters a model."
        )
    if (val & ~scored).any():
        return scored, val
    if options.threshold is None:
        remarks.caution(
            f"There are no separate validation rows, so each threshold is set for a {goal.target} of "
            f"{100 * goal.share:g}% on the scored rows themselves. Sensitivity, specificity and the predictive values "
            "may not hold for other images. Give the model's own threshold with --threshold."
        )
    return scored, scored


def _groups(scored: pd.DataFrame) -> dict[str, np.ndarray]:
    """Test sets such as `internal` and `external` are scored together, and each by itself."""
    columns = [name for name in scored if name.startswith(GROUP) or (name == "split" and scored[name].nunique() > 1)]
    return {name.removeprefix(GROUP): scored[name].to_numpy(dtype=str) for name in columns}


def _numbered_patients(scored: pd.DataFrame, remarks: Remarks) -> np.ndarray:
    """A row whose patient is not known stands alone, but for other rows of the same image."""
    images, unknown = scored["image"], scored["patient"] == ""
    if unknown.all():
        remarks.caution(
            "No column names the patients, so each image counts as one. If patients have several images, the "
            "intervals are too narrow: name their column with --patient."
        )
    if repeats := (images.duplicated() & (images != "")).sum():
        remarks.caution(f"An image's name comes again with other values in {rows(repeats)}. All of them count.")
    images = ("image " + images).where(images != "", [f"row {number}" for number in range(len(images))])
    patients = ("patient " + scored["patient"]).mask(unknown, images)
    if patients.nunique() < FEW_PATIENTS:
        remarks.caution(f"The patients number only {patients.nunique()}, so the intervals may be too narrow.")
    return patients.factorize(sort=True)[0]  # sorted, so that the rows' order decides nothing


def _results(reading: Reading, scored: np.ndarray, val: np.ndarray, options: AuditOptions) -> ModelResults:
    predictions = Predictions(reading.log_probabilities, {})
    test = predictions.subset(scored)
    return ModelResults(
        own_score=None,
        val_labels=reading.labels[val],
        val=test if val is scored else predictions.subset(val),
        test=SplitPredictions(test, {}),
        given_threshold=options.threshold,
    )


def _check_classes(table: PredictionTable, reading: Reading, remarks: Remarks) -> None:
    has_both = (table.truth == 1).any(axis=0) & (table.truth == 0).any(axis=0)
    if not has_both.any():
        raise InputError(
            f"All {len(table):,} scored rows of {reading.name} have the same label, so nothing can be told of the "
            "model. Check the column of labels, or name the right one with --label."
        )
    if not has_both.all():
        unscored = [name for name, has in zip(reading.classes, has_both, strict=True) if not has]
        remarks.caution(f"No scored image has {some(unscored, 20)}, or every one has, so that has no AUROC.")


def check_directions(comparison: ModelComparison, remarks: Remarks) -> None:
    for model in comparison.models:
        if model.estimates["auroc"].interval()[1] < 0.5:
            remarks.caution(
                f"{model.name} is clearly worse than guessing. Its probabilities may be those of another class: "
                "check the columns' order, or name the class of a single column with --positive."
            )


def _check_shortcuts(table: PredictionTable, classes: Sequence[str], remarks: Remarks) -> None:
    truth, targets = table.ground_truth, {classes[number]: table.truth[:, number] for number in table.ranked}
    found = predicting_columns(pd.DataFrame(truth.groups), pd.Series(truth.patients), targets)
    for warning in warnings_of(found):
        remarks.caution(warning)
    if columns := [shortcut["column"] for shortcut in found.values()]:
        remarks.objections.append(f"a label can be told from {some(columns)} alone, which it may have learnt instead")
