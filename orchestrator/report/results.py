"""Who is compared: each model's winner with its repeats, and the baselines; and their figures with intervals."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orchestrator.records.predictions import StoredPredictions, unpack
from orchestrator.records.sweep import Records, SweepRecord, Trial
from orchestrator.search import scheduler
from trainables.evaluation.baselines import with_temperature
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.model_results import SENSITIVITY, GroundTruth
from trainables.seeds import derive

BASELINES = {
    "regression": "logistic regression",
    "brightness": "mean brightness",
    "pca": "PCA",
    "robust_pca": "robust PCA",
}
LEADING = "ood"  # the figure for the mean over the leading OOD sets, by the own score; `ood:SCORE` is by that score


@dataclass(frozen=True)
class Entry:
    name: str
    runs: list[StoredPredictions]  # the winner's first
    each: list[dict[str, Estimate]]  # the figures of each run
    figures: dict[str, Estimate]  # of their mean
    trials: list[Trial]  # none for a baseline

    @property
    def first(self) -> StoredPredictions:
        return self.runs[0]


@dataclass
class Results:
    records: Records
    record: SweepRecord
    trials: Collection[Trial]
    sensitivity: float = SENSITIVITY
    _truth: GroundTruth | None = None

    @cached_property
    def winners(self) -> dict[str, Trial]:
        """The best so far, where a search has not ended."""
        own = {name: [trial for trial in self.trials if trial.model == name] for name in self.record.sweep.models}
        return {name: best for name, trials in own.items() if (best := scheduler.winner(trials))}

    @cached_property
    def models(self) -> list[Entry]:
        """Those that have been tested."""
        entries = []
        for name, best in self.winners.items():
            found = [(trial, self._evidence(trial)) for trial in (best, *scheduler.repeats_of(best, self.trials))]
            if found[0][1]:
                entries.append(self._entry(name, [run for _, run in found if run], [t for t, run in found if run]))
        return entries

    @cached_property
    def survey(self) -> dict[str, StoredPredictions]:
        """Held back until a model has been tested: its test figures, too, could steer a person's search."""
        stored = self.records.store.read(self.records.survey_key(scheduler.data_key(self.record.fingerprints)))
        return unpack(stored) if stored and self.models else {}

    @cached_property
    def scaled(self) -> list[Entry]:
        """The classifiers with a temperature, which mends confidence and hardly changes any order."""
        return [
            replace(
                self._entry(model.name, [replace(run, outcome=with_temperature(run.outcome)) for run in model.runs]),
                name=f"{model.name} + temperature",
            )
            for model in self.models
            if self.record.document["models"][model.name]["method"] == "classifier"
        ]

    @cached_property
    def on_pixels(self) -> list[Entry]:
        return [self._entry(BASELINES[name], [evidence]) for name, evidence in self.survey.items()]

    @property
    def baselines(self) -> list[Entry]:
        return [*self.scaled, *self.on_pixels]

    @property
    def entries(self) -> list[Entry]:
        return [*self.models, *self.baselines]

    @property
    def ood_sets(self) -> list[str]:
        """Those that the search never saw come first."""
        return sorted(self.record.sweep.file.ood, key=self.steered)

    @property
    def leading_sets(self) -> list[str]:
        return [name for name in self.ood_sets if not self.steered(name)] or self.ood_sets

    def steered(self, ood_set: str) -> bool:
        return self.record.sweep.file.ood[ood_set].use == "search"

    @property
    def test_reads(self) -> int:
        """Jobs that were started on the test data. Format 1 did not count them."""
        return self.record.surveys + sum(max(trial.tests, bool(trial.tested)) for trial in self.trials)

    def _evidence(self, trial: Trial) -> StoredPredictions | None:
        if not trial.tested or not scheduler.is_tested(trial, self.record.fingerprints):
            return None
        stored = self.records.store.read(self.records.predictions_key(trial.id, trial.tested.key))
        return replace(unpack(stored)[""], seconds=trial.seconds or None) if stored else None

    def _entry(self, name: str, runs: list[StoredPredictions], trials: list[Trial] | None = None) -> Entry:
        self._truth = self._truth or runs[0].truth  # all are alike, so its resamples are drawn once
        each = [self._figures(run, self._truth) for run in runs]
        shared = [figure for figure in each[0] if all(figure in figures for figures in each)]
        luck = derive(name)  # one for these trainings, so that equal figures get equal intervals in every table
        mean = {figure: Estimate.over_runs([one[figure] for one in each], luck) for figure in shared}
        return Entry(name, runs, each, mean, trials or [])

    def _figures(self, run: StoredPredictions, truth: GroundTruth) -> dict[str, Estimate]:
        figures = run.outcome.figures(truth, self.sensitivity)
        for score in run.outcome.test.familiar.scores:
            areas = [figures.get(f"ood/{name}/{score}/auroc") for name in self.leading_sets]
            if areas and len(known := [area for area in areas if area]) == len(areas):
                mean = Estimate(float(np.mean([a.value for a in known])), np.mean([a.errors for a in known], axis=0))
                figures |= {f"{LEADING}:{score}": mean} | ({LEADING: mean} if score == run.outcome.own_score else {})
        return figures


def is_clear(difference: Estimate) -> bool:
    low, high = difference.interval(-1, 1)
    return low > 0 or high < 0
