"""What the store holds about a sweep, ready to be reported."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from orchestrator.inputs.labels import with_fewer_labels
from orchestrator.records.predictions import DamagedPredictions, StoredPredictions, unpack
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import Estimates
from orchestrator.report.settings import kind_of
from orchestrator.search import ranking, scheduler
from trainables.data.positive import number_of
from trainables.evaluation.figures import estimates_of
from trainables.evaluation.operating_points import USUAL_GOAL, Goal
from trainables.evaluation.table import PredictionTable
from trainables.settings.seen import seen_sets

BASELINES = {
    "regression": "logistic regression",
    "brightness": "mean brightness",
    "pca": "PCA",
    "robust_pca": "robust PCA",
}

Folds = dict[str, tuple[int, Estimates]]  # the number of held-out images and their metrics, by the fold's name


class LostFile(NamedTuple):
    """A file of predictions that is missing or damaged."""

    address: str
    fault: Literal["missing", "damaged"]
    whose: str


@dataclass
class Results:
    """A sweep's records and predictions. A file of predictions that cannot be read costs only what it holds."""

    records: Records
    record: SweepRecord
    trials: Collection[Trial]
    goal: Goal = USUAL_GOAL
    unreadable: list[LostFile] = field(default_factory=list)

    @cached_property
    def winners(self) -> dict[str, Trial]:
        """The best so far, where a search has not ended."""
        return ranking.winners(self.record, self.trials, provisional=self.record.state != "finished")

    def trainings_of(self, winner: Trial) -> list[Trial]:
        return [winner, *ranking.repeats_of(winner, self.trials)]

    @cached_property
    def comparison(self) -> ModelComparison:
        """Of the winners that have been tested, each with its repeats, and of the baselines."""
        comparison = self.compared({name: self.trainings_of(winner) for name, winner in self.winners.items()})
        key = scheduler.data_key(self.record.fingerprints)
        # The baselines wait until a model has been tested: their test metrics, too, could steer a person's search.
        if comparison.models and self.record.baselines == key:
            for name, stored in self._read(self.records.baselines_key(key), "the baselines").items():
                comparison.add_baseline(BASELINES.get(name, name), stored)
        return comparison

    def compared(self, trainings: Mapping[str, Sequence[Trial]]) -> ModelComparison:
        """Without its first training's predictions a model is left out, so that no repeat passes for the winner."""
        steered = {name: source.use == "search" for name, source in self.record.sweep.file.ood.items()}
        comparison = ModelComparison(self.record.classes, steered, self.goal)
        comparison.fewer_labels = with_fewer_labels(self.record.overview)
        for name, trials in trainings.items():
            runs = {trial.id: run for trial in trials if (run := self._predictions_of(trial))}
            if trials[0].id in runs:
                tested = [trial for trial in trials if trial.id in runs]
                settings = self.record.settings_of(trials[0])
                seen = seen_sets(self.record.sweep.file.ood, settings)
                comparison.add_model(name, list(runs.values()), tested, kind_of(settings), seen)
        return comparison

    @cached_property
    def cross_validations(self) -> dict[str, tuple[Folds, Estimates]]:
        """For each model whose winner has a fold that has been scored: its folds, and their pooled metrics."""
        found = {}
        for name, winner in self.winners.items():
            runs = {trial.fold: self._predictions_of(trial) for trial in ranking.folds_of(winner, self.trials)}
            tables = {self.record.folds[number - 1]: run.table for number, run in sorted(runs.items()) if run}
            if tables:
                folds = {fold: (len(table), estimates_of(table)) for fold, table in tables.items()}
                found[name] = folds, estimates_of(PredictionTable.pooled(list(tables.values())))
        return found

    @cached_property
    def damage(self) -> list[str]:
        """What is wrong with each file that cannot be read, and the remedy."""
        _ = self.comparison, self.cross_validations  # which read the files
        is_whole = set(self.record.winners.values()) <= {trial.id for trial in self.trials}
        lost = [] if is_whole else self.records.lost_winners(self.record).values()
        faults = [f"{file} is {fault}, so the report leaves out {whose}." for file, fault, whose in self.unreadable]
        return [*lost, *faults, *([self.remedy] if faults else [])]

    @property
    def remedy(self) -> str:
        return f"`jemsweep resume {self.records.name}` makes the predictions again, and trains nothing."

    def _predictions_of(self, trial: Trial) -> StoredPredictions | None:
        if not trial.tested or not scheduler.is_tested(trial, self.record.fingerprints):
            return None
        stored = self._read(self.records.predictions_key(trial.id, trial.tested.key), trial.id)
        return replace(stored[""], seconds=trial.seconds or None) if stored else None

    def _read(self, key: str, whose: str) -> dict[str, StoredPredictions]:
        packed, positive = self.records.store.read(key), number_of(self.record.positive, self.record.classes)
        try:
            return {name: stored.about(positive) for name, stored in unpack(packed or b"").items()}
        except DamagedPredictions:
            address = self.records.store.address(key)
            self.unreadable.append(LostFile(address, "missing" if packed is None else "damaged", whose))
            return {}
