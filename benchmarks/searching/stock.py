"""Optuna as it comes, beside which jemsweep's search is measured."""

from collections.abc import Callable

import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.pruners import NopPruner, SuccessiveHalvingPruner
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from benchmarks.searching.replay import Setup
from orchestrator.records.trial import Trial
from orchestrator.search.ranking import ranked
from search_spaces.ranges import Params
from trainables.seeds import derive

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Stock:
    """A study with one of Optuna's samplers and its ASHA, all at their defaults. Only a whole training can win.

    It gets the same trainings as jemsweep, rescues included, and each counts at its best epoch so far.
    """

    def __init__(self, setup: Setup, sampler: Callable[..., BaseSampler], prunes: bool = True) -> None:
        space = setup.table.space
        self.ranges = {
            key: (IntDistribution if space.step(key) else FloatDistribution)(span.min, span.max, log=span.log)
            for key, span in space.ranges.items()
        }
        self.study = optuna.create_study(
            direction="maximize",
            sampler=sampler(seed=derive(setup.seed, setup.trials) % 2**32),
            pruner=SuccessiveHalvingPruner() if prunes else NopPruner(),
        )
        self.asked: dict[int, optuna.Trial] = {}
        self.reported: dict[int, int] = {}  # each trial's furthest epoch
        self.whole: list[Trial] = []

    def propose(self) -> Params:
        asked = self.study.ask(self.ranges)
        self.study.tell(asked, state=TrialState.FAIL)  # which samplers ignore: the recorded settings take its place
        return asked.params

    def start(self, trial: Trial) -> Trial:
        self.study.enqueue_trial(trial.params)
        self.asked[trial.number] = self.study.ask(self.ranges)
        return trial

    def goes_on(self, trial: Trial, epoch: int | None) -> bool:
        asked = self.asked[trial.number]
        if trial.ended and not trial.best:
            self.study.tell(asked, state=TrialState.PRUNED)
        elif epoch and trial.best and epoch > self.reported.get(trial.number, 0):
            self.reported[trial.number] = epoch
            asked.report(trial.best.score, epoch)
            if not trial.ended and asked.should_prune():
                self.study.tell(asked, state=TrialState.PRUNED)
                return False
        if trial.ended and trial.best:
            self.study.tell(asked, trial.best.score)
            self.whole.append(trial)
        return not trial.ended

    def winner(self) -> Trial | None:
        return next(iter(ranked(self.whole)), None)
