"""One model's predictions on the validation and test parts, and every metric that they give, with its interval."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from trainables.evaluation import figures, metrics
from trainables.evaluation.bootstrap import UNBOUNDED, Estimate
from trainables.evaluation.operating_points import thresholds_for
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth, PredictionTable

SENSITIVITY = 0.9  # that a class's threshold is set for, unless the user asks for another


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

    def estimates(self, ground_truth: GroundTruth, sensitivity: float = SENSITIVITY) -> dict[str, Estimate]:
        """Named as the metrics are, but with no split, and with classes by their numbers."""
        return self.estimates_on(self.table(ground_truth), sensitivity) | dict(self._detection(ground_truth))

    def estimates_on(self, table: PredictionTable, sensitivity: float = SENSITIVITY) -> dict[str, Estimate]:
        """Of its predictions for any labelled set, such as an external one, at its own thresholds."""
        return figures.estimates_of(table, self.thresholds(sensitivity))

    def thresholds(self, sensitivity: float = SENSITIVITY) -> np.ndarray:
        """(classes,): the probability from which that share of a class's new images is found, or NaN."""
        if self.given_threshold is None:
            return thresholds_for(self.val.log_probabilities, self.val_labels, "sensitivity", sensitivity)
        return np.full(self.val.task.classes, self.given_threshold)

    def is_a_constant_guess(self, ground_truth: GroundTruth) -> bool:
        """Whether the data cannot tell it from a model that gives every image the same answer."""
        table = self.table(ground_truth)
        if not table.probabilities.size:
            return False
        gains = _ranking_gain(table) if table.task.multilabel else _accuracy_gains(table)
        return not any(gain.interval()[0] > 1e-9 for gain in gains)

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


def _accuracy_gains(table: PredictionTable) -> list[Estimate]:
    """Over always naming one class: in accuracy, and in balanced accuracy."""
    labels, resamples = table.ground_truth.labels, table.ground_truth.resamples
    right, commonest = table.probabilities.argmax(axis=1) == labels, labels == np.bincount(labels).argmax()
    recalls = [resamples[labels == label].mean(right[labels == label]) for label in np.unique(labels)]
    gains = resamples.mean(right) - resamples.mean(commonest), np.mean(recalls, axis=0) - 1 / len(recalls)
    return [Estimate.of(gain, UNBOUNDED) for gain in gains]


def _ranking_gain(table: PredictionTable) -> list[Estimate]:
    """Of the mean AUROC over a half. Accuracy would not do, since a good model may call a rare finding nowhere."""
    gains = []
    for known, p, positive in map(table.against_rest, table.reported):
        areas = metrics.weighted_auroc(p, positive, table.ground_truth.resamples[known])
        if np.isfinite(areas[0]):
            gains.append(Estimate.of(areas - 0.5, UNBOUNDED))
    return [Estimate.mean(gains)] if gains else []
