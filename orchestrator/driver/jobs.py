"""From a task to the trial and the job that carry it out. These are pure functions of the records."""

from functools import partial
from typing import Any

from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import halving, scheduler
from orchestrator.search.sampler import next_params
from orchestrator.search.scheduler import WorkItem
from orchestrator.search.state import SearchState
from orchestrator.worker.protocol import Job, TrialJob
from trainables.data.positive import number_of
from trainables.seeds import derive


def new_trial(record: SweepRecord, search: SearchState, task: WorkItem) -> Trial:
    """A repeat or a fold takes the settings of its trial's best epoch. Any other trial is given new ones."""
    trial = partial(Trial, model=task.model, number=task.number, revision=record.revision)
    if task.repeat or task.fold:
        params, revision = search.trials[task.number].effective, search.trials[task.number].settings_revision
        return trial(repeat=task.repeat, fold=task.fold, params=params, settings_revision=revision)
    given = search.waiting[0] if search.waiting else None
    params = search.model.space.active(next_params(search))
    return trial(params=params, given=given, settings_revision=record.revision)


def trial_job(records: Records, record: SweepRecord, trial: Trial, task: WorkItem, lease: int) -> TrialJob:
    file, model = record.sweep.file, record.trained_under(trial)
    rungs = halving.rungs(file.search.halving, record.sweep.models[trial.model].space.epochs)
    return TrialJob(
        **_job_fields(records, record, task, lease),
        key=scheduler.testing_key(trial, record.fingerprints) if task.kind == "test" else "",
        settings=record.settings_of(trial).changed(trial.memory_grant.changes),
        objective=model.objective,
        require=model.require,
        seed=seed_of(trial, file.seed),
        fraction=model.data.fraction,
        labelled=model.data.labelled,
        attempt=trial.attempts,
        rungs=frozenset(rungs if halving.may_be_pruned(trial) else ()),
        weights=trial.weights,
        positive=number_of(record.positive, record.classes),
        keep_features=file.keep_features,
        usage=trial.usage,
    )


def baselines_job(records: Records, record: SweepRecord, task: WorkItem, lease: int) -> Job:
    return Job(**_job_fields(records, record, task, lease), key=scheduler.data_key(record.fingerprints))


def seed_of(trial: Trial, sweep_seed: int) -> int:
    """A trial that continues another sweep's trial keeps that one's seed."""
    path = ["fold", trial.fold] if trial.fold else [trial.repeat] if trial.repeat else []
    return trial.seed or derive(sweep_seed, trial.model, trial.number, *path)


def _job_fields(records: Records, record: SweepRecord, task: WorkItem, lease: int) -> dict[str, Any]:
    file = record.sweep.file
    return {"task": task, "records": records, "lease": lease, "timeouts": file.timeouts, "code": file.code}
