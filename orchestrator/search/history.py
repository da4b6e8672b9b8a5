"""What the sampler knows of a model's earlier trials."""

from collections.abc import Iterable
from typing import Any

from orchestrator.records.trial import Trial
from orchestrator.search.standings import NO_EPOCH, Standings
from search_spaces.ranges import Choice, Params, Space

Position = tuple[Any, ...]  # the values of `position`, in the order of the ranges

GUIDING = 100  # trials that TPE learns from. With more, a proposal would cost ever more in a long search


class History:
    """Trials that all lie in one space."""

    def __init__(self, space: Space, trials: Iterable[Trial] = ()) -> None:
        self.space = space
        self.trials: dict[int, Trial] = {}
        self.tried: set[Position] = set()
        self._usable = Standings()
        for trial in trials:
            self.put(trial)

    def put(self, trial: Trial) -> None:
        """Takes in a new trial, or a trial's newest record."""
        self.trials[trial.number] = trial
        self.tried.add(tuple(position(self.space, trial.params).values()))
        says_nothing = trial.state == "failed" or (trial.given_up and not trial.best)
        standing = trial.best.standing if trial.best else NO_EPOCH
        self._usable.put(trial.number, None if says_nothing else standing)

    def guiding(self) -> list[Trial]:
        """At most `GUIDING` trials: the best fill a quarter, and an even sample the rest. Crashes are left out."""
        count, best = len(self._usable), GUIDING // 4
        places = list(range(min(count, GUIDING)))
        if count > GUIDING:
            room = GUIDING - best
            places[best:] = [best + step * (count - best) // room for step in range(room)]
        return [self.trials[number] for number in sorted(self._usable[place] for place in places)]


def position(space: Space, params: Params) -> Params:
    """A trial's settings as Optuna searches them, with each listed value replaced by its place in the list."""
    return {
        key: span.place(params[key]) if isinstance(span, Choice) else params[key] for key, span in space.ranges.items()
    }
