"""Says why a sweep makes no progress: soon in its log, and to `notify` once that is more than a slow start."""

import time
from collections.abc import Callable

from orchestrator.driver.log import SweepLog
from orchestrator.tracking.notify import Notifier

# Seconds for which jobs wait while none runs.
WORTH_A_LINE = 15.0
WORTH_A_POST = 60.0
FIRST_START = 300.0  # in its place before any job has run, since a cluster may have to start nodes and install packages


class Stalls:
    """Follows the three things that can hold a sweep up: its store, a worker that hangs, and the want of a worker."""

    def __init__(self, log: SweepLog, notifier: Notifier | None) -> None:
        self.log, self.notifier = log, notifier
        self._since: dict[str, float] = {}  # when each present stall began, by its cause, in monotonic seconds
        self._said: set[str] = set()
        self._posted: set[str] = set()
        self._patience = FIRST_START

    def hung(self, why: str) -> None:
        self._goes_on("hung", lambda: why)
        self._ended("hung")  # since the worker is killed

    def store(self, down: bool, problem: str | None) -> None:
        if down:
            self._goes_on("store", lambda: f"The store does not answer. Running trials go on. {problem or ''}".strip())
        elif self._ended("store"):
            self.log.say("The store is back.")

    def waiting(self, why: Callable[[], str]) -> None:
        """Call it often while there are jobs and none of them runs."""
        self._goes_on("waiting", why, WORTH_A_LINE, self._patience)

    def running(self) -> None:
        self._ended("waiting")
        self._patience = WORTH_A_POST

    def _goes_on(self, cause: str, why: Callable[[], str], say_after: float = 0, post_after: float = 0) -> None:
        """A stall that meets a quiet time is posted after it, if it lasts that long."""
        now = time.monotonic()
        lasted = now - self._since.setdefault(cause, now)
        if lasted >= say_after and cause not in self._said:
            self._said.add(cause)
            self.log.say(why())
        if lasted >= post_after and cause not in self._posted and self.notifier and not self.notifier.is_quiet(cause):
            self._posted.add(cause)
            self.notifier.stalled(why(), cause)

    def _ended(self, cause: str) -> bool:
        """Whether there was such a stall."""
        self._said.discard(cause)
        self._posted.discard(cause)
        return self._since.pop(cause, None) is not None
