"""How far a sweep has come, and how long the rest may take."""

from collections.abc import Collection
from statistics import fmean
from typing import Any

from orchestrator.records.sweep import SweepRecord, Trial
from search_spaces.schema import Model


def progress(record: SweepRecord, trials: Collection[Trial]) -> dict[str, Any]:
    """The trainings that are `done` and `planned`, and `seconds_left`, which is None until every model has begun."""
    planned, work = 0, []
    for name, model in record.sweep.models.items():
        own = [trial for trial in trials if trial.model == name]
        searches, reruns = (0, 0) if record.cut_short else _to_come(model, own)
        planned += len(own) + searches + reruns
        work.append(_work_left(model, own, searches, reruns))
    known = [seconds for seconds in work if seconds is not None]
    at_once = max(1, sum(trial.state == "running" for trial in trials))
    return {
        "done": sum(trial.ended for trial in trials),
        "planned": planned,
        "seconds_left": round(sum(known) / at_once) if len(known) == len(work) else None,
    }


def planned_epochs(model: Model) -> int:
    return next(model.space.edges()).epochs  # which is never searched


def _to_come(model: Model, own: list[Trial]) -> tuple[int, int]:
    """How many search trials have yet to be proposed, and how many trainings of a winner's settings."""
    searched = sum(trial.kind == "search" for trial in own)
    return max(0, model.trials - searched), max(0, model.repeats - (len(own) - searched))


def _work_left(model: Model, own: list[Trial], searches: int, reruns: int) -> float | None:
    """In seconds of one worker, at the pace so far. New trials are taken to be pruned as early as the ended ones."""
    unfinished = [trial for trial in own if not trial.ended]
    if not (unfinished or searches or reruns):
        return 0.0
    epochs_run = sum(len(trial.epochs) for trial in own)
    if not epochs_run:
        return None
    epochs = planned_epochs(model)
    lengths = [trial.epoch for trial in own if trial.ended and trial.kind == "search"]
    epochs_left = searches * fmean(lengths or [epochs]) + reruns * epochs
    epochs_left += sum(max(0, epochs - trial.epoch) for trial in unfinished)
    return epochs_left * sum(trial.seconds for trial in own if trial.epochs) / epochs_run
