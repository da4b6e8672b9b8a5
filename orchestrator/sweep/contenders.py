"""What `compare` sets side by side: winners with their repeats, or single trials, with their settings and metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orchestrator.records.predictions import DamagedPredictions, StoredPredictions, unpack
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import LEADING
from orchestrator.search import ranking, scheduler
from orchestrator.search.summary import comparable_settings
from orchestrator.store.base import Store
from search_spaces.documents import flattened
from trainables.errors import InputError, JemsweepError, suggestion
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import OOD_AUROC, UNSTEERED_AUROC

CLASSIFYING = ("auroc", "ap", "accuracy", "ece", "calibrated/ece")  # the metrics of a labelled set that are compared


@dataclass(frozen=True, eq=False)
class Contender:
    """One column of a comparison."""

    name: str  # SWEEP/MODEL or SWEEP/TRIAL
    records: Records
    record: SweepRecord
    trial: Trial
    repeats: tuple[Trial, ...] = ()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Its own as it ended, and then its sweep's."""
        document, model = self.record.document, self.record.sweep.models[self.trial.model]
        own = comparable_settings(self.record, self.trial, effective=True)
        own["objective"] = dict(model.objective)
        sets = {key: list(document.get(key) or {}) for key in ("ood", "tests")}
        shared = dict(flattened({key: document.get(key) or {} for key in ("data", "ood", "tests", "search")}))
        shared = {key: value for key, value in shared.items() if not key.startswith("search.objective")}
        return own | sets | {key: value for key, value in shared.items() if key not in own}

    @cached_property
    def runs(self) -> dict[str, StoredPredictions]:
        """The test predictions of its trainings, by their ids. Without its own there are none."""
        found = {trial.id: self._predictions(trial) for trial in (self.trial, *self.repeats)}
        return {name: run for name, run in found.items() if run} if found[self.trial.id] else {}

    @cached_property
    def comparison(self) -> ModelComparison:
        """As the sweep's report makes it, so that both give the same figures."""
        steered = {name: source.use == "search" for name, source in self.record.sweep.file.ood.items()}
        return ModelComparison(self.record.classes, steered).add_model(self.trial.model, list(self.runs.values()))

    @cached_property
    def each(self) -> list[dict[str, Estimate]]:
        """The test metrics of each training, by their recorded names."""
        if not self.runs:
            return []
        (entry,) = self.comparison.models
        return [dict(self._named(run, estimates)) for run, estimates in zip(entry.runs, entry.each, strict=True)]

    def _named(self, run: StoredPredictions, estimates: dict[str, Estimate]) -> Iterator[tuple[str, Estimate]]:
        keys = {name: name for name in CLASSIFYING}
        keys[OOD_AUROC if self.comparison.all_steered else UNSTEERED_AUROC] = LEADING
        for name in self.comparison.ood_sets:
            keys[f"ood/{name}/auroc"] = f"ood/{name}/{run.results.own_score}/auroc"
            keys[f"ood/{name}/combined/auroc"] = f"ood/{name}/combined/auroc"
        yield from ((f"test/{name}", estimates[key]) for name, key in keys.items() if key in estimates)
        for name, table in run.external.items():
            there = run.results.estimates_on(table)
            yield from ((f"external/{name}/{key}", there[key]) for key in ("auroc", "ece") if key in there)

    def _predictions(self, trial: Trial) -> StoredPredictions | None:
        tested = trial.tested
        if trial.fold or not (tested and tested.parameters and scheduler.is_tested(trial, self.record.fingerprints)):
            return None
        key = self.records.predictions_key(trial.id, tested.key)
        try:
            return unpack(self.records.store.read(key) or b"")[""]
        except DamagedPredictions:
            raise JemsweepError(
                f"{self.records.store.address(key)} is missing or damaged. "
                f"`jemsweep resume {self.records.name}` makes the predictions again, and trains nothing."
            ) from None


def contenders(store: Store, given: str) -> list[Contender]:
    """`SWEEP` gives each model's winner, `SWEEP/MODEL` one of them, and `SWEEP/TRIAL` that trial alone."""
    sweep, _, part = given.strip("/").partition("/")
    records = Records(store, sweep)
    record, trials = records.read_sweep(), records.read_trials()
    if part in trials:
        if not trials[part].best:
            raise InputError(f"{given} has no usable epoch, so there is nothing to compare.")
        return [Contender(f"{sweep}/{part}", records, record, trials[part])]

    models = list(record.sweep.models)
    if part and part not in models:
        raise InputError(f"{sweep} has no model or trial {part!r}. {suggestion(part, [*models, *trials])}")
    for model, message in records.lost_winners(record).items():
        if part in ("", model):
            raise JemsweepError(message)
    best = ranking.winners(record, trials.values(), provisional=record.state != "finished")
    found = [
        Contender(f"{sweep}/{model}", records, record, trial, tuple(ranking.repeats_of(trial, trials.values())))
        for model, trial in best.items()
        if part in ("", model)
    ]
    if not found:
        raise InputError(f"{given} has no winner, so there is nothing to compare. `jemsweep status {sweep}` says why.")
    return found
