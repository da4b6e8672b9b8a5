"""Keeps MLflow up with the records from a background thread. It holds only the newest record of each trial."""

import threading
import time
from collections.abc import Callable, Collection
from typing import Any

from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, trial_id
from orchestrator.store.base import Outage
from orchestrator.tracking.location import UPLOADING, Location, quiet_client, without_secrets

ROUND = 5.0  # seconds between two looks at what is new
RUNNING_ROUND = 30.0  # seconds between two writes of the trials that still train, so that quick epochs share a request
PATIENCE = 60.0  # seconds without progress, at the end of a sweep


class Tracker:
    """The driver's writer to MLflow. When MLflow fails, it warns once and keeps trying."""

    def __init__(
        self,
        location: Location | None,
        records: Records,
        record: SweepRecord,
        warn: Callable[[str], None],
        lease: Lease,
    ) -> None:
        """With no location, it tracks nothing."""
        self.records = records
        self.record = record
        self.warn = warn
        self.lease = lease
        self._wanted: dict[str, tuple[Trial, frozenset[str]]] = {}  # with the winners that concern it
        self._written: dict[str, tuple[Trial, frozenset[str]]] = {}
        self._run_ids: dict[str, str] = {}
        self._writes, self._complete = 0, location is None
        self._running_due = 0.0  # when the trials that still train are next written, in monotonic seconds
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, args=[location], name="mlflow", daemon=True)
        if location:
            lease.tracks_to = location.name
            self._thread.start()

    def publish(self, trials: Collection[Trial], winners: Collection[str]) -> None:
        best = frozenset(winners)
        # A repeat's run changes when the trial that it repeats stops being a winner.
        self._wanted = {trial.id: (trial, best & {trial_id(trial.model, trial.number)}) for trial in trials}

    def run_ids(self) -> dict[str, str]:
        return self._run_ids.copy()

    def close(self, record: SweepRecord) -> None:
        """Waits for what is left for as long as it is being written."""
        self.record = record
        self._closing.set()
        writes_seen = None
        while self._thread.is_alive() and (self._writes != writes_seen or UPLOADING.is_set()):
            writes_seen = self._writes
            self._thread.join(PATIENCE)
        if not self._complete:
            self.warn(f"MLflow lacks part of this sweep. `jemsweep sync {self.records.name}` fills it from the store.")

    def _keep_up(self, location: Location) -> None:
        quiet_client()
        from orchestrator.tracking.connection import connect  # importing MLflow takes seconds
        from orchestrator.tracking.runs import Runs

        runs, failing, last_round = None, False, False
        while not last_round:
            last_round = self._closing.is_set()
            try:
                if not self.lease.still_held():
                    return
                runs = runs or Runs(connect(location), location, self.records, self.record)
                self.lease.tracks_to = location.name
                self._write(runs, last_round)
                failing, self._complete = False, last_round
            except Outage:
                runs = None  # the store is down, which the driver reports
            except Exception as error:  # whatever is wrong with MLflow, the sweep goes on
                if not failing:
                    self.warn(f"Cannot write to MLflow, but training goes on: {without_secrets(str(error))[:300]}")
                runs, failing = None, True  # a write may have got through, so look afresh at what is there
                self.lease.tracks_to = None
            self._closing.wait(ROUND)

    def _write(self, runs: Any, last_round: bool) -> None:
        from orchestrator.tracking.winners import attach

        wanted = list(self._wanted.values())
        if last_round:
            runs.update(self.record)
        elif time.monotonic() < self._running_due:
            wanted = [(trial, winners) for trial, winners in wanted if trial.state != "running"]
        elif wanted:
            self._running_due = time.monotonic() + RUNNING_ROUND
        for trial, winners in wanted:
            if self._written.get(trial.id) != (trial, winners) or (last_round and trial.id in winners):
                self._run_ids[trial.id] = runs.write(trial, winners)
                self._written[trial.id] = trial, winners
                self._writes += 1
        for trial, winners in wanted:
            if last_round and trial.id in winners:
                attach(runs, trial)
                self._writes += 1
