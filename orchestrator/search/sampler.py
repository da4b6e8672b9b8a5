"""Proposes settings. Optuna's study is rebuilt from the records each time, so there is no other state to keep."""

import math
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.trial import TrialState, create_trial

from orchestrator.records.trial import Trial
from orchestrator.search.history import History, Position
from orchestrator.search.state import SearchState
from search_spaces import designs
from search_spaces.ranges import Choice, Params, Space, overlaid
from trainables.seeds import derive

optuna.logging.set_verbosity(optuna.logging.ERROR)

Distributions = dict[str, BaseDistribution]

HOPELESS = 1e12  # how far a diverged or stalled trial counts as missing `require`


def next_params(search: SearchState) -> Params:
    """Settings for a model's next trial. Given ones come first, and the sampler fills in what they leave open."""
    model, seed, points = search.model, search.record.sweep.file.seed, search.untried_points
    if points is None:
        sampler = search.settings.sampler
        params = propose(model.space, search.history, model.trials, seed, search.name, search.next_number, sampler)
    elif search.waiting:
        params = designs.changes_in_turn(model.space)[0]  # the middle of every range
    else:
        params = next(point for point in points if point is not None)
    return overlaid(params, search.waiting[0]) if search.waiting else params


def propose(
    space: Space,
    trials: Collection[Trial] | History,
    budget: int,
    seed: int,
    model: str,
    number: int,
    sampler: str = "tpe",
) -> Params:
    """The next point of `tpe` or `random`, given trials that all lie in the space."""
    history = trials if isinstance(trials, History) else History(space, trials)
    distributions = {key: _distribution(space, key) for key in space.ranges}
    with warnings.catch_warnings(action="ignore"):  # `gamma` goes in Optuna 6
        # With the defaults (ten random trials, then the best tenth as the model), a dozen trials are no better than
        # random search.
        tpe = optuna.samplers.TPESampler(
            n_startup_trials=min(10, max(2, budget // 4)),
            gamma=lambda count: min(25, math.ceil(count / 4)),
            seed=derive(seed, model, number) % 2**32,
        )
        study = _study(history, history.guiding() if sampler == "tpe" else [], tpe)  # with no history, TPE is random
        asked = study.ask(distributions).params
    drawn = tuple(asked[key] for key in space.ranges)

    def params_at(position: Position) -> Params:
        values = zip(space.ranges.items(), position, strict=True)
        return {key: span.values[value] if isinstance(span, Choice) else value for (key, span), value in values}

    random = Random(derive(seed, model, number, "untried"))
    return params_at(_nearest_untried(drawn, lambda at: history.trial_at(params_at(at)), distributions, random))


def importances(space: Space, trials: Collection[Trial]) -> dict[str, float]:
    """Each searched setting's share in what sets the good trials apart. Empty while there are too few to say.

    The trials must lie in the space, as those of `revisions.fitting` do.
    """
    scored = [replace(trial, state="finished") for trial in trials if trial.ended and trial.best]
    if len(scored) < 6 or len(space.ranges) < 2:
        return {}
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, seed=0)
        try:
            return optuna.importance.get_param_importances(_study(History(space), scored), evaluator=evaluator)
        except (RuntimeError, ValueError):  # they all scored the same, or all stalled
            return {}


def _nearest_untried(
    drawn: Position, tried: Callable[[Position], Any], ranges: Distributions, random: Random
) -> Position:
    """The drawn point if it is new, and otherwise the untried one that the fewest steps lead to.

    Once every point has been tried, the drawn one is tried again, with another seed.
    """
    queue, seen = deque([drawn]), {drawn}
    while queue:  # it goes on only from tried points, so the size of the space does not matter
        point = queue.popleft()
        if not tried(point):
            return point
        neighbours = [one for one in _neighbours(point, ranges) if one not in seen]
        random.shuffle(neighbours)
        seen.update(neighbours)
        queue.extend(neighbours)
    return drawn


def _neighbours(point: Position, ranges: Distributions) -> Iterator[Position]:
    """The points that differ by one step of an integer or ordered setting, or in one unordered setting."""
    for place, span in enumerate(ranges.values()):
        values = span.choices if isinstance(span, CategoricalDistribution) else ()
        if isinstance(span, IntDistribution):
            steps = point[place] - span.step, point[place] + span.step
            values = tuple(value for value in steps if span.low <= value <= span.high)
        yield from ((*point[:place], value, *point[place + 1 :]) for value in values)


def _study(history: History, trials: Collection[Trial], sampler: BaseSampler | None = None) -> optuna.Study:
    """A study that has been told of these trials of the history."""
    distributions = {key: _distribution(history.space, key) for key in history.space.ranges}
    floor = min((t.best.score for t in trials if t.best and t.best.score is not None), default=0.0)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    constrained = any(trial.best and trial.best.unmet for trial in trials)
    for trial in trials:
        params = dict(zip(distributions, history.position(trial.params), strict=True))
        told = create_trial(params=params, distributions=distributions, **_outcome(trial, floor))
        if constrained:
            told.set_constraint("require", trial.best.unmet if trial.best and _is_usable(trial) else HOPELESS)
        study.add_trial(told)
    return study


def _distribution(space: Space, key: str) -> BaseDistribution:
    span = space.ranges[key]
    if isinstance(span, Choice):  # searched by position, so that a value may be anything
        ordered = all(type(value) in (int, float) for value in span.values) and list(span.values) == sorted(span.values)
        return IntDistribution(0, len(span.values) - 1) if ordered else CategoricalDistribution(range(len(span.values)))
    if step := space.step(key):
        return IntDistribution(int(span.min), int(span.max), span.log, step)
    return FloatDistribution(span.min, span.max, span.log)


def _outcome(trial: Trial, floor: float) -> dict[str, Any]:
    """A trial as TPE sees it. TPE ranks complete ones first, then pruned ones, and last those pruned with no value.

    A diverged or stalled trial is of the last kind, since TPE ignores a failed one and would keep trying its like.
    `floor` is the worst score so far.
    """
    if not trial.ended:
        return {"state": TrialState.RUNNING}
    if trial.best is None or trial.best.score is None or not _is_usable(trial):
        return {"state": TrialState.PRUNED}
    # Each rescue halves a trial's lead over the worst, and so does doing all its work twice.
    value = floor + (trial.best.score - floor) * trial.step / trial.work / 2 ** len(trial.restarts)
    pruned = {"state": TrialState.PRUNED, "intermediate_values": {trial.epoch: value}}
    return pruned if trial.state in ("pruned", "stopped") else {"value": value}


def _is_usable(trial: Trial) -> bool:
    return trial.state != "diverged" and trial.best is not None and not trial.best.stalled
