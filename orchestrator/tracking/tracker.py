"""Keeps MLflow up with the records from a background thread. It holds only the newest record of each trial."""

import logging
import os
import threading
from collections.abc import Callable, Collection

from orchestrator.records import Records, SweepRecord, Trial
from orchestrator.tracking.location import Location, without_secrets

RETRY = 15.0  # seconds
PATIENCE = 60.0  # seconds without progress, at the end of a sweep

CLIENT_SWITCHES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # its default tries a dead server for four minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_CONFIGURE_LOGGING": "false",
}


class Tracker:
    def __init__(self, records: Records, record: SweepRecord, warn: Callable[[str], None]) -> None:
        self.records = records
        self.record = record
        self.warn = warn
        self._wanted: dict[str, tuple[Trial, bool]] = {}  # with whether it is a winner
        self._written: dict[str, tuple[Trial, bool]] = {}
        self._run_ids: dict[str, str] = {}
        self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="mlflow", daemon=True)
        self._thread.start()

    def publish(self, trials: Collection[Trial], winners: Collection[str]) -> None:
        self._wanted = {trial.id: (trial, trial.id in winners) for trial in trials}
        self._wake.set()

    def run_ids(self) -> dict[str, str]:
        return self._run_ids.copy()

    def close(self) -> None:
        """Waits for what is left for as long as it is being written."""
        self._closing = True
        self._wake.set()
        written = None
        while self._thread.is_alive() and written != (written := self._written.copy()):
            self._thread.join(PATIENCE)
        if self._written != self._wanted:
            self.warn("MLflow lacks part of this sweep. Nothing is lost: the same command fills it in once it answers.")

    def _keep_up(self) -> None:
        for name, value in CLIENT_SWITCHES.items():
            os.environ.setdefault(name, value)
        logging.getLogger("mlflow").addHandler(logging.NullHandler())
        from orchestrator.tracking.runs import Runs  # importing MLflow takes seconds

        runs, failing, last_round = None, False, False
        while not last_round:
            self._wake.wait(RETRY)
            self._wake.clear()
            last_round = self._closing
            try:
                runs = runs or Runs(Location.of(self.records.store), self.records, self.record)
                for trial_id, entry in self._wanted.items():
                    if self._written.get(trial_id) != entry:
                        self._run_ids[trial_id] = runs.write(*entry)
                        self._written[trial_id] = entry
                failing = False
            except Exception as error:  # whatever is wrong with MLflow, the sweep goes on
                if not failing:
                    self.warn(f"Cannot write to MLflow, but training goes on: {without_secrets(str(error))[:300]}")
                runs, failing = None, True  # a write may have got through, so look afresh at what is there
