"""`combined`: several OOD scores joined into one p-value, by how they fall among those of validation images.

The scores' p-values are joined by a weighted harmonic mean (Wilson 2019). It follows the smallest, so one score that
sees a shift is enough, where a sum of logarithms lets the blind ones outvote it. The scores are not independent, so
that mean is then itself ranked among the validation images'.
"""

from collections.abc import Mapping

import numpy as np

Scores = Mapping[str, np.ndarray]

TAIL = 0.1  # the share of the validation images, the least familiar, from which the tail's slope is estimated
SMALLEST_LOG_P = -700.0  # near the smallest float


class PValues:
    """Turns a score into the chance that a familiar image looks at least as foreign.

    At a validation image's score that is (1 + the validation images as foreign or more) / (1 + all of them). Between
    two of them it is interpolated, so that rounding cannot move it by a whole rank.
    """

    def __init__(self, validation: np.ndarray) -> None:
        reference = np.sort(validation[np.isfinite(validation)].astype(np.float64))
        if not len(reference):
            reference = np.zeros(1)  # every p-value is then 1
        self.scores, ties = np.unique(reference, return_counts=True)
        self.p_values = (1 + ties.cumsum()) / (1 + len(reference))
        lowest = reference[: max(2, int(TAIL * len(reference)) + 1)]
        excess = (lowest[-1] - lowest).sum() / max(1, len(lowest) - 1)
        self.tail_scale = excess or np.inf  # scores that are all alike tell nothing of a tail

    def log(self, scores: np.ndarray) -> np.ndarray:
        """Beyond the least familiar validation image all would tie, so there the p-value falls off exponentially."""
        beyond = (self.scores[0] - scores).clip(min=0)  # NaN stays NaN
        return np.log(np.interp(scores, self.scores, self.p_values)) - beyond / self.tail_scale


class Combined:
    """Joins the fitted scores and the method's own."""

    def __init__(self, validation: Scores, weights: Mapping[str, float]) -> None:
        self.weights = {name: weight for name, weight in weights.items() if name in validation}
        self.each = {name: PValues(validation[name]) for name in self.weights}
        self.joint = PValues(self._log_harmonic_mean(validation))

    def p_values(self, scores: Scores) -> np.ndarray:
        return np.exp(self.joint.log(self._log_harmonic_mean(scores)).clip(min=SMALLEST_LOG_P))

    def _log_harmonic_mean(self, scores: Scores) -> np.ndarray:
        """Up to a constant."""
        terms = [np.log(weight) - self.each[name].log(scores[name]) for name, weight in self.weights.items()]
        with np.errstate(invalid="ignore"):
            return -np.logaddexp.reduce(terms, axis=0)
