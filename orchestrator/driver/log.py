"""A sweep's log: what its drivers have said, kept in the store in pieces, since an object cannot be appended to."""

import time
from collections.abc import Iterator
from typing import Protocol

from orchestrator.records import lease
from orchestrator.records.sweep import Records
from orchestrator.search.summary import Summary

PIECE = 500  # lines


class Listener(Protocol):
    def say(self, line: str) -> None:
        """Something that should stay on the screen."""

    def step(self, line: str) -> None:
        """Routine progress, which a live table would show anyway."""

    def show(self, summary: Summary) -> None: ...


class SweepLog:
    """An audience that passes everything on, and keeps it for the log."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self._lines: list[str] = []  # of the pieces that are not yet full
        self._piece = self._taken = 0

    def say(self, line: str) -> None:
        self.note(line)
        self.listener.say(line)

    def step(self, line: str) -> None:
        self.note(line)
        self.listener.step(line)

    def show(self, summary: Summary) -> None:
        self.listener.show(summary)

    def note(self, text: str) -> None:
        """For the log alone."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._lines += [f"{now} {line}\n" for line in text.splitlines()]

    def unwritten(self, records: Records, lease_number: int) -> Iterator[tuple[str, bytes]]:
        """The pieces that have grown since the last call, with their keys."""
        while len(self._lines) > self._taken:
            lines = self._lines[:PIECE]
            key = records.key("logs", f"{lease_number:06}-{self._piece:06}.log")
            yield key, "".join(lines).encode(errors="backslashreplace")
            self._taken = len(lines) % PIECE
            if not self._taken:
                del self._lines[:PIECE]
                self._piece += 1


def read_log(records: Records, follow: bool = False) -> Iterator[str]:
    """With `follow`, for as long as a driver lives."""
    piece, shown = "", 0
    while True:
        more_to_come = follow and lease.live_holder(records)  # asked first, so that its last words are not missed
        for key in records.store.keys(records.key("logs")):
            if key >= piece:
                lines = (records.store.read(key) or b"").decode().splitlines()
                yield from lines[shown if key == piece else 0 :]
                piece, shown = key, len(lines)
        if not more_to_come:
            return
        time.sleep(lease.POLL)
