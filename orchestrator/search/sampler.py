"""Proposes settings. Optuna's study is rebuilt from the records each time, so there is no other state to keep."""

import math
import warnings
from collections import deque
from collections.abc import Collection, Container, Iterator
from dataclasses import replace
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from orchestrator.records.trial import Trial
from orchestrator.search.budget import ModelSearch
from orchestrator.search.history import History, Position, position
from orchestrator.search.ranking import ranked
from search_spaces import designs
from search_spaces.ranges import Choice, Params, Space, overlaid
from trainables.seeds import derive

optuna.logging.set_verbosity(optuna.logging.ERROR)

HOPELESS = 1e12  # how far a diverged or stalled trial counts as missing `require`


def next_params(search: ModelSearch) -> Params:
    """Settings for a model's next trial. Given ones come first, and the sampler fills in what they leave open."""
    space, sampler, seed = search.model.space, search.search.sampler, search.record.sweep.file.seed
    budget, history = search.model.trials, search.history
    if sampler in ("tpe", "random"):
        params = propose(space, history, budget, seed, search.name, search.next_number, sampler)
    elif search.waiting:
        params = designs.changes_in_turn(space)[0]  # the middle of every range
    elif sampler == "grid":
        params = search.next_on_grid()
    else:
        in_turn = [replace(trial, number=place) for place, trial in enumerate(search.designed.values())]
        params = propose(space, in_turn, budget, seed, search.name, len(in_turn), sampler)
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
    """The sampler's next point, given trials that all lie in the space."""
    history = trials if isinstance(trials, History) else History(space, trials)
    if sampler == "grid":
        return designs.grid_point(space, number, derive(seed, model))
    if sampler == "one_at_a_time":
        changes = designs.changes_in_turn(space)
        earlier = ranked(
            trial for trial in history.trials.values() if trial.number < designs.turn_begins(space, number)
        )
        return (earlier[0].params if earlier else changes[0]) | changes[number]
    with warnings.catch_warnings(action="ignore"):  # `gamma` goes in Optuna 6
        # With the defaults (ten random trials, then the best tenth as the model), a dozen trials are no better than
        # random search.
        tpe = optuna.samplers.TPESampler(
            n_startup_trials=min(10, max(2, budget // 4)),
            gamma=lambda count: min(25, math.ceil(count / 4)),
            seed=derive(seed, model, number) % 2**32,
        )
        study = _study(space, history.guiding() if sampler == "tpe" else [], tpe)  # with no history, TPE is random
        distributions = {key: _distribution(space, key) for key in space.ranges}
        drawn = study.ask(distributions).params
    drawn = _nearest_untried(drawn, history.tried, distributions, Random(derive(seed, model, number, "untried")))
    return {
        key: span.values[drawn[key]] if isinstance(span, Choice) else drawn[key] for key, span in space.ranges.items()
    }


def importances(space: Space, trials: Collection[Trial]) -> dict[str, float]:
    """Each searched setting's share in what sets the good trials apart. Empty while there are too few to say.

    The trials must lie in the space, as those of `course.fitting` do.
    """
    scored = [replace(trial, state="finished") for trial in trials if trial.ended and trial.best]
    if len(scored) < 6 or len(space.ranges) < 2:
        return {}
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, seed=0)
        try:
            return optuna.importance.get_param_importances(_study(space, scored), evaluator=evaluator)
        except (RuntimeError, ValueError):  # they all scored the same, or all stalled
            return {}


def _nearest_untried(
    drawn: Params, taken: Container[Position], distributions: dict[str, BaseDistribution], random: Random
) -> Params:
    """The drawn point if it is new, and otherwise the untried one that the fewest steps lead to.

    Once every point has been tried, the drawn one is tried again, with another seed.
    """

    def key_of(point: Params) -> Position:
        return tuple(point[key] for key in distributions)

    queue, seen = deque([drawn]), {key_of(drawn)}
    while queue:  # it goes on only from tried points, so the size of the space does not matter
        point = queue.popleft()
        if key_of(point) not in taken:
            return point
        neighbours = [one for one in _neighbours(point, distributions) if key_of(one) not in seen]
        random.shuffle(neighbours)
        seen.update(map(key_of, neighbours))
        queue.extend(neighbours)
    return drawn


def _neighbours(point: Params, distributions: dict[str, BaseDistribution]) -> Iterator[Params]:
    """The points that differ by one step of an integer or ordered setting, or in one unordered setting."""
    for key, distribution in distributions.items():
        if isinstance(distribution, CategoricalDistribution):
            yield from (point | {key: choice} for choice in distribution.choices)
        elif isinstance(distribution, IntDistribution):
            values = (point[key] - distribution.step, point[key] + distribution.step)
            yield from (point | {key: value} for value in values if distribution.low <= value <= distribution.high)


def _study(space: Space, trials: Collection[Trial], sampler: optuna.samplers.BaseSampler | None = None) -> optuna.Study:
    distributions = {key: _distribution(space, key) for key in space.ranges}
    floor = min((t.best.score for t in trials if t.best and t.best.score is not None), default=0.0)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    constrained = any(trial.best and trial.best.unmet for trial in trials)
    for trial in trials:
        told = _optuna_trial(space, distributions, trial, floor)
        if constrained:
            told.set_constraint("require", trial.best.unmet if trial.best and _is_usable(trial) else HOPELESS)
        study.add_trial(told)
    return study


def _distribution(space: Space, key: str) -> BaseDistribution:
    span = space.ranges[key]
    if isinstance(span, Choice):  # searched by position, so that a value may be anything
        ordered = all(type(value) in (int, float) for value in span.values) and list(span.values) == sorted(span.values)
        return IntDistribution(0, len(span.values) - 1) if ordered else CategoricalDistribution(range(len(span.values)))
    step = space.step(key)
    if step:
        return IntDistribution(int(span.min), int(span.max), span.log, step)
    return FloatDistribution(span.min, span.max, span.log)


def _optuna_trial(space: Space, distributions: dict[str, BaseDistribution], trial: Trial, floor: float) -> FrozenTrial:
    """A trial as TPE sees it. TPE ranks complete ones first, then pruned ones, and last those pruned with no value.

    A diverged or stalled trial is of the last kind, since TPE ignores a failed one and would keep trying its like.
    `floor` is the worst score so far.
    """
    best = trial.best
    outcome: dict[str, Any]
    if not trial.ended:
        outcome = {"state": TrialState.RUNNING}
    elif best is None or best.score is None or not _is_usable(trial):
        outcome = {"state": TrialState.PRUNED}
    else:
        # Each rescue halves a trial's lead over the worst, and so does doing all its work twice.
        value = floor + (best.score - floor) * trial.step / trial.work / 2 ** len(trial.restarts)
        pruned = {"state": TrialState.PRUNED, "intermediate_values": {trial.epoch: value}}
        outcome = pruned if trial.state in ("pruned", "stopped") else {"value": value}
    return create_trial(params=position(space, trial.params), distributions=distributions, **outcome)


def _is_usable(trial: Trial) -> bool:
    return trial.state != "diverged" and trial.best is not None and not trial.best.stalled
