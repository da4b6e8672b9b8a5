"""How far a sweep has come, and how long the rest may take."""

from collections.abc import Collection
from statistics import fmean
from typing import Any

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import scheduler
from orchestrator.search.budget import ModelSearch


def progress(record: SweepRecord, trials: Collection[Trial]) -> dict[str, Any]:
    """The trainings that are `done` and `planned`, and `seconds_left`, which is None until every model has begun."""
    planned = scheduler.planned(record, trials)
    work = [_work_left(record, name, trials, count) for name, count in planned.items()]
    known = [seconds for seconds in work if seconds is not None]
    at_once = max(1, sum(trial.state == "running" for trial in trials))
    return {
        "done": sum(trial.ended for trial in trials),
        "planned": sum(planned.values()),
        "seconds_left": round(sum(known) / at_once) if len(known) == len(work) else None,
    }


def planned_epochs(record: SweepRecord, trial: Trial) -> int:
    """Quicker than `record.settings_of(trial).epochs`, which matters with thousands of trials."""
    space = record.sweep_at(trial.settings_revision).models[trial.model].space
    return space.fixed.get("epochs") or space.kind.epochs


def _work_left(record: SweepRecord, name: str, trials: Collection[Trial], planned: int) -> float | None:
    """In seconds of one worker, at the pace so far. New trials are taken to be pruned as early as the ended ones."""
    own = [trial for trial in trials if trial.model == name]
    unfinished, to_come = [trial for trial in own if not trial.ended], planned - len(own)
    if not (unfinished or to_come):
        return 0.0
    epochs_run = sum(len(trial.epochs) for trial in own)
    if not epochs_run:
        return None

    epochs = next(record.sweep.models[name].space.boundary_settings()).epochs  # which is never searched
    searches = min(to_come, ModelSearch(record, name, own).left)
    shares = [trial.epoch / planned_epochs(record, trial) for trial in own if trial.ended and trial.searched]
    epochs_left = epochs * (searches * fmean(shares or [1]) + to_come - searches)  # repeats and folds run in full
    epochs_left += sum(max(0, planned_epochs(record, trial) - trial.epoch) for trial in unfinished)
    return epochs_left * sum(trial.seconds for trial in own if trial.epochs) / epochs_run
