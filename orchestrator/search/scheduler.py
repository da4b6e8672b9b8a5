"""Which task is next. That depends on the sweep and its records alone."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Literal, Self

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, trial_id
from orchestrator.search import ranking
from orchestrator.search.budget import ModelSearch
from orchestrator.search.ranking import folds_of, repeats_of

SAME_FAILURES = 3  # trials that fail with one error, before any has worked, after which a model is given up


@dataclass(frozen=True)
class WorkItem:
    """One thing to do: train a trial, test it, or fit the baselines. A fold's test is on the part that it held out."""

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
        self.searches = {name: ModelSearch(record, name) for name in record.sweep.models}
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

    def next_task(self, record: SweepRecord, busy: Collection[WorkItem]) -> WorkItem | None:
        """Unfinished trials first, then a new one for the model that is furthest behind, then what follows a search."""
        unfinished = (WorkItem.of("train", trial) for trial in self.unfinished.values())
        new, later, searches_left = [], list[WorkItem](), False
        for name, search in self.searches.items():
            wants_more = _trials_left(record, search) > 0
            searches_left |= wants_more
            if wants_more and search.has_room:
                new.append(WorkItem("train", name, search.next_number))
            elif not wants_more and not search.unfinished:
                later += _after_search(record, name, search.contenders(record))
        new.sort(key=lambda task: task.number / self.searches[task.model].model.trials)
        has_baselines = record.baselines == data_key(record.fingerprints)
        if not searches_left and not has_baselines and ranking.winners(record, self.contenders(record)):
            with_largest_images = max(record.shapes, key=lambda name: record.shapes[name][1])
            later.append(WorkItem("baselines", with_largest_images))
        return next((task for task in chain(unfinished, new, later) if task not in busy), None)


def next_task(record: SweepRecord, trials: Iterable[Trial], busy: Collection[WorkItem]) -> WorkItem | None:
    return Scheduler(record, trials).next_task(record, busy)


def planned(record: SweepRecord, trials: Collection[Trial]) -> dict[str, int]:
    """How many trainings each model will have had at the end: its search, its repeats and its folds."""
    counts = {}
    for name, model in record.sweep.models.items():
        own = [trial for trial in trials if trial.model == name]
        search = ModelSearch(record, name, own)
        left, best = _trials_left(record, search), ranking.winners(record, own, provisional=True).get(name)
        counts[name] = len(own) + left
        if record.cut_short or (not best and not left and all(trial.ended for trial in own)):
            continue
        # Those who lead now are taken to be those who will lead at the end.
        leaders = _to_repeat(record, name, own, provisional=True)
        places = len(leaders)
        if name not in record.chosen and (left or search.unfinished):
            places = min(record.sweep.file.search.finalists, search.next_number + left)
        repeated = sum(min(model.repeats, len(repeats_of(leader, own))) for leader in leaders)
        counts[name] += places * model.repeats - repeated
        counts[name] += len(record.folds) - (len(folds_of(best, own)) if best else 0)
    return counts


def _trials_left(record: SweepRecord, search: ModelSearch) -> int:
    # Trials that failed under other settings say nothing about the present ones.
    failing = shared_failure(search.designed.values()) and not search.waiting
    return 0 if record.cut_short or failing else search.left


def _to_repeat(record: SweepRecord, name: str, trials: Collection[Trial], provisional: bool = False) -> list[Trial]:
    """The finalists. Once a winner has been chosen by hand, there is nothing left for them to decide."""
    chosen = [trial for trial in trials if trial.id == record.chosen.get(name) and trial.best]
    return chosen or ranking.ranked(one.trial for one in ranking.finalists(record, name, trials, provisional))


def _after_search(record: SweepRecord, name: str, trials: Collection[Trial]) -> Iterator[WorkItem]:
    """The finalists' next repeats; and once the winner is known, its next fold and the tests that are lacking."""
    finalists, undecided = _to_repeat(record, name, trials), False
    for finalist in finalists:
        repeats = repeats_of(finalist, trials)
        repeat = _first_lacking(record.sweep.models[name].repeats, {trial.repeat for trial in repeats})
        if repeat and not record.cut_short:
            undecided = True
            yield WorkItem("train", name, finalist.number, repeat=repeat)
        undecided |= not all(trial.ended for trial in repeats)
    best = ranking.winners(record, trials).get(name)
    if not best or (undecided and len(finalists) > 1):
        return

    folds = folds_of(best, trials)
    fold = _first_lacking(len(record.folds), {trial.fold for trial in folds})
    if fold and not record.cut_short:
        yield WorkItem("train", name, best.number, fold=fold)
    followers = [*repeats_of(best, trials), *folds]
    for trial in (best, *(trial for trial in followers if trial.ended and trial.best and not trial.given_up)):
        if not (trial.tested and trial.tested.parameters and is_tested(trial, record.fingerprints)):
            yield WorkItem.of("test", trial)


def _first_lacking(count: int, present: Collection[int]) -> int | None:
    return next((number for number in range(1, count + 1) if number not in present), None)


def shared_failure(trials: Iterable[Trial]) -> str | None:
    """The one error with which all of a model's ended trials have failed, if there are several."""
    reasons = []
    for trial in trials:
        if trial.ended:
            reasons.append(trial.reason)
            if trial.state != "failed" or trial.reason != reasons[0]:
                return None
    return reasons[0] if len(reasons) >= SAME_FAILURES else None


def data_key(fingerprints: Mapping[str, str], weights: str = "") -> str:
    """Names the predictions of these weights on this data, so that it is known when they no longer hold."""
    return hashlib.sha256(repr((weights, sorted(fingerprints.items()))).encode()).hexdigest()[:32]


def testing_key(trial: Trial, fingerprints: Mapping[str, str]) -> str:
    """A fold meets only the data, so a new OOD or external set leaves its figures true."""
    assert trial.weights
    return data_key({"data": fingerprints["data"]} if trial.fold else fingerprints, trial.weights.sha256)


def is_tested(trial: Trial, fingerprints: Mapping[str, str]) -> bool:
    return trial.tested is not None and trial.tested.key == testing_key(trial, fingerprints)
