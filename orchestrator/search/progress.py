"""How far a sweep has come, and how long the rest may take."""

from collections.abc import Collection
from statistics import fmean
from typing import Any

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.scheduler import Scheduler, planned_for
from orchestrator.search.state import SearchState


def progress(record: SweepRecord, trials: Collection[Trial]) -> dict[str, Any]:
    """The trainings that are `done` and `planned`, and `seconds_left`, which is None until every model has begun."""
    planned = {search: planned_for(record, search) for search in Scheduler(record, trials).searches.values()}
    work = [_work_left(record, search, count) for search, count in planned.items()]
    at_once = max(1, sum(trial.state == "running" for trial in trials))
    return {
        "done": sum(trial.ended for trial in trials),
        "planned": sum(planned.values()),
        "seconds_left": None if None in work else round(sum(filter(None, work)) / at_once),
    }


def planned_epochs(record: SweepRecord, trial: Trial) -> int:
    return record.sweep_at(trial.settings_revision).models[trial.model].space.epochs


def _work_left(record: SweepRecord, search: SearchState, planned: int) -> float | None:
    """In seconds of one worker, at the pace so far. New trials are taken to be pruned as early as the ended ones."""
    own = search.all_trials
    unfinished, to_come = [trial for trial in own if not trial.ended], planned - len(own)
    if not (unfinished or to_come):
        return 0.0
    epochs_run = sum(len(trial.epochs) for trial in own)
    if not epochs_run:
        return None

    epochs = search.model.space.epochs
    searches = min(to_come, search.left)
    shares = [trial.epoch / planned_epochs(record, trial) for trial in own if trial.ended and trial.searched]
    epochs_left = epochs * (searches * fmean(shares or [1]) + to_come - searches)  # repeats and folds run in full
    epochs_left += sum(max(0, planned_epochs(record, trial) - trial.epoch) for trial in unfinished)
    return epochs_left * sum(trial.seconds for trial in own if trial.epochs) / epochs_run
