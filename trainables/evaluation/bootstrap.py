"""95% intervals, by drawing patients with replacement.

A resample is a count for each patient, so that a metric is found for all resamples at once. Resample 0 is the data as
it stands. Models that are compared share the resamples, which pairs their difference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trainables.evaluation.weights import Weights

RESAMPLES = 1000
MOST_UNITS = 4000  # that are drawn. More patients are dealt at random into this many blocks, which vary just as much
MOST_TOTALS = 2**18  # numbers in one step of a metric
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Resamples(Weights):
    """How often each image's patient is drawn, in each resample."""

    unit_of: np.ndarray  # (images,): the number of its patient, or of its patient's block
    counts: np.ndarray  # (units, 1 + resamples)

    @classmethod
    def of(cls, patients: np.ndarray, seed: int, count: int = RESAMPLES) -> Self:
        random = np.random.default_rng(seed)
        distinct, patient_of = np.unique(patients, return_inverse=True)
        units = min(len(distinct), MOST_UNITS)
        counts = np.ones((units, 1 + count))
        for resample in range(1, 1 + count):
            counts[:, resample] = np.bincount(random.integers(0, units, units), minlength=units)
        return cls(random.permutation(len(distinct))[patient_of] % MOST_UNITS, counts)

    def followed_by(self, other: "Resamples") -> "Resamples":
        """Of these images and then the other's, each set drawn by itself."""
        unit_of = np.concatenate([self.unit_of, len(self.counts) + other.unit_of])
        return Resamples(unit_of, np.concatenate([self.counts, other.counts]))

    def __getitem__(self, images: np.ndarray) -> Self:
        return replace(self, unit_of=self.unit_of[images])

    def totals(self, values: np.ndarray, bin_of: np.ndarray, bins: int) -> np.ndarray:
        from scipy.sparse import csr_array

        some = values != 0
        entries = values[some].astype(np.float64), (bin_of[some], self.unit_of[some])
        return csr_array(entries, shape=(bins, len(self.counts))) @ self.counts

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.unit_of, values, len(self.counts)) @ self.counts

    def in_parts(self, bins: int) -> Iterator[Self]:
        size = max(16, MOST_TOTALS // (bins + 1))
        for start in range(0, self.counts.shape[1], size):
            yield replace(self, counts=np.ascontiguousarray(self.counts[:, start : start + size]))


@dataclass(frozen=True)
class Estimate:
    """A metric's value, and its spread over the resamples."""

    value: float
    errors: np.ndarray  # how far each resample strays from it; NaN where the metric is undefined
    span: tuple[float, float] = (0.0, 1.0)  # the values that the metric can take

    @classmethod
    def of(cls, values: np.ndarray, span: tuple[float, float] = (0.0, 1.0)) -> Self:
        """From a metric for each of the resamples. Resampling inflates an ECE, so the errors are centred."""
        defined = values[1:][np.isfinite(values[1:])]
        return cls(float(values[0]), values[1:] - (defined.mean() if len(defined) else np.nan), span)

    @classmethod
    def over_runs(cls, runs: Sequence["Estimate"], seed: int) -> "Estimate":
        """The mean of several trainings, unsure by their spread too. With few of them that is Student's t."""
        values, errors = np.array([run.value for run in runs]), np.mean([run.errors for run in runs], axis=0)
        if len(runs) > 1:
            luck = np.random.default_rng(seed).standard_t(len(runs) - 1, len(errors))
            errors = errors + luck * values.std(ddof=1) / np.sqrt(len(runs))
        return replace(runs[0], value=float(values.mean()), errors=errors)

    @classmethod
    def mean(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Of several classes or sets. Where a resample lacks a rare class, that class counts with its own value."""
        errors = np.nan_to_num([part.errors for part in parts], nan=0.0).mean(axis=0)
        return Estimate(float(np.mean([part.value for part in parts])), errors, parts[0].span)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.errors - other.errors, UNBOUNDED)

    def interval(self, lowest: float | None = None, highest: float | None = None) -> tuple[float, float]:
        errors = self.errors[np.isfinite(self.errors)]
        if not len(errors):
            return np.nan, np.nan
        low, high = np.clip(self.value + np.quantile(errors, [0.025, 0.975]), *self.span)
        return float(low), float(high)
