"""One driver at a time. The highest number in `leases/` owns the sweep, and its workers read there when to stop."""

import os
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import psutil

from orchestrator.records import Records
from orchestrator.store.base import StoreError
from trainables.errors import JemsweepError
from trainables.parsing import from_json, to_json

BEAT = 10.0  # seconds
EXPIRY = 90.0  # without a beat, after which a driver on another machine counts as dead


@dataclass(frozen=True)
class Holder:
    number: int
    host: str
    pid: int
    born: float  # when that process started, since process ids are used again
    heartbeat: float
    stop: bool = False
    released: bool = False

    @property
    def alive(self) -> bool:
        if self.released:
            return False
        if self.host != socket.gethostname():
            return time.time() - self.heartbeat < EXPIRY
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.born) < 5 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def holder(records: Records) -> Holder | None:
    """The last to have taken the sweep, alive or not."""
    keys = records.store.keys(records.key("leases"))
    stored = records.store.read(keys[-1]) if keys else None
    return from_json(Holder, stored, records.store.address(keys[-1])) if stored else None


def refuse_if_held(records: Records) -> Holder | None:
    if (last := holder(records)) and last.alive:
        raise JemsweepError(
            f"The sweep {records.name!r} is being run by process {last.pid} on {last.host}. "
            f"Follow it with `jemsweep status {records.name}`, or stop that process first."
        )
    return last


class Lease:
    """Held for the length of a `with` block, and renewed in the background."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.replaced = False
        self._stop = self._released = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="lease", daemon=True)

    def __enter__(self) -> Self:
        while True:
            last = refuse_if_held(self.records)
            self.number = last.number + 1 if last else 1
            self._key = self.records.key("leases", f"{self.number:06}.json")
            self._me = Holder(
                self.number, socket.gethostname(), os.getpid(), psutil.Process().create_time(), time.time()
            )
            if self.records.store.create(self._key, to_json(self._me)):
                self._thread.start()
                return self

    def __exit__(self, *_: object) -> None:
        self._released = True
        self._wake.set()
        self._thread.join()

    @property
    def stopping(self) -> bool:
        return self._stop or self.replaced

    def ask_to_stop(self) -> None:
        """Tells the workers to checkpoint and return."""
        self._stop = True
        self._wake.set()

    def _beat(self) -> None:
        released = False
        while not released:
            self._wake.wait(BEAT)
            self._wake.clear()
            released = self._released
            with suppress(StoreError):  # the next beat tries again
                now = replace(self._me, heartbeat=time.time(), stop=self._stop, released=released)
                self.records.store.write(self._key, to_json(now))
                self.replaced = (holder(self.records) or now).number > self.number
