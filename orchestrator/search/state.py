"""How far one model's search has come: what is still to be tried, and whether another trial may start.

One rule covers a sweep that has been changed: the search goes on from the trials that lie in the present space.
"""

import math
from collections.abc import Collection, Iterable
from itertools import groupby

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, parse_id
from orchestrator.search.front import Front
from orchestrator.search.halving import Rungs
from orchestrator.search.history import History
from orchestrator.search.ranking import ranked
from orchestrator.search.revisions import in_space, search_began
from orchestrator.search.standings import Standings
from search_spaces import designs
from search_spaces.ranges import Params
from trainables.seeds import derive

SAME_FAILURES = 3  # trials that fail with one error, before any has worked, after which a model is given up


class SearchState:
    """One model's trials, measured against what the sweep asks for now. `put` keeps it up to date at little cost."""

    def __init__(self, record: SweepRecord, name: str) -> None:
        self.record = record
        self.name = name
        self.model = record.sweep.models[name]
        self.settings = record.sweep.file.search
        self.trials: dict[int, Trial] = {}  # the searched ones, by number
        self.repeats_and_folds: dict[str, Trial] = {}
        self.unfinished: set[int] = set()  # of the searched ones
        self.next_number = max(self._numbers(record.lost), default=-1) + 1
        self.waiting = [record.starts[name]] if name in record.starts else []  # given settings that have no trial yet
        self.waiting += self.model.space.tries
        self.history = History(self.model.space)
        self.rungs = Rungs(self.settings.halving, self.model)
        self._ended = Standings()
        self.front = Front(self.model.objective)  # of the ended trials, and empty unless the objective is a list
        self._began = search_began(record, name)  # so that a change gives a model that was given up another chance
        self._untried_grid = {self.history.position(point): point for point in self._grid()}

    def put(self, trial: Trial) -> None:
        """Takes in a new trial of this model, or a trial's newest record."""
        if not trial.searched:
            self.repeats_and_folds[trial.id] = trial
            return
        if trial.number not in self.trials and trial.given in self.waiting:
            self.waiting.remove(trial.given)
        self.trials[trial.number] = trial
        self.next_number = max(self.next_number, trial.number + 1)
        (self.unfinished.discard if trial.ended else self.unfinished.add)(trial.number)
        self.rungs.put(trial)
        self._ended.put(trial.number, trial.standing if trial.best and trial.ended else None)
        self.front.put(trial, counts=self.model.pareto and trial.ended)
        if fitting := in_space(self.record, trial):
            self.history.put(fitting)
            self._untried_grid.pop(self.history.position(fitting.params), None)

    @property
    def all_trials(self) -> list[Trial]:
        return [*self.trials.values(), *self.repeats_and_folds.values()]

    def contenders(self, record: SweepRecord) -> list[Trial]:
        """The few trials that decide who wins: the best, the front, those that the record names, repeats and folds."""
        named = self._numbers([*record.chosen.values(), *record.winners.values()]) & self.trials.keys()
        numbers = named | {self._ended[place] for place in range(min(self.settings.finalists, len(self._ended)))}
        numbers |= self.front.members.keys()
        return [*(self.trials[number] for number in sorted(numbers)), *self.repeats_and_folds.values()]

    @property
    def left(self) -> int:
        """How many trials are yet to be made. Given settings are run even when the budget is spent."""
        if not self.waiting and shared_failure(one for one in self.trials.values() if one.revision >= self._began):
            return 0
        left = (self.model.own.trials or self.settings.trials) - self.next_number
        if (points := self.untried_points) is not None:
            left = min(left, len(self.waiting) + len(points))
        return max(left, len(self.waiting))

    @property
    def may_start(self) -> bool:
        """Whether the next trial may start, or must wait for the results that are to guide it."""
        if self.waiting:
            return True
        if points := self.untried_points:
            return next(iter(points)) is not None
        # With all its trials in flight at once, a sampler would be random. `max_concurrent` overrules this.
        guided = self.settings.sampler != "random" and self.model.space.ranges and not self.settings.max_concurrent
        return not guided or len(self.unfinished) < max(4, math.ceil(self.model.trials / 3))

    @property
    def untried_points(self) -> Collection[Params | None] | None:
        """What `grid` or `one_at_a_time` has yet to offer, in order. The other samplers have no such list."""
        if self.settings.sampler == "one_at_a_time":
            return [point for point in self._one_at_a_time() if point is None or not self.history.trial_at(point)]
        return self._untried_grid.values() if self.settings.sampler == "grid" else None

    def _grid(self) -> list[Params]:
        """As many of its points as the budget can reach."""
        space, seed = self.model.space, derive(self.record.sweep.file.seed, self.name)
        count = self.model.trials if self.settings.sampler == "grid" else 0
        return designs.grid(space, count, seed)

    def _one_at_a_time(self) -> list[Params | None]:
        """Each setting in turn is varied in the best point so far. None stands for a point that awaits results."""
        middle, *changes = designs.changes_in_turn(self.model.space)
        points = [middle]
        for _, levels in groupby(changes, key=list):
            ended = [trial for trial in map(self.history.trial_at, points) if trial and trial.ended]
            if len(ended) < len(points):
                break
            best = next((trial.params for trial in ranked(ended)), middle)
            points += [best | level for level in levels]
        return [*points, *[None] * (1 + len(changes) - len(points))]

    def _numbers(self, ids: Iterable[str]) -> set[int]:
        """Of this model's trials among these."""
        return {number for model, number, *_ in map(parse_id, ids) if model == self.name}


def shared_failure(trials: Iterable[Trial]) -> str | None:
    """The one error with which all of a model's ended trials have failed, if there are several."""
    reasons = []
    for trial in trials:
        if trial.ended:
            reasons.append(trial.reason)
            if trial.state != "failed" or trial.reason != reasons[0]:
                return None
    return reasons[0] if len(reasons) >= SAME_FAILURES else None
