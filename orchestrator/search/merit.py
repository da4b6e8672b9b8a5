"""How good each trial is, as its rank among the others: from 0 for the worst to 1 for the best.

Ranks serve any objective, and put a diverged trial last without making up a score for it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.records.trial import Trial
from orchestrator.search.front import point_of
from orchestrator.search.halving import rungs
from orchestrator.search.history import GUIDING
from orchestrator.search.state import SearchState
from search_spaces.schema import Halving, ModelSearch
from trainables.training.progress import Epoch


@dataclass(frozen=True)
class Merits:
    """What a search knows so far."""

    trials: list[Trial]  # first the ended ones, then the running ones that can be judged, and then the awaited ones
    ended: list[float]
    running: list[float]

    @property
    def awaited(self) -> int:
        return len(self.trials) - len(self.ended) - len(self.running)


def merits(search: SearchState, random: np.random.Generator) -> Merits:
    """A running trial is judged by how it stood at its last rung, whether or not halving is on.

    A list of metrics is weighed anew each time, so that the proposals spread along the front (ParEGO; Knowles 2006).
    """
    model, history = search.model, search.history
    weights = random.dirichlet([2] * len(model.objective))
    ended = [trial for trial in history.guiding() if trial.ended]
    unfinished = [history.trials[number] for number in sorted(search.unfinished & history.trials.keys())[-GUIDING:]]

    running: dict[int, float] = {}
    for rung in rungs(search.settings.halving or Halving(), model.space.epochs):
        reached = [trial for trial in (*ended, *unfinished) if trial.epoch >= rung]
        if any(not trial.ended for trial in reached):
            then = merits_of([trial.best_after(rung) for trial in reached], model, weights)
            running |= {trial.number: merit for trial, merit in zip(reached, then, strict=True) if not trial.ended}
    awaited = [trial for trial in unfinished if trial.number not in running]
    trials = [*ended, *(history.trials[number] for number in running), *awaited]
    return Merits(trials, final_merits(ended, model, weights), list(running.values()))


def final_merits(trials: Sequence[Trial], model: ModelSearch, weights: np.ndarray | float = 1.0) -> list[float]:
    """A pruned or failed trial counts as far as it came, and a diverged one as the worst."""
    return merits_of([None if trial.state == "diverged" else trial.best for trial in trials], model, weights)


def merits_of(epochs: Sequence[Epoch | None], model: ModelSearch, weights: np.ndarray | float) -> list[float]:
    """Sound epochs come first, then stalled ones, and then those that miss `require`, by how far."""
    present = [epoch for epoch in epochs if epoch]
    scores = iter(_balances(present, model, weights) if model.pareto and present else [one.score for one in present])
    return _ranks([(epoch.standing[0], -epoch.unmet, next(scores)) if epoch else (-np.inf,) for epoch in epochs])


def _balances(epochs: Sequence[Epoch], model: ModelSearch, weights: np.ndarray | float) -> list[Any]:
    """Each epoch's worst weighted shortfall in rank, and a little of its others; negated, so that higher is better."""
    by_metric = zip(*(point_of(model.objective, epoch) for epoch in epochs), strict=True)
    shortfalls = weights * (1 - np.transpose([_ranks(values) for values in by_metric]))
    return list(-shortfalls.max(axis=1) - 0.05 * shortfalls.sum(axis=1))


def _ranks(values: Sequence[Any]) -> list[float]:
    """Equal values share their mean rank, and none is quite 0 or 1."""
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + bisect_right(ordered, value)) / (2 * len(values)) for value in values]
