"""One writer of a sweep's runs at a time, since two would each make the runs that both find missing.

A writer puts a tag on the experiment, and has the turn if it then sees no other's. Unlike a file in the store, that
also holds for someone who may only read the store, or who knows the server by another name.
"""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from orchestrator.records.lease import BEATS, Holder
from orchestrator.records.sweep import SweepRecord
from trainables.errors import JemsweepError
from trainables.settings.parsing import from_json, to_json

PAUSE = 1.0  # the most seconds between two tries


class Turn:
    """The right to write a sweep's runs in an experiment. It is renewed in the background until its block ends."""

    def __init__(self, client: MlflowClient, experiment: str, record: SweepRecord) -> None:
        self.client = client
        self.experiment = experiment
        self._me = Holder.this_process(0, record.sweep.file.timeouts.lease)
        self._prefix = f"mlflow.jemsweep.writer.{record.id}."  # MLflow's pages hide what begins with `mlflow.`
        self._key = f"{self._prefix}{self._me.pid}-{self._me.born:.2f}-{threading.get_native_id()}"
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="mlflow-turn", daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()
            with suppress(Exception):  # if MLflow is down, the turn runs out instead
                self._remove(self._key)

    def take(self, wait_for: Callable[[Holder], bool] = lambda writer: True) -> bool:
        """Waits for the turn. False if it is with a writer for whom `wait_for` is false."""
        while True:
            if not (others := self.others()):
                self._beat()
                if not (others := self.others()):
                    self._thread.start()
                    return True
                self._remove(self._key)
            if not all(map(wait_for, others)):
                return False
            time.sleep(random.uniform(0, PAUSE))  # so that two who came at once do not meet again

    def confirm(self) -> None:
        """Raises if another has taken the turn, as happens to a process that was frozen or cut off."""
        if time.time() - self._me.heartbeat > self._me.expiry / 3:
            if self._key not in self.client.get_experiment(self.experiment).tags:
                raise JemsweepError("Another process took over writing to MLflow while this one was held up.")
            self._beat()

    def _keep(self) -> None:
        while not self._ended.wait(self._me.expiry / BEATS):
            with suppress(Exception):  # the writer meets the same error
                self.confirm()

    def _beat(self) -> None:
        me = replace(self._me, heartbeat=time.time())
        self.client.set_experiment_tag(self.experiment, self._key, to_json(me).decode())
        self._me = me

    def others(self) -> list[Holder]:
        """The other writers that live. The tags of the dead are removed."""
        others = []
        for key, value in self.client.get_experiment(self.experiment).tags.items():
            if key.startswith(self._prefix) and key != self._key:
                if (writer := from_json(Holder, value.encode(), key)).alive:
                    others.append(writer)
                else:
                    self._remove(key)
        return others

    def _remove(self, key: str) -> None:
        with suppress(MlflowException):  # another was quicker
            self.client.delete_experiment_tag(self.experiment, key)
