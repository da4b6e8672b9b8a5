"""Successive halving: which of a model's trials are stopped early."""

import math
from bisect import bisect_left
from itertools import count, takewhile
from statistics import fmean
from typing import Literal

from orchestrator.records.trial import NO_EPOCH, Trial
from orchestrator.search.front import Point, dominates, point_of
from orchestrator.search.standings import Standings
from search_spaces.schema import Halving, ModelSearch

PEERS = 64  # the latest trials at a rung, with which one is compared. So a long search is as quick as a short one
FIRST_RUNG = 1 / 5  # of a trial's epochs. A schedule takes a share of the training to show its worth

Showing = tuple[int, Point]  # an epoch's health, as in its `standing`, and its score or its metrics


def rungs(halving: Halving | Literal[False], epochs: int) -> list[int]:
    """The epochs after which a trial of this length may be stopped."""
    if not halving:
        return []
    first = halving.after or max(2, round(FIRST_RUNG * epochs))
    return list(takewhile(lambda rung: rung < epochs, (first * halving.factor**rung for rung in count())))


def may_be_pruned(trial: Trial) -> bool:
    """Repeats, folds and the settings that a user asked to see always train to their end."""
    return trial.searched and trial.given is None


class Rungs:
    """How one model's searched trials stood at each rung that they have reached.

    Rungs count the epochs that stand, so a trial that was rolled back is compared after as much training as the others.
    """

    def __init__(self, halving: Halving | Literal[False], model: ModelSearch) -> None:
        self.halving, self.model = halving, model
        self._at: dict[int, list[tuple[int, Showing]]] = {rung: [] for rung in rungs(halving, model.space.epochs)}
        self._finished: dict[int, Trial] = {}
        self._standings = Standings()  # of those

    def put(self, trial: Trial) -> None:
        if trial.state == "finished" and trial.best:
            self._finished[trial.number] = trial
            self._standings.put(trial.number, trial.standing)
        for rung, reached in self._at.items():  # in the order of their numbers
            place = bisect_left(reached, (trial.number,))
            was_there = place < len(reached) and reached[place][0] == trial.number
            is_there = rung <= trial.epoch  # a rollback may take it from a rung again
            reached[place : place + was_there] = [(trial.number, self._showing(trial, rung))] if is_there else []

    def should_prune(self, trial: Trial, epoch: int) -> bool:
        """Whether the trial, as it stood after this epoch, is to be stopped. It is taken in as it is given.

        Those go on that the fewest others beat. Under a list of metrics that includes the rung's whole Pareto front.
        """
        if not self.halving or not may_be_pruned(trial) or epoch not in self._at:
            return False
        self.put(trial)
        own = self._showing(trial, epoch)
        if self._is_spared(own, epoch, self.halving.leaders):
            return False
        peers = [own, *(showing for number, showing in self._at[epoch][-PEERS:] if number != trial.number)]
        own_losses, *losses = [sum(_beats(other, one) for other in peers) for one in peers]
        places = math.ceil(len(peers) / self.halving.factor)  # how many trials may go on past this rung
        return len(peers) > 2 and sum(theirs < own_losses for theirs in losses) >= places

    def _is_spared(self, own: Showing, rung: int, count: int) -> bool:
        """Where the best trials began slowly, a slow beginning says nothing. So it is not held against the others."""
        if len(self._standings) < count:
            return True
        leaders = (self._finished[self._standings[place]] for place in range(count))
        return not all(_beats(self._showing(leader, rung), own) for leader in leaders)

    def _showing(self, trial: Trial, rung: int) -> Showing:
        """The mean of its last two epochs, so that a lucky one counts for little. In plain halving, its best."""
        best, objective = trial.best_after(rung), self.model.objective
        if not best or (self.model.pareto and not best.metrics.keys() >= objective.keys()):
            return NO_EPOCH[0], ()
        scored = (one for one in trial.epochs if not one.undone and one.score is not None)
        last = [one for one in scored if rung - 1 <= one.number <= rung]
        epochs = last if last and self.halving and self.halving.leaders else [best]
        points = [point_of(objective, one) if self.model.pareto else one.standing[1:] for one in epochs]
        return best.standing[0], tuple(map(fmean, zip(*points, strict=True)))


def _beats(one: Showing, other: Showing) -> bool:
    return one[0] > other[0] or (one[0] == other[0] and dominates(one[1], other[1]))
