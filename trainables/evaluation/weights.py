"""How often each image counts in a metric. Every formula takes this, and so serves the bootstrap too."""

from collections.abc import Iterator
from typing import Self

import numpy as np


class Weights:
    """Each image counts once, and a metric has one value. Under `bootstrap.Resamples` it has one for each resample."""

    def __getitem__(self, images: np.ndarray) -> Self:
        """The weights of some of the images."""
        return self

    def totals(self, values: np.ndarray, bin_of: np.ndarray, bins: int) -> np.ndarray:
        """(bins, resamples): the weighted sum of the images' values in each bin."""
        return np.bincount(bin_of, values, bins)[:, None]

    def total(self, values: np.ndarray) -> np.ndarray:
        """(resamples,)"""
        return np.array([values.sum()], dtype=np.float64)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(resamples,)"""
        return ratio(self.total(values), self.total(np.ones(len(values))))

    def in_chunks(self, bins: int) -> Iterator[Self]:
        """A few resamples at a time, so that `totals` over this many bins stays small."""
        yield self


ONCE = Weights()


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)
