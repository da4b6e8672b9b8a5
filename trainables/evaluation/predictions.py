"""What a model says about images, as NumPy arrays. Imports no torch."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Predictions:
    log_probabilities: np.ndarray  # (images, classes)
    scores: dict[str, np.ndarray]  # each higher for a more familiar image

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.log_probabilities)


@dataclass(frozen=True)
class SplitPredictions:
    familiar: Predictions  # for the labelled images
    foreign: dict[str, Predictions]  # for each OOD set
