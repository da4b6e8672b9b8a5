"""95% intervals, by drawing patients with replacement.

A resample is a row of weights, one for each image, so that a metric is found for all resamples at once. Row 0 is the
data as it stands. Models that are compared share the rows, which pairs their difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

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
    """A metric's value, and its spread over the resamples."""

    value: float
    errors: np.ndarray  # how far each resample strays from it; NaN where the metric is undefined

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """From a metric for each row of the resamples. Resampling inflates an ECE, so the errors are centred."""
        defined = values[1:][np.isfinite(values[1:])]
        return cls(float(values[0]), values[1:] - (defined.mean() if len(defined) else np.nan))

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
        errors = self.errors[np.isfinite(self.errors)]
        if not len(errors):
            return np.nan, np.nan
        low, high = np.clip(self.value + np.quantile(errors, [0.025, 0.975]), lowest, highest)
        return float(low), float(high)
