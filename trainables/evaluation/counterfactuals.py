"""A counterfactual is an image that has been changed until a model gives another answer. Imports no torch."""

from dataclasses import dataclass

import numpy as np

SURE = 0.9  # the probability that a counterfactual is to reach, unless the user asks for another


@dataclass(frozen=True)
class Counterfactual:
    """The least change of one image that was found."""

    original: np.ndarray  # bytes, of shape (channels, height, width)
    changed: np.ndarray
    label: int  # the number of the class or finding that it was to get, or to lose
    before: float  # the model's probability of that class
    after: float
    reached: bool  # if not, `changed` is where the search gave up

    @property
    def difference(self) -> np.ndarray:
        return self.changed.astype(np.int16) - self.original

    @property
    def size(self) -> float:
        """The root mean square of the change, in grey levels of 255."""
        return float(np.sqrt(np.square(self.difference, dtype=np.float64).mean()))
