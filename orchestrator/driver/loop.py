"""Hands out jobs as `plan` says, and records what comes back. It knows nothing of Ray."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from orchestrator.driver.state import DriverState
from orchestrator.records.lease import FINISH, HALT, STOP, seconds_run
from orchestrator.records.sweep import Trial
from orchestrator.search import scheduler
from orchestrator.search.sampler import propose
from orchestrator.search.scheduler import Task
from orchestrator.store.base import StoreError
from orchestrator.worker.protocol import Job, JobUpdate, TrialJob
from trainables.errors import JemsweepError
from trainables.seeds import derive

CRASHES = 3  # in a row and with no progress, after which a job has failed


class Driver:
    def __init__(self, state: DriverState) -> None:
        self.state = state
        self.lease, self.log, self.trials = state.lease, state.log, state.trials
        self.sweep = state.record.sweep
        self.busy: set[Task] = set()
        self.heard: dict[Task, float] = {}  # when each running job last reported
        self.failure: Exception | None = None
        self._survey_crashes = 0
        limit = self.sweep.file.search.max_time
        self._deadline = time.monotonic() + limit - seconds_run(state.records) if limit else None

    @property
    def stopping(self) -> bool:
        return self.lease.stopping

    def guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Tune would swallow an exception, or run a finished trial again. So one stops the sweep instead."""
        try:
            return action(*arguments)
        except Exception as error:
            self.failure = self.failure or error
            self.lease.order(STOP)
            return None

    def tick(self) -> None:
        """To be called often, whether or not anything has happened."""
        self._obey()
        self.state.refresh()

    def silent(self) -> list[Task]:
        """The jobs whose workers have hung. Each is named once."""
        now = time.monotonic()
        hung = [task for task, heard in self.heard.items() if now - heard > self.sweep.file.timeouts.worker]
        for task in hung:
            self.log.say(f"{_name(task)}: its worker has been silent for longer than timeouts.worker")
            del self.heard[task]
        return hung

    def next_job(self) -> Job | None:
        self._obey()
        if self.stopping or (self.busy and self.state.store_is_down):
            return None
        if not (task := scheduler.next_task(self.state.record, self.trials.values(), self.busy)):
            return None
        job = self._survey(task) if task.kind == "survey" else self._trial_job(task)
        while not self.state.stored():  # a proposal is stored before it is launched
            if self.busy or self.stopping:  # running jobs need the driver; without any, Tune would not ask again
                return None
        self.busy.add(task)
        return job

    def started(self, job: Job) -> None:
        self.heard[job.task] = time.monotonic()
        if job.task.kind == "train":
            self.state.write_trial(replace(self.trials[job.task.trial], state="running"))

    def reported(self, job: Job, report: JobUpdate) -> bool:
        """Whether the job is to go on."""
        task = job.task
        self.heard[task] = time.monotonic()
        for note in report.notes:
            self.log.say(f"{_name(task)}: {note}")
        for line in report.trace.splitlines():
            self.log.note(f"{_name(task)}: {line}")
        if report.fatal:
            self.failure = self.failure or StoreError(report.error)
            self.lease.order(STOP)
        ended = self._surveyed(job, report) if task.kind == "survey" else self._trial_reported(job, report)
        if report.done or ended or isinstance(self.failure, StoreError):  # then workers cannot be told, nor save
            self.busy.discard(task)
            del self.heard[task]
        return task in self.busy

    def _obey(self) -> None:
        """Gives up the trials that are not to go on. A running one sees the same order, and is given up after it."""
        if self._deadline and time.monotonic() > self._deadline:
            self.lease.order(FINISH)
            self._deadline = None
        orders, record = self.lease.orders, self.state.record
        if FINISH in orders and not record.cut_short:
            self.log.say("Finishing with what there is: running trials end, and the winners are tested.")
            self.state.write_sweep(record := replace(record, cut_short=True))
        halted = {what.removeprefix(HALT) for what in orders if what.startswith(HALT)}
        for trial in list(self.trials.values()) if halted or record.cut_short else ():
            idle = not trial.ended and Task("train", trial.model, trial.number, trial.repeat) not in self.busy
            if idle and (record.cut_short or trial.id in halted):
                reason = "stopped by hand" if trial.id in halted else "the sweep was finished early"
                self.state.write_trial(trial.abandoned(reason))

    def _shared(self, task: Task) -> dict[str, Any]:
        file = self.sweep.file
        records, lease = self.state.records, self.lease.number
        return {"task": task, "records": records, "lease": lease, "timeouts": file.timeouts, "code": file.code}

    def _survey(self, task: Task) -> Job:
        record = self.state.record
        self.state.write_sweep(replace(record, surveys=record.surveys + 1))
        return Job(**self._shared(task), key=scheduler.data_key(record.fingerprints))

    def _trial_job(self, task: Task) -> TrialJob:
        model, file = self.sweep.models[task.model], self.sweep.file
        trial = self.trials.get(task.trial) or self._new_trial(task)
        if task.kind == "train":
            trial = replace(trial, state="pending", attempts=trial.attempts + 1)
        self.state.write_trial(replace(trial, tests=trial.tests + (task.kind == "test")))
        return TrialJob(
            **self._shared(task),
            key=scheduler.testing_key(trial, self.state.record.fingerprints) if task.kind == "test" else "",
            settings=model.space.settings(trial.params),
            objective=model.objective,
            seed=seed_of(trial, file.seed),
            split_seed=file.seed,
            fraction=model.data.fraction,
            attempt=trial.attempts,
            rungs=scheduler.rungs(not trial.repeat and file.search.halving),
            weights=trial.weights,
        )

    def _new_trial(self, task: Task) -> Trial:
        name, number, file = task.model, task.number, self.sweep.file
        if task.repeat:
            params = self.trials[replace(task, repeat=0).trial].effective
            return Trial(kind="repeat", model=name, number=number, repeat=task.repeat, params=params)
        model, own = self.sweep.models[name], [t for t in self.trials.values() if t.model == name and not t.repeat]
        params = propose(model.space, own, model.trials, file.seed, name, number, file.search.sampler)
        return Trial(
            model=name, number=number, params=params | ({} if number else self.state.record.starts.get(name, {}))
        )

    def _surveyed(self, job: Job, report: JobUpdate) -> bool:
        self._survey_crashes += bool(report.error and not self.stopping)
        if self._survey_crashes >= CRASHES:
            self.log.say(f"Warning: the report will lack its baselines: {report.error}")
        if (report.done and not report.error) or self._survey_crashes >= CRASHES:
            self.state.write_sweep(replace(self.state.record, survey=job.key))
        return report.done

    def _trial_reported(self, job: Job, report: JobUpdate) -> bool:
        """Whether its training has ended."""
        before = trial = self.trials[job.task.trial]
        if report.error:
            trial = self._after_error(job, trial, report)
        elif report.tested:
            trial = replace(trial, tested=report.tested, crashes=0)
        elif job.task.kind == "train":
            trial = self._after_training(trial, report)
        if trial is not before:
            self.state.write_trial(trial)
            self._tell(before, trial)
        return trial.ended and job.task.kind == "train"

    def _after_training(self, trial: Trial, report: JobUpdate) -> Trial:
        if report.checkpoint:
            new = report.checkpoint.progress.epochs[len(trial.epochs) :]
            trial = report.checkpoint.recorded_in(trial)
            halving, reached = self.sweep.file.search.halving, [epoch.number for epoch in new if not epoch.undone]
            if not trial.ended and any(
                scheduler.should_prune(trial, self.trials.values(), halving, n) for n in reached
            ):
                return replace(trial, state="pruned")
        return replace(trial, state="stopped") if report.done and not trial.ended else trial

    def _after_error(self, job: Job, trial: Trial, report: JobUpdate) -> Trial:
        if self.stopping:  # whatever ended the sweep ended this too, and it is not the trial's fault
            return trial if trial.ended else replace(trial, state="stopped")
        if not report.hopeless and trial.crashes + 1 < CRASHES:
            self.log.say(f"{trial.id}: crashed, and starts again from its last checkpoint ({report.error})")
            return replace(trial, crashes=trial.crashes + 1, state=trial.state if trial.ended else "pending")
        if job.task.kind == "test":
            raise JemsweepError(f"{trial.id} could not be tested: {report.error}")
        return replace(trial, state="failed", reason=report.error)

    def _tell(self, before: Trial, trial: Trial) -> None:
        for epoch in trial.epochs[len(before.epochs) :]:
            shown = [name for name in ("val/auroc", "val/ood/auroc", "val/ece") if name in epoch.metrics]
            figures = "".join(f"  {name} {epoch.metrics[name]:.3f}" for name in shown)
            self.log.step(f"{trial.id}: epoch {epoch.number}{figures}")
        for restart in trial.restarts[len(before.restarts) :]:
            self.log.say(f"{trial.id}: {restart}")
        if trial.ended and not before.ended:
            if trial.reason:
                self.log.say(f"{trial.id}: {trial.state}: {trial.reason}")
            else:
                self.log.step(f"{trial.id}: {trial.state}")


def seed_of(trial: Trial, sweep_seed: int) -> int:
    return trial.seed or derive(sweep_seed, trial.model, trial.number, *([trial.repeat] if trial.repeat else []))


def _name(task: Task) -> str:
    return "baselines" if task.kind == "survey" else task.trial
