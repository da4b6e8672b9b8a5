"""A sweep's log: what its drivers have said, kept in the store in pieces, since an object cannot be appended to."""

import re
import time
from collections.abc import Iterator
from typing import Protocol

from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.records.trial import check_known
from orchestrator.search.summary import Summary

PIECE = 500  # lines in one object of the log
PIECE_KEY = re.compile(r".*/logs/\d+-\d+\.log")


class Listener(Protocol):
    """Whoever shows a running sweep to a person."""

    def say(self, line: str) -> None:
        """Shows a line that should stay on the screen."""

    def step(self, line: str) -> None:
        """Shows routine progress, unless a live table shows it already."""

    def show(self, summary: Summary) -> None:
        """Shows where all the trials stand."""


class SweepLog:
    """A listener that passes every line on to another, and keeps it for the store."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self._lines: list[str] = []  # of the pieces that are not yet full
        self._piece = 0  # the number of the piece that is being filled
        self._written = 0  # how many of its lines have been handed out

    def say(self, line: str) -> None:
        self.note(line)
        self.listener.say(line)

    def step(self, line: str) -> None:
        self.note(line)
        self.listener.step(line)

    def show(self, summary: Summary) -> None:
        self.listener.show(summary)

    def note(self, text: str) -> None:
        """Keeps text for the log without showing it."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._lines += [f"{now} {line}\n" for line in text.splitlines()]

    def unwritten(self, records: Records, lease_number: int) -> Iterator[tuple[str, bytes]]:
        """The pieces that have grown since the last call, with their keys."""
        while len(self._lines) > self._written:
            lines = self._lines[:PIECE]
            key = records.key("logs", f"{lease_number:06}-{self._piece:06}.log")
            yield key, "".join(lines).encode(errors="backslashreplace")
            self._written = len(lines) % PIECE
            if not self._written:
                del self._lines[:PIECE]
                self._piece += 1


def read_log(records: Records, follow: bool = False, trial: str | None = None) -> Iterator[str]:
    """The log's lines, or one trial's. With `follow`, new ones keep coming for as long as a driver lives."""
    records.read_sweep()  # refuses an unknown name
    if trial is None:
        return _lines(records, follow)
    check_known(trial, records.store.folders(records.key("trials")))
    return (line for line in _lines(records, follow) if line.partition(" ")[2].startswith(f"{trial}: "))


def _lines(records: Records, follow: bool) -> Iterator[str]:
    piece, shown = "", 0
    while True:
        # Asked before reading, so that the last lines of a driver that ends meanwhile are not missed.
        more_to_come = follow and lease.live_holder(records)
        for key in records.store.keys(records.key("logs")):
            if key >= piece and PIECE_KEY.fullmatch(key):
                lines = (records.store.read(key) or b"").decode(errors="replace").splitlines()
                yield from lines[shown if key == piece else 0 :]
                piece, shown = key, len(lines)
        if not more_to_come:
            return
        time.sleep(lease.POLL)
