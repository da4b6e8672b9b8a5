"""One writer at a time. The highest number in `leases/` owns the sweep.

Beside its `NUMBER.json` anyone may leave an order for that holder and its workers: `NUMBER.stop`, `NUMBER.finish` or
`NUMBER.halt-TRIAL`. One listing shows them all, and whether there is a later holder.
"""

import os
import random
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Self
from uuid import uuid4

import psutil

from orchestrator.migrations.leases import migrate_lease
from orchestrator.records.origin import user_name
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.store.base import Outage, StoreError
from trainables.errors import JemsweepError
from trainables.settings.parsing import from_json, to_json

POLL = 1.0  # seconds between two looks at the orders
BEATS = 9  # heartbeats in the time that a lease lasts
STOP, FINISH, HALT = "stop", "finish", "halt-"
REPLACED = "replaced"  # which no one writes: it stands for a later lease
LEASE = "json"  # what the lease's own file has in the place of an order

# What a lease is held for, worded as in "The sweep is being …".
START = "started"  # its data is read, and it has no driver yet
SUBMIT = "submitted"  # likewise, until a job on a cluster takes the lease over
DRIVE = "run"
AMEND = "amended"  # a few writes, for which others wait
DELETE = "deleted"


@dataclass(frozen=True)
class Holder:
    """What a lease's file says about the process that took it."""

    number: int
    host: str
    pid: int
    born: float  # when that process started, since process ids are used again
    heartbeat: float  # seconds since 1970, as are `born` and `began`
    began: float = 0.0
    expiry: float = 90.0  # seconds without a beat, after which it counts as dead
    tracks_to: str | None = None  # the MLflow that it is filling
    released: bool = False
    task: str = DRIVE
    user: str | None = None
    ticket: str = ""  # tells it from another lease of its number. A job has that of its `submit`

    @classmethod
    def this_process(cls, number: int, expiry: float) -> Self:
        now = time.time()
        return cls(number, socket.gethostname(), os.getpid(), psutil.Process().create_time(), now, now, expiry)

    @property
    def is_starting(self) -> bool:
        return self.task in (START, SUBMIT)

    @property
    def drives_or_starts(self) -> bool:
        return self.task == DRIVE or self.is_starting

    @property
    def who(self) -> str:
        return f"process {self.pid} on {self.host}" + (f", for {self.user}" if self.user else "")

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
    found = (_read(records, number) for number in reversed(_numbers(_listing(records))))
    return next(filter(None, found), None)


def live_holder(records: Records) -> Holder | None:
    last = holder(records)
    return last if last and last.alive else None


def driver_or_starter(records: Records) -> Holder | None:
    """The living holder, if it is one that follows orders."""
    last = live_holder(records)
    return last if last and last.drives_or_starts else None


def seconds_run(records: Records) -> float:
    """How long the sweep has run under all its drivers, killed ones too."""
    return sum(one.heartbeat - one.began for one in holders(records) if one.task == DRIVE)


def holders(records: Records) -> list[Holder]:
    """All who have ever taken the sweep."""
    return [one for number in _numbers(_listing(records)) if (one := _read(records, number))]


def order(records: Records, number: int, what: str) -> None:
    records.store.write(_key(records, number, what), b"")


def drop_orders(records: Records, number: int) -> None:
    """Orders go with their lease, since its number will be used again."""
    for lease, what in _listing(records):
        if lease == number and what != LEASE:
            records.store.delete(_key(records, number, what))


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


def is_anothers(records: Records, number: int, ticket: str) -> bool:
    """Whether a later lease has this one's number, as after the sweep was deleted and begun anew."""
    stored = _read(records, number)
    return bool(stored and stored.ticket not in ("", ticket))


def refuse_if_held(records: Records, say: Callable[[str], None] | None = None) -> Holder | None:
    """Raises if a holder lives, and otherwise returns the last one. An amendment is waited for.

    With `say`, a holder on another machine is watched until it beats again or its lease runs out.
    """
    first = last = holder(records)
    if say and first and first.alive and not first.is_here:
        say(f"The sweep is held by {first.who}. Waiting up to {first.expiry:.0f} s to see whether it lives.")
        while last == first and first.alive:
            time.sleep(POLL)
            last = holder(records)
    while last and last.alive and last.task == AMEND:
        time.sleep(POLL / 10)
        last = holder(records)
    if last and last.alive:
        name = records.name
        advice = f" Follow it with `jemsweep status {name}`, or end it with `jemsweep stop {name}`."
        raise JemsweepError(f"The sweep {name!r} is being {last.task} by {last.who}.{advice * (last.task != DELETE)}")
    return last


def begun_sweep(records: Records) -> SweepRecord:
    """The sweep's record. During its first start there is none yet, and the error names who is starting it."""
    if record := records.find_sweep():
        return record
    refuse_if_held(records)
    return records.read_sweep()


class Lease:
    """The right to write a sweep's records. It is held for a `with` block, and renewed in the background.

    Only a driver's lease stays in the store afterwards, and one that has replaced a holder who may yet wake.
    """

    def __init__(
        self, records: Records, expiry: float = Holder.expiry, task: str = DRIVE, submitted: Holder | None = None
    ) -> None:
        """A job names the lease under which it was `submitted`, and may take over from that one alone."""
        self.records = records
        self.expiry = expiry
        self.task = task
        self.submitted = submitted
        self.tracks_to: str | None = None
        self._given: frozenset[str] = frozenset()  # by this driver itself
        self._seen: frozenset[str] = frozenset()  # in the store
        self._released = self._left = False
        self._anchor = ExitStack()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._renew, name="lease", daemon=True)

    def __enter__(self) -> Self:
        while not self._take(self._last_holder()):
            time.sleep(random.uniform(0, POLL / 10))
        self._anchor.enter_context(self.records.store.anchored(self.records.key("leases")))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        if not self._released:
            self._released = True
            self._wake.set()
            self._thread.join(15)  # seconds. In an outage the release cannot be stored, and the lease runs out instead
            self._anchor.close()

    def leave(self) -> None:
        """Lets it run out, so that it keeps others away for a while longer."""
        self._left = True
        self.release()

    def drive(self) -> None:
        """Shows that the start is over."""
        self.task = DRIVE
        self._wake.set()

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
        if is_anothers(self.records, self.number, self.holder.ticket):
            self._seen |= {REPLACED}
        return not self.replaced

    def check(self) -> None:
        if not self.still_held():
            last = holder(self.records)
            successor = last.who if last else "another process"
            raise JemsweepError(f"The sweep {self.records.name!r} was taken over by {successor}, so this has stopped.")

    def write(self, key: str, content: bytes) -> None:
        """Raises if another has taken the sweep over."""
        self.records.store.write_if(key, content, self.still_held)
        self.check()

    def _last_holder(self) -> Holder | None:
        last = holder(self.records)
        if self.submitted and last and last.ticket == self.submitted.ticket:
            self._given |= orders(self.records, last.number) - {REPLACED}
            return last
        last = refuse_if_held(self.records)
        if self.submitted:
            raise JemsweepError(
                f"The sweep {self.records.name!r} has been stopped, changed or deleted since this job was submitted, "
                f"or else {self.records.store.address()} is another store here. Then check AWS_ENDPOINT_URL."
            )
        return last

    def _take(self, last: Holder | None) -> bool:
        """False if another has come since `last`."""
        store, ticket = self.records.store, self.submitted.ticket if self.submitted else uuid4().hex
        self.number = 1 + (last.number if last else _last_number_used(self.records))
        self.key = _key(self.records, self.number, LEASE)
        self._fences = bool(last and not last.released and not self.submitted)
        user = self.submitted.user if self.submitted else user_name()
        self.holder = replace(Holder.this_process(self.number, self.expiry), task=self.task, user=user, ticket=ticket)
        if not store.create(self.key, to_json(self.holder)):
            return False
        # Leases are also removed, so a free number does not prove that it is the next one.
        if _numbers(_listing(self.records))[-2:] == ([last.number, self.number] if last else [self.number]):
            return True
        store.delete(self.key)
        return False

    def _renew(self) -> None:
        released = False
        while not released:
            self._wake.wait(min(POLL, self.expiry / BEATS))
            self._wake.clear()
            released = self._released
            if self._left:
                return
            with suppress(StoreError):  # the next round tries again
                if not self.still_held() and (
                    self.task == DRIVE or is_anothers(self.records, self.number, self.holder.ticket)
                ):
                    return  # any other lease is ended as usual, as that of a `submit` is once its job has come
                for what in self._given - self._seen:
                    order(self.records, self.number, what)
                if released and self.task != DRIVE and not self._fences:
                    drop_orders(self.records, self.number)
                    self.records.store.delete(self.key)
                else:
                    self._beat(released)

    def _beat(self, released: bool) -> None:
        if released and self.task == DRIVE:  # which is the last moment at which no other driver can be writing
            with suppress(StoreError):
                self.records.store.drop_unfinished(self.records.name)
        now, me = time.time(), replace(self.holder, task=self.task, tracks_to=self.tracks_to, released=released)
        if me != self.holder or now - me.heartbeat >= self.expiry / BEATS:
            me = replace(me, heartbeat=now, began=me.began if me.task == self.holder.task else now)
            self.records.store.write(self.key, to_json(me))
            self.holder = me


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


def _read(records: Records, number: int) -> Holder | None:
    """A damaged lease counts as a dead driver's. Should that one live after all, the next lease replaces it."""
    key = _key(records, number, LEASE)
    stored = records.store.read(key)
    if stored is None:
        return None
    try:
        return replace(from_json(Holder, stored, key, migrate_lease), number=number)
    except JemsweepError:
        return Holder(number, host="", pid=0, born=0, heartbeat=0, released=True)
