"""95% intervals, by drawing patients with replacement.

A resample is a row of weights, one for each image, so that a figure is found for all resamples at once. Row 0 is the
data as it stands. Models that are compared share the rows, which pairs their difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainables.evaluation.metrics import confidence_bins

RESAMPLES = 1000
MOST_WEIGHTS = 20_000_000  # a very large set gets fewer resamples, down to 200


def resample_count(images: int) -> int:
    return min(RESAMPLES, max(200, MOST_WEIGHTS // images))


def resamples(patients: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(1 + count, images): how often each image's patient is drawn."""
    _, patient_of = np.unique(patients, return_inverse=True)
    size = patient_of.max() + 1
    drawn = np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), count)
    return np.vstack([np.ones(size), drawn])[:, patient_of]


@dataclass(frozen=True)
class Estimate:
    value: float
    errors: np.ndarray  # how far each resample strays from it; NaN where the figure is undefined

    @classmethod
    def of(cls, figures: np.ndarray) -> Self:
        """From a figure for each row of the resamples. Resampling inflates an ECE, so the errors are centred."""
        defined = figures[1:][np.isfinite(figures[1:])]
        return cls(float(figures[0]), figures[1:] - (defined.mean() if len(defined) else np.nan))

    @classmethod
    def over_runs(cls, runs: Sequence["Estimate"], seed: int) -> Self:
        """The mean of several trainings, unsure by their spread too. With few of them that is Student's t."""
        values, errors = np.array([run.value for run in runs]), np.mean([run.errors for run in runs], axis=0)
        if len(runs) > 1:
            luck = np.random.default_rng(seed).standard_t(len(runs) - 1, len(errors))
            errors = errors + luck * values.std(ddof=1) / np.sqrt(len(runs))
        return cls(float(values.mean()), errors)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.errors - other.errors)

    def interval(self, lowest: float = 0.0, highest: float = 1.0) -> tuple[float, float]:
        if not len(errors := self.errors[np.isfinite(self.errors)]):
            return np.nan, np.nan
        low, high = np.clip(self.value + np.quantile(errors, [0.025, 0.975]), lowest, highest)
        return float(low), float(high)


def mean(values: np.ndarray, weights: np.ndarray, among: np.ndarray | slice = slice(None)) -> np.ndarray:
    return _ratio(weights[:, among] @ values[among], weights[:, among].sum(axis=1))


def auroc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    hits, misses = _by_score(scores, positive, weights)
    return _ratio((misses * (hits.cumsum(axis=1) - hits / 2)).sum(axis=1), hits.sum(axis=1) * misses.sum(axis=1))


def average_precision(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    hits, misses = _by_score(scores, positive, weights)
    precision = hits.cumsum(axis=1) / (hits + misses).cumsum(axis=1).clip(min=1)
    return _ratio((hits * precision).sum(axis=1), hits.sum(axis=1))


def calibration(p: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ECE and MCE."""
    bins = confidence_bins(p)
    in_bin = bins[:, None] == np.unique(bins)
    excess = np.abs(weights @ (in_bin * (p.max(axis=1) - (p.argmax(axis=1) == labels))[:, None]))
    return excess.sum(axis=1) / weights.sum(axis=1), (excess / (weights @ in_bin).clip(min=1)).max(axis=1)


def _by_score(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the positives and of the others at each distinct score, from the highest down."""
    order = np.argsort(-scores)
    _, starts = np.unique(-scores[order], return_index=True)
    ordered = weights[:, order] * (np.nan if np.isnan(scores).any() else 1)
    hits = np.add.reduceat(ordered * positive[order], starts, axis=1)
    return hits, np.add.reduceat(ordered, starts, axis=1) - hits


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
