"""What `compare` sets side by side: winners with their repeats, single trials, or files of predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from orchestrator.records.lease import begun_sweep
from orchestrator.records.storage import Records
from orchestrator.records.trial import Trial
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import Entry, Estimates, mean_over_runs
from orchestrator.report.results import Results
from orchestrator.search.summary import comparable_settings
from orchestrator.store.base import Store
from search_spaces.documents import flattened
from trainables.data.positive import positive_of
from trainables.errors import InputError, JemsweepError, suggestion
from trainables.evaluation.table import GroundTruth

CLASSIFYING = ("auroc", "ap", "accuracy", "ece", "calibrated/ece")  # the metrics of a labelled set that are compared


@dataclass(frozen=True, eq=False)
class Contender:
    """One column of a comparison. Unless it is `Trained`, it is a file of predictions."""

    name: str  # SWEEP/MODEL, SWEEP/TRIAL or the file's name
    comparison: ModelComparison  # of it alone, as its sweep's report makes it. It is empty if it has not been tested

    @property
    def source(self) -> str:
        return self.name

    @property
    def fingerprint(self) -> str | None:
        return None

    @property
    def entry(self) -> Entry:
        return self.comparison.models[0]

    @property
    def truth(self) -> GroundTruth:
        return self.entry.first.ground_truth

    def estimates(self, seed: int) -> Estimates:
        """Its test metrics, by their recorded names."""
        mean = mean_over_runs(self.entry.each, seed)
        keys = self.comparison.recorded_names(self.entry, CLASSIFYING, external=("auroc", "ece"))
        return {name: mean[key] for name, key in keys.items()}

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "sweep": None, "model": None, "trials": [], "positive": self.comparison.positive}


@dataclass(frozen=True, eq=False)
class Trained(Contender):
    """A sweep's winner with its repeats, or a single trial."""

    results: Results  # of its sweep
    trial: Trial

    @property
    def source(self) -> str:
        return self.results.records.name

    @property
    def fingerprint(self) -> str:
        return self.results.record.fingerprints["data"]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Its own as it ended, and then its sweep's."""
        record = self.results.record
        document, model = record.document, record.sweep.models[self.trial.model]
        own = comparable_settings(record, self.trial, effective=True)
        own["objective"] = list(model.objective) if model.pareto else dict(model.objective)
        sets = {key: list(document.get(key) or {}) for key in ("ood", "tests")}
        shared = dict(flattened({key: document.get(key) or {} for key in ("data", "ood", "tests", "search")}))
        shared = {key: value for key, value in shared.items() if not key.startswith("search.objective")}
        return own | sets | {key: value for key, value in shared.items() if key not in own}

    def as_json(self) -> dict[str, Any]:
        trials = [trial.id for entry in self.comparison.models for trial in entry.trials] or [self.trial.id]
        model, positive = self.trial.model, self.results.record.positive
        return {"name": self.name, "sweep": self.source, "model": model, "trials": trials, "positive": positive}


def contenders(store: Store, given: str, positive: str | None = None) -> list[Trained]:
    """`SWEEP` gives each model's winner, `SWEEP/MODEL` one of them, and `SWEEP/TRIAL` that trial alone."""
    sweep, _, name = given.strip("/").partition("/")
    records = Records(store, sweep)
    record, trials = begun_sweep(records), records.read_trials()
    if positive:
        record = replace(record, positive=positive_of(record.classes, record.multilabel, positive))
    results = Results(records, record, trials.values())
    if name in trials:
        if not trials[name].best:
            raise InputError(f"{given} has no usable epoch, so there is nothing to compare.")
        return [_contender(f"{sweep}/{name}", results, [trials[name]])]

    models = list(record.sweep.models)
    if name and name not in models:
        raise InputError(f"{sweep} has no model or trial {name!r}. {suggestion(name, [*models, *trials])}")
    for model, message in records.lost_winners(record).items():
        if name in ("", model):
            raise JemsweepError(message)
    winners = [winner for model, winner in results.winners.items() if name in ("", model)]
    if not winners:
        raise InputError(f"{given} has no winner, so there is nothing to compare. `jemsweep status {sweep}` says why.")
    return [_contender(f"{sweep}/{winner.model}", results, results.trainings_of(winner)) for winner in winners]


def _contender(name: str, results: Results, trainings: list[Trial]) -> Trained:
    """A fold's predictions are not of the test images."""
    trial = trainings[0]
    comparison = results.compared({} if trial.fold else {trial.model: trainings})
    for file in results.unreadable:
        if file.fault == "damaged":
            raise JemsweepError(f"{file.address} is damaged. {results.remedy}")
    return Trained(name, comparison, results, trial)
