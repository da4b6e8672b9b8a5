"""What a store can do. Keys are relative and use `/`. A reader sees all of an object or none of it."""

from abc import ABC, abstractmethod
from pathlib import Path

from trainables.errors import JemsweepError


class StoreError(JemsweepError):
    """The store could not be reached, or refused."""


class Store(ABC):
    @abstractmethod
    def address(self, key: str = "") -> str:
        """Where a person finds this key."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """None if there is no such object."""

    @abstractmethod
    def write(self, key: str, content: bytes) -> None: ...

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
        """Every key below a folder, sorted."""

    @abstractmethod
    def folders(self, folder: str = "") -> list[str]:
        """The names of the folders directly inside one, sorted."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """A key that does not exist is no error."""
