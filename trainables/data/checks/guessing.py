"""How well labels can be guessed from some features, across patients, and whether chance explains it.

It is NumPy alone, since importing scikit-learn would take longer than all the checks do.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from trainables.data.labels import ABSENT, PRESENT

FOLDS = 5
PENALTY = 0.3  # of the ridge regression, for each image
BEST = 4  # features in the second regression
MOST_VALUES = 24  # of one property, that get a feature of their own
STEPS = (0.1, 0.3, 0.5, 0.7, 0.9)  # the quantiles at which a number is cut
CHANCE = 0.0003  # how often one check may be sure by chance, over all its classes
SPREAD = 1.2  # a cross-validated AUROC strays this much further from a half than that of a fixed score
LIKELY = 3.0  # standard errors above chance, which are enough for a warning
DOUBT = 0.1  # how far below an alarm's level the 95% interval may reach
ENOUGH = 10  # patients with a class and without, under which its AUROC is mostly noise


class Guess(NamedTuple):
    """How well one class is guessed."""

    target: int  # its column in the truth
    auroc: float
    errors: float  # how many standard errors that lies above chance
    is_sure: bool
    patients: float  # on its smaller side

    def reaches(self, level: float) -> bool:
        """Whether the AUROC is that high, and neither chance nor a much lower one explains it."""
        lowest = self.auroc - 2 * math.sqrt(self.auroc * (1 - self.auroc) / self.patients)
        return self.is_sure and self.auroc >= level and lowest >= level - DOUBT


@dataclass(frozen=True)
class Sample:
    """A bounded number of images, among which rare classes have more than their share."""

    rows: np.ndarray
    weights: np.ndarray  # how many images each one stands for
    truth: np.ndarray  # (images, targets) marks
    patients: np.ndarray  # numbered from 0

    @classmethod
    def of(cls, truth: np.ndarray, patients: np.ndarray | pd.Series, size: int) -> Self:
        """About `size` images at random, and at most as many again so that every class is met."""
        chances = np.full(len(truth), size / max(len(truth), 1))
        for marks in np.ascontiguousarray(truth.T):
            rarer = np.flatnonzero(min(marks == PRESENT, marks == ABSENT, key=np.count_nonzero))
            chances[rarer] = chances[rarer].clip(min=size / truth.shape[1] / max(len(rarer), 1))
        random = np.random.default_rng(0)
        rows = np.flatnonzero(random.random(len(truth)) < chances)
        numbers, names = pd.factorize(np.asarray(patients.take(rows)), sort=True)
        return cls(rows, 1 / chances[rows].clip(max=1), truth[rows], random.permutation(len(names))[numbers])

    def from_features(self, features: np.ndarray) -> list[Guess]:
        """By the better of two ridge regressions: one on all features, and one on the few that fit each class best.

        Among hundreds of features, the first would miss a small marker.
        """
        scores = np.zeros((2, *self.truth.shape))
        features = _standardised(features)
        whole = features.T @ features
        for held_out, residuals in self._folds() if features.size else ():
            unseen = features[held_out]
            ridge = whole - unseen.T @ unseen + PENALTY * len(features) * np.eye(len(whole), dtype=np.float32)
            fits = features.T @ residuals
            scores[0, held_out] = unseen @ np.linalg.solve(ridge, fits)
            for target, best in enumerate(np.argsort(-np.abs(fits), axis=0)[:BEST].T):
                coefficients = np.linalg.solve(ridge[np.ix_(best, best)], fits[best, target])
                scores[1, held_out, target] = unseen[:, best] @ coefficients
        return list(self._judged(scores))

    def from_groups(self, values: pd.Series) -> list[Guess]:
        """By how much commoner a class is in an image's group than overall."""
        scores, groups = np.zeros((1, *self.truth.shape)), values.factorize()[0]
        for held_out, residuals in self._folds():
            sizes = np.bincount(groups, ~held_out) + 1
            rates = np.array([np.bincount(groups, one) / sizes for one in residuals.T]).T
            scores[0, held_out] = rates[groups[held_out]]
        return list(self._judged(scores))

    def agreement(self, features: np.ndarray, target: int) -> float:
        """How closely the best of these features follows a class."""
        fits = _standardised(features).T @ _residuals(self.truth[:, [target]])
        return float(np.abs(fits).max(initial=0))

    def _folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each fold's images, and the others' residuals. A patient's own images would let anything predict theirs."""
        for fold in range(FOLDS):
            held_out = self.patients % FOLDS == fold
            yield held_out, _residuals(self.truth, ~held_out[:, None])

    def _judged(self, scores: np.ndarray) -> Iterator[Guess]:
        """`scores` is (ways of guessing, images, targets). A class that no image has, or lacks, is left out."""
        needed = -SPREAD * NormalDist().inv_cdf(CHANCE / self.truth.shape[1])
        for target, marks in enumerate(self.truth.T):
            sides = marks == PRESENT, marks == ABSENT
            if all(side.any() for side in sides):
                area = max(auroc(own[:, target], *(self.weights * side for side in sides)) for own in scores)
                counts = [self._patients_in(side) for side in sides]
                errors = (area - 0.5) / chance_error(*counts)
                yield Guess(target, round(area, 3), errors, errors >= needed, min(counts))

    def _patients_in(self, images: np.ndarray) -> float:
        """Kish's effective number, which is lower where a few patients have most of the images."""
        totals = np.bincount(self.patients, self.weights * images)
        return float(totals.sum() ** 2 / np.square(totals).sum())


def worst(guesses: Sequence[Guess], alarming: float) -> Guess:
    """The highest that raises an alarm, or else the highest of those that say most."""
    return max(guesses, key=lambda one: (one.reaches(alarming), one.is_sure, one.patients >= ENOUGH, one.auroc))


def steps(values: np.ndarray) -> np.ndarray:
    """Whether each of (images, numbers) is above each of its quantiles. On these, a linear model can follow a curve."""
    return np.hstack([values > level for level in np.quantile(values, STEPS, axis=0)])


def indicators(values: pd.Series) -> np.ndarray:
    """(images, features) of one property: which of its commonest values an image has, and the `steps` of a number."""
    codes = values.factorize(use_na_sentinel=False)[0]
    is_value = codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:MOST_VALUES]
    is_value = is_value[:, is_value.sum(axis=0) > 1]
    if not pd.api.types.is_numeric_dtype(values):
        return is_value
    numbers = values.fillna(0).to_numpy(float)[:, None]
    return np.hstack([is_value, steps(numbers), pd.DataFrame(numbers).rank()])


def auroc(scores: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> float:
    """`positives` and `negatives` hold the weight that each image has on that side."""
    level_of = np.unique(scores, return_inverse=True)[1]
    having, lacking = (np.bincount(level_of, side) / side.sum() for side in (positives, negatives))
    return float(having @ (lacking.cumsum() - lacking / 2))


def chance_error(positives: float, negatives: float) -> float:
    """The standard error of the AUROC of a random score, with this many cases."""
    return math.sqrt((positives + negatives + 1) / (12 * positives * negatives))


def _standardised(features: np.ndarray) -> np.ndarray:
    """Without those that never vary."""
    features = features[:, (features != features[:1]).any(axis=0)].astype(np.float32)
    return (features - features.mean(axis=0)) / features.std(axis=0)


def _residuals(truth: np.ndarray, seen: np.ndarray | bool = True) -> np.ndarray:
    """Each label less its class's rate. It is 0 where the label is unknown or not `seen`."""
    has, lacks = (truth == PRESENT) & seen, (truth == ABSENT) & seen
    known = has | lacks
    return (has - known * has.sum(axis=0) / known.sum(axis=0).clip(min=1)).astype(np.float32)
