"""How far one model's search has come: what is still to be tried, and whether a further trial may start."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from orchestrator.records.sweep import SweepRecord, Trial
from orchestrator.search import course
from search_spaces import designs
from search_spaces.ranges import Params
from trainables.seeds import derive


class ModelSearch:
    """One model's searched trials, measured against what the sweep asks for now."""

    def __init__(self, record: SweepRecord, name: str, trials: Iterable[Trial]) -> None:
        self.record = record
        self.name = name
        self.model = record.sweep.models[name]
        self.search = record.sweep.file.search
        self.trials = [trial for trial in trials if trial.model == name and trial.searched]

    @property
    def left(self) -> int:
        """How many trials are yet to be made. What `try` gives is run even when the budget is spent."""
        room = (self.model.own.trials or self.search.trials) - len(self.trials)
        size = designs.size(self.model.space, self.search.sampler)
        if size is not None:
            untried = size - len(self._tried_on_grid) - len(self.designed)
            room = min(room, untried + len(self.waiting))
        return max(room, len(self.waiting))

    @cached_property
    def waiting(self) -> list[Params]:
        """The given settings that have no trial yet: those of `start_from`, and then the entries of `try`."""
        waiting = list(self.model.space.tries)
        for trial in self.trials:
            if trial.given in waiting:
                waiting.remove(trial.given)
        starts = self.name in self.record.starts and not self.trials
        return [self.record.starts[self.name], *waiting] if starts else waiting

    @property
    def has_room(self) -> bool:
        """Whether a further trial may start, or must wait for the results that are to guide it."""
        if self.waiting:
            return True
        if self.search.sampler == "one_at_a_time":
            turn = designs.turn_begins(self.model.space, len(self.designed))
            return all(trial.number >= turn for trial in self.designed if not trial.ended)
        # With all its trials in flight at once, TPE would be random. `max_concurrent` overrules this.
        guided = self.search.sampler == "tpe" and self.model.space.ranges and not self.search.max_concurrent
        unfinished = sum(not trial.ended for trial in self.trials)
        return not guided or unfinished < max(4, math.ceil(self.model.trials / 3))

    @cached_property
    def designed(self) -> list[Trial]:
        """The trials that the present sampler has proposed for the present space, numbered anew from 0."""
        own = [trial for trial in self.trials if trial.revision >= self._design_began and trial.given is None]
        own.sort(key=lambda trial: trial.number)
        return [trial if trial.number == place else replace(trial, number=place) for place, trial in enumerate(own)]

    def next_on_grid(self) -> Params:
        """A grid that was laid out anew skips the points that earlier trials have tried."""
        if not self._tried_on_grid:
            return designs.grid_point(self.model.space, len(self.designed), self._seed)
        untried = (point for point in self._grid() if point not in self._tried_on_grid)
        return next(islice(untried, len(self.designed), None))

    def _grid(self) -> Iterator[Params]:
        size = designs.size(self.model.space, "grid") or 1
        return (designs.grid_point(self.model.space, number, self._seed) for number in range(size))

    @property
    def _seed(self) -> int:
        return derive(self.record.sweep.file.seed, self.name)

    @cached_property
    def _tried_on_grid(self) -> list[Params]:
        if self.search.sampler != "grid":
            return []
        space, points = self.model.space, []
        earlier = [trial for trial in self.trials if trial.revision < self._design_began and trial.state != "failed"]
        for trial in course.fitting(self.record, earlier):
            on_grid = all(value in designs.levels(space, key) for key, value in trial.params.items())
            if on_grid and trial.params not in points:
                points.append(trial.params)
        return points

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
