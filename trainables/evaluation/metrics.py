"""Every metric's formula, on NumPy arrays and in float64. An undefined metric is NaN.

A `weighted_` function takes weights of shape (resamples, images), and gives one value for each resample.
The bootstrap passes its resamples, and the plain functions pass one row of ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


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
    each = class_aurocs(probabilities, labels)
    return float(np.mean(list(each.values()))) if each else np.nan


def class_aurocs(probabilities: ArrayLike, labels: ArrayLike) -> dict[int, float]:
    """One class against the rest, for each class for which that is defined."""
    p, y = _checked(probabilities, labels)
    present = np.unique(y)
    return {int(c): _auroc_between(p[y == c, c], p[y != c, c]) for c in present} if len(present) > 1 else {}


def calibration(probabilities: ArrayLike, labels: ArrayLike, bins: int = 15) -> Calibration:
    """Expected and maximum calibration error of the top class's confidence, over the bins ((m−1)/M, m/M]."""
    p, y = _checked(probabilities, labels)
    if not len(y) or not np.isfinite(p).all():
        return Calibration(np.nan, np.nan)
    ece, mce = weighted_calibration(p, y, np.ones((1, len(y))), bins)
    return Calibration(float(ece[0]), float(mce[0]))


def accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(weighted_accuracy(probabilities, labels, np.ones((1, len(labels))))[0])


def cross_entropy(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_probabilities[np.arange(len(labels)), labels].mean())


def confidence_bins(probabilities: np.ndarray, bins: int = 15) -> np.ndarray:
    """For each image, counted from 0."""
    return np.searchsorted(np.arange(1, bins) / bins, probabilities.max(axis=1), side="left")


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
    counts = _by_score(scores, positive, np.ones((1, len(scores))))
    true, false = (np.concatenate([[0], count[0].cumsum()]) for count in counts)
    return false / false[-1], true / true[-1]


def referral_curve(probabilities: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of images referred, least confident first, and the accuracy on the rest.

    Equally confident images are in no order, so each counts with their mean accuracy.
    """
    _, tie_of, sizes = np.unique(-probabilities.max(axis=1), return_inverse=True, return_counts=True)
    right = np.repeat(np.bincount(tie_of, probabilities.argmax(axis=1) == labels) / sizes, sizes)
    kept = np.arange(1, len(labels) + 1)
    return 1 - kept / len(labels), right.cumsum() / kept


def weighted_mean(values: np.ndarray, weights: np.ndarray, among: np.ndarray | slice = slice(None)) -> np.ndarray:
    return _ratio(weights[:, among] @ values[among], weights[:, among].sum(axis=1))


def weighted_accuracy(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weighted_mean(probabilities.argmax(axis=1) == labels, weights)


def weighted_brier(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Halved, so that it runs from 0 to 1."""
    one_hot = np.eye(probabilities.shape[1])[labels]
    return weighted_mean(np.square(probabilities - one_hot).sum(axis=1) / 2, weights)


def weighted_auroc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, with ties counting half."""
    positives, negatives = _by_score(scores, positive, weights)
    outscoring = positives.cumsum(axis=1) - positives / 2
    return _ratio((negatives * outscoring).sum(axis=1), positives.sum(axis=1) * negatives.sum(axis=1))


def weighted_average_precision(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    positives, negatives = _by_score(scores, positive, weights)
    precision = positives.cumsum(axis=1) / (positives + negatives).cumsum(axis=1).clip(min=1)
    return _ratio((positives * precision).sum(axis=1), positives.sum(axis=1))


def weighted_calibration(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, bins: int = 15
) -> tuple[np.ndarray, np.ndarray]:
    """ECE and MCE."""
    bin_of = confidence_bins(probabilities, bins)
    overconfidence = probabilities.max(axis=1) - (probabilities.argmax(axis=1) == labels)
    counts = np.array([np.bincount(bin_of, row) for row in weights])  # (resamples, bins)
    excess = np.abs([np.bincount(bin_of, row * overconfidence) for row in weights])
    return excess.sum(axis=1) / counts.sum(axis=1), (excess / counts.clip(min=1)).max(axis=1)


def _auroc_between(positives: np.ndarray, negatives: np.ndarray) -> float:
    if not len(positives) or not len(negatives):
        return np.nan
    scores = np.concatenate([positives, negatives])
    positive = np.arange(len(scores)) < len(positives)
    return float(weighted_auroc(scores, positive, np.ones((1, len(scores))))[0])


def _by_score(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the positives and of the negatives at each distinct score, from the highest down."""
    order = np.argsort(-scores)
    _, starts = np.unique(-scores[order], return_index=True)
    ordered = weights[:, order] * (np.nan if np.isnan(scores).any() else 1)
    positives = np.add.reduceat(ordered * positive[order], starts, axis=1)
    return positives, np.add.reduceat(ordered, starts, axis=1) - positives


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def _checked(probabilities: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    p, y = np.asarray(probabilities, dtype=np.float64), np.asarray(labels, dtype=np.int64).ravel()
    if p.ndim != 2 or len(p) != len(y):
        raise ValueError(f"probabilities must be (images, classes) for {len(y)} labels, not {p.shape}")
    if len(y) and not 0 <= y.min() <= y.max() < p.shape[1]:
        raise ValueError(f"labels must lie between 0 and {p.shape[1] - 1}")
    return p, y
