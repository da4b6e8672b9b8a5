"""What the sampler knows of a model's earlier trials."""

from collections.abc import Iterable
from typing import Any

from orchestrator.records.trial import Trial
from orchestrator.search.standings import Standings
from search_spaces.ranges import Choice, Params, Space

Position = tuple[Any, ...]  # a value for each range, as Optuna searches it: a listed one by its place in the list

GUIDING = 100  # trials that a sampler learns from. With more, a proposal would cost ever more in a long search


class History:
    """Trials that all lie in one space."""

    def __init__(self, space: Space, trials: Iterable[Trial] = ()) -> None:
        self.space = space
        self.trials: dict[int, Trial] = {}
        self.tried: dict[Position, int] = {}  # with the number of the first trial there
        self._usable = Standings()
        for trial in trials:
            self.put(trial)

    def put(self, trial: Trial) -> None:
        """Takes in a new trial, or a trial's newest record."""
        self.tried.setdefault(self.position(trial.params), trial.number)
        self.rank(trial)

    def rank(self, trial: Trial) -> None:
        """The part of `put` that `guiding` needs. It takes a trial from outside the space too."""
        self.trials[trial.number] = trial
        # One that was scored anew has no best epoch if it lacks a metric, which is no fault of its settings.
        was_rescored = trial.kept is not None and trial.state in ("finished", "pruned")
        says_nothing = not trial.best and (trial.given_up or was_rescored)
        self._usable.put(trial.number, None if says_nothing else trial.standing)

    def position(self, params: Params) -> Position:
        spans, params = self.space.ranges.items(), self.space.canonical(params)
        return tuple(span.place(params[key]) if isinstance(span, Choice) else params[key] for key, span in spans)

    def trial_at(self, params: Params) -> Trial | None:
        return self.trials.get(self.tried.get(self.position(params), -1))

    def guiding(self) -> list[Trial]:
        """At most `GUIDING` trials: the best fill a quarter, and an even sample the rest."""
        count, best = len(self._usable), GUIDING // 4
        places = list(range(min(count, GUIDING)))
        if count > GUIDING:
            rest = GUIDING - best
            places[best:] = [best + step * (count - best) // rest for step in range(rest)]
        return [self.trials[number] for number in sorted(self._usable[place] for place in places)]
