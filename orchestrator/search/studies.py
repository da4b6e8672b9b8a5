"""Optuna's samplers, and its importances. A study is rebuilt from the records each time."""

import inspect
import math
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from orchestrator.records.trial import Trial
from orchestrator.search.front import Point, point_of
from orchestrator.search.history import History
from orchestrator.search.state import SearchState
from search_spaces.ranges import Choice, Params, Space
from trainables.errors import InputError, gist
from trainables.evaluation.objective import Objective
from trainables.settings.references import imported

optuna.logging.set_verbosity(optuna.logging.ERROR)

HOPELESS = 1e12  # how far a diverged or stalled trial counts as missing `require`
# These learn from results alone. Others, such as CMA-ES, keep notes in the study, and make them anew as it is rebuilt.
WITHOUT_NOTES = (TPESampler, GPSampler, RandomSampler)


def asked(search: SearchState, seed: int) -> Params:
    """The next point of `tpe`, `random`, or the sampler that is named as MODULE:NAME."""
    name, model = search.settings.sampler, search.model
    trials = [] if name == "random" else [trial for trial in search.history.guiding() if trial.state != "failed"]
    try:
        with warnings.catch_warnings(action="ignore"):  # of what is experimental, or goes in Optuna 6
            sampler = _tpe(model.trials, seed) if name in ("tpe", "random") else _named(name, seed)
            study = _study(search.history, trials, sampler, model.objective if model.pareto else None)
            study.ask(_distributions(model.space))
            found = study.get_trials(deepcopy=False)[-1].params  # as stored, so that NumPy's numbers are Python's
    except InputError:
        raise
    except Exception as error:  # the user's sampler may raise anything
        raise InputError(
            f"search.sampler: {name} cannot search {search.name} ({type(error).__name__}: {gist(error)}). "
            "Name another, or a function of your own that takes `seed` and returns this one with its arguments."
        ) from error
    spans = model.space.ranges.items()
    return {key: span.values[found[key]] if isinstance(span, Choice) else found[key] for key, span in spans}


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
            study = _study(History(space), scored, RandomSampler())
            return optuna.importance.get_param_importances(study, evaluator=evaluator)
        except (RuntimeError, ValueError):  # they all scored the same, or all stalled
            return {}


def _tpe(budget: int, seed: int) -> TPESampler:
    """With its defaults (ten random trials, then the best tenth as the model), a dozen trials would be random ones."""
    startup = min(10, max(2, budget // 4))
    return TPESampler(n_startup_trials=startup, gamma=lambda count: min(25, math.ceil(count / 4)), seed=seed)


def _named(reference: str, seed: int) -> BaseSampler:
    make = imported(reference)
    if callable(make):
        parameters = inspect.signature(make).parameters.values()
        is_seeded = any(one.name == "seed" or one.kind is one.VAR_KEYWORD for one in parameters)
        if isinstance(sampler := make(seed=seed) if is_seeded else make(), BaseSampler):
            return sampler
    raise InputError(f"search.sampler: {reference} must be a class of Optuna samplers, or a function that returns one.")


def _study(
    history: History, trials: Sequence[Trial], sampler: BaseSampler, goals: Objective | None = None
) -> optuna.Study:
    """A study that has been told of these trials of the history. It has one objective, unless there are `goals`."""
    study = optuna.create_study(directions=["maximize"] * (len(goals) if goals else 1), sampler=sampler)
    distributions = _distributions(history.space)
    constrained = any(trial.best and trial.best.unmet for trial in trials)
    outcomes = _outcomes(trials, goals, reads_pruned=isinstance(sampler, TPESampler) and not goals)
    for trial, outcome in zip(trials, outcomes, strict=True):
        params = dict(zip(distributions, history.position(trial.params), strict=True))
        unmet = trial.best.unmet if trial.best and _is_usable(trial) else HOPELESS
        if isinstance(sampler, WITHOUT_NOTES):
            told = create_trial(params=params, distributions=distributions, **outcome)
            if constrained:
                told.set_constraint("require", unmet)
            study.add_trial(told)
        else:
            study.enqueue_trial(params)
            again = study.ask(distributions)
            _ = again.relative_params  # which has the sampler propose, and so take its notes
            if constrained:
                again.set_constraint("require", unmet)
            if trial.ended:
                with suppress(RuntimeError):  # a sampler that has tried every point asks in vain for the study to stop
                    study.tell(again, outcome["values"])
    return study


def _distributions(space: Space) -> dict[str, BaseDistribution]:
    def distribution(key: str) -> BaseDistribution:
        span = space.ranges[key]
        if isinstance(span, Choice):  # searched by position, so that a value may be anything
            places = range(len(span.values))
            return IntDistribution(0, places[-1]) if span.is_ordered else CategoricalDistribution(places)
        if step := space.step(key):
            return IntDistribution(int(span.min), int(span.max), span.log, step)
        return FloatDistribution(span.min, span.max, span.log)

    return {key: distribution(key) for key in space.ranges}


def _outcomes(trials: Sequence[Trial], goals: Objective | None, reads_pruned: bool) -> list[dict[str, Any]]:
    """The trials as a sampler is to see them. None is called failed, since it would then keep trying that one's like.

    TPE ranks pruned trials after complete ones, and last those with no value, as a diverged or stalled one has. Other
    samplers ignore pruned trials. For them all are complete, and a diverged or stalled one is as bad as the worst.
    """
    points: dict[int, Point] = {
        trial.number: point_of(goals, trial.best) if goals else trial.standing[1:] for trial in trials if trial.best
    }
    worst = [min(values) for values in zip(*points.values(), strict=True)] or [0.0] * (len(goals) if goals else 1)

    def outcome(trial: Trial) -> dict[str, Any]:
        if not trial.ended:
            return {"state": TrialState.RUNNING}
        if not reads_pruned:
            return {"values": list(points[trial.number]) if _is_usable(trial) else worst}
        if not _is_usable(trial):
            return {"state": TrialState.PRUNED}
        # Each rescue halves a trial's lead over the worst, and so does doing all its work twice.
        value = worst[0] + (points[trial.number][0] - worst[0]) * trial.step / trial.work / 2 ** len(trial.restarts)
        pruned = {"state": TrialState.PRUNED, "intermediate_values": {trial.epoch: value}}
        return pruned if trial.state in ("pruned", "stopped") else {"value": value}

    return list(map(outcome, trials))


def _is_usable(trial: Trial) -> bool:
    return trial.state != "diverged" and trial.best is not None and not trial.best.stalled
