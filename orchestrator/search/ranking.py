"""Who won. `winners` is the one answer that every command, the report and MLflow give."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from statistics import fmean

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.front import Front, Point, point_of, shortfalls
from search_spaces.schema import ModelSearch
from trainables.training.progress import Epoch


@dataclass(frozen=True)
class Finalist:
    """A trial that may win, with the best epoch of each of its trainings: its own, and then its repeats'."""

    trial: Trial
    epochs: list[Epoch | None]  # None for a repeat that diverged before it had one
    shortfalls: Point = ()  # of its mean metrics from the front's best, if the objective is a list

    @property
    def scores(self) -> list[float]:
        return [epoch.score for epoch in self.epochs if epoch and epoch.score is not None]

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def flawed(self) -> int:
        """How many of its trainings diverged, stalled or missed `require`."""
        return sum(epoch is None or epoch.stalled or epoch.unmet > 0 for epoch in self.epochs)

    @property
    def order(self) -> tuple[float, ...]:
        """Sorts from best to worst."""
        return self.flawed, max(self.shortfalls, default=0.0), sum(self.shortfalls), -self.mean


def winners(record: SweepRecord, trials: Collection[Trial], provisional: bool = False) -> dict[str, Trial]:
    """For each model that has one: the trial that was chosen by hand, or else the best finalist.

    Only ended trials count. With `provisional`, so do those that are still training. A winner whose record is gone
    is not replaced, so its model has none: `Records.lost_winners` says why.
    """
    found, present = {}, {trial.id for trial in trials}
    for model in record.document["models"]:
        if model in record.winners and record.winners[model] not in present:
            continue
        chosen = [trial for trial in trials if trial.id == record.chosen.get(model) and trial.best]
        if best_first := chosen or [finalist.trial for finalist in finalists(record, model, trials, provisional)]:
            found[model] = best_first[0]
    return found


def finalists(record: SweepRecord, model: str, trials: Collection[Trial], provisional: bool = False) -> list[Finalist]:
    """The best `search.finalists` trials that meet `require`, in the order that their mean metrics give.

    They are compared on the repeats that all of them have ended, since each repeat has its own validation patients.
    """
    own = [trial for trial in trials if trial.model == model]
    search = record.sweep.models[model]
    eligible = candidates(search, (trial for trial in own if trial.ended or provisional))
    best = eligible[: record.sweep.file.search.finalists]
    repeats = [{one.repeat: one for one in repeats_of(trial, own) if _counts(one)} for trial in best]
    shared = sorted(set.intersection(*map(set, repeats))) if best else []
    found = [
        Finalist(trial, [trial.best, *(its_repeats[number].best for number in shared)])
        for trial, its_repeats in zip(best, repeats, strict=True)
    ]
    return _in_order(search, found, eligible)


def candidates(search: ModelSearch, trials: Iterable[Trial]) -> list[Trial]:
    """Those of one model's trials that may win, best first by their own training alone.

    Under a list of metrics they are those of the front, the most balanced first. Stalled ones count only if all are.
    """
    eligible = ranked(filter(meets_requirements, trials))
    if not search.pareto:
        return eligible
    front = front_of(search, [trial for trial in eligible if trial.standing[0] == eligible[0].standing[0]])
    return [one.trial for one in _in_order(search, [Finalist(trial, [trial.best]) for trial in front], front)]


def _in_order(search: ModelSearch, finalists: list[Finalist], front: list[Trial]) -> list[Finalist]:
    def mean_point(epochs: list[Epoch | None]) -> Point:
        points = [point_of(search.objective, epoch) for epoch in epochs if epoch]
        return tuple(map(fmean, zip(*points, strict=True)))

    if search.pareto:
        behind = shortfalls([mean_point(one.epochs) for one in finalists], (mean_point([one.best]) for one in front))
        finalists = [replace(one, shortfalls=its) for one, its in zip(finalists, behind, strict=True)]
    return sorted(finalists, key=lambda finalist: finalist.order)


def fronts(record: SweepRecord, trials: Collection[Trial], provisional: bool = False) -> dict[str, list[Trial]]:
    """For each model whose objective is a list: its Pareto front. As for `winners`, only ended trials count."""
    return {
        name: front_of(search, (trial for trial in trials if trial.model == name and (trial.ended or provisional)))
        for name, search in record.sweep.models.items()
        if search.pareto
    }


def front_of(search: ModelSearch, trials: Iterable[Trial]) -> list[Trial]:
    """Those of one model's searched trials that no other dominates, by their numbers."""
    searched = {trial.number: trial for trial in trials if trial.searched}
    return [searched[number] for number in sorted(Front(search.objective, searched.values()).members)]


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """The searched trials that have a usable epoch, best first. Stalled ones come last, and ties go to the lower id."""
    scored = [trial for trial in trials if trial.best and trial.searched]
    return sorted(scored, key=lambda trial: (trial.standing, -trial.number), reverse=True)


def meets_requirements(trial: Trial) -> bool:
    return trial.best is not None and not trial.best.unmet


def repeats_of(best: Trial, trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.repeat and (trial.model, trial.number) == (best.model, best.number)]


def folds_of(best: Trial, trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.fold and (trial.model, trial.number) == (best.model, best.number)]


def met_test_set(trials: Iterable[Trial]) -> list[Trial]:
    """Every trial that has been scored on the test set, former winners and their repeats too."""
    return [trial for trial in trials if trial.tests]


def _counts(repeat: Trial) -> bool:
    """Whether a repeat says something about its settings. One that crashed or was cut off does not."""
    return repeat.state == "diverged" or (repeat.state == "finished" and repeat.best is not None)
