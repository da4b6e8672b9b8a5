"""Every metric's formula, on NumPy arrays and in float64. An undefined metric is NaN.

A `weighted_` function gives one value for each resample of its weights. The bootstrap passes its resamples, and the
plain functions pass `ONCE`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trainables.evaluation.weights import ONCE, Weights, ratio

BINS = 15  # of a calibration error


class Calibration(NamedTuple):
    """Expected and maximum calibration error."""

    ece: float
    mce: float


class OodDetection(NamedTuple):
    """How well one score tells familiar images from foreign ones."""

    auroc: float
    fpr95: float


def auroc(probabilities: ArrayLike, labels: ArrayLike) -> float:
    """The plain mean of each class's AUROC against the rest. A class absent from the labels is left out.

    >>> auroc([[0.9, 0.1], [0.4, 0.6], [0.3, 0.7]], [0, 0, 1])
    1.0
    """
    p, y = _checked(probabilities, labels)
    each = [_auroc_between(p[y == label, label], p[y != label, label]) for label in np.unique(y)]
    return float(np.mean(each)) if each else np.nan


def calibration(probabilities: ArrayLike, labels: ArrayLike, bins: int = BINS) -> Calibration:
    """Expected and maximum calibration error of the top class's confidence, over the bins ((m−1)/M, m/M]."""
    p, y = _checked(probabilities, labels)
    if not len(y) or not np.isfinite(p).all():
        return Calibration(np.nan, np.nan)
    ece, mce = weighted_calibration(p.max(axis=1), p.argmax(axis=1) == y, ONCE, bins)
    return Calibration(float(ece[0]), float(mce[0]))


def bins_of(chances: np.ndarray, bins: int = BINS) -> np.ndarray:
    """For each chance, its place among the bins ((m−1)/M, m/M], counted from 0. The first bin holds 0 too."""
    return np.searchsorted(np.arange(1, bins) / bins, chances, side="left")


def ood_detection(inside: ArrayLike, outside: ArrayLike) -> OodDetection:
    """How well a score, higher for more familiar, tells familiar images from foreign ones.

    `fpr95` is the share of foreign images let through by the threshold that keeps 95% of the familiar ones.
    """
    familiar, foreign = (np.asarray(scores, dtype=np.float64).ravel() for scores in (inside, outside))
    area = _auroc_between(familiar, foreign)
    if np.isnan(area):
        return OodDetection(np.nan, np.nan)
    threshold = np.sort(familiar)[len(familiar) // 20]
    return OodDetection(area, float((foreign >= threshold).mean()))


def roc_curve(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates, with one point for each distinct score."""
    _, level_of = np.unique(-scores, return_inverse=True)
    true, false = (np.concatenate([[0], np.bincount(level_of, side).cumsum()]) for side in (positive, ~positive))
    return false / false[-1], true / true[-1]


def weighted_auroc(scores: np.ndarray, positive: np.ndarray, weights: Weights) -> np.ndarray:
    """The chance that a positive outscores a negative, with ties counting half."""
    if 2 * positive.sum() > len(positive):  # the work grows with the positives, and this has the same area
        scores, positive = -scores, ~positive
    levels = np.unique(-scores[positive])  # the positives' distinct scores, from the highest down
    higher, as_high = (np.searchsorted(levels, -scores, side) for side in ("left", "right"))

    areas = []
    for chunk in weights.in_chunks(len(levels)):
        # A positive counts from the place after its level, so the running total is what lies above each place.
        above = chunk.totals(positive, as_high, len(levels) + 1).cumsum(axis=0)
        negatives = chunk.totals(~positive, higher, len(levels) + 1)
        if (higher != as_high)[~positive].any():  # a negative that ties with a level is half above it, and half below
            negatives = (negatives + chunk.totals(~positive, as_high, len(levels) + 1)) / 2
        areas.append(ratio(np.einsum("lr,lr->r", negatives, above), above[-1] * negatives.sum(axis=0)))
    return np.concatenate(areas) * _nan_if_any(scores)


def weighted_average_precision(scores: np.ndarray, positive: np.ndarray, weights: Weights) -> np.ndarray:
    """The mean over the positives of the precision at their own score."""
    levels = np.unique(-scores[positive])
    first_called = np.searchsorted(levels, -scores)  # the highest level that each image reaches

    means = []
    for chunk in weights.in_chunks(len(levels)):
        positives = chunk.totals(positive, first_called, len(levels) + 1)
        called = chunk.totals(np.ones(len(scores)), first_called, len(levels) + 1).cumsum(axis=0)
        found = positives.cumsum(axis=0)
        means.append(ratio(np.einsum("lr,lr->r", positives, found / called.clip(min=1)), found[-1]))
    return np.concatenate(means) * _nan_if_any(scores)


def weighted_calibration(
    chances: np.ndarray, happened: np.ndarray, weights: Weights, bins: int = BINS
) -> tuple[np.ndarray, np.ndarray]:
    """ECE and MCE of the chances that were given for an event, such as the top class being right."""
    bin_of = bins_of(chances, bins)
    used = bin_of.max(initial=0) + 1
    counts = weights.totals(np.ones(len(chances)), bin_of, used)
    excess = np.abs(weights.totals(chances - happened, bin_of, used))
    expected = ratio(excess.sum(axis=0), counts.sum(axis=0))
    return expected, np.where(np.isnan(expected), np.nan, (excess / counts.clip(min=1)).max(axis=0))


def _auroc_between(positives: np.ndarray, negatives: np.ndarray) -> float:
    scores = np.concatenate([positives, negatives])
    return float(weighted_auroc(scores, np.arange(len(scores)) < len(positives), ONCE)[0])


def _nan_if_any(scores: np.ndarray) -> float:
    return np.nan if np.isnan(scores).any() else 1.0


def _checked(probabilities: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    p, y = np.asarray(probabilities, dtype=np.float64), np.asarray(labels, dtype=np.int64).ravel()
    if p.ndim != 2 or len(p) != len(y):
        raise ValueError(f"probabilities must be (images, classes) for {len(y)} labels, not {p.shape}")
    if len(y) and not 0 <= y.min() <= y.max() < p.shape[1]:
        raise ValueError(f"labels must lie between 0 and {p.shape[1] - 1}")
    return p, y
