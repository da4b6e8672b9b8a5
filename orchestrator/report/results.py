"""What the store holds about a sweep, ready to be reported."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from orchestrator.records.predictions import DamagedPredictions, StoredPredictions, unpack
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.cross_validation import CrossValidation
from orchestrator.search import ranking, scheduler
from trainables.evaluation.model_results import SENSITIVITY

BASELINES = {
    "regression": "logistic regression",
    "brightness": "mean brightness",
    "pca": "PCA",
    "robust_pca": "robust PCA",
}


@dataclass
class Results:
    """A sweep's records and predictions. A file of predictions that cannot be read costs only what it holds."""

    records: Records
    record: SweepRecord
    trials: Collection[Trial]
    sensitivity: float = SENSITIVITY
    _damage: list[str] = field(default_factory=list)

    @cached_property
    def winners(self) -> dict[str, Trial]:
        """The best so far, where a search has not ended."""
        return ranking.winners(self.record, self.trials, provisional=self.record.state != "finished")

    def trainings_of(self, winner: Trial) -> list[Trial]:
        return [winner, *ranking.repeats_of(winner, self.trials)]

    @cached_property
    def comparison(self) -> ModelComparison:
        """Of the winners that have been tested, each with its repeats, and of the baselines."""
        steered = {name: source.use == "search" for name, source in self.record.sweep.file.ood.items()}
        comparison = ModelComparison(self.record.classes, steered, self.sensitivity)
        for name, runs in self._tested.items():
            trials, predictions = zip(*runs, strict=True)
            comparison.add_model(name, predictions, trials, self.record.settings_of(trials[0]).method)
        for name, stored in self.baselines.items():
            comparison.add_baseline(BASELINES.get(name, name), stored)
        return comparison

    @cached_property
    def baselines(self) -> dict[str, StoredPredictions]:
        """Held back until a model has been tested: their test metrics, too, could steer a person's search."""
        key = scheduler.data_key(self.record.fingerprints)
        if not self._tested or self.record.baselines != key:
            return {}
        return self._read(self.records.baselines_key(key), "the baselines")

    @cached_property
    def cross_validations(self) -> dict[str, CrossValidation]:
        """Of each model whose winner has a fold that has been scored."""
        found = {}
        for name, winner in self.winners.items():
            runs = {trial.fold: self._predictions_of(trial) for trial in ranking.folds_of(winner, self.trials)}
            tables = {self.record.folds[number - 1]: run.table for number, run in sorted(runs.items()) if run}
            if tables:
                found[name] = CrossValidation(tables)
        return found

    @property
    def damage(self) -> list[str]:
        """What is wrong with each file that cannot be read, and the remedy."""
        _ = self.comparison, self.cross_validations  # which read the files
        remedy = f"`jemsweep resume {self.records.name}` makes the predictions again, and trains nothing."
        return [*self._lost_winners, *self._damage, *([remedy] if self._damage else [])]

    @property
    def ood_sets(self) -> list[str]:
        return self.comparison.ood_sets

    @property
    def test_reads(self) -> int:
        """Jobs that were started on the test data. Format 1 did not count them."""
        tests = (max(trial.tests, bool(trial.tested)) for trial in ranking.met_test_set(self.trials))
        return self.record.baseline_runs + sum(tests)

    @cached_property
    def _lost_winners(self) -> list[str]:
        is_whole = set(self.record.winners.values()) <= {trial.id for trial in self.trials}
        return [] if is_whole else list(self.records.lost_winners(self.record).values())

    @cached_property
    def _tested(self) -> dict[str, list[tuple[Trial, StoredPredictions]]]:
        """Without the winner's predictions a model is left out, so that no repeat passes for the winner."""
        tested = {}
        for name, winner in self.winners.items():
            found = [(trial, self._predictions_of(trial)) for trial in self.trainings_of(winner)]
            if found[0][1]:
                tested[name] = [(trial, run) for trial, run in found if run]
        return tested

    def _predictions_of(self, trial: Trial) -> StoredPredictions | None:
        if not trial.tested or not scheduler.is_tested(trial, self.record.fingerprints):
            return None
        stored = self._read(self.records.predictions_key(trial.id, trial.tested.key), trial.id)
        return replace(stored[""], seconds=trial.seconds or None) if stored else None

    def _read(self, key: str, whose: str) -> dict[str, StoredPredictions]:
        packed = self.records.store.read(key)
        try:
            return unpack(packed or b"")
        except DamagedPredictions:
            fault = "missing" if packed is None else "damaged"
            self._damage.append(f"{self.records.store.address(key)} is {fault}, so the report leaves out {whose}.")
            return {}
