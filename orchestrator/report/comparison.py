"""Who is compared, and their metrics with intervals. It needs predictions alone: no sweep, store or torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Self

import numpy as np

from orchestrator.records.predictions import StoredPredictions
from orchestrator.report.blocks import Interval
from trainables.evaluation.baselines import with_temperature
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import HEADLINE, METRICS, OOD_AUROC, UNSTEERED_AUROC, Metric
from trainables.evaluation.model_results import SENSITIVITY, mean_ood_auroc
from trainables.seeds import derive
from trainables.tasks import UNKNOWN, Task, task_of

if TYPE_CHECKING:
    from orchestrator.records.sweep import Trial

LEADING = "ood"  # the metric for the mean over the leading OOD sets, by the own score; `ood:SCORE` is by that score
FEW_CLASSES = 4  # with more, what is shown for each class is folded
MOST_PLOTTED = 20  # classes that get a plot each


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of the comparison: a model with all its trainings, or a baseline."""

    name: str
    runs: Sequence[StoredPredictions]  # the winner's first
    first_name: str  # of the first run alone, so that it does not pass for the mean
    luck: int  # one seed for these trainings, so that equal metrics get equal intervals in every table
    trials: Sequence["Trial"] = ()  # of the runs, if they come from a sweep
    method: str = ""
    baseline: bool = False
    sensitivity: float = SENSITIVITY
    leading_sets: Sequence[str] = ()

    @property
    def first(self) -> StoredPredictions:
        return self.runs[0]

    @property
    def scores(self) -> list[str]:
        return list(self.first.results.test.familiar.scores)

    @property
    def own_score(self) -> str | None:
        return self.first.results.own_score

    @property
    def reviewed(self) -> dict[str, float]:
        """The share of each set that the first run sends to review."""
        return self.trials[0].tested.reviewed if self.trials and self.trials[0].tested else {}

    @cached_property
    def each(self) -> list[dict[str, Estimate]]:
        """The metrics of each run."""
        return [self._estimates_of(run) for run in self.runs]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Of the mean over the runs."""
        shared = [metric for metric in self.each[0] if all(metric in estimates for estimates in self.each)]
        return {metric: Estimate.over_runs([one[metric] for one in self.each], self.luck) for metric in shared}

    @cached_property
    def guessing(self) -> list[bool]:
        """For each run, whether it cannot be told from a constant guess."""
        return [run.results.is_a_constant_guess(run.ground_truth) for run in self.runs]

    @property
    def guesses(self) -> bool:
        """Whether its winner, or most of its trainings, cannot be told from a constant guess."""
        return self.guessing[0] or sum(self.guessing) > len(self.guessing) / 2

    @property
    def task(self) -> Task:
        return task_of(self.first.results.test.familiar.log_probabilities)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(test images, classes): by the first run."""
        return self.task.probabilities(self.first.results.test.familiar.log_probabilities)

    @cached_property
    def truth(self) -> np.ndarray:
        """(test images, classes): 1, 0, or -1 for unknown."""
        return self.task.truth(self.first.ground_truth.labels)

    def against_rest(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """For each test image of which that is known, the first run's chance of one class, and whether it has it."""
        known = self.truth[:, number] != UNKNOWN
        return self.probabilities[known, number], self.truth[known, number] == 1

    def cell(self, metric: str, winner: bool = True) -> Interval | None:
        """The metric for a table. Under a mean stands the winner's own value."""
        if metric not in self.estimates:
            return None
        estimate = self.estimates[metric]
        return Interval(
            estimate.value,
            *estimate.interval(),
            alarming=metric.startswith(LEADING) and estimate.value < 0.5,
            winner=self.each[0][metric].value if winner and len(self.runs) > 1 else None,
        )

    def _estimates_of(self, run: StoredPredictions) -> dict[str, Estimate]:
        estimates = run.results.estimates(run.ground_truth, self.sensitivity)
        for score in run.results.test.familiar.scores:
            mean = mean_ood_auroc(estimates, self.leading_sets, score)
            if mean:
                estimates[f"{LEADING}:{score}"] = mean
                if score == run.results.own_score:
                    estimates[LEADING] = mean
        return estimates


@dataclass
class Comparison:
    """Models and baselines that were tested on the same images."""

    classes: Sequence[str]
    steered: dict[str, bool] = field(default_factory=dict)  # for each OOD set, whether it took part in the search
    sensitivity: float = SENSITIVITY
    models: list[Entry] = field(default_factory=list)
    scaled: list[Entry] = field(default_factory=list)  # the classifiers with a temperature
    on_pixels: list[Entry] = field(default_factory=list)

    def add_model(
        self, name: str, runs: Sequence[StoredPredictions], trials: Sequence["Trial"] = (), method: str = ""
    ) -> Self:
        """A plain classifier also competes with a temperature, which mends confidence and hardly changes any order."""
        first_name = trials[0].id if trials else name
        model = replace(self._entry(name, runs), trials=trials, method=method, first_name=first_name)
        self.models.append(model)
        if method == "classifier":
            scaled = self._entry(name, [replace(run, results=with_temperature(run.results)) for run in runs])
            names = {"name": f"{name} + temperature", "first_name": f"{model.first_name} + temperature"}
            self.scaled.append(replace(scaled, baseline=True, **names))
        return self

    def add_baseline(self, name: str, stored: StoredPredictions) -> None:
        self.on_pixels.append(replace(self._entry(name, [stored]), baseline=True))

    @property
    def baselines(self) -> list[Entry]:
        return [*self.scaled, *self.on_pixels]

    @property
    def baseline_names(self) -> frozenset[str]:
        return frozenset(entry.name for entry in self.baselines)

    @property
    def entries(self) -> list[Entry]:
        return [*self.models, *self.baselines]

    @property
    def classifying(self) -> list[Entry]:
        """The models, and the baselines that put the images in an order of their own."""
        return [*self.models, *having(self.on_pixels, "auroc")]

    @property
    def multilabel(self) -> bool:
        return self.models[0].task.multilabel

    @property
    def kind(self) -> str:
        return "finding" if self.multilabel else "class"

    @property
    def scored_classes(self) -> dict[int, str]:
        """By their numbers, those that the test data can score. Of two classes the first only mirrors the second."""
        first = 1 if len(self.classes) == 2 and not self.multilabel else 0
        numbered = list(enumerate(self.classes))[first:]
        return {number: name for number, name in numbered if f"auroc/{number}" in self.models[0].estimates}

    @property
    def plotted_classes(self) -> dict[int, str]:
        return dict(islice(self.scored_classes.items(), MOST_PLOTTED))

    @property
    def plots_note(self) -> str:
        repeated = any(len(model.runs) > 1 for model in self.models)
        return "Plots show each model’s winner alone." if repeated else ""

    @property
    def many_classes(self) -> bool:
        return len(self.classes) > FEW_CLASSES

    @property
    def ood_sets(self) -> list[str]:
        """Those that the search never saw come first."""
        return sorted(self.steered, key=self.steered.__getitem__)

    @property
    def leading_sets(self) -> list[str]:
        return [name for name in self.ood_sets if not self.steered[name]] or self.ood_sets

    @property
    def all_steered(self) -> bool:
        return all(self.steered.values())

    @property
    def headline(self) -> dict[str, Metric]:
        """The headline metrics by their keys in `estimates`. Of the two OOD means, only the leading one is compared."""
        shown = {name: METRICS[name] for name in HEADLINE if name not in (UNSTEERED_AUROC, OOD_AUROC)}
        if self.ood_sets:
            shown[LEADING] = METRICS[OOD_AUROC if self.all_steered else UNSTEERED_AUROC]
        return shown

    def _entry(self, name: str, runs: Sequence[StoredPredictions]) -> Entry:
        # All ground truths are alike. With one object for all, its resamples are drawn once.
        truth = (self.models[0].first if self.models else runs[0]).ground_truth
        runs = [replace(run, ground_truth=truth) for run in runs]
        return Entry(name, runs, name, derive(name), sensitivity=self.sensitivity, leading_sets=self.leading_sets)


def having(entries: Sequence[Entry], metric: str) -> list[Entry]:
    return [entry for entry in entries if metric in entry.estimates]


def is_clear(difference: Estimate) -> bool:
    low, high = difference.interval()
    return low > 0 or high < 0


def difference_cell(difference: Estimate) -> Interval:
    return Interval(difference.value, *difference.interval())
