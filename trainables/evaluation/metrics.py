"""AUROC, calibration and OOD detection, on NumPy arrays and in float64. An undefined figure is NaN."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Calibration(NamedTuple):
    ece: float
    mce: float


class OodDetection(NamedTuple):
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
    return {int(c): _rank_auroc(p[y == c, c], p[y != c, c]) for c in present} if len(present) > 1 else {}


def calibration(probabilities: ArrayLike, labels: ArrayLike, bins: int = 15) -> Calibration:
    """Expected and maximum calibration error of the top class's confidence, over the bins ((m−1)/M, m/M]."""
    p, y = _checked(probabilities, labels)
    if not len(y) or not np.isfinite(p).all():
        return Calibration(np.nan, np.nan)
    confidence = p.max(axis=1)
    bin_of = confidence_bins(p, bins)
    counts = np.bincount(bin_of)
    excess = np.abs(np.bincount(bin_of, weights=confidence - (p.argmax(axis=1) == y)))
    return Calibration(float(excess.sum() / len(y)), float((excess[counts > 0] / counts[counts > 0]).max()))


def confidence_bins(probabilities: np.ndarray, bins: int = 15) -> np.ndarray:
    """For each image, counted from 0."""
    return np.searchsorted(np.arange(1, bins) / bins, probabilities.max(axis=1), side="left")


def ood_detection(inside: ArrayLike, outside: ArrayLike) -> OodDetection:
    """How well a score, higher for more familiar, tells familiar images from foreign ones.

    `fpr95` is the share of foreign images let through by the threshold that keeps 95% of the familiar ones.
    """
    familiar, foreign = (np.asarray(scores, dtype=np.float64).ravel() for scores in (inside, outside))
    area = _rank_auroc(familiar, foreign)
    if np.isnan(area):
        return OodDetection(np.nan, np.nan)
    threshold = np.sort(familiar)[len(familiar) // 20]
    return OodDetection(area, float((foreign >= threshold).mean()))


def _rank_auroc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    if not len(positive) or not len(negative) or np.isnan(positive).any() or np.isnan(negative).any():
        return np.nan
    ordered = np.sort(negative)
    beaten = np.searchsorted(ordered, positive, side="left") + np.searchsorted(ordered, positive, side="right")
    return float(beaten.sum() / (2 * len(positive) * len(negative)))


def _checked(probabilities: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    p, y = np.asarray(probabilities, dtype=np.float64), np.asarray(labels, dtype=np.int64).ravel()
    if p.ndim != 2 or len(p) != len(y):
        raise ValueError(f"probabilities must be (images, classes) for {len(y)} labels, not {p.shape}")
    if len(y) and not 0 <= y.min() <= y.max() < p.shape[1]:
        raise ValueError(f"labels must lie between 0 and {p.shape[1] - 1}")
    return p, y
