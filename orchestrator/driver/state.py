"""Keeps the store, the screen and MLflow up with the driver's records, without making it wait."""

import time
from collections.abc import Callable
from dataclasses import replace

from orchestrator.driver.log import SweepLog
from orchestrator.driver.stalls import Stalls
from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking
from orchestrator.search.scheduler import Scheduler
from orchestrator.search.summary import SUMMARY, packed, summary_of
from orchestrator.store.base import StoreError
from orchestrator.store.write_queue import WriteQueue
from orchestrator.tracking.notify import Notifier
from orchestrator.tracking.tracker import Tracker
from trainables.settings.parsing import to_json

REFRESH = 1.0  # seconds between two refreshes
SUMMARY_SHARE = 0.005  # of the driver's time that summaries may take, so a large sweep makes fewer
SLOW_WRITE = 5.0  # seconds for one small write, past which the store counts as down


class DriverState:
    """The sweep's record and trials as the driver last wrote them, whether or not the store has them yet."""

    def __init__(
        self,
        records: Records,
        record: SweepRecord,
        trials: dict[str, Trial],
        lease: Lease,
        tracker: Tracker,
        log: SweepLog,
        notifier: Notifier | None = None,
    ) -> None:
        self.records = records
        self.record = record
        self.trials = trials
        self.scheduler = Scheduler(record, trials.values())
        self.lease = lease
        self.tracker = tracker
        self.log = log
        self.stalls = Stalls(log, notifier)
        self._write_queue = WriteQueue(record.sweep.file.timeouts.store)
        self._stale = True  # a record has changed since the last summary
        self._due = 0.0  # when the next refresh is, in monotonic seconds
        self._summary_due = 0.0  # likewise

    @property
    def store_is_down(self) -> bool:
        return self._write_queue.stuck_for > SLOW_WRITE

    def write_trial(self, trial: Trial) -> None:
        self.trials[trial.id] = trial
        self.scheduler.put(trial)
        self._stale = True
        self._put(self.records.trial_key(trial.id), lambda: to_json(trial, indent=1 if trial.ended else None))

    def write_sweep(self, record: SweepRecord) -> None:
        self.record = record
        self._stale = True
        self._put(self.records.key("sweep.json"), lambda: to_json(record))

    def note_winners(self) -> None:
        """Keeps the winners' ids in the sweep's record."""
        best = ranking.winners(self.record, self.scheduler.contenders(self.record))
        winners = {model: trial.id for model, trial in best.items()}
        if winners != self.record.winners:
            self.write_sweep(replace(self.record, winners=winners))

    def stored(self, seconds: float = SLOW_WRITE) -> bool:
        """Whether all has reached the store within that time. Raises once an outage has lasted too long."""
        done = self._write_queue.wait(seconds)
        self.stalls.store(self.store_is_down, self._write_queue.problem)
        if self._write_queue.stuck_for > self._write_queue.patience:  # a server that hangs raises nothing for minutes
            raise StoreError(f"{self.records.store.address()} has not answered for longer than timeouts.store.")
        return done

    def refresh(self, now: bool = False) -> None:
        """Brings the views of the records up to date: the summary, the log, the screen and MLflow."""
        if not now and time.monotonic() < self._due:
            return
        self.note_winners()
        if now or time.monotonic() >= self._summary_due:
            self._summarise()
        for key, piece in self.log.unwritten(self.records, self.lease.number):
            self._put(key, piece)
        self._due = time.monotonic() + REFRESH
        self.stored(0)  # tells of an outage, and raises if it has lasted too long

    def close(self) -> None:
        self._write_queue.close()

    def _summarise(self) -> None:
        """The part of a refresh that goes through all the trials."""
        started = time.thread_time()
        for trial_id, run_id in self.tracker.run_ids().items():
            if self.trials[trial_id].mlflow_run_id != run_id:
                self.write_trial(replace(self.trials[trial_id], mlflow_run_id=run_id))
        if self._stale:
            summary = summary_of(self.record, self.trials.values())
            # A proposal may not be stored yet, and MLflow's parameters can never be changed.
            self.tracker.publish([t for t in self.trials.values() if t.state != "pending"], summary["best"].values())
            self._put(self.records.key(SUMMARY), packed(summary))
            self.log.show(summary)
        self._stale = False
        self._summary_due = time.monotonic() + (time.thread_time() - started) / SUMMARY_SHARE

    def _put(self, key: str, content: bytes | Callable[[], bytes]) -> None:
        def write() -> None:
            self.records.store.write_if(key, content() if callable(content) else content, self.lease.still_held)

        self._write_queue.put(key, write)
