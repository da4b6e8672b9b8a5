"""Writes to the store from a background thread, in order, so that neither training nor the driver waits for it."""

import threading
import time
from collections.abc import Callable, Hashable
from functools import partial

from orchestrator.store.base import Outage, StoreError, with_retries

Write = Callable[[], object]


class WriteQueue:
    """A write that is still waiting is replaced by a later one of the same key, so an outage makes no backlog."""

    def __init__(self, patience: float) -> None:
        self.patience = patience  # seconds for which a write is retried during an outage
        self.failure: Exception | None = None
        self.problem: str | None = None  # why the write under way has not succeeded yet
        self._waiting: dict[Hashable, Write] = {}
        self._began: float | None = None  # when the write under way began
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="write queue", daemon=True)
        self._thread.start()

    @property
    def stuck_for(self) -> float:
        """Seconds that the write under way has taken so far."""
        began = self._began
        return 0.0 if began is None else time.monotonic() - began

    def put(self, key: Hashable, write: Write) -> None:
        with self._changed:
            self._waiting.pop(key, None)
            self._waiting[key] = write
            self._changed.notify_all()

    def drop(self, key: Hashable) -> bool:
        """False if it is under way or done."""
        with self._changed:
            return self._waiting.pop(key, None) is not None

    def wait(self, seconds: float | None = None) -> bool:
        """Whether all was written in that time. Raises the error that ended the writing, if one has."""
        with self._changed:
            empty = self._changed.wait_for(lambda: self.failure or not (self._waiting or self._began), seconds)
        if self.failure:
            raise self.failure
        return bool(empty)

    def close(self) -> None:
        """Drops what is still waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        for write in iter(self._next, None):
            try:
                with_retries(partial(self._try, write), self.patience)
            except Exception as error:  # `wait` raises it in the caller's thread
                self.failure = StoreError(f"Cannot write: {error}") if isinstance(error, OSError) else error

    def _try(self, write: Write) -> None:
        try:
            if not self._closed:
                write()
        except Outage as outage:
            self.problem = str(outage)
            raise
        self.problem = None

    def _next(self) -> Write | None:
        """Waits for the oldest write. None once the queue has closed or failed."""
        with self._changed:
            self._began = None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting or self._closed or self.failure)
            if self._closed or self.failure:
                return None
            self._began = time.monotonic()
            return self._waiting.pop(next(iter(self._waiting)))
