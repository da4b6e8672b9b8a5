"""Who is compared: each model's winner with its repeats, and the baselines; and their metrics with intervals."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from orchestrator.records.predictions import StoredPredictions, unpack
from orchestrator.records.sweep import Records, SweepRecord, Trial
from orchestrator.search import scheduler
from trainables.evaluation.baselines import with_temperature
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import HEADLINE, METRICS, OOD_AUROC, UNSTEERED_AUROC, Metric
from trainables.evaluation.model_results import SENSITIVITY, GroundTruth, mean_ood_auroc
from trainables.seeds import derive

BASELINES = {
    "regression": "logistic regression",
    "brightness": "mean brightness",
    "pca": "PCA",
    "robust_pca": "robust PCA",
}
LEADING = "ood"  # the metric for the mean over the leading OOD sets, by the own score; `ood:SCORE` is by that score


@dataclass(frozen=True)
class Entry:
    """One row of the comparison: a model with all its trainings, or a baseline."""

    name: str
    runs: list[StoredPredictions]  # the winner's first
    each: list[dict[str, Estimate]]  # the metrics of each run
    estimates: dict[str, Estimate]  # of their mean
    trials: list[Trial]  # none for a baseline
    guessing: list[bool]  # for each run, whether it cannot be told from a constant guess
    first_name: str  # of the first run alone, so that it does not pass for the mean

    @property
    def guesses(self) -> bool:
        """Whether its winner, or most of its trainings, cannot be told from a constant guess."""
        return self.guessing[0] or sum(self.guessing) > len(self.guessing) / 2

    @property
    def first(self) -> StoredPredictions:
        return self.runs[0]


@dataclass
class Results:
    """What the store holds about a sweep, ready to be compared."""

    records: Records
    record: SweepRecord
    trials: Collection[Trial]
    sensitivity: float = SENSITIVITY
    _ground_truth: GroundTruth | None = None

    @cached_property
    def winners(self) -> dict[str, Trial]:
        """The best so far, where a search has not ended."""
        own = {name: [trial for trial in self.trials if trial.model == name] for name in self.record.sweep.models}
        best = {name: scheduler.winner(trials) for name, trials in own.items()}
        return {name: trial for name, trial in best.items() if trial}

    @cached_property
    def models(self) -> list[Entry]:
        """Those that have been tested."""
        entries = []
        for name, best in self.winners.items():
            found = [(trial, self._stored(trial)) for trial in (best, *scheduler.repeats_of(best, self.trials))]
            if found[0][1]:
                entries.append(self._entry(name, [run for _, run in found if run], [t for t, run in found if run]))
        return entries

    @cached_property
    def stored_baselines(self) -> dict[str, StoredPredictions]:
        """Held back until a model has been tested: its test metrics, too, could steer a person's search."""
        stored = self.records.store.read(self.records.baselines_key(scheduler.data_key(self.record.fingerprints)))
        return unpack(stored) if stored and self.models else {}

    @cached_property
    def scaled(self) -> list[Entry]:
        """The classifiers with a temperature, which mends confidence and hardly changes any order."""
        return [
            replace(
                self._entry(model.name, [replace(run, results=with_temperature(run.results)) for run in model.runs]),
                name=f"{model.name} + temperature",
                first_name=f"{model.first_name} + temperature",
            )
            for model in self.models
            if self.record.document["models"][model.name]["method"] == "classifier"
        ]

    @cached_property
    def on_pixels(self) -> list[Entry]:
        return [self._entry(BASELINES[name], [stored]) for name, stored in self.stored_baselines.items()]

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

    @property
    def headline(self) -> dict[str, Metric]:
        """The headline metrics by their keys in `estimates`. Of the two OOD means, only the leading one is compared."""
        shown = {name: METRICS[name] for name in HEADLINE if name not in (UNSTEERED_AUROC, OOD_AUROC)}
        if self.ood_sets:
            shown[LEADING] = METRICS[OOD_AUROC if self.steered(self.leading_sets[0]) else UNSTEERED_AUROC]
        return shown

    def steered(self, ood_set: str) -> bool:
        return self.record.sweep.file.ood[ood_set].use == "search"

    @property
    def test_reads(self) -> int:
        """Jobs that were started on the test data. Format 1 did not count them."""
        return self.record.surveys + sum(max(trial.tests, bool(trial.tested)) for trial in self.trials)

    def _stored(self, trial: Trial) -> StoredPredictions | None:
        if not trial.tested or not scheduler.is_tested(trial, self.record.fingerprints):
            return None
        stored = self.records.store.read(self.records.predictions_key(trial.id, trial.tested.key))
        return replace(unpack(stored)[""], seconds=trial.seconds or None) if stored else None

    def _entry(self, name: str, runs: list[StoredPredictions], trials: list[Trial] | None = None) -> Entry:
        self._ground_truth = (
            self._ground_truth or runs[0].ground_truth
        )  # all are alike, so its resamples are drawn once
        each = [self._estimates(run, self._ground_truth) for run in runs]
        shared = [metric for metric in each[0] if all(metric in estimates for estimates in each)]
        luck = derive(name)  # one for these trainings, so that equal metrics get equal intervals in every table
        mean = {metric: Estimate.over_runs([one[metric] for one in each], luck) for metric in shared}
        guessing = [run.results.is_a_constant_guess(self._ground_truth) for run in runs]
        return Entry(name, runs, each, mean, trials or [], guessing, trials[0].id if trials else name)

    def _estimates(self, run: StoredPredictions, ground_truth: GroundTruth) -> dict[str, Estimate]:
        estimates = run.results.estimates(ground_truth, self.sensitivity)
        for score in run.results.test.familiar.scores:
            mean = mean_ood_auroc(estimates, self.leading_sets, score)
            if mean:
                estimates[f"{LEADING}:{score}"] = mean
                if score == run.results.own_score:
                    estimates[LEADING] = mean
        return estimates


def is_clear(difference: Estimate) -> bool:
    low, high = difference.interval(-1, 1)
    return low > 0 or high < 0
