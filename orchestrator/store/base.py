"""What a store can do. Keys are relative and use `/`. A reader sees all of an object or none of it."""

import posixpath
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from trainables.errors import InputError, JemsweepError

T = TypeVar("T")

TEMPORARY = re.compile(r"\..+\.[0-9a-f]{32}")  # the name of a probe, or of a file that is not in its place yet


class StoreError(JemsweepError):
    """The store refused a request."""


class Forbidden(StoreError):
    """What was asked for is private to someone else, or read-only."""


class Outage(StoreError):
    """The store failed in a way that may pass."""


class Store(ABC):
    """Objects under keys, which the driver and every worker can reach."""

    @abstractmethod
    def address(self, key: str = "") -> str:
        """Where a person finds this key."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """None if there is no such object."""

    @abstractmethod
    def write(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def write_if(self, key: str, content: bytes, allowed: Callable[[], bool]) -> None:
        """Writes if `allowed()`. A writer that freezes after that check cannot undo a later `write_if` on waking."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> bool:
        """Writes only if there is no such object. Of several at once, exactly one gets True."""

    @abstractmethod
    def upload(self, key: str, file: Path) -> None:
        """Like `write`, for what may not fit in memory."""

    @abstractmethod
    def download(self, key: str, file: Path) -> bool:
        """False if there is no such object."""

    @abstractmethod
    def keys(self, folder: str) -> list[str]:
        """Every key below a folder, sorted. Hidden files and the markers of empty folders are left out."""

    @abstractmethod
    def folders(self, folder: str = "") -> list[str]:
        """The names of the folders directly inside one, sorted."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """A key that does not exist is no error."""

    @abstractmethod
    def erase(self, folder: str, last: str = "") -> str | None:
        """Removes a folder for good, with its hidden files and old versions, and the key `last` after the others.

        If some of it remains, returns a sentence that says what and why.
        """

    @abstractmethod
    def drop_unfinished(self, folder: str) -> None:
        """Removes the probes and half-written objects of killed processes. No one else may be writing there."""

    @contextmanager
    def anchored(self, folder: str) -> Iterator[None]:
        """In this block, it is an outage if this folder is missing: the store is not taken for empty, or begun anew.

        That holds for the copies of this store that workers get, too. Only a file system can be unmounted or moved.
        """
        yield

    @contextmanager
    def probe(self, folder: str = "") -> Iterator[str]:
        """Keeps a temporary object and yields its key, so that another machine can check that it sees this store."""
        key = posixpath.join(folder, f".probe.{uuid4().hex}")
        self.write(key, b"probe")
        try:
            yield key
        finally:
            self.delete(key)

    def check_seen(self, probe: str) -> None:
        """Raises unless this machine sees the object that another has written with `probe`."""
        try:
            seen = self.read(probe)
        except Forbidden as error:
            raise InputError(f"{error} Every node must run as the store's owner, or in that group.") from None
        except StoreError as error:
            raise InputError(f"{error} Every node needs AWS_ENDPOINT_URL and credentials of its own.") from None
        if seen is None:
            raise InputError(
                f"The store {self.address()} cannot be seen from here. "
                "Use --store s3://BUCKET/PREFIX, or a folder that every node mounts at that path."
            )


def with_retries(action: Callable[[], T], seconds: float) -> T:
    """Tries again through an outage of up to this length."""
    began = time.monotonic()
    while True:
        try:
            return action()
        except Outage as error:
            waited = time.monotonic() - began
            if waited > seconds:
                raise StoreError(f"{error} It has been so for {waited:.0f} s, longer than timeouts.store.") from None
            time.sleep(min(5, 0.2 + waited / 10))
