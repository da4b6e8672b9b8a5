"""Hands out jobs as `plan` says, and records what comes back. It knows nothing of Ray."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from orchestrator import plan
from orchestrator.checkpoints import Checkpoints
from orchestrator.findings import findings
from orchestrator.jobs import Job, Report
from orchestrator.lease import Lease
from orchestrator.plan import Task
from orchestrator.records import Records, SweepRecord, Tested, Trial
from orchestrator.search import propose
from orchestrator.summary import Summary, summarize, write_summary
from orchestrator.tracking.tracker import Tracker
from trainables.errors import JemsweepError
from trainables.seeds import derive

CRASHES = 3  # in a row and with no progress, after which a trial has failed
REFRESH = 1.0  # seconds between two summaries


class Audience(Protocol):
    def say(self, line: str) -> None:
        """Something that should stay on the screen."""

    def step(self, line: str) -> None:
        """Routine progress, which a live table would show anyway."""

    def show(self, summary: Summary) -> None: ...


class Driver:
    def __init__(
        self, records: Records, record: SweepRecord, lease: Lease, tracker: Tracker, audience: Audience
    ) -> None:
        self.records = records
        self.record = record
        self.lease = lease
        self.tracker = tracker
        self.audience = audience
        self.sweep = record.sweep
        self.trials = records.read_trials()
        self.busy: set[Task] = set()
        self.failure: Exception | None = None
        self._stale, self._refreshed = True, 0.0

    @property
    def stopping(self) -> bool:
        return self.lease.stopping

    def guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Tune would swallow an exception, or run a finished trial again. So one stops the sweep instead."""
        try:
            return action(*arguments)
        except Exception as error:
            self.failure = self.failure or error
            self.lease.ask_to_stop()
            return None

    def next_job(self) -> Job | None:
        task = plan.next_task(self.sweep, self.trials.values(), self.busy, self.record.fingerprints)
        if task is None or self.stopping:
            return None
        model, seed = self.sweep.models[task.model], self.sweep.file.seed
        own = {trial.number: trial for trial in self.trials.values() if trial.model == task.model}
        if task.number not in own:
            params = propose(model.space, own.values(), model.trials, seed, task.model, task.number)
            own[task.number] = Trial(model=task.model, number=task.number, params=params)
        trial = own[task.number]
        if task.kind == "train":
            self._write(trial := replace(trial, state="pending", attempts=trial.attempts + 1))
        self.busy.add(task)
        return Job(
            task=task,
            records=self.records,
            trial=trial.id,
            settings=model.space.settings(trial.params),
            objective=model.objective,
            seed=derive(seed, trial.model, trial.number),
            lease=self.lease.number,
            attempt=trial.attempts,
            weights=trial.weights,
        )

    def started(self, job: Job) -> None:
        if job.task.kind == "train":
            self._write(replace(self.trials[job.trial], state="running"))

    def reported(self, job: Job, report: Report) -> bool:
        """Whether the job is to go on."""
        before = trial = self.trials[job.trial]
        for note in report.notes:
            self.audience.say(f"{trial.id}: {note}")
        if report.error:
            trial = self._after_error(job, trial, report)
        elif report.test_metrics is not None:
            tested = Tested(plan.testing_key(trial, self.record.fingerprints), report.test_metrics)
            trial = replace(trial, tested=tested, crashes=0)
        else:
            trial = self._after_training(trial, report)
        self._write(trial)
        self._tell(before, trial)
        if report.done or trial.ended:
            self.busy.discard(job.task)
        return job.task in self.busy

    def _after_training(self, trial: Trial, report: Report) -> Trial:
        if report.checkpoint:
            manifest = Checkpoints(self.records, trial.id).manifest(report.checkpoint)
            progress, new_epoch = manifest.progress, len(manifest.progress.epochs) > len(trial.epochs)
            trial = replace(
                trial,
                state=progress.outcome or "running",
                reason=progress.reason,
                crashes=0 if progress.work > trial.work else trial.crashes,
                step=progress.step,
                work=progress.work,
                epochs=progress.epochs,
                restarts=progress.restarts,
                weights=manifest.best,
            )
            halving = self.sweep.file.search.halving
            if new_epoch and not trial.ended and plan.should_prune(trial, self.trials.values(), halving):
                return replace(trial, state="pruned")
        return replace(trial, state="stopped") if report.done and not trial.ended else trial

    def _after_error(self, job: Job, trial: Trial, report: Report) -> Trial:
        if self.stopping:  # whatever ended the sweep ended this too, and it is not the trial's fault
            return trial if trial.ended else replace(trial, state="stopped")
        if not report.hopeless and trial.crashes + 1 < CRASHES:
            self.audience.say(f"{trial.id}: crashed, and starts again from its last checkpoint ({report.error})")
            return replace(trial, crashes=trial.crashes + 1, state=trial.state if trial.ended else "pending")
        if job.task.kind == "test":
            raise JemsweepError(f"The winner {trial.id} could not be tested: {report.error}")
        return replace(trial, state="failed", reason=report.error)

    def _tell(self, before: Trial, trial: Trial) -> None:
        for epoch in trial.epochs[len(before.epochs) :]:
            shown = [name for name in ("val/auroc", "val/ood/auroc", "val/ece") if name in epoch.metrics]
            figures = "".join(f"  {name} {epoch.metrics[name]:.3f}" for name in shown)
            self.audience.step(f"{trial.id}: epoch {epoch.number}{figures}")
        for restart in trial.restarts[len(before.restarts) :]:
            self.audience.say(f"{trial.id}: {restart}")
        if trial.ended and not before.ended:
            if trial.reason:
                self.audience.say(f"{trial.id}: {trial.state}: {trial.reason}")
            else:
                self.audience.step(f"{trial.id}: {trial.state}")

    def refresh(self, now: bool = False) -> None:
        """Brings the views of the records up to date: the summary, the screen and MLflow."""
        if not now and time.monotonic() - self._refreshed < REFRESH:
            return
        for trial_id, run_id in self.tracker.run_ids().items():
            if self.trials[trial_id].mlflow_run_id != run_id:
                self._write(replace(self.trials[trial_id], mlflow_run_id=run_id))
        if self._stale and not self.lease.replaced:
            summary = summarize(self.sweep.models, self.trials.values())
            self.tracker.publish(self.trials.values(), summary["best"].values())
            write_summary(self.records, summary)
            self.audience.show(summary)
        self._stale, self._refreshed = False, time.monotonic()

    def begin(self) -> None:
        self.records.write_sweep(self.record)
        self.refresh(now=True)

    def end(self) -> None:
        """Records how the sweep stands, once no job is running."""
        if self.lease.replaced:
            raise JemsweepError(
                f"Another driver has taken the sweep {self.sweep.name!r} over, so this one has stopped."
            )
        for trial in list(self.trials.values()):
            if trial.state == "running":
                self._write(replace(trial, state="stopped"))
        record, trials = self.record, self.trials.values()
        best = plan.winners(self.sweep.models, trials)
        if self.failure:
            record = replace(record, state="failed", reason=str(self.failure))
        elif plan.next_task(self.sweep, trials, (), record.fingerprints):
            record = replace(record, state="stopped")
        elif not best:
            record = replace(record, state="failed", reason=" ".join(findings(self.sweep.models, trials)))
        else:
            record = replace(record, state="finished")
            for trial in trials:
                if trial is not best.get(trial.model):
                    Checkpoints(self.records, trial.id).shrink(trial.weights)
        self.refresh(now=True)
        self.records.write_sweep(record)
        self.tracker.close()
        self.refresh(now=True)

    def _write(self, trial: Trial) -> None:
        if not self.lease.replaced:
            self.records.write_trial(trial)
        self.trials[trial.id] = trial
        self._stale = True
