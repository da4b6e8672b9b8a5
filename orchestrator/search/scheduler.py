"""Which task is next, which trial halving stops, and who won. All are pure functions of the sweep and its records."""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from orchestrator.records.sweep import SweepRecord, Trial, trial_id
from search_spaces import designs
from search_spaces.schema import Halving, Model, Search
from trainables.training.progress import best_epoch

SAME_FAILURES = 3  # trials that fail with one error, before any has worked, after which a model is given up


@dataclass(frozen=True)
class Task:
    """One thing to do: train a trial, test it, or fit the baselines."""

    kind: Literal["train", "test", "baselines"]
    model: str
    number: int = 0  # one that has no record yet is a new trial
    repeat: int = 0

    @property
    def trial(self) -> str:
        return trial_id(self.model, self.number, self.repeat)


def next_task(record: SweepRecord, trials: Collection[Trial], busy: Collection[Task]) -> Task | None:
    """Unfinished trials first, then a new trial for the model that is furthest behind, then what follows a search."""
    sweep = record.sweep
    unfinished = [Task("train", trial.model, trial.number, trial.repeat) for trial in trials if not trial.ended]
    new, later, searches_left = [], list[Task](), False
    for name, model in sweep.models.items():
        own = [trial for trial in trials if trial.model == name and not trial.repeat]
        wants_more = len(own) < model.trials and not record.cut_short and not shared_failure(own)
        searches_left |= wants_more
        if wants_more and _has_room(sweep.file.search, model, own):
            new.append(Task("train", name, len(own)))
        elif not wants_more and all(trial.ended for trial in own):
            best = winner(own)
            later += _after_search(record, model, best, trials) if best else []
    new.sort(key=lambda task: task.number / sweep.models[task.model].trials)
    has_baselines = record.survey == data_key(record.fingerprints)
    if not searches_left and not has_baselines and any(trial.ended and trial.best for trial in trials):
        with_largest_images = max(record.shapes, key=lambda name: record.shapes[name][1])
        later.append(Task("baselines", with_largest_images))
    return next((task for task in (*unfinished, *new, *later) if task not in busy), None)


def _has_room(search: Search, model: Model, own: list[Trial]) -> bool:
    """Whether a further trial may start, or must wait for the results that are to guide it."""
    unfinished = [trial.number for trial in own if not trial.ended]
    if search.sampler == "one_at_a_time":
        return all(number >= designs.turn_begins(model.space, len(own)) for number in unfinished)
    # With all its trials in flight at once, TPE would be random. `max_concurrent` overrules this.
    guided = search.sampler == "tpe" and model.space.ranges and not search.max_concurrent
    return not guided or len(unfinished) < max(4, math.ceil(model.trials / 3))


def _after_search(record: SweepRecord, model: Model, best: Trial, trials: Iterable[Trial]) -> Iterator[Task]:
    """The winner's next repeat, and the tests that it and its repeats still lack."""
    repeats = repeats_of(best, trials)
    if len(repeats) < model.repeats and not record.cut_short:
        yield Task("train", best.model, best.number, len(repeats) + 1)
    for trial in (best, *(trial for trial in repeats if trial.ended and trial.best and not trial.given_up)):
        if not (trial.tested and trial.tested.parameters and is_tested(trial, record.fingerprints)):
            yield Task("test", trial.model, trial.number, trial.repeat)


def repeats_of(best: Trial, trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.repeat and (trial.model, trial.number) == (best.model, best.number)]


def shared_failure(trials: Iterable[Trial]) -> str | None:
    """The one error with which all of a model's ended trials have failed, if there are several."""
    ended = [trial for trial in trials if trial.ended]
    alike = len(ended) >= SAME_FAILURES and all((t.state, t.reason) == ("failed", ended[0].reason) for t in ended)
    return ended[0].reason if alike else None


def rungs(halving: Halving | Literal[False]) -> frozenset[int]:
    """The epochs after which a trial may be stopped."""
    return frozenset(halving.after * halving.factor**rung for rung in range(24)) if halving else frozenset()


def should_prune(trial: Trial, trials: Iterable[Trial], halving: Halving | Literal[False], rung: int) -> bool:
    """Successive halving, among the searched trials of one model, as they stood after the epoch `rung`.

    Rungs count the epochs that stand, so a trial that was rolled back is compared after as much training as the others.
    """
    if not halving or trial.repeat or rung not in rungs(halving):
        return False

    def standing(other: Trial) -> tuple[bool, float]:
        best = best_epoch(epoch for epoch in other.epochs if epoch.number <= rung)
        return best.standing if best else (False, -math.inf)

    rivals = (t for t in trials if t.model == trial.model and t.number != trial.number and not t.repeat)
    peers, own = [standing(rival) for rival in rivals if rival.epoch >= rung], standing(trial)
    places = math.ceil((len(peers) + 1) / halving.factor)  # how many trials may go on past this rung
    return len(peers) >= 2 and sum(peer > own for peer in peers) >= places


def winner(trials: Iterable[Trial]) -> Trial | None:
    """The one with the best epoch. A stalled one wins only if no other can, and ties go to the lowest id."""
    scored = [(trial.best.standing, -trial.number, trial) for trial in trials if trial.best and not trial.repeat]
    return max(scored, key=lambda entry: entry[:2])[2] if scored else None


def winners(models: Iterable[str], trials: Collection[Trial]) -> dict[str, Trial]:
    """For each model that has one, among the trials that have ended."""
    best = {name: winner(trial for trial in trials if trial.model == name and trial.ended) for name in models}
    return {name: trial for name, trial in best.items() if trial}


def data_key(fingerprints: Mapping[str, str], weights: str = "") -> str:
    """Names the predictions of these weights on this data, so that it is known when they no longer hold."""
    return hashlib.sha256(repr((weights, sorted(fingerprints.items()))).encode()).hexdigest()[:32]


def testing_key(trial: Trial, fingerprints: Mapping[str, str]) -> str:
    assert trial.weights
    return data_key(fingerprints, trial.weights.sha256)


def is_tested(trial: Trial, fingerprints: Mapping[str, str]) -> bool:
    return trial.tested is not None and trial.tested.key == testing_key(trial, fingerprints)
