"""How far one model's search has come: what is still to be tried, and whether a further trial may start."""

import math
from collections.abc import Iterable
from functools import cached_property

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import TRIAL_ID, Trial
from orchestrator.search import revisions
from orchestrator.search.halving import Rungs
from orchestrator.search.history import History, Position, position
from orchestrator.search.standings import Standings
from search_spaces import designs
from search_spaces.ranges import Params
from trainables.seeds import derive


class ModelSearch:
    """One model's trials, measured against what the sweep asks for now. `put` keeps it up to date at little cost."""

    def __init__(self, record: SweepRecord, name: str, trials: Iterable[Trial] = ()) -> None:
        self.record = record
        self.name = name
        self.model = record.sweep.models[name]
        self.search = record.sweep.file.search
        self.trials: dict[int, Trial] = {}  # the searched ones, by number
        self.followers: dict[str, Trial] = {}  # the repeats and folds
        self.unfinished: set[int] = set()  # of the searched ones
        self.designed: dict[int, Trial] = {}  # those that the present sampler has proposed for the present space
        self.waiting = [record.starts[name]] if name in record.starts else []  # given settings that have no trial yet
        self.waiting += self.model.space.tries
        self.next_number = max(self._numbers_among(record.lost), default=-1) + 1
        self._ended = Standings()
        self._history: History | None = None  # these two are made when they are first needed
        self._rungs: Rungs | None = None
        self._grid: list[Params] = []  # its untried points, as far as they have been needed
        self._on_grid = 0  # how many points were looked at for those
        for trial in trials:
            self.put(trial)

    def put(self, trial: Trial) -> None:
        """Takes in a new trial of this model, or a trial's newest record."""
        if not trial.searched:
            self.followers[trial.id] = trial
            return
        if trial.number not in self.trials:
            self._take_from_waiting(trial)
        self.trials[trial.number] = trial
        self.next_number = max(self.next_number, trial.number + 1)
        (self.unfinished.discard if trial.ended else self.unfinished.add)(trial.number)
        if trial.revision >= self._design_began and trial.given is None:
            self.designed[trial.number] = trial
        self._ended.put(trial.number, trial.best.standing if trial.best and trial.ended else None)
        if self._rungs:
            self._rungs.put(trial)
        if self._history and (point := revisions.in_space(self.record, trial)):
            self._history.put(point)

    @property
    def history(self) -> History:
        """The trials that still fit the space, from which the sampler learns."""
        self._history = self._history or History(self.model.space, revisions.fitting(self.record, self.trials.values()))
        return self._history

    @property
    def rungs(self) -> Rungs:
        self._rungs = self._rungs or Rungs(self.search.halving, self.trials.values())
        return self._rungs

    def contenders(self, record: SweepRecord) -> list[Trial]:
        """The few trials that decide who wins: the best, those that the record names, and the repeats and folds."""
        numbers = {self._ended[place] for place in range(min(self.search.finalists, len(self._ended)))}
        numbers |= self._numbers_among([*record.chosen.values(), *record.winners.values()])
        return [*(self.trials[number] for number in sorted(numbers) if number in self.trials), *self.followers.values()]

    @property
    def left(self) -> int:
        """How many trials are yet to be made. What `try` gives is run even when the budget is spent."""
        room = (self.model.own.trials or self.search.trials) - self.next_number
        size = designs.size(self.model.space, self.search.sampler)
        if size is not None:
            untried = size - len(self._tried_on_grid) - len(self.designed)
            room = min(room, untried + len(self.waiting))
        return max(room, len(self.waiting))

    @property
    def has_room(self) -> bool:
        """Whether a further trial may start, or must wait for the results that are to guide it."""
        if self.waiting:
            return True
        if self.search.sampler == "one_at_a_time":
            turn = designs.turn_begins(self.model.space, len(self.designed))
            return all(trial.ended for trial in list(self.designed.values())[:turn])
        # With all its trials in flight at once, TPE would be random. `max_concurrent` overrules this.
        guided = self.search.sampler == "tpe" and self.model.space.ranges and not self.search.max_concurrent
        return not guided or len(self.unfinished) < max(4, math.ceil(self.model.trials / 3))

    def next_on_grid(self) -> Params:
        """A grid that was laid out anew skips the points that earlier trials have tried."""
        space, seed = self.model.space, derive(self.record.sweep.file.seed, self.name)
        while len(self._grid) <= len(self.designed):
            point = designs.grid_point(space, self._on_grid, seed)
            self._on_grid += 1
            if self._place(point) not in self._tried_on_grid:
                self._grid.append(point)
        return self._grid[len(self.designed)]

    def _place(self, point: Params) -> Position:
        return tuple(position(self.model.space, point).values())

    def _take_from_waiting(self, trial: Trial) -> None:
        start = self.record.starts.get(self.name)
        # An earlier release gave `start_from` to the first trial, and did not note that.
        from_pilot = trial.number == 0 and start is not None and start.items() <= trial.params.items()
        given = start if trial.given is None and from_pilot else trial.given
        if given in self.waiting:
            self.waiting.remove(given)

    def _numbers_among(self, ids: Iterable[str]) -> set[int]:
        """Of this model's searched trials."""
        found = filter(None, map(TRIAL_ID.fullmatch, ids))
        return {int(one["number"]) for one in found if one["model"] == self.name and not (one["repeat"] or one["fold"])}

    @cached_property
    def _tried_on_grid(self) -> set[Position]:
        """The grid's points that were tried before it was laid out."""
        if self.search.sampler != "grid":
            return set()
        levels = {key: designs.levels(self.model.space, key) for key in self.model.space.ranges}
        earlier = [one for one in self.trials.values() if one.revision < self._design_began and one.state != "failed"]
        points = [trial.params for trial in revisions.fitting(self.record, earlier)]
        return {self._place(point) for point in points if all(point[key] in levels[key] for key in levels)}

    @cached_property
    def _design_began(self) -> int:
        """The revision since which the sampler and this model's space have been what they are now."""
        now = self.model.space
        for revision in range(self.record.revision, 0, -1):
            before = self.record.sweep_at(revision - 1)
            if self.name not in before.models or before.file.search.sampler != self.search.sampler:
                return revision
            then = before.models[self.name].space
            if then.ranges != now.ranges or then.settings(then.first) != now.settings(now.first):
                return revision
        return 0
