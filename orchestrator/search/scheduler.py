"""Which task is next. That depends on the sweep and its records alone."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, trial_id
from orchestrator.search import ranking
from orchestrator.search.ranking import folds_of, repeats_of
from orchestrator.search.state import SearchState


@dataclass(frozen=True)
class WorkItem:
    """One thing to do: train a trial, test it, or fit the baselines. A fold's test is on what it held out."""

    kind: Literal["train", "test", "baselines"]
    model: str
    number: int = 0  # one that has no record yet is a new trial
    repeat: int = 0
    fold: int = 0

    @classmethod
    def of(cls, kind: Literal["train", "test"], trial: Trial) -> Self:
        return cls(kind, trial.model, trial.number, trial.repeat, trial.fold)

    @property
    def trial(self) -> str:
        return trial_id(self.model, self.number, self.repeat, self.fold)


class Scheduler:
    """Every model's search. A driver keeps one up to date, so that no decision has to go through all the trials."""

    def __init__(self, record: SweepRecord, trials: Iterable[Trial]) -> None:
        self.searches = {name: SearchState(record, name) for name in record.sweep.models}
        self.unfinished: dict[str, Trial] = {}
        for trial in trials:
            self.put(trial)

    def put(self, trial: Trial) -> None:
        """Takes in a new trial, or a trial's newest record."""
        self.searches[trial.model].put(trial)
        if trial.ended:
            self.unfinished.pop(trial.id, None)
        else:
            self.unfinished[trial.id] = trial

    def contenders(self, record: SweepRecord) -> list[Trial]:
        """The few trials that decide who wins."""
        return [trial for search in self.searches.values() for trial in search.contenders(record)]

    def next_task(self, record: SweepRecord, busy: Collection[WorkItem] = ()) -> WorkItem | None:
        return next((task for task in self._tasks(record) if task not in busy), None)

    def _tasks(self, record: SweepRecord) -> Iterator[WorkItem]:
        """Unfinished trials first, then a new one for the model that is furthest behind, then what follows a search."""
        yield from (WorkItem.of("train", trial) for trial in self.unfinished.values())
        searching = [search for search in self.searches.values() if search.left and not record.cut_short]
        for search in sorted(searching, key=lambda search: search.next_number / search.model.trials):
            if search.may_start:
                yield WorkItem("train", search.name, search.next_number)
        for search in self.searches.values():
            if search not in searching and not search.unfinished:
                yield from _after_search(record, search.name, search.contenders(record))
        lacks_baselines = record.baselines != data_key(record.fingerprints)
        if not searching and lacks_baselines and ranking.winners(record, self.contenders(record)):
            with_largest_images = max(record.shapes, key=lambda name: record.shapes[name][1])
            yield WorkItem("baselines", with_largest_images)


def _after_search(record: SweepRecord, name: str, trials: Collection[Trial]) -> Iterator[WorkItem]:
    """The finalists' repeats. Once those have decided who wins, the winner's folds and the tests."""
    finalists = _to_repeat(record, name, trials)
    repeats = [task for finalist in finalists for task in _lacking(record, finalist, trials) if task.repeat]
    yield from repeats

    awaits_repeats = repeats or any(not one.ended for finalist in finalists for one in repeats_of(finalist, trials))
    winner = ranking.winners(record, trials).get(name)
    if not winner or (awaits_repeats and len(finalists) > 1):
        return
    yield from _lacking(record, winner, trials)

    others = [*repeats_of(winner, trials), *folds_of(winner, trials)]
    usable = [winner, *(trial for trial in others if trial.ended and trial.best and not trial.given_up)]
    yield from (WorkItem.of("test", trial) for trial in usable if not is_tested(trial, record.fingerprints))


def _to_repeat(record: SweepRecord, name: str, trials: Collection[Trial], provisional: bool = False) -> list[Trial]:
    """The finalists. Once a winner has been chosen by hand, there is nothing left for them to decide."""
    chosen = [trial for trial in trials if trial.id == record.chosen.get(name) and trial.best]
    return chosen or ranking.ranked(one.trial for one in ranking.finalists(record, name, trials, provisional))


def _lacking(record: SweepRecord, original: Trial, trials: Collection[Trial]) -> list[WorkItem]:
    """The repeats and folds that this trial would need as a winner, and that have no record yet."""
    training, repeats = WorkItem.of("train", original), record.sweep.models[original.model].repeats
    wanted = [replace(training, repeat=number + 1) for number in range(repeats)]
    wanted += [replace(training, fold=number + 1) for number in range(len(record.folds))]
    present = {trial.id for trial in trials}
    return [] if record.cut_short else [task for task in wanted if task.trial not in present]


def planned(record: SweepRecord, trials: Collection[Trial]) -> dict[str, int]:
    return {name: planned_for(record, search) for name, search in Scheduler(record, trials).searches.items()}


def planned_for(record: SweepRecord, search: SearchState) -> int:
    """How many trainings a model will have had at the end. Those who lead now are taken to lead then too."""
    trials = search.all_trials
    winner = ranking.winners(record, trials, provisional=True).get(search.name)
    is_open = search.left or search.unfinished
    if record.cut_short or not (winner or is_open):
        return len(trials)
    leaders = _to_repeat(record, search.name, trials, provisional=True)
    repeats = sum(bool(task.repeat) for leader in leaders for task in _lacking(record, leader, trials))
    if is_open and search.name not in record.chosen:  # trials that are yet to come fill the finalists' free places
        places = min(search.settings.finalists, search.next_number + search.left)
        repeats += (places - len(leaders)) * search.model.repeats
    folds = len(record.folds) - (len(folds_of(winner, trials)) if winner else 0)
    return len(trials) + search.left + repeats + folds


def data_key(fingerprints: Mapping[str, str], weights: str = "") -> str:
    """Names the predictions of these weights on this data, so that it is known when they no longer hold."""
    return hashlib.sha256(repr((weights, sorted(fingerprints.items()))).encode()).hexdigest()[:32]


def testing_key(trial: Trial, fingerprints: Mapping[str, str]) -> str:
    """A fold meets only the data, so a new OOD or external set leaves its figures true."""
    assert trial.weights
    return data_key({"data": fingerprints["data"]} if trial.fold else fingerprints, trial.weights.sha256)


def is_tested(trial: Trial, fingerprints: Mapping[str, str]) -> bool:
    return trial.tested is not None and trial.tested.key == testing_key(trial, fingerprints)
