"""Ways to a good score that need no look at the anatomy.

A column such as the site may predict the label, and an OOD set may differ from the data in brightness or shape alone.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from trainables.data.labels import PRESENT, truth_of
from trainables.data.table import ImageTable
from trainables.seeds import derive
from trainables.tasks import UNKNOWN

PREDICTS = 0.7  # the AUROC from which a column is pointed out
SEPARATES = 0.85  # likewise, for a measure of an OOD set
SURE = 3.0  # standard errors above chance, so that a small set raises no false alarm
FOLDS = 5
MEASURES = {"brightness": "mean brightness", "aspect_ratio": "aspect ratio"}


class Shortcut(NamedTuple):
    """A column that alone predicts a class."""

    column: str
    target: str
    auroc: float


def shortcuts(data: ImageTable, classes: Sequence[str]) -> list[Shortcut]:
    """Among the training and validation images."""
    if data.groups.empty:
        return []
    rows = data.rows["split"] != "test"
    targets = dict(zip(classes, truth_of(data.rows[rows], classes).T, strict=True))
    if len(classes) == 2 and not data.multilabel:  # which have one AUROC between them
        del targets[classes[0]]
    return predicting_columns(data.groups[rows], data.rows["unit"][rows], targets)


def predicting_columns(groups: pd.DataFrame, patients: pd.Series, targets: Mapping[str, np.ndarray]) -> list[Shortcut]:
    """`targets` has each class's marks, one for each row. The strongest shortcut comes first."""
    numbers, names = patients.factorize()
    folds = np.array([derive("shortcut", str(name)) % FOLDS for name in names], dtype=int)[numbers]
    found = []
    for column in groups:
        values = groups[column].factorize()[0]
        for target, truth in targets.items():
            known = truth != UNKNOWN
            has = truth[known] == PRESENT
            if 0 < has.sum() < len(has):
                auroc = _auroc(_rates_elsewhere(values[known], has, folds[known]), has)
                counts = (len(np.unique(numbers[known][side])) for side in (has, ~has))
                if auroc >= PREDICTS and auroc >= _beyond_chance(*counts):
                    found.append(Shortcut(column, target, round(auroc, 3)))
    return sorted(found, key=lambda shortcut: -shortcut.auroc)


def warnings_of(found: Sequence[Shortcut]) -> Iterator[str]:
    for column in dict.fromkeys(shortcut.column for shortcut in found):
        targets = ", ".join(f"{one.target!r} (AUROC {one.auroc:.2f})" for one in found if one.column == column)
        yield (
            f"The column {column!r} alone predicts the label {targets}. A model may learn to recognise that instead, "
            "so read its results within each of the column's groups."
        )


def separation(ood: ImageTable, data: ImageTable) -> dict[str, float]:
    """The AUROC with which each trivial measure alone tells the OOD set from the data, by either extreme or by both."""
    found = {}
    for measure in ood.rows.filter(items=MEASURES):
        values = np.concatenate([ood.rows[measure], data.rows[measure]]).round(2)
        is_foreign = np.arange(len(values)) < len(ood.rows)
        oddness = np.abs(values - np.median(values[~is_foreign]))
        found[measure] = round(max(_auroc(scores, is_foreign) for scores in (values, -values, oddness)), 3)
    return found


def separation_warnings(name: str, ood: ImageTable, data: ImageTable) -> Iterator[str]:
    least = max(SEPARATES, _beyond_chance(len(ood.rows), len(data.rows)))
    for measure, auroc in separation(ood, data).items():
        if auroc >= least:
            yield (
                f"The {MEASURES[measure]} alone tells the OOD set {name} from the data, at AUROC {auroc:.2f}. "
                "A detector that scores no higher on this set may have noticed nothing else."
            )
    has_oblong = any((table.rows["aspect_ratio"].round(2) != 1).any() for table in (ood, data))
    if ood.fit != data.fit and has_oblong:
        yield (
            f"The OOD set {name} has the fit {ood.fit}, and data.fit is {data.fit}. That alone can make the same "
            "pictures look foreign, so keep them different only where one set was stored that way."
        )


def _rates_elsewhere(values: np.ndarray, has: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each image, how much commoner the class is in its group than overall, among the other folds' patients.

    Counting an image's own patient would let a column of many small groups predict anything.
    """
    shape = FOLDS, values.max() + 1
    cells = np.ravel_multi_index((folds, values), shape)
    positives, images = (np.bincount(cells, counted, math.prod(shape)).reshape(shape) for counted in (has, None))
    positives, images = positives.sum(axis=0) - positives, images.sum(axis=0) - images
    overall = positives.sum(axis=1, keepdims=True) / images.sum(axis=1, keepdims=True).clip(min=1)
    return ((positives + overall) / (images + 1) - overall)[folds, values]


def _auroc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    ranks = pd.Series(scores).rank().to_numpy()
    return float(0.5 + (ranks[is_positive].mean() - ranks[~is_positive].mean()) / len(scores))


def _beyond_chance(positives: int, negatives: int) -> float:
    """The AUROC that chance hardly ever reaches with this many cases."""
    return 0.5 + SURE * math.sqrt((positives + negatives + 1) / (12 * positives * negatives))
