"""Puts several models' predictions on the same rows and classes, so that their differences can be paired."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from orchestrator.audit.matching import places_in
from orchestrator.audit.names import counterparts
from orchestrator.audit.options import Remarks, rows
from orchestrator.audit.reading import Reading
from trainables.errors import InputError, some
from trainables.tasks import UNKNOWN


def paired(readings: Sequence[Reading], remarks: Remarks) -> list[Reading]:
    """On the images and classes that all have, with the same labels and facts for all."""
    if len(readings) == 1:
        return list(readings)
    readings = _on_shared_classes(_on_shared_rows(readings, remarks), remarks)
    first = readings[0]
    labels, facts = first.labels, first.facts
    for other in readings[1:]:
        _check_labels(first, other)
        labels = np.minimum(labels, other.labels)  # they differ only where one is unknown
        facts = facts.join(other.facts.drop(columns=facts.columns, errors="ignore"))
        if "split" in other.facts and (facts["split"] != other.facts["split"]).any():
            raise InputError(f"{first.name} and {other.name} split the images differently. Audit each by itself.")
    return [replace(one, classes=first.classes, labels=labels, facts=facts) for one in readings]


def _on_shared_classes(readings: Sequence[Reading], remarks: Remarks) -> Sequence[Reading]:
    first = readings[0]
    names = [counterparts(first.classes, one.classes) for one in readings]
    shared = [name for name in first.classes if all(name in own for own in names)]
    fits = bool(shared) if first.multilabel else all(len(one.classes) == len(first.classes) for one in readings)
    if not fits or any(one.multilabel != first.multilabel for one in readings):
        about = [
            f"{one.name} has the {'findings' if one.multilabel else 'classes'} {some(one.classes)}" for one in readings
        ]
        raise InputError(f"{'; '.join(about)}. To be compared, they need the probabilities of the same ones.")
    if not first.multilabel and len(shared) < len(first.classes):
        return [one.of_classes(_order_by_labels(one, first)) for one in readings]
    kept = [(one, [own[name] for name in shared]) for one, own in zip(readings, names, strict=True)]
    if unshared := [name for one, own in kept for name in one.classes if name not in own]:
        remarks.caution(f"Not every model has {some(list(dict.fromkeys(unshared)), 20)}, which is not compared.")
    return [one.of_classes(list(map(one.classes.index, own))) for one, own in kept]


def _order_by_labels(reading: Reading, first: Reading) -> list[int]:
    """Its number for each of the first's classes, where it has other names for them, such as 0 and 1."""
    counts = np.zeros((len(first.classes),) * 2)
    np.add.at(counts, (first.labels, reading.labels), 1)
    return linear_sum_assignment(counts, maximize=True)[1].tolist()


def _on_shared_rows(readings: Sequence[Reading], remarks: Remarks) -> Sequence[Reading]:
    if not all("image" in one.facts for one in readings):
        if len({len(one.labels) for one in readings}) > 1:
            counts = ", ".join(f"{one.name} {len(one.labels):,}" for one in readings)
            raise InputError(
                f"The files have different numbers of usable rows ({counts}), and not all name their images. "
                "Name the column that does with --on."
            )
        remarks.caution("Not every file names its images, so the rows are paired by their order.")
        return readings

    names = [_distinct_names(one) for one in readings]
    places = np.array([places_in(own, names[0], remarks) for own in names])
    shared = (places >= 0).all(axis=0)
    if not shared.any():
        examples = ", ".join(f"{one.name} with {one.facts['image'][0]!r}" for one in readings)
        raise InputError(
            f"The models have no image in common, so they cannot be compared in pairs. They begin: {examples}. "
            "Name the right column with --on."
        )
    for one in readings:
        if unshared := len(one.labels) - shared.sum():
            remarks.caution(f"{one.name} has {rows(unshared)} that another model lacks, which are not compared.")
    return [one.of_rows(own[shared]) for one, own in zip(readings, places, strict=True)]


def _distinct_names(reading: Reading) -> pd.Series:
    names = reading.facts["image"]
    if names.duplicated().any() and "split" in reading.facts:  # each split may number its own images
        names = reading.facts["split"] + "/" + names
    if names.duplicated().any():
        raise InputError(
            f"{reading.name} has several rows for {names[names.duplicated()].iloc[0]!r}, so its rows cannot be paired "
            "with another model's. Keep one, or name a column that tells them apart with --on."
        )
    return names


def _check_labels(one: Reading, other: Reading) -> None:
    differ = (one.labels != other.labels) & (one.labels != UNKNOWN) & (other.labels != UNKNOWN)
    places = np.flatnonzero(differ.reshape(len(differ), -1).any(axis=1))
    if len(places):
        image = repr(one.facts["image"][places[0]]) if "image" in one.facts else f"usable row {places[0] + 1}"
        raise InputError(
            f"{one.name} and {other.name} have different labels in {rows(len(places))}, the first being {image}. "
            "Name the column that tells the images with --on. If that is right, remove the files' own labels: "
            "`audit` then takes them from --labels, and `compare` from the sweep."
        )
