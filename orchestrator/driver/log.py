"""A sweep's log: what its drivers have said, kept in the store in pieces, since an object cannot be appended to."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from typing import Any, Protocol

from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.records.trial import check_known
from orchestrator.records.watching import Watcher
from orchestrator.search.summary import Summary

PIECE = 500  # lines in one object of the log
PIECE_KEY = re.compile(r".*/logs/\d+-\d+\.log")

Look = Callable[[Callable[[], Any]], Any]  # calls what reads the store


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
        now = _stamp(time.time())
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


def read_log(
    records: Records, follow: bool = False, trial: str | None = None, warn: Callable[[str], None] = lambda line: None
) -> Iterator[str]:
    """The log's lines, or one trial's. With `follow`, new ones keep coming for as long as a driver lives."""
    look: Look = Watcher(records, warn).look if follow else call
    look(lambda: lease.driver_or_starter(records) or records.read_sweep())  # refuses an unknown name
    lines = _lines(records, follow, look)
    if trial is None:
        return lines
    check_known(trial, look(partial(records.store.folders, records.key("trials"))))
    return (line for line in lines if line.partition(" ")[2].startswith(f"{trial}: "))


def _lines(records: Records, follow: bool, look: Look) -> Iterator[str]:
    piece, shown = "", 0
    while True:
        driven, pieces = look(partial(_pieces_from, records, piece))
        for key, lines in sorted(pieces.items()):
            yield from lines[shown if key == piece else 0 :]
            piece, shown = key, len(lines)
        if not (follow and driven):
            return
        time.sleep(lease.POLL)


def _pieces_from(records: Records, first: str) -> tuple[bool, dict[str, list[str]]]:
    """Whether a driver lives, and the lines by their keys. A driver that was lost gets a last piece, which says so."""
    # The leases come first, so that the last lines of a driver that ends meanwhile are not missed.
    drivers = [one for one in lease.holders(records) if one.drives_or_starts]
    driven = bool(drivers) and drivers[-1].alive
    pieces = {}
    for key in records.store.keys(records.key("logs")):
        if key >= first and PIECE_KEY.fullmatch(key):
            pieces[key] = (records.store.read(key) or b"").decode(errors="replace").splitlines()
    for driver in drivers[:-1] if driven else drivers:
        key = records.key("logs", f"{driver.number:06}-lost")
        if key >= first and not driver.released and driver.task != lease.SUBMIT:
            pieces[key] = [_loss(records, driver, is_last=driver is drivers[-1])]
    return driven, pieces


def _loss(records: Records, driver: lease.Holder, is_last: bool) -> str:
    """A driver that dies with its machine, or that Ray ends for want of a head, cannot write this itself."""
    advice = f" `jemsweep resume {records.name}` goes on from what is stored." if is_last else ""
    return (
        f"{_stamp(driver.heartbeat)} The driver, process {driver.pid} on {driver.host}, was lost after this time. "
        f"It was killed, or its machine, its cluster's head or its way to the store went down.{advice}"
    )


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
