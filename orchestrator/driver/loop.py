"""Hands out jobs as the scheduler says, and records what comes back. It knows nothing of Ray."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from orchestrator.driver.announcer import Announcer
from orchestrator.driver.jobs import baselines_job, new_trial, trial_job
from orchestrator.driver.memory import more_memory
from orchestrator.driver.state import DriverState
from orchestrator.records.lease import FINISH, HALT, STOP, seconds_run
from orchestrator.records.trial import Trial
from orchestrator.search import revisions
from orchestrator.search.scheduler import WorkItem
from orchestrator.store.base import StoreError
from orchestrator.worker.protocol import Job, JobUpdate, TrialJob
from trainables.errors import JemsweepError

MAX_CRASHES = 3  # in a row and with no progress, after which a job has failed


class Driver:
    """Decides for one running sweep: which job starts next, and what each job's update means."""

    def __init__(self, state: DriverState) -> None:
        self.state = state
        self.lease, self.log, self.trials = state.lease, state.log, state.trials
        self.scheduler = state.scheduler
        self.sweep = state.record.sweep
        self.announcer = Announcer(state.log)
        self.busy: set[WorkItem] = set()  # handed out and not yet done, whether running or waiting for a worker
        self.heard: dict[WorkItem, float] = {}  # when each running job last sent an update, in monotonic seconds
        self.failure: Exception | None = None
        self._baseline_crashes = 0
        limit = self.sweep.file.search.max_time
        self._deadline = time.monotonic() + limit - seconds_run(state.records) if limit else None

    @property
    def stopping(self) -> bool:
        return self.lease.stopping

    def guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `action`, and stops the sweep if it raises. Tune would swallow the error, or repeat an ended trial."""
        try:
            return action(*arguments)
        except Exception as error:
            self.failure = self.failure or error
            self.lease.order(STOP)
            return None

    def tick(self) -> None:
        """Follows orders and refreshes the views. Call it often, whether or not anything has happened."""
        self._follow_orders()
        self.state.refresh()

    def silent(self) -> list[WorkItem]:
        """The jobs whose workers have hung. Each is named once."""
        now = time.monotonic()
        hung = [task for task, heard in self.heard.items() if now - heard > self.sweep.file.timeouts.worker]
        for task in hung:
            self.state.stalls.hung(f"{_name(task)}: its worker has been silent for longer than timeouts.worker")
            del self.heard[task]
        return hung

    def next_job(self) -> Job | None:
        """The job to start now, or None if there is none for the moment."""
        self._follow_orders()
        if self.stopping or (self.busy and self.state.store_is_down):
            return None
        task = self.scheduler.next_task(self.state.record, self.busy)
        if task is None:
            return None
        job = self._baselines_job(task) if task.kind == "baselines" else self._trial_job(task)
        # A proposal is stored before it is launched. Running jobs need the driver, so it does not wait while there are
        # any. With none it must wait, since Tune would take None for the end of the sweep.
        while not self.state.stored():
            if self.busy or self.stopping:
                return None
        self.busy.add(task)
        return replace(job, ticket=self.lease.holder.ticket)

    def started(self, job: Job) -> None:
        self.heard[job.task] = time.monotonic()
        if job.task.kind == "train":
            trial = replace(self.trials[job.task.trial], state="running", origin=self.state.record.origin)
            if trial.started is None and not trial.work:  # one that was copied or rebuilt began earlier
                trial = replace(trial, started=time.time())
            self.state.write_trial(trial)
            self.announcer.started(trial)

    def on_update(self, job: Job, update: JobUpdate) -> bool:
        """Records a job's update, and returns whether the job is to go on."""
        task = job.task
        self.heard[task] = time.monotonic()
        for note in update.notes:
            self.log.say(f"{_name(task)}: {note}")
        for line in (*update.printed.splitlines(), *update.trace.splitlines()):
            self.log.note(f"{_name(task)}: {line}")
        if update.fatal:
            self.failure = self.failure or StoreError(update.error)
            self.lease.order(STOP)
        ended = self._update_baselines(job, update) if task.kind == "baselines" else self._update_trial(job, update)
        store_failed = isinstance(self.failure, StoreError)  # then workers can neither read an order to stop, nor save
        if update.done or ended or store_failed:
            self.busy.discard(task)
            del self.heard[task]
        return task in self.busy

    def _follow_orders(self) -> None:
        """Gives up the trials that are not to go on. A running one sees the same order, and is given up after it."""
        if self._deadline and time.monotonic() > self._deadline:
            self.lease.order(FINISH)
            self._deadline = None
        orders, record = self.lease.orders, self.state.record
        if FINISH in orders and not record.cut_short:
            self.log.say("Finishing with what there is: running trials end, and the winners are tested.")
            record = replace(record, cut_short=True)
            self.state.write_sweep(record)
        halted = {what.removeprefix(HALT) for what in orders if what.startswith(HALT)}
        if not halted and not record.cut_short:
            return
        for trial in list(self.scheduler.unfinished.values()):
            idle = WorkItem.of("train", trial) not in self.busy
            if idle and (record.cut_short or trial.id in halted):
                reason = "stopped by hand" if trial.id in halted else "the sweep was finished early"
                self._record(trial, trial.abandoned(reason))

    def _baselines_job(self, task: WorkItem) -> Job:
        record = self.state.record
        self.state.write_sweep(replace(record, baseline_runs=record.baseline_runs + 1))
        return baselines_job(self.state.records, record, task, self.lease.number)

    def _trial_job(self, task: WorkItem) -> TrialJob:
        record = self.state.record
        trial = self.trials.get(task.trial) or new_trial(record, self.scheduler.searches[task.model], task)
        if task.kind == "train":
            trial = replace(trial, state="pending", attempts=trial.attempts + 1)
        elif not trial.fold:
            trial = replace(trial, tests=trial.tests + 1)
        self.state.write_trial(trial)
        return trial_job(self.state.records, record, trial, task, self.lease.number)

    def _update_baselines(self, job: Job, update: JobUpdate) -> bool:
        if update.error and not self.stopping:
            self._baseline_crashes += 1
        if self._baseline_crashes >= MAX_CRASHES:
            self.log.say(f"Warning: the report will lack its baselines: {update.error}")
        if (update.done and not update.error) or self._baseline_crashes >= MAX_CRASHES:
            self.state.write_sweep(replace(self.state.record, baselines=job.key))
        return update.done

    def _update_trial(self, job: Job, update: JobUpdate) -> bool:
        """Returns whether the update ended its training."""
        before = trial = self.trials[job.task.trial]
        if update.usage and update.usage != trial.usage:
            trial = replace(trial, usage=update.usage)
        if update.error:
            trial = self._after_error(job, trial, update)
        elif update.tested:
            trial = replace(trial, tested=update.tested, crashes=0)
        elif job.task.kind == "train":
            trial = self._after_training(trial, update)
        if trial is not before:
            self._record(before, trial)
        if isinstance(job, TrialJob) and trial.state == "running":
            self.announcer.still_training(trial, job.settings.epochs)
        return trial.ended and job.task.kind == "train"

    def _record(self, before: Trial, trial: Trial) -> None:
        self.state.write_trial(trial)
        contenders = self.scheduler.contenders(self.state.record)
        self.announcer.changed(before, trial, contenders, self.sweep.models[trial.model])

    def _after_training(self, trial: Trial, update: JobUpdate) -> Trial:
        if update.host:
            trial = replace(trial, host=update.host, device=update.device)
        if update.checkpoint:
            new = update.checkpoint.progress.epochs[len(trial.epochs) :]
            trial = revisions.rescored(self.state.record, update.checkpoint.recorded_in(trial))
            rungs = self.scheduler.searches[trial.model].rungs
            reached = [epoch.number for epoch in new if not epoch.undone]
            if not trial.ended and any(rungs.should_prune(trial, number) for number in reached):
                return replace(trial, state="pruned")
        return replace(trial, state="stopped") if update.done and not trial.ended else trial

    def _after_error(self, job: Job, trial: Trial, update: JobUpdate) -> Trial:
        if self.stopping:  # whatever ended the sweep ended this too, and it is not the trial's fault
            return trial if trial.ended else replace(trial, state="stopped")
        given = isinstance(job, TrialJob) and update.shortage and more_memory(trial.memory_grant, job, update.shortage)
        if given:
            grant, words = given
            self.log.say(f"{trial.id}: ran out of memory, and {words}")
            return replace(trial, memory_grant=grant, state=trial.state if trial.ended else "pending")
        trial = replace(trial, crashed=trial.crashed + 1)
        if not update.hopeless and trial.crashes + 1 < MAX_CRASHES:
            self.log.say(f"{trial.id}: crashed, and starts again from its last checkpoint ({update.error})")
            return replace(trial, crashes=trial.crashes + 1, state=trial.state if trial.ended else "pending")
        if job.task.kind == "test":
            raise JemsweepError(f"{trial.id} could not be tested: {update.error}")
        return replace(trial, state="failed", reason=update.error)


def _name(task: WorkItem) -> str:
    return "baselines" if task.kind == "baselines" else task.trial
