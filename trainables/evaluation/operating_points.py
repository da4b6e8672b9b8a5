"""Operating points: the probability from which a class is called, for a wanted sensitivity or specificity."""

import math
from typing import Literal

import numpy as np

from trainables.tasks import task_of

Target = Literal["sensitivity", "specificity"]

# A factor on the odds, so that the image that sets a threshold stays on its side of it on any device.
ROUNDING = 1.0001


def threshold_for(probabilities: np.ndarray, truth: np.ndarray, target: Target, share: float) -> float:
    """The threshold that just reaches this share on these images, or NaN if none of them counts towards it.

    `truth` is 1 where the class is present, 0 where it is absent and -1 where that is unknown.
    """
    counted = np.sort(probabilities[truth == (1 if target == "sensitivity" else 0)])
    if not len(counted):
        return math.nan
    needed = max(1, math.ceil(share * len(counted) - 1e-9))
    if target == "sensitivity":
        return _with_odds_times(counted[-needed], 1 / ROUNDING)
    return math.nextafter(_with_odds_times(counted[needed - 1], ROUNDING), math.inf)


def thresholds_for(log_probabilities: np.ndarray, labels: np.ndarray, target: Target, share: float) -> np.ndarray:
    """One for each class against the rest, or for each finding."""
    task = task_of(log_probabilities)
    columns = zip(task.probabilities(log_probabilities).T, task.truth(labels).T, strict=True)
    return np.array([threshold_for(probabilities, truth, target, share) for probabilities, truth in columns])


def _with_odds_times(probability: float, factor: float) -> float:
    return float(probability * factor / (1 - probability + probability * factor))
