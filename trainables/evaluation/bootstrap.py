"""95% intervals, by drawing patients with replacement.

A resample is a count for each patient, so that a metric is found for all resamples at once. Resample 0 is the data as
it stands. Models that are compared share the resamples, which pairs their difference.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trainables.evaluation.weights import Weights

RESAMPLES = 1000
MOST_UNITS = 2000  # that are drawn. More patients are dealt at random into this many blocks, which vary just as much
MOST_TOTALS = 2**18  # numbers in one step of a metric
Z = 1.959964  # standard errors on each side of a 95% interval
FEWEST_CASES = 4  # an AUROC has fewer if one patient stands for a class. No resample can then show how patients vary
SHARE = (0.0, 1.0)
UNBOUNDED = (-math.inf, math.inf)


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
        drawn = random.integers(0, units, (units, count))  # each column is a resample's units
        counts = np.ones((units, 1 + count))
        counts[:, 1:] = np.bincount((drawn * count + np.arange(count)).ravel(), minlength=drawn.size).reshape(-1, count)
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

    def in_chunks(self, bins: int) -> Iterator[Self]:
        size = max(16, MOST_TOTALS // (bins + 1))
        for start in range(0, self.counts.shape[1], size):
            yield replace(self, counts=np.ascontiguousarray(self.counts[:, start : start + size]))


@dataclass(frozen=True)
class Estimate:
    """A metric's value, and its spread over the resamples."""

    value: float
    errors: np.ndarray  # how far each resample strays from it; NaN where the metric is undefined
    span: tuple[float, float] = SHARE  # the values that the metric can take
    cases: float = math.inf  # on which it rests. That bounds a perfect score, from which no resample strays
    seed_errors: np.ndarray | float = 0.0  # draws of how far the mean of trainings with other seeds would stray
    bias: float = 0.0  # how far above the truth the value may lie through the noise in it, as an ECE does

    @classmethod
    def of(cls, values: np.ndarray, span: tuple[float, float] = SHARE, cases: float = math.inf) -> Self:
        """From a metric for each of the resamples."""
        defined = values[1:][np.isfinite(values[1:])]
        return cls(float(values[0]), values[1:] - (defined.mean() if len(defined) else np.nan), span, cases)

    @classmethod
    def of_calibration_error(cls, values: np.ndarray, cases: float = math.inf) -> Self:
        """A sum of absolute values grows with the noise in them, so that even a calibrated model has some ECE.

        A resample has √2 times the noise of the data. How much that adds shows how much the data's own noise has added.
        """
        added = max(0.0, float(np.nanmean(values) - values[0]))
        return replace(cls.of(values, SHARE, cases), bias=added / (math.sqrt(2) - 1))

    @classmethod
    def over_runs(cls, runs: Sequence["Estimate"], seed: int) -> "Estimate":
        """The mean of several trainings, unsure by their spread too. With few of them that is Student's t."""
        if len(runs) == 1:
            return runs[0]
        values, errors = np.array([run.value for run in runs]), np.mean([run.errors for run in runs], axis=0)
        draws = np.random.default_rng(seed).standard_t(len(runs) - 1, RESAMPLES)
        seed_errors = draws * values.std(ddof=1) / np.sqrt(len(runs))
        bias = float(np.mean([run.bias for run in runs]))
        return replace(runs[0], value=float(values.mean()), errors=errors, seed_errors=seed_errors, bias=bias)

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"], weights: Sequence[float] | None = None) -> "Estimate":
        """Of several classes, groups or sets. One that a resample lacks counts there with its own value."""
        shares = np.ones(len(estimates)) if weights is None else np.array(weights)
        shares = shares / shares.sum()
        return Estimate(
            value=float(np.average([one.value for one in estimates], weights=weights)),
            errors=shares @ np.nan_to_num([one.errors for one in estimates], nan=0.0),
            span=estimates[0].span,
            cases=sum(one.cases for one in estimates),
            seed_errors=sum(share * one.seed_errors for share, one in zip(shares, estimates, strict=True)),
            bias=float(shares @ [one.bias for one in estimates]),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        errors, seed_errors = self.errors - other.errors, self.seed_errors - other.seed_errors
        return Estimate(self.value - other.value, errors, UNBOUNDED, math.inf, seed_errors, self.bias - other.bias)

    @property
    def standard_error(self) -> float:
        """From the choice of patients alone."""
        errors = self.errors[np.isfinite(self.errors)]
        return float(errors.std()) if len(errors) else math.nan

    def interval(self) -> tuple[float, float]:
        """Near an end of its span a metric can only stray one way, so there the interval leans away from that end."""
        value, margin = self.value, math.hypot(Z * self.standard_error, np.quantile(np.abs(self.seed_errors), 0.95))
        if self.span == UNBOUNDED or math.isnan(margin):
            return value - margin - max(0, self.bias), value + margin - min(0, self.bias)
        if self.span == SHARE:
            low, high = _wilson(value, margin, self.cases)
            return max(0.0, value - margin - self.bias) if self.bias else low, high
        # The other metrics have a floor of 0 alone. These are the limits of a Poisson count with that margin.
        lean = margin**2 / (2 * value) if value > 0 else 0.0
        reach = math.hypot(margin, lean)
        return value + lean - reach, value + lean + reach


def _wilson(share: float, margin: float, cases: float) -> tuple[float, float]:
    """Wilson's interval, for as many independent cases as would give this margin.

    No score is surer than a perfect one on these `cases` would be.
    """
    variance = share * (1 - share)
    pull = margin**2 / variance if variance > 1e-12 and cases >= FEWEST_CASES else Z**2 / cases
    middle, reach = share + pull / 2, math.sqrt(max(0, pull * variance) + pull**2 / 4)
    low, high = (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)
    low_if_perfect = 1 / (1 + Z**2 / cases)
    return min(share, max(0.0, low), low_if_perfect), max(share, min(1.0, high), 1 - low_if_perfect)
