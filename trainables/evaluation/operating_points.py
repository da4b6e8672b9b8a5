"""Operating points: the probability from which a class is called, for a wanted sensitivity or specificity."""

import math
from typing import Literal

import numpy as np

from trainables.tasks import task_of

Target = Literal["sensitivity", "specificity"]

USUAL: tuple[tuple[Target, float], ...] = (
    ("sensitivity", 0.9),
    ("sensitivity", 0.95),
    ("specificity", 0.9),
    ("specificity", 0.95),
)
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


def usual_points(log_probabilities: np.ndarray, labels: np.ndarray) -> list[dict[str, float]]:
    """For each class, the thresholds that people most often ask for, by names such as "sensitivity 0.9"."""
    named = {f"{target} {share}": thresholds_for(log_probabilities, labels, target, share) for target, share in USUAL}
    return [
        {name: float(thresholds[number]) for name, thresholds in named.items() if not np.isnan(thresholds[number])}
        for number in range(log_probabilities.shape[1])
    ]


def _with_odds_times(probability: float, factor: float) -> float:
    return float(probability * factor / (1 - probability + probability * factor))
