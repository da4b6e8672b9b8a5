"""Replays a search on a table: trials take turns by their recorded times, and no network is trained."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from benchmarks.searching.table import Pool, Recording, Table
from benchmarks.searching.tasks import TASKS
from orchestrator.driver.jobs import new_trial
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking
from orchestrator.search.scheduler import Scheduler, WorkItem
from orchestrator.sweep.pilots import guiding
from search_spaces.ranges import Params
from search_spaces.schema import SweepConfig


@dataclass(frozen=True)
class Setup:
    """One search that is to be replayed."""

    table: Table
    seed: int
    trials: int
    in_flight: int


class Searcher(Protocol):
    """What proposes and prunes."""

    def propose(self) -> Params: ...

    def start(self, trial: Trial) -> Trial:
        """Takes in a new trial, whose settings are the recorded ones nearest to a proposal. It may mark it."""

    def goes_on(self, trial: Trial, epoch: int | None) -> bool:
        """Takes in a trial after an epoch, a rescue, or its end."""

    def winner(self) -> Trial | None: ...


@dataclass
class Outcome:
    """What a search spent and found."""

    compute: float  # in whole trainings of the table's mean cost
    winner: Trial | None
    trials: list[Trial]
    picks: list[Recording] = field(repr=False)


def replay(make: Callable[[Setup], Searcher], setup: Setup, picks: Sequence[Recording] = ()) -> Outcome:
    """`picks` are those of the same search with fewer trials, which saves proposing them again."""
    searcher, pool, picks = make(setup), Pool(setup.table, setup.seed, picks), list(picks)
    trials: list[Trial] = []
    coming: list[tuple[float, int, int]] = []  # when, to which trial, and which of its moments
    now = 0.0
    while coming or len(trials) < setup.trials:
        while len(coming) < setup.in_flight and (number := len(trials)) < setup.trials:
            if number == len(picks):
                picks.append(pool.nearest(searcher.propose()))
            trials.append(searcher.start(Trial(model="jem", number=number, params=picks[number].params)))
            heapq.heappush(coming, (now + picks[number].moments[0].seconds, number, 0))
        now, number, place = heapq.heappop(coming)
        moments, before = picks[number].moments, trials[number]
        trial = trials[number] = replace(moments[place], number=number, given=before.given)
        epoch = trial.epochs[-1].number if len(trial.epochs) > len(before.epochs) else None
        if searcher.goes_on(trial, epoch):
            heapq.heappush(coming, (now + moments[place + 1].seconds - trial.seconds, number, place + 1))
    compute = sum(trial.seconds for trial in trials) / setup.table.whole_training
    return Outcome(compute, searcher.winner(), trials, picks)


def record_of(task: str, seed: int = 0, **search: Any) -> SweepRecord:
    """Of the task's sweep, with these keys of `search`."""
    document = TASKS[task] | {"name": task, "seed": seed, "search": TASKS[task]["search"] | search}
    blank: dict[str, Any] = {"id": "", "created": 0, "classes": (), "shapes": {}, "fingerprints": {}, "versions": {}}
    return SweepRecord(document=SweepConfig.parse(document).document, state="running", **blank)


class Jemsweep:
    """The product's own scheduler, sampler and halving, called as its driver calls them."""

    def __init__(self, setup: Setup, pilot: Sequence[Trial] = (), **search: Any) -> None:
        """`pilot` has the trials of an earlier search of the same ranges."""
        record = record_of(setup.table.task, setup.seed, trials=setup.trials, max_concurrent=setup.in_flight, **search)
        if pilot:
            starts = {"jem": ranking.winners(record, pilot)["jem"].params}
            record = replace(record, starts=starts, pilots={"jem": guiding(setup.table.space, record, "jem", pilot)})
        self.record, self.scheduler = record, Scheduler(record, [])
        self.search = self.scheduler.searches["jem"]

    def propose(self) -> Params:
        busy = {WorkItem.of("train", trial) for trial in self.scheduler.unfinished.values()}
        return new_trial(self.record, self.search, self.scheduler.next_task(self.record, busy)).params

    def start(self, trial: Trial) -> Trial:
        trial = replace(trial, given=next(iter(self.search.waiting), None))
        self.scheduler.put(trial)
        return trial

    def goes_on(self, trial: Trial, epoch: int | None) -> bool:
        if epoch and not trial.ended and self.search.rungs.should_prune(trial, epoch):
            trial = replace(trial, state="pruned")
        self.scheduler.put(trial)
        return not trial.ended

    def winner(self) -> Trial | None:
        return ranking.winners(self.record, self.scheduler.contenders(self.record)).get("jem")
