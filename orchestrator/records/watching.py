"""Looks at a running sweep again and again, through outages of its store."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TypeVar

from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.store.base import Outage, with_retries
from search_spaces.sections import Timeouts

T = TypeVar("T")

HUNG = 5.0  # seconds for one look, past which the store was away although it raised nothing


@dataclass
class Watcher:
    """Waits for the store as long as the sweep's driver would."""

    records: Records
    warn: Callable[[str], None] = lambda line: None
    deadline: float = math.inf  # in monotonic seconds. An outage that lasts past it raises `TimeoutError`
    _timeouts: Timeouts | None = None  # the sweep's own, once its record has been seen

    def look(self, read: Callable[[], T]) -> T:
        """What `read` finds in the store. It may be called more than once."""
        began = time.monotonic()
        try:
            found = self._anchored(read)
            if time.monotonic() - began < HUNG:
                return found
        except Outage as outage:
            self.warn(f"{outage} Waiting for the store.")
        return with_retries(lambda: self._after_outage(read), self._patience)

    @property
    def _patience(self) -> float:
        return (self._timeouts or Timeouts()).store

    def _anchored(self, read: Callable[[], T]) -> T:
        """A sweep that was there, and is no longer, lies on a disk that has been unmounted."""
        if not self._timeouts and (record := self.records.find_sweep()):
            self._timeouts = record.sweep.file.timeouts
        with self.records.store.anchored(self.records.name) if self._timeouts else nullcontext():
            return read()

    def _after_outage(self, read: Callable[[], T]) -> T:
        """The driver could not renew its lease meanwhile, so it is given the time to, before it is taken for lost."""
        began = time.monotonic()
        while time.monotonic() < self.deadline:
            driver = self._anchored(lambda: lease.holder(self.records))
            is_late = driver and not driver.alive and replace(driver, expiry=driver.expiry + self._patience).alive
            if not (driver and is_late and time.monotonic() - began < driver.expiry):
                return self._anchored(read)
            time.sleep(lease.POLL)
        raise TimeoutError(f"There is no telling how the sweep {self.records.name} stands, since its store was away.")
