"""One driver at a time. The highest number in `leases/` owns the sweep.

Beside its `NUMBER.json` anyone may leave an order for that driver and its workers: `NUMBER.stop`, `NUMBER.finish` or
`NUMBER.halt-TRIAL`. One listing shows them all, and whether there is a later driver.
"""

import os
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Self

import psutil

from orchestrator.migrations.leases import migrate_lease
from orchestrator.records.storage import Records
from orchestrator.store.base import Outage, StoreError
from trainables.errors import JemsweepError
from trainables.settings.parsing import from_json, to_json

POLL = 1.0  # seconds between two looks at the orders
BEATS = 9  # heartbeats in the time that a lease lasts
STOP, FINISH, HALT = "stop", "finish", "halt-"
REPLACED = "replaced"  # which no one writes: it stands for a later lease
LEASE = "json"  # what the lease's own file has in the place of an order


@dataclass(frozen=True)
class Holder:
    """What a lease's file says about the driver that took it."""

    number: int
    host: str
    pid: int
    born: float  # when that process started, since process ids are used again
    heartbeat: float  # seconds since 1970, as are `born` and `began`
    began: float = 0.0
    expiry: float = 90.0  # seconds without a beat, after which it counts as dead
    tracks_to: str | None = None  # the MLflow that it is filling
    released: bool = False

    @classmethod
    def this_process(cls, number: int, expiry: float) -> Self:
        now = time.time()
        return cls(number, socket.gethostname(), os.getpid(), psutil.Process().create_time(), now, now, expiry)

    @property
    def is_here(self) -> bool:
        return self.host == socket.gethostname()

    @property
    def alive(self) -> bool:
        if self.released or time.time() - self.heartbeat > self.expiry:
            return False
        if not self.is_here:
            return True
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.born) < 5 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def holder(records: Records) -> Holder | None:
    """The last to have taken the sweep, alive or not."""
    numbers = _numbers(_listing(records))
    return _read(records, numbers[-1]) if numbers else None


def live_holder(records: Records) -> Holder | None:
    last = holder(records)
    return last if last and last.alive else None


def seconds_run(records: Records) -> float:
    """How long the sweep has run under all its drivers, killed ones too."""
    return sum(one.heartbeat - one.began for one in holders(records))


def holders(records: Records) -> list[Holder]:
    """All who have ever taken the sweep."""
    return [_read(records, number) for number in _numbers(_listing(records))]


def order(records: Records, number: int, what: str) -> None:
    records.store.write(_key(records, number, what), b"")


def orders(records: Records, number: int) -> frozenset[str]:
    """The orders left for the driver with this lease, and `REPLACED` if there is a later lease."""
    found = _listing(records)
    numbers = _numbers(found)
    given = frozenset(what for lease, what in found if lease == number and what != LEASE)
    if numbers and numbers[-1] > number:
        return given | {REPLACED}
    if number not in numbers:
        lost = records.store.address(_key(records, number, LEASE))
        raise Outage(f"The driver's lease {lost} is gone. If the sweep was moved or deleted, put it back.")
    return given


def refuse_if_held(records: Records, say: Callable[[str], None] | None = None) -> Holder | None:
    """Raises if a driver lives, and otherwise returns the last one.

    With `say`, a driver on another machine is watched until it beats again or its lease runs out.
    """
    first = last = holder(records)
    if say and first and first.alive and not first.is_here:
        say(f"A driver on {first.host} holds the sweep. Waiting up to {first.expiry:.0f} s to see whether it lives.")
        while last == first and first.alive:
            time.sleep(POLL)
            last = holder(records)
    if last and last.alive:
        raise JemsweepError(
            f"The sweep {records.name!r} is being run by process {last.pid} on {last.host}. "
            f"Follow it with `jemsweep status {records.name}`, or end it with `jemsweep stop {records.name}`."
        )
    return last


class Lease:
    """The right to write a sweep's records. It is held for a `with` block, and renewed in the background."""

    def __init__(self, records: Records, expiry: float = Holder.expiry) -> None:
        self.records = records
        self.expiry = expiry
        self.tracks_to: str | None = None
        self._given: frozenset[str] = frozenset()  # by this driver itself
        self._seen: frozenset[str] = frozenset()  # in the store
        self._released = False
        self._anchor = ExitStack()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._renew, name="lease", daemon=True)

    def __enter__(self) -> Self:
        while True:
            last = refuse_if_held(self.records)
            self.number = 1 + (last.number if last else _last_number_used(self.records))
            self._key = _key(self.records, self.number, LEASE)
            self._me = Holder.this_process(self.number, self.expiry)
            if self.records.store.create(self._key, to_json(self._me)):
                self._anchor.enter_context(self.records.store.anchored(self.records.key("leases")))
                self._thread.start()
                return self

    def __exit__(self, *_: object) -> None:
        self._released = True
        self._wake.set()
        self._thread.join(15)  # seconds. In an outage the release cannot be stored, and the lease runs out instead
        self._anchor.close()

    @property
    def orders(self) -> frozenset[str]:
        return self._given | self._seen

    @property
    def replaced(self) -> bool:
        return REPLACED in self._seen

    @property
    def stopping(self) -> bool:
        return bool(self.orders & {STOP, REPLACED})

    def order(self, what: str) -> None:
        """Gives an order to this driver and its workers. It does not wait, so a signal handler may call it."""
        self._given |= {what}
        self._wake.set()

    def still_held(self) -> bool:
        """Asks the store now, since a driver that was frozen may wake to find another in its place.

        While the lease's file is missing there is no telling, and this raises `Outage`.
        """
        self._seen |= orders(self.records, self.number)
        return not self.replaced

    def _renew(self) -> None:
        released = False
        while not released:
            self._wake.wait(min(POLL, self.expiry / BEATS))
            self._wake.clear()
            released = self._released
            with suppress(StoreError):  # the next round tries again
                if not self.still_held():
                    return
                for what in self._given - self._seen:
                    order(self.records, self.number, what)
                if released:  # which is the last moment at which no other driver can be writing
                    with suppress(StoreError):
                        self.records.store.drop_unfinished(self.records.name)
                me = replace(self._me, tracks_to=self.tracks_to, released=released)
                if me != self._me or time.time() - me.heartbeat >= self.expiry / BEATS:
                    me = replace(me, heartbeat=time.time())
                    self.records.store.write(self._key, to_json(me))
                    self._me = me


def _key(records: Records, number: int, what: str) -> str:
    return records.key("leases", f"{number:06}.{what}")


def _listing(records: Records) -> list[tuple[int, str]]:
    """The number and the ending of each lease and order. Any other file is passed over."""
    named = re.compile(re.escape(records.key("leases/")) + r"([0-9]{6})\.([^/]+)")
    matches = map(named.fullmatch, records.store.keys(records.key("leases")))
    return [(int(match[1]), match[2]) for match in matches if match]


def _numbers(listing: list[tuple[int, str]]) -> list[int]:
    return sorted(number for number, what in listing if what == LEASE)


def _last_number_used(records: Records) -> int:
    """Where the leases are lost, the names of checkpoints and logs tell. New ones must outrank those."""
    named = re.compile(re.escape(records.name) + r"/(?:trials/[^/]+/checkpoints|logs)/([0-9]{1,6})-[0-9]")
    matches = map(named.match, records.store.keys(records.name))
    return max((int(match[1]) for match in matches if match), default=0)


def _read(records: Records, number: int) -> Holder:
    """A damaged lease counts as a dead driver's. Should that one live after all, the next lease replaces it."""
    key = _key(records, number, LEASE)
    stored = records.store.read(key)
    try:
        return replace(from_json(Holder, stored or b"", key, migrate_lease), number=number)
    except JemsweepError:
        return Holder(number, host="", pid=0, born=0, heartbeat=0, released=True)
