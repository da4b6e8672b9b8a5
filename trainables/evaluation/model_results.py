"""One model's predictions on the validation and test parts, and every metric that they give, with its interval."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from trainables.data.dataset import Split
from trainables.evaluation import bootstrap, metrics
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.seeds import derive

SENSITIVITY = 0.9  # that a class's threshold reaches on validation data, unless the user asks for another


def mean_ood_auroc(estimates: dict[str, Estimate], sets: Collection[str], score: str | None) -> Estimate | None:
    """One score's mean over these OOD sets. None unless it is defined on each."""
    names = [f"ood/{name}/{score}/auroc" for name in sets]
    if not names or any(name not in estimates for name in names):
        return None
    areas = [estimates[name] for name in names]
    return Estimate(float(np.mean([area.value for area in areas])), np.mean([area.errors for area in areas], axis=0))


@dataclass(frozen=True)
class GroundTruth:
    """The test part without its images. It is the same for every model and repeat of a sweep."""

    labels: np.ndarray
    patients: np.ndarray
    foreign_patients: dict[str, np.ndarray]

    @classmethod
    def of(cls, test: Split) -> Self:
        return cls(test.images.labels, test.images.patients, {name: s.patients for name, s in test.ood.items()})

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """The resamples of each OOD set, and under "" those of the labelled images."""
        sets = {"": self.patients} | self.foreign_patients
        count = bootstrap.resample_count(max(map(len, sets.values())))
        return {name: bootstrap.resamples(patients, count, derive("resample", name)) for name, patients in sets.items()}


@dataclass(frozen=True)
class ModelResults:
    """One model's validation and test predictions. For a baseline that only detects, the probabilities are empty."""

    own_score: str | None
    val_labels: np.ndarray
    val: Predictions
    test: SplitPredictions

    def estimates(self, ground_truth: GroundTruth, sensitivity: float = SENSITIVITY) -> dict[str, Estimate]:
        """Named as the metrics are, but with no split, and with classes by their numbers."""
        found = dict(self._classification(ground_truth, sensitivity)) | dict(self._detection(ground_truth))
        return {name: Estimate.of(values) for name, values in found.items() if np.isfinite(values[0])}

    def is_a_constant_guess(self, ground_truth: GroundTruth) -> bool:
        """Whether neither its accuracy nor its balanced accuracy is clearly above that of always naming one class."""
        p, labels, weights = self.test.familiar.probabilities, ground_truth.labels, ground_truth.weights[""]
        if not p.size:
            return False
        right, commonest = p.argmax(axis=1) == labels, labels == np.bincount(labels).argmax()
        recalls = [metrics.weighted_mean(right, weights, labels == label) for label in np.unique(labels)]
        gains = (
            metrics.weighted_mean(right, weights) - metrics.weighted_mean(commonest, weights),
            np.mean(recalls, axis=0) - 1 / len(recalls),
        )
        return not any(Estimate.of(gain).interval(-1, 1)[0] > 1e-9 for gain in gains)

    def threshold(self, label: int, sensitivity: float) -> float:
        """The highest probability of a class at which that share of its validation images is found."""
        own = np.sort(self.val.probabilities[self.val_labels == label, label])
        return float(own[int(len(own) * (1 - sensitivity) + 1e-9)]) if len(own) else np.nan

    def _classification(self, ground_truth: GroundTruth, sensitivity: float) -> Iterator[tuple[str, np.ndarray]]:
        p, labels, weights = self.test.familiar.probabilities, ground_truth.labels, ground_truth.weights[""]
        if not p.size:
            return
        present = np.unique(labels)
        for name, metric in (
            ("auroc", metrics.weighted_auroc),
            ("average_precision", metrics.weighted_average_precision),
        ):
            each = {label: metric(p[:, label], labels == label, weights) for label in present}
            yield from ((f"{name}/{label}", values) for label, values in each.items())
            yield name, np.mean(list(each.values()), axis=0)
        yield "accuracy", metrics.weighted_accuracy(p, labels, weights)
        yield "brier", metrics.weighted_brier(p, labels, weights)
        yield from zip(("ece", "mce"), metrics.weighted_calibration(p, labels, weights), strict=True)
        for label in present:
            threshold = self.threshold(label, sensitivity)
            if np.isfinite(threshold):
                called, ill = p[:, label] >= threshold, labels == label
                yield f"sensitivity/{label}", metrics.weighted_mean(called, weights, ill)
                yield f"specificity/{label}", metrics.weighted_mean(~called, weights, ~ill)
                yield f"ppv/{label}", metrics.weighted_mean(ill, weights, called)

    def _detection(self, ground_truth: GroundTruth) -> Iterator[tuple[str, np.ndarray]]:
        for name, foreign in self.test.foreign.items():
            weights = np.hstack([ground_truth.weights[""], ground_truth.weights[name]])
            familiar = np.arange(weights.shape[1]) < len(ground_truth.labels)
            for by, scores in foreign.scores.items():
                areas = metrics.weighted_auroc(
                    np.concatenate([self.test.familiar.scores[by], scores]), familiar, weights
                )
                yield f"ood/{name}/{by}/auroc", areas
