"""What next, stop this trial?, and who won: pure functions of the sweep and its records."""

import hashlib
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from orchestrator.records import Trial
from search_spaces.schema import Halving, Sweep
from trainables.progress import best_epoch


@dataclass(frozen=True)
class Task:
    kind: Literal["train", "test"]
    model: str
    number: int  # a number that has no record yet is a new trial


def next_task(
    sweep: Sweep, trials: Collection[Trial], busy: Collection[Task], fingerprints: Mapping[str, str]
) -> Task | None:
    """Unfinished trials first, then winners to test, then a new trial for the model that is furthest behind."""
    tasks = [Task("train", trial.model, trial.number) for trial in trials if not trial.ended]
    new = []
    for name, model in sweep.models.items():
        own = [trial for trial in trials if trial.model == name]
        unfinished = sum(not trial.ended for trial in own)
        if len(own) < model.trials:
            # With all its trials in flight at once, a search would be random. `max_concurrent` overrules this.
            guided = model.space.ranges and not sweep.file.search.max_concurrent
            if not guided or unfinished < max(4, math.ceil(model.trials / 3)):
                new.append(Task("train", name, len(own)))
        elif not unfinished and (best := winner(own)) and not is_tested(best, fingerprints):
            tasks.append(Task("test", name, best.number))
    tasks += sorted(new, key=lambda task: task.number / sweep.models[task.model].trials)
    return next((task for task in tasks if task not in busy), None)


def should_prune(trial: Trial, trials: Iterable[Trial], halving: Halving | Literal[False]) -> bool:
    """Successive halving, among the trials of one model.

    Rungs count the epochs that stand, so a trial that was rolled back is compared after as much training as the others.
    """
    if not halving or trial.epoch not in (halving.after * halving.factor**rung for rung in range(32)):
        return False

    def standing(other: Trial) -> tuple[bool, float]:
        best = best_epoch(epoch for epoch in other.epochs if epoch.number <= trial.epoch)
        return best.standing if best else (False, -math.inf)

    peers = [t for t in trials if t.model == trial.model and t.id != trial.id and t.epoch >= trial.epoch]
    ahead = sum(standing(peer) > standing(trial) for peer in peers)
    return len(peers) >= 2 and ahead >= math.ceil((len(peers) + 1) / halving.factor)


def winner(trials: Iterable[Trial]) -> Trial | None:
    """The one with the best epoch. A stalled one wins only if no other can, and ties go to the lowest id."""
    scored = [(best.standing, -trial.number, trial) for trial in trials if (best := trial.best)]
    return max(scored, key=lambda entry: entry[:2])[2] if scored else None


def winners(models: Iterable[str], trials: Collection[Trial]) -> dict[str, Trial]:
    """For each model that has one, among the trials that have ended."""
    best = {name: winner(trial for trial in trials if trial.model == name and trial.ended) for name in models}
    return {name: trial for name, trial in best.items() if trial}


def testing_key(trial: Trial, fingerprints: Mapping[str, str]) -> str:
    assert trial.weights
    return hashlib.sha256(repr((trial.weights.sha256, sorted(fingerprints.items()))).encode()).hexdigest()[:32]


def is_tested(trial: Trial, fingerprints: Mapping[str, str]) -> bool:
    return trial.tested is not None and trial.tested.key == testing_key(trial, fingerprints)
