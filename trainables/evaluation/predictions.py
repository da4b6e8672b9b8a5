"""What a model says about images, as NumPy arrays. Imports no torch."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Predictions:
    """A model's class probabilities and OOD scores for a set of images."""

    log_probabilities: np.ndarray  # (images, classes)
    scores: dict[str, np.ndarray]  # each higher for a more familiar image

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.log_probabilities)


@dataclass(frozen=True)
class SplitPredictions:
    """The predictions for a split's labelled images and for its OOD sets."""

    familiar: Predictions  # for the labelled images
    foreign: dict[str, Predictions]  # for each OOD set
