"""Puts several models' predictions on the same rows and classes, so that their differences can be paired."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from orchestrator.audit.headers import class_key
from orchestrator.audit.matching import places_in
from orchestrator.audit.options import Remarks, rows
from orchestrator.audit.reading import Reading
from trainables.errors import InputError, some
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.table import PredictionTable
from trainables.tasks import UNKNOWN


def paired(readings: Sequence[Reading], remarks: Remarks) -> list[Reading]:
    """On the images and classes that all have, with one ground truth and one split for all."""
    if len(readings) == 1:
        return list(readings)
    readings = _on_shared_rows(_on_shared_classes(readings, remarks), remarks)
    first = readings[0]
    truth, splits = first.table.ground_truth, first.splits
    for other in readings[1:]:
        theirs = other.table.ground_truth
        _check_labels(first, other)
        truth = replace(
            truth,
            labels=np.minimum(truth.labels, theirs.labels),  # they differ only where one is unknown
            patients=truth.patients if (truth.patients != "").any() else theirs.patients,
            groups=truth.groups | {name: cells for name, cells in theirs.groups.items() if name not in truth.groups},
        )
        if splits is not None and other.splits is not None and (splits != other.splits).any():
            raise InputError(f"{first.name} and {other.name} split the images differently. Audit each by itself.")
        splits = other.splits if splits is None else splits
    return [Reading(one.name, first.classes, PredictionTable(truth, one.table.predictions), splits) for one in readings]


def _on_shared_classes(readings: Sequence[Reading], remarks: Remarks) -> list[Reading]:
    first, keys = readings[0], [[class_key(name) for name in one.classes] for one in readings]
    shared = [name for name in keys[0] if all(name in own for own in keys)]
    if all(one.table.task.logit_shape == (2,) for one in readings) and len(shared) < 2:
        return list(readings)  # such as 0 and 1 beside normal and pneumonia. The labels will show whether they agree
    for other, own in zip(readings, keys, strict=True):
        fits = bool(shared) if first.table.task.multilabel else len(own) == len(shared) == len(keys[0])
        if not fits or other.table.task.multilabel != first.table.task.multilabel:
            raise InputError(
                f"{first.name} is about {_described(first)}, and {other.name} about {_described(other)}. "
                "Give them the same columns, or audit each by itself."
            )
    unshared = [name for one in readings for name in one.classes if class_key(name) not in shared]
    if unshared:
        remarks.caution(f"Not every file has {some(list(dict.fromkeys(unshared)), 20)}, which is left out.")
    return [_reordered(one, [own.index(name) for name in shared]) for one, own in zip(readings, keys, strict=True)]


def _described(reading: Reading) -> str:
    return f"the {'findings' if reading.table.task.multilabel else 'classes'} {some(reading.classes)}"


def _reordered(reading: Reading, order: list[int]) -> Reading:
    truth, log_probabilities = reading.table.ground_truth, reading.table.predictions.log_probabilities
    labels = truth.labels[:, order] if reading.table.task.multilabel else np.argsort(order)[truth.labels]
    table = PredictionTable(replace(truth, labels=labels), Predictions(log_probabilities[:, order], {}))
    return replace(reading, classes=tuple(reading.classes[number] for number in order), table=table)


def _on_shared_rows(readings: Sequence[Reading], remarks: Remarks) -> list[Reading]:
    if any(one.table.ground_truth.names is None for one in readings):
        if len({len(one.table) for one in readings}) > 1:
            counts = ", ".join(f"{one.name} {len(one.table):,}" for one in readings)
            raise InputError(
                f"The files have different numbers of usable rows ({counts}), and not all name their images. "
                "Name the column that does with --on."
            )
        remarks.caution("Not every file names its images, so the rows are paired by their order.")
        return list(readings)

    names = [_distinct_names(one) for one in readings]
    places = np.array([places_in(own, names[0], remarks) for own in names])
    shared = (places >= 0).all(axis=0)
    if not shared.any():
        examples = ", ".join(f"{one.name} with {own.iloc[0]!r}" for one, own in zip(readings, names, strict=True))
        raise InputError(
            f"The files have no image in common, so they cannot be compared in pairs. They begin: {examples}. "
            "Name the right column with --on, or audit each file by itself."
        )
    for one in readings:
        if len(one.table) > shared.sum():
            remarks.caution(f"{one.name} has {rows(len(one.table) - shared.sum())} that another file lacks, left out.")
    return [one.subset(own[shared]) for one, own in zip(readings, places, strict=True)]


def _distinct_names(reading: Reading) -> pd.Series:
    names = pd.Series(reading.table.ground_truth.names, dtype=str)
    if names.duplicated().any() and reading.splits is not None:  # each split may number its own images
        names = pd.Series(reading.splits, dtype=str) + " " + names
    if names.duplicated().any():
        raise InputError(
            f"{reading.name} has several rows for {names[names.duplicated()].iloc[0]!r}, so its rows cannot be paired "
            "with another file's. Keep one, or name a column that tells them apart with --on."
        )
    return names


def _check_labels(one: Reading, other: Reading) -> None:
    ours, theirs = one.table.ground_truth, other.table.ground_truth
    differ = (ours.labels != theirs.labels) & (ours.labels != UNKNOWN) & (theirs.labels != UNKNOWN)
    places = np.flatnonzero(differ.reshape(len(differ), -1).any(axis=1))
    if len(places):
        image = f"usable row {places[0] + 1}" if ours.names is None else repr(ours.names[places[0]])
        raise InputError(
            f"{one.name} and {other.name} have different labels in {rows(len(places))}, the first being {image}. "
            "Name the column that tells the images with --on, or take all labels from one sheet with --labels."
        )
