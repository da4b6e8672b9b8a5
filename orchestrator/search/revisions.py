"""What a change to a started sweep means for the trials from before it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.positive import with_present_positive
from search_spaces.recipes import RECIPE
from trainables.evaluation.objective import score
from trainables.training.requirements import unmet


def rescored(record: SweepRecord, trial: Trial) -> Trial:
    """The trial under the sweep's present objective and `require`.

    Only its best epoch's weights were kept. So that epoch still stands for it, even if another would now score higher.
    """
    trial = with_present_positive(record, trial)
    if not trial.weights or (trial.kept is None and not has_earlier_objective(record, trial)):
        return trial
    model = record.sweep.models[trial.model]
    epochs = [
        replace(epoch, score=score(model.objective, epoch.metrics), unmet=unmet(model.require, epoch.metrics))
        for epoch in trial.epochs
    ]
    kept = trial.best.checkpoint if trial.best else trial.kept
    return trial if (epochs, kept) == (trial.epochs, trial.kept) else replace(trial, epochs=epochs, kept=kept)


def has_earlier_objective(record: SweepRecord, trial: Trial) -> bool:
    """Whether its best epoch was picked under another objective or `require` than the sweep has now."""
    if trial.revision == record.revision:
        return False
    then, now = record.trained_under(trial), record.sweep.models[trial.model]
    return (then.objective, then.require) != (now.objective, now.require)


def search_began(record: SweepRecord, model: str) -> int:
    """The revision since which the sampler, the user's code and the model's keys, but for its budget, are unchanged."""
    searched = re.compile(rf"search\.sampler|code\..*|models\.{re.escape(model)}\.(?!(trials|repeats)$).*")
    changed = (number for number, change in enumerate(record.changes, 1) if any(map(searched.fullmatch, change.keys)))
    return max(changed, default=0)


def fitting(record: SweepRecord, trials: Iterable[Trial]) -> list[Trial]:
    """The searched trials that lie in their model's present space, each with a value for every range as `params`."""
    return [one for trial in trials if trial.searched and (one := in_space(record, trial))]


def in_space(record: SweepRecord, trial: Trial) -> Trial | None:
    """The trial as a point of its model's present space, or None if it does not fit there."""
    space = record.sweep.models[trial.model].space
    then = record.sweep_at(trial.settings_revision).models[trial.model].space
    point, recipe = space.canonical(trial.params), trial.params.get(RECIPE, "")
    is_unchanged = (then.fixed, then.recipes.get(recipe)) == (space.fixed, space.recipes.get(recipe))
    if is_unchanged and point.keys() == space.ranges.keys():  # which saves parsing its settings
        return (trial if point == trial.params else replace(trial, params=point)) if space.holds(point) else None
    found = space.point_of(record.settings_of(trial))
    return None if found is None else replace(trial, params=found)
