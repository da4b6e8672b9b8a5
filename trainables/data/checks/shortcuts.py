"""Ways to a good score that need no look at the disease: the files, the images' border, or a column such as the site.

Only training and validation images are looked at.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.checks.alarms import ALARMING, BORDER, FILES, LEAD, PREDICTS, UNCHECKED, Shortcuts, alarm
from trainables.data.checks.border import border_features
from trainables.data.checks.guessing import LIKELY, Guess, Sample, indicators, worst
from trainables.data.dataset import ImageSet
from trainables.data.decoding.header import properties_of
from trainables.data.importers.catalog import Pictures
from trainables.data.labels import ABSENT, FINDINGS, PRESENT, truth_of
from trainables.data.positive import positive_of
from trainables.data.table import ImageTable, SweepTable
from trainables.tasks import UNKNOWN

FILE_SAMPLE, BORDER_SAMPLE, COLUMN_SAMPLE = 600, 2000, 10_000  # images
BYTES_BLUR = 2.0  # a file's length follows the disease too, so it is known only to within this factor

Found = dict[str, dict[str, Any]]  # as `Shortcuts` describes it


def shortcuts_of(table: SweepTable) -> Found:
    """The `image_shortcuts` that the table holds, and those of its columns, which a sweep may change as it goes."""
    data, found = table.data, {name: dict(UNCHECKED) for name in (FILES, BORDER)} | table.image_shortcuts
    if data.groups.empty:
        return found
    rows = _seen(data)
    targets = _targets(rows, table.classes, data.multilabel)
    return found | predicting_columns(data.groups.loc[rows.index], rows["unit"], targets)


def image_shortcuts(data: ImageTable, pictures: Pictures, classes: Sequence[str]) -> Found:
    """The checks `files` and `border`."""
    rows = _seen(data)
    targets = _targets(rows, classes, data.multilabel)
    truth = np.column_stack(list(targets.values()))
    names: list[str | None] = list(targets)
    if data.multilabel and len(classes) > 1:  # the healthy often come from elsewhere
        truth, names = np.column_stack([truth, _any_finding(truth)]), [*names, None]
    return {
        FILES: _from_files(Sample.of(truth, rows["unit"], FILE_SAMPLE), rows["image"], pictures, names),
        BORDER: _from_border(Sample.of(truth, rows["unit"], BORDER_SAMPLE), rows["row"], data, names),
    }


def predicting_columns(groups: pd.DataFrame, patients: pd.Series, targets: Mapping[str, np.ndarray]) -> Found:
    """Under `group/COLUMN`, those that alone predict a class. Each lists all such `classes`, the best first."""
    sample, names = Sample.of(np.column_stack(list(targets.values())), patients, COLUMN_SAMPLE), list(targets)
    found = {}
    for column, values in groups.items():
        guesses = sample.from_groups(values.iloc[sample.rows])
        if guesses := [one for one in guesses if one.auroc >= PREDICTS and one.errors >= LIKELY]:
            classes = {names[one.target]: one.auroc for one in sorted(guesses, key=lambda one: -one.auroc)}
            found[f"group/{column}"] = _result(worst(guesses, ALARMING), names) | {"column": column, "classes": classes}
    return found


def warnings_of(shortcuts: Shortcuts) -> Iterator[str]:
    """Of the columns."""
    for found in shortcuts.values():
        if "column" in found:
            targets = ", ".join(f"{name!r} (AUROC {area:.2f})" for name, area in found["classes"].items())
            yield (
                f"The column {found['column']!r} alone predicts the label {targets}. A model may learn to recognise "
                "that instead, so read its results within each of the column's groups."
            )


def warnings_with_alarm(shortcuts: Shortcuts) -> list[str]:
    text = alarm(shortcuts)
    return [*warnings_of(shortcuts), *([f"{LEAD} {text}"] if text else [])]


def _seen(data: ImageTable) -> pd.DataFrame:
    return data.rows.filter(["image", "row", "unit", "label", FINDINGS])[data.rows["split"] != "test"]


def _targets(rows: pd.DataFrame, classes: Sequence[str], multilabel: bool) -> dict[str, np.ndarray]:
    targets = dict(zip(classes, truth_of(rows, classes).T, strict=True))
    if len(classes) == 2 and not multilabel:  # which have one AUROC between them
        name = positive_of(classes, multilabel, None) or classes[1]
        return {name: targets[name]}
    return targets


def _any_finding(truth: np.ndarray) -> np.ndarray:
    return np.select([(truth == PRESENT).any(axis=1), (truth == ABSENT).all(axis=1)], [PRESENT, ABSENT], UNKNOWN)


def _from_files(sample: Sample, images: pd.Series, pictures: Pictures, names: Sequence[str | None]) -> dict[str, Any]:
    """The images of an array are all stored alike, so they tell nothing."""
    paths = [path for path in map(pictures.find, images.iloc[sample.rows]) if isinstance(path, Path)]
    properties = pd.DataFrame(map(properties_of, paths))
    features = {str(name): indicators(values) for name, values in properties.items()}
    if paths:
        blur = BYTES_BLUR ** np.random.default_rng(0).uniform(-1, 1, len(paths))
        features["length in bytes"] = indicators(pd.Series([path.stat().st_size for path in paths]) * blur)

    guesses = sample.from_features(np.hstack([np.zeros((len(sample.rows), 0)), *features.values()]))
    if not guesses:
        return dict(UNCHECKED)
    guess = worst(guesses, PREDICTS)
    by = max(features, key=lambda name: sample.agreement(features[name], guess.target), default=None)
    return _result(guess, names, PREDICTS) | {"by": by if guess.reaches(PREDICTS) else None}


def _from_border(sample: Sample, rows: pd.Series, data: ImageTable, names: Sequence[str | None]) -> dict[str, Any]:
    assert data.pixels
    images = ImageSet(data.pixels, rows.to_numpy()[sample.rows], sample.truth, sample.rows, sample.patients)
    guesses = sample.from_features(border_features(images))
    return _result(worst(guesses, ALARMING), names) if guesses else dict(UNCHECKED)


def _result(guess: Guess, names: Sequence[str | None], alarming: float = ALARMING) -> dict[str, Any]:
    return {"auroc": guess.auroc, "alarm": guess.reaches(alarming), "class": names[guess.target]}
