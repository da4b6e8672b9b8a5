"""Successive halving: which of a model's trials are stopped early."""

import math
from collections import defaultdict
from typing import Literal

from orchestrator.records.trial import Trial
from orchestrator.search.standings import Standings
from search_spaces.schema import Halving


def rungs(halving: Halving | Literal[False]) -> frozenset[int]:
    """The epochs after which a trial may be stopped."""
    return frozenset(halving.after * halving.factor**rung for rung in range(24)) if halving else frozenset()


def may_be_pruned(trial: Trial) -> bool:
    """Repeats, folds and the settings that a user asked to see always train to their end."""
    return trial.searched and trial.given is None


class Rungs:
    """How one model's searched trials stood at each rung that they have reached.

    Rungs count the epochs that stand, so a trial that was rolled back is compared after as much training as the others.
    """

    def __init__(self, halving: Halving | Literal[False]) -> None:
        self.halving = halving
        self._epochs = rungs(halving)
        self._at: dict[int, Standings] = defaultdict(Standings)

    def put(self, trial: Trial) -> None:
        for rung in self._epochs:
            if rung <= trial.epoch or rung in self._at:  # a rollback may take it from a rung again
                self._at[rung].put(trial.number, trial.standing_after(rung) if rung <= trial.epoch else None)

    def should_prune(self, trial: Trial, epoch: int) -> bool:
        """Whether the trial, as it stood after this epoch, is to be stopped. It is taken in as it is given."""
        if not self.halving or not may_be_pruned(trial) or epoch not in self._epochs:
            return False
        self.put(trial)
        reached = self._at[epoch]
        places = math.ceil(len(reached) / self.halving.factor)  # how many trials may go on past this rung
        return len(reached) > 2 and reached.better_than(trial.standing_after(epoch)) >= places
