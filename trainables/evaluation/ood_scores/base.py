"""What a fitted OOD score is given, and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class Representations:
    """Some images, in the forms that a score may look at. Each array has a row for each image."""

    layers: dict[str, np.ndarray]  # the network's features: `last`, and `early1`… where it has inner layers
    pixels: np.ndarray  # flat, in [0, 1], and shrunk to 32 px if they were larger
    labels: np.ndarray | None = None  # only of training images

    @property
    def features(self) -> np.ndarray:
        """What the network's head sees."""
        return self.layers["last"]


class OodScore(ABC):
    """A score that is fitted on training images, and is higher for a more familiar image.

    Whatever `fit` sets on `self` is stored with the model. It must be numbers, NumPy arrays, or dictionaries of them.

        class UsualBrightness(OodScore):
            def fit(self, train):
                self.usual = np.median(train.pixels.mean(axis=1))

            def score(self, images):
                return -abs(images.pixels.mean(axis=1) - self.usual)
    """

    keeps_features: ClassVar[bool] = False  # of single images, which are patient data
    reads_features: ClassVar[bool] = True  # it is then left out where a diverged network's features overflow
    weight_in_combined: ClassVar[float] = 0.0  # beside 1 for the method's own score

    @abstractmethod
    def fit(self, train: Representations) -> None: ...

    @abstractmethod
    def score(self, images: Representations) -> np.ndarray:
        """One number for each image."""
