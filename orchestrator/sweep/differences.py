"""The differences between two contenders, paired wherever they were tested on the same images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from orchestrator.audit.names import counterparts
from orchestrator.report.entry import Estimates, clear_sign, json_of, mean_over_runs
from orchestrator.sweep.contenders import CLASSIFYING, Contender, Trained
from trainables.errors import some
from trainables.evaluation.figures import estimates_of, named
from trainables.evaluation.metric_names import OOD_AUROC, UNSTEERED_AUROC, direction
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.table import GroundTruth, PredictionTable
from trainables.seeds import derive
from trainables.tasks import UNKNOWN

LEAST_SHARED = 0.5  # of the smaller test set. With fewer images in common, pairing loses more than it gains


@dataclass(frozen=True)
class Pair:
    """Two contenders that have been tested. Each may have its classes in an order of its own."""

    a: Contender
    b: Contender

    @cached_property
    def classes(self) -> dict[str, str]:
        """The second's name for each of the first's classes. Empty unless they have the same task.

        A file may have only some of a sweep's findings.
        """
        ours, theirs = self.a.comparison, self.b.comparison
        shared = counterparts(ours.classes, theirs.classes)
        fits = len(shared) == len(ours.classes) == len(theirs.classes) or (ours.multilabel and not self._are_sweeps)
        in_order = {name: shared[name] for name in ours.classes if name in shared}
        return in_order if fits and ours.multilabel == theirs.multilabel else {}

    def differences(self) -> Iterator[dict[str, Any]]:
        a, b = self.a, self.b
        # Two sweeps' models of one name must not share the draws for the spread of their trainings.
        seeds = a.entry.seed, derive(b.name) if b.entry.name == a.entry.name else b.entry.seed
        first, second = a.estimates(seeds[0]), b.estimates(seeds[1])
        paired = {name for name in first.keys() & second.keys() if self._same_images(name)}
        if "test/auroc" not in paired and self._shared_rows:
            ours, theirs = self._on_shared_rows(seeds)
            shared = ours.keys() & theirs.keys()
            first |= {name: ours[name] for name in shared}
            second |= {name: theirs[name] for name in shared}
            paired |= shared

        for name in (name for name in first if name in second):
            is_mean = name in (f"test/{OOD_AUROC}", f"test/{UNSTEERED_AUROC}")
            if is_mean and set(a.comparison.leading_sets) != set(b.comparison.leading_sets):
                continue
            lead = first[name] - second[name]
            ahead = {1: a, -1: b}.get(clear_sign(lead) * direction(name))
            better = ahead.name if ahead and not ahead.entry.guesses else None
            yield {
                "a": a.name,
                "b": b.name,
                "metric": name,
                **json_of(lead),
                "paired": name in paired,
                "better": better,
            }

    def notes(self) -> Iterator[str]:
        both = f"{self.a.source} and {self.b.source}"
        if not self.classes:
            yield f"{both} have other classes, so no difference is given."
            return
        if not self._share_all_classes:
            yield f"{both} share only {some(list(self.classes), 20)}. Their differences are in those findings alone."
        if self._same_images("test/auroc"):
            return
        if self._shared_rows:
            count = len(self._shared_rows[0])
            yield f"{both} share {count:,} test images. Their paired differences are on those alone."
        else:
            yield f"{both} were tested on other images, which may explain a difference. It is not paired."

    @property
    def _are_sweeps(self) -> bool:
        return isinstance(self.a, Trained) and isinstance(self.b, Trained)

    @property
    def _share_all_classes(self) -> bool:
        return len(self.classes) == len(self.a.comparison.classes) == len(self.b.comparison.classes)

    @cached_property
    def _orders(self) -> tuple[list[int], list[int]]:
        """Each one's numbers for the shared classes."""
        ours, theirs = self.a.comparison.classes, self.b.comparison.classes
        return list(map(ours.index, self.classes)), list(map(theirs.index, self.classes.values()))

    def _labels(self, one: GroundTruth, other: GroundTruth) -> list[np.ndarray]:
        """Of each, for the shared classes in the first's order."""
        return [
            truth.labels[:, order] if truth.labels.ndim == 2 else np.argsort(order)[truth.labels]
            for truth, order in zip((one, other), self._orders, strict=True)
        ]

    def _same_images(self, metric: str) -> bool:
        """Whether both have this metric from the same images in the same order, and so from the same resamples."""
        kind, name, *_ = metric.split("/")
        if kind == "external":
            return self._alike(*(one.entry.first.external[name].ground_truth for one in (self.a, self.b)))
        one, other = self.a.truth, self.b.truth
        has_same_data = self._are_sweeps and self.a.fingerprint == self.b.fingerprint
        if not self._share_all_classes or not (has_same_data or self._alike(one, other)):
            return False
        sets = one.foreign_patients.keys() & other.foreign_patients.keys() if name == "ood" else set()
        sets = sets & set(metric.split("/")[2:-1][:1]) or sets  # one of them, or the mean over all
        patients = [(one.foreign_patients[key], other.foreign_patients[key]) for key in sets]
        return all(np.array_equal(*both) for both in [(one.patients, other.patients), *patients])

    def _alike(self, one: GroundTruth, other: GroundTruth) -> bool:
        if one.names is None or other.names is None:
            return False
        columns = [(one.names, other.names), self._labels(one, other), (one.patients, other.patients)]
        return all(np.array_equal(ours, theirs) for ours, theirs in columns)

    @cached_property
    def _shared_rows(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Where each has the test images that both have, by name and label. None if those are too few."""
        one, other = self.a.truth, self.b.truth
        if one.names is None or other.names is None:
            return None
        _, here, there = np.intersect1d(one.names, other.names, return_indices=True)
        ours, theirs = self._labels(one, other)
        agree = (ours[here] == theirs[there]) | (np.minimum(ours[here], theirs[there]) == UNKNOWN)
        enough = len(here) >= LEAST_SHARED * min(len(one.names), len(other.names))
        return (here, there) if enough and agree.all() else None

    def _on_shared_rows(self, seeds: tuple[int, int]) -> Iterator[Estimates]:
        """Each one's metrics, with the same labels and resamples."""
        assert self._shared_rows
        (here, there), classes = self._shared_rows, list(self.classes)
        ours, theirs = self._labels(self.a.truth, self.b.truth)
        shared = replace(self.a.truth.subset(here), labels=np.minimum(ours[here], theirs[there]))
        for one, rows, order, seed in zip((self.a, self.b), self._shared_rows, self._orders, seeds, strict=True):
            truth = replace(shared, positive=None if one.truth.positive is None else order.index(one.truth.positive))
            tables = [
                PredictionTable(truth, _in_order(run.table.predictions.subset(rows), order)) for run in one.entry.runs
            ]
            means, compared = mean_over_runs(list(map(estimates_of, tables)), seed), one.comparison.labels(CLASSIFYING)
            yield named({name: mean for name, mean in means.items() if name in compared}, classes, "test")


def _in_order(predictions: Predictions, order: list[int]) -> Predictions:
    calibrated = None if predictions.calibrated is None else predictions.calibrated[:, order]
    return Predictions(predictions.log_probabilities[:, order], {}, calibrated)
