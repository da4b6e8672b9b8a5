"""Keeps MLflow up with the records from a background thread. It holds only the newest record of each trial."""

import threading
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from orchestrator.records.lease import Holder, Lease
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, trial_id
from orchestrator.search.ranking import fronts
from orchestrator.store.base import Outage
from orchestrator.tracking.failures import explained
from orchestrator.tracking.location import UPLOADING, Location, quiet_client

ROUND = 5.0  # seconds between two looks at what is new
RUNNING_ROUND = 30.0  # seconds for which the news of an unfinished trial may wait, so a short one is written once
PATIENCE = 60.0  # seconds without progress, at the end of a sweep


class Entry(NamedTuple):
    """All that decides what a trial's run holds."""

    trial: Trial
    winners: frozenset[str]  # those that concern it
    on_front: bool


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
        self._wanted: list[Entry] = []
        self._written: dict[str, Entry] = {}
        self._run_ids: dict[str, str] = {}
        self._writes, self._failing, self._complete = 0, False, location is None
        self._due: dict[str, float] = {}  # when each trial that has not ended is next written, in monotonic seconds
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, args=[location], name="mlflow", daemon=True)
        if location:
            lease.tracks_to = location.name
            self._thread.start()

    def publish(self, trials: Collection[Trial], winners: Collection[str]) -> None:
        best = frozenset(winners)
        front = {trial.id for front in fronts(self.record, trials).values() for trial in front}
        # A repeat's run changes when the trial that it repeats stops being a winner.
        self._wanted = [Entry(one, best & {trial_id(one.model, one.number)}, one.id in front) for one in trials]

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
        last_try = False
        while not last_try:
            last_try = self._closing.is_set()
            try:
                self._write_in_turn(location)
                return
            except Outage:
                pass  # the store is down, which the driver reports
            except Exception as error:  # whatever is wrong with MLflow, the sweep goes on
                if not self._failing:
                    self.warn(f"Cannot write to MLflow, but training goes on. {explained(location, error)}")
                self._failing, self.lease.tracks_to = True, None
            self._closing.wait(ROUND)

    def _write_in_turn(self, location: Location) -> None:
        """Until the sweep ends. It begins with a look at what is there, since a failed write may have got through."""
        from orchestrator.tracking.connection import connect  # importing MLflow takes seconds
        from orchestrator.tracking.experiments import experiment_of
        from orchestrator.tracking.runs import Runs
        from orchestrator.tracking.turns import Turn

        client = connect(location)
        with Turn(client, experiment_of(client, location, self.record).experiment_id, self.record) as turn:
            if not (turn.take(wait_for=self._can_wait) and self.lease.still_held()):
                return
            runs = Runs(client, location, self.records, self.record)
            self.lease.tracks_to, self._written = location.name, {}
            while not self._complete and self.lease.still_held():
                last_round = self._closing.is_set()
                self._write(runs, turn, last_round)
                self._failing, self._complete = False, last_round
                self._closing.wait(ROUND)

    def _can_wait(self, writer: Holder) -> bool:
        self._writes += 1  # another's work counts as progress
        return self.lease.still_held()

    def _is_due(self, trial: Trial) -> bool:
        now = time.monotonic()
        return trial.ended or self._due.setdefault(trial.id, now + RUNNING_ROUND) <= now

    def _write(self, runs: Any, turn: Any, last_round: bool) -> None:
        from orchestrator.tracking.winners import attach

        wanted = self._wanted
        if last_round:
            runs.update(self.record)
        elif self._written:  # the first runs appear at once
            wanted = [entry for entry in wanted if self._is_due(entry.trial)]
        for entry in wanted:
            is_final_winner = last_round and entry.trial.id in entry.winners
            if is_final_winner or self._written.get(entry.trial.id) != entry:
                turn.confirm()
                self._run_ids[entry.trial.id] = runs.write(*entry)
                self._written[entry.trial.id] = entry
                self._due.pop(entry.trial.id, None)
                self._writes += 1
        for trial, winners, _ in wanted:
            if last_round and trial.id in winners:
                turn.confirm()
                attach(runs, trial)
                self._writes += 1
