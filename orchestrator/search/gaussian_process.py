"""A belief about a smooth function on the unit cube, which observations narrow down."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

# These are fixed, since a few dozen trials are too few to fit them.
NOISE = 0.15  # the variance of one training's merit, where that of all trials' is 1
OWN_LENGTH = 0.35  # the share of a range over which a setting's own effect changes
JOINT_LENGTH = 0.8  # likewise for the effect of all settings together


def kernel(places: np.ndarray) -> np.ndarray:
    """The sum of each setting's own effect, of their joint one, and of an unknown level.

    Often one setting matters far more than the rest. Its own effect is then learnt from every trial, however the others
    lie, and the search is not drawn to the cube's corners.
    """
    squares = np.square(places.T[:, :, None] - places.T[:, None, :])
    own = np.exp(-squares / (2 * OWN_LENGTH**2)).mean(axis=0)
    distance = np.sqrt(5 * squares.sum(axis=0)) / JOINT_LENGTH
    joint = (1 + distance + distance**2 / 3) * np.exp(-distance)  # Matérn 5/2
    return 0.9 * own + 0.4 * joint + 1


@dataclass(frozen=True)
class Belief:
    """A normal distribution of the function's values at some places."""

    mean: np.ndarray
    covariance: np.ndarray
    evidence: float = 0.0  # the log likelihood of what it has been given, up to a constant

    @classmethod
    def prior(cls, places: np.ndarray) -> Self:
        return cls(np.zeros(len(places)), kernel(places))

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())

    def given(self, values: np.ndarray, noise: float = NOISE) -> Self:
        """About the other places, once the first ones have shown these values."""
        seen = len(values)
        if not seen:
            return self
        root = np.linalg.cholesky(self.covariance[:seen, :seen] + noise * np.eye(seen))
        surprise = solve_triangular(root, values - self.mean[:seen], lower=True)
        bearing = solve_triangular(root, self.covariance[:seen, seen:], lower=True)
        return type(self)(
            self.mean[seen:] + bearing.T @ surprise,
            self.covariance[seen:, seen:] - bearing.T @ bearing,
            self.evidence - surprise @ surprise / 2 - np.log(root.diagonal()).sum(),
        )

    def awaiting(self, count: int) -> Self:
        """Likewise, if the first places will show just what is expected. That leaves less to learn near them."""
        return replace(self.given(self.mean[:count]), evidence=self.evidence)

    def led_by(self, other: "Belief", correlation: float) -> Self:
        """This prior, given a belief about a correlated function that had the same prior."""
        explained = correlation**2 * (self.covariance - other.covariance)
        return type(self)(correlation * other.mean, self.covariance - explained)
