"""One model's predictions on the validation and test parts, and every figure that they give, with its interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from trainables.data.dataset import Split
from trainables.evaluation import bootstrap
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.seeds import derive

SENSITIVITY = 0.9  # that a class's threshold reaches on validation data, unless the user asks for another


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
    """What has no classes, such as mean brightness, has probabilities with no column."""

    own_score: str | None
    val_labels: np.ndarray
    val: Predictions
    test: SplitPredictions

    def figures(self, truth: GroundTruth, sensitivity: float = SENSITIVITY) -> dict[str, Estimate]:
        """Named as the metrics are, but with no split, and with classes by their numbers."""
        found = dict(self._classification(truth, sensitivity)) | dict(self._detection(truth))
        return {name: Estimate.of(figures) for name, figures in found.items() if np.isfinite(figures[0])}

    def threshold(self, label: int, sensitivity: float) -> float:
        """The highest probability of a class at which that share of its validation images is found."""
        own = np.sort(self.val.probabilities[self.val_labels == label, label])
        return float(own[int(len(own) * (1 - sensitivity) + 1e-9)]) if len(own) else np.nan

    def _classification(self, truth: GroundTruth, sensitivity: float) -> Iterator[tuple[str, np.ndarray]]:
        p, labels, weights = self.test.familiar.probabilities, truth.labels, truth.weights[""]
        if not p.size:
            return
        present = np.unique(labels)
        for name, figure in (("auroc", bootstrap.auroc), ("average_precision", bootstrap.average_precision)):
            each = {label: figure(p[:, label], labels == label, weights) for label in present}
            yield from ((f"{name}/{label}", figures) for label, figures in each.items())
            yield name, np.mean(list(each.values()), axis=0)
        yield "accuracy", bootstrap.mean(p.argmax(axis=1) == labels, weights)
        yield "brier", bootstrap.mean(np.square(p - np.eye(p.shape[1])[labels]).sum(axis=1) / 2, weights)
        yield from zip(("ece", "mce"), bootstrap.calibration(p, labels, weights), strict=True)
        for label in present:
            if np.isfinite(threshold := self.threshold(label, sensitivity)):
                called, ill = p[:, label] >= threshold, labels == label
                yield f"sensitivity/{label}", bootstrap.mean(called, weights, ill)
                yield f"specificity/{label}", bootstrap.mean(~called, weights, ~ill)
                yield f"ppv/{label}", bootstrap.mean(ill, weights, called)

    def _detection(self, truth: GroundTruth) -> Iterator[tuple[str, np.ndarray]]:
        own = []
        for name, foreign in self.test.foreign.items():
            weights = np.hstack([truth.weights[""], truth.weights[name]])
            familiar = np.arange(weights.shape[1]) < len(truth.labels)
            for by, scores in foreign.scores.items():
                areas = bootstrap.auroc(np.concatenate([self.test.familiar.scores[by], scores]), familiar, weights)
                yield f"ood/{name}/{by}/auroc", areas
                own += [areas] * (by == self.own_score)
        if own:
            yield "ood/auroc", np.mean(own, axis=0)
