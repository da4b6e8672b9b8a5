"""One model's predictions on the validation and test parts, and every metric that they give, with its interval."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from trainables.evaluation import figures, metrics
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.operating_points import USUAL_GOAL, Goal, thresholds_for
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth, PredictionTable

SENSITIVITY = USUAL_GOAL.share


def mean_ood_auroc(estimates: dict[str, Estimate], sets: Collection[str], score: str | None) -> Estimate | None:
    """One score's mean over these OOD sets. None unless it is defined on each."""
    names = [f"ood/{name}/{score}/auroc" for name in sets]
    if not names or any(name not in estimates for name in names):
        return None
    return Estimate.mean([estimates[name] for name in names])


@dataclass(frozen=True)
class ModelResults:
    """One model's validation and test predictions. For a baseline that only detects, the probabilities are empty."""

    own_score: str | None
    val_labels: np.ndarray
    val: Predictions
    test: SplitPredictions
    given_threshold: float | None = None  # for every class, in place of those that the validation part would give

    def table(self, ground_truth: GroundTruth) -> PredictionTable:
        return PredictionTable(ground_truth, self.test.familiar)

    def estimates(self, ground_truth: GroundTruth, goal: Goal = USUAL_GOAL) -> dict[str, Estimate]:
        """Named as the metrics are, but with no split, and with classes by their numbers."""
        return self.estimates_on(self.table(ground_truth), goal) | dict(self._detection(ground_truth))

    def estimates_on(self, table: PredictionTable, goal: Goal = USUAL_GOAL) -> dict[str, Estimate]:
        """Of its predictions for any labelled set, such as an external one, at its own thresholds."""
        return figures.estimates_of(table, self.thresholds(goal))

    def thresholds(self, goal: Goal = USUAL_GOAL) -> np.ndarray:
        """(classes,): the probability from which a class is called so as to reach the goal on new images, or NaN."""
        if self.given_threshold is None:
            return thresholds_for(self.val.log_probabilities, self.val_labels, *goal)
        return np.full(self.val.task.classes, self.given_threshold)

    def _detection(self, ground_truth: GroundTruth) -> Iterator[tuple[str, Estimate]]:
        for name, foreign in self.test.foreign.items():
            resamples = ground_truth.foreign_resamples[name]
            familiar = np.arange(len(resamples.unit_of)) < len(ground_truth.labels)
            patients = len(np.unique(ground_truth.patients)), len(np.unique(ground_truth.foreign_patients[name]))
            for by, scores in foreign.scores.items():
                both = np.concatenate([self.test.familiar.scores[by], scores])
                areas = metrics.weighted_auroc(both, familiar, resamples)
                if np.isfinite(areas[0]):
                    yield f"ood/{name}/{by}/auroc", Estimate.of(areas, cases=figures.auroc_cases(*patients))
