"""Which task is next, and which trial halving stops. Both are pure functions of the sweep and its records."""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from orchestrator.records.sweep import SweepRecord, Trial, trial_id
from orchestrator.search import ranking
from orchestrator.search.budget import ModelSearch
from orchestrator.search.ranking import folds_of, repeats_of
from search_spaces.schema import Halving
from trainables.training.progress import best_epoch

SAME_FAILURES = 3  # trials that fail with one error, before any has worked, after which a model is given up


@dataclass(frozen=True)
class Task:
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


def next_task(record: SweepRecord, trials: Collection[Trial], busy: Collection[Task]) -> Task | None:
    """Unfinished trials first, then a new trial for the model that is furthest behind, then what follows a search."""
    sweep = record.sweep
    unfinished = [Task.of("train", trial) for trial in trials if not trial.ended]
    new, later, searches_left = [], list[Task](), False
    for name in sweep.models:
        search = ModelSearch(record, name, trials)
        wants_more = _trials_left(search) > 0
        searches_left |= wants_more
        if wants_more and search.has_room:
            new.append(Task("train", name, len(search.trials)))
        elif not wants_more and all(trial.ended for trial in search.trials):
            later += _after_search(record, name, trials)
    new.sort(key=lambda task: task.number / sweep.models[task.model].trials)
    has_baselines = record.survey == data_key(record.fingerprints)
    if not searches_left and not has_baselines and ranking.winners(record, trials):
        with_largest_images = max(record.shapes, key=lambda name: record.shapes[name][1])
        later.append(Task("baselines", with_largest_images))
    return next((task for task in (*unfinished, *new, *later) if task not in busy), None)


def planned(record: SweepRecord, trials: Collection[Trial]) -> dict[str, int]:
    """How many trainings each model will have had at the end: its search, its repeats and its folds."""
    counts = {}
    for name, model in record.sweep.models.items():
        own, search = [trial for trial in trials if trial.model == name], ModelSearch(record, name, trials)
        left, best = _trials_left(search), ranking.winners(record, own, provisional=True).get(name)
        counts[name] = len(own) + left
        if record.cut_short or (not best and not left and all(trial.ended for trial in own)):
            continue
        # Those who lead now are taken to be those who will lead at the end.
        leaders = _to_repeat(record, name, own, provisional=True)
        places = 1 if name in record.chosen else min(record.sweep.file.search.finalists, len(search.trials) + left)
        repeated = sum(min(model.repeats, len(repeats_of(leader, own))) for leader in leaders)
        counts[name] += places * model.repeats - repeated
        counts[name] += len(record.folds) - (len(folds_of(best, own)) if best else 0)
    return counts


def _trials_left(search: ModelSearch) -> int:
    # Trials that failed under other settings say nothing about the present ones.
    failing = shared_failure(search.designed) and not search.waiting
    return 0 if search.record.cut_short or failing else search.left


def _to_repeat(record: SweepRecord, name: str, trials: Collection[Trial], provisional: bool = False) -> list[Trial]:
    """The finalists. Once a winner has been chosen by hand, there is nothing left for them to decide."""
    chosen = [trial for trial in trials if trial.id == record.chosen.get(name) and trial.best]
    return chosen or ranking.ranked(one.trial for one in ranking.finalists(record, name, trials, provisional))


def _after_search(record: SweepRecord, name: str, trials: Collection[Trial]) -> Iterator[Task]:
    """The finalists' next repeats; and once the winner is known, its next fold and the tests that are lacking."""
    finalists, undecided = _to_repeat(record, name, trials), False
    for finalist in finalists:
        repeats = repeats_of(finalist, trials)
        if len(repeats) < record.sweep.models[name].repeats and not record.cut_short:
            undecided = True
            yield Task("train", name, finalist.number, repeat=len(repeats) + 1)
        undecided |= not all(trial.ended for trial in repeats)
    if not finalists or (undecided and len(finalists) > 1):
        return

    best = ranking.winners(record, trials)[name]
    folds = folds_of(best, trials)
    if len(folds) < len(record.folds) and not record.cut_short:
        yield Task("train", name, best.number, fold=len(folds) + 1)
    followers = [*repeats_of(best, trials), *folds]
    for trial in (best, *(trial for trial in followers if trial.ended and trial.best and not trial.given_up)):
        if not (trial.tested and trial.tested.parameters and is_tested(trial, record.fingerprints)):
            yield Task.of("test", trial)


def shared_failure(trials: Iterable[Trial]) -> str | None:
    """The one error with which all of a model's ended trials have failed, if there are several."""
    ended = [trial for trial in trials if trial.ended]
    alike = len(ended) >= SAME_FAILURES and all((t.state, t.reason) == ("failed", ended[0].reason) for t in ended)
    return ended[0].reason if alike else None


def rungs(halving: Halving | Literal[False]) -> frozenset[int]:
    """The epochs after which a trial may be stopped."""
    return frozenset(halving.after * halving.factor**rung for rung in range(24)) if halving else frozenset()


def may_be_pruned(trial: Trial) -> bool:
    """Repeats, folds and the settings that a user asked to see always train to their end."""
    return trial.searched and trial.given is None


def should_prune(trial: Trial, trials: Iterable[Trial], halving: Halving | Literal[False], rung: int) -> bool:
    """Successive halving, among the searched trials of one model, as they stood after the epoch `rung`.

    Rungs count the epochs that stand, so a trial that was rolled back is compared after as much training as the others.
    """
    if not halving or not may_be_pruned(trial) or rung not in rungs(halving):
        return False

    def standing(other: Trial) -> tuple[float, ...]:
        best = best_epoch(epoch for epoch in other.epochs if epoch.number <= rung)
        return best.standing if best else (False, -math.inf)

    rivals = (t for t in trials if t.model == trial.model and t.number != trial.number and t.searched)
    peers, own = [standing(rival) for rival in rivals if rival.epoch >= rung], standing(trial)
    places = math.ceil((len(peers) + 1) / halving.factor)  # how many trials may go on past this rung
    return len(peers) >= 2 and sum(peer > own for peer in peers) >= places


def winner(trials: Iterable[Trial]) -> Trial | None:
    """TO GO: call `ranking.winners`."""
    return next(iter(ranking.ranked(trials)), None)


def winners(models: Iterable[str], trials: Collection[Trial]) -> dict[str, Trial]:
    """TO GO: call `ranking.winners`."""
    best = {name: winner(trial for trial in trials if trial.model == name and trial.ended) for name in models}
    return {name: trial for name, trial in best.items() if trial}


def data_key(fingerprints: Mapping[str, str], weights: str = "") -> str:
    """Names the predictions of these weights on this data, so that it is known when they no longer hold."""
    return hashlib.sha256(repr((weights, sorted(fingerprints.items()))).encode()).hexdigest()[:32]


def testing_key(trial: Trial, fingerprints: Mapping[str, str]) -> str:
    """A fold meets only the data, so a new OOD or external set leaves its figures true."""
    assert trial.weights
    return data_key({"data": fingerprints["data"]} if trial.fold else fingerprints, trial.weights.sha256)


def is_tested(trial: Trial, fingerprints: Mapping[str, str]) -> bool:
    return trial.tested is not None and trial.tested.key == testing_key(trial, fingerprints)
