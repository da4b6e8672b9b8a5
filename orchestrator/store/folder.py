"""A store in a folder. Each object is written beside its place and then moved there."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, TypeVar
from uuid import uuid4

from orchestrator.store.base import TEMPORARY, Forbidden, Outage, Store, StoreError
from trainables.private_files import private_file, private_folder

T = TypeVar("T")

ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
# What a network file system answers for a while. ESTALE and ENOENT also follow another machine's rename or delete.
PASSING = (errno.ESTALE, errno.ENOENT, errno.EIO, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, errno.EAGAIN)
ATTEMPTS = 3
SHARING = "A store is private to its owner, unless it lies in a setgid folder in which the group may write."


@dataclass(frozen=True)
class FolderStore(Store):
    """A store on a local disk, or on one that every node mounts at the same path."""

    root: Path
    anchors: list[str] = field(default_factory=list, compare=False, repr=False)  # see `Store.anchored`

    def address(self, key: str = "") -> str:
        return str(self.root / key)

    def read(self, key: str) -> bytes | None:
        return self._if_there(Path.read_bytes, "read", key)

    def write(self, key: str, content: bytes) -> None:
        self._do(lambda: self._put(key, BytesIO(content)), "write", key)

    def write_if(self, key: str, content: bytes, allowed: Callable[[], bool]) -> None:
        place = self.root / key

        def write() -> None:
            with self._staged(key, BytesIO(content)) as staged:
                # A frozen writer whose copy is deleted cannot move it into place. It tries again, and is not allowed.
                overtaken = {copy for copy in place.parent.glob(f".{place.name}.*") if TEMPORARY.fullmatch(copy.name)}
                if allowed():
                    for copy in overtaken - {staged}:
                        copy.unlink(missing_ok=True)
                    staged.replace(place)

        self._do(write, "write", key)

    def create(self, key: str, content: bytes) -> bool:
        place = self.root / key

        def create() -> bool:
            with self._staged(key, BytesIO(content)) as staged:
                try:
                    place.hardlink_to(staged)  # unlike a rename, this fails if the name is taken
                except FileExistsError:
                    return place.read_bytes() == content  # NFS sends a request again if its reply is lost
                return True

        return self._do(create, "make a hard link at", key)

    def upload(self, key: str, file: Path) -> None:
        with file.open("rb") as content:
            self._do(lambda: self._put(key, content), "write", key)

    def download(self, key: str, file: Path) -> bool:
        return bool(self._if_there(lambda path: shutil.copyfile(path, file), f"fill {file} from", key))

    def keys(self, folder: str) -> list[str]:
        files = self._do(lambda: self._files(folder), "list", folder)
        return sorted(path.relative_to(self.root).as_posix() for path in files if not path.name.startswith("."))

    def folders(self, folder: str = "") -> list[str]:
        entries = self._if_there(lambda path: list(os.scandir(path)), "list", folder) or []
        return sorted(entry.name for entry in entries if entry.is_dir())

    def delete(self, key: str) -> None:
        self._check_anchors()
        self._do(lambda: (self.root / key).unlink(missing_ok=True), "delete", key)
        with suppress(OSError):  # as on S3, a folder goes with its last object
            for folder in Path(key).parents[:-1]:
                (self.root / folder).rmdir()

    def erase(self, folder: str, last: str = "") -> str | None:
        for path in set(self._files(folder)) - {self.root / last}:
            self.delete(path.relative_to(self.root).as_posix())
        for path in (self.root / folder / name for name in self.folders(folder)):  # empty ones, and links to folders
            if path.is_symlink():
                path.unlink()
            shutil.rmtree(path, ignore_errors=True)
        if last:  # from here on, the folder may be another's
            self.delete(last)
        with suppress(OSError):
            (self.root / folder).rmdir()
        return None

    def drop_unfinished(self, folder: str) -> None:
        for path in self._do(lambda: self._files(folder), "list", folder):
            if TEMPORARY.fullmatch(path.name):
                self.delete(path.relative_to(self.root).as_posix())

    @contextmanager
    def anchored(self, folder: str) -> Iterator[None]:
        self.anchors.append(folder)
        try:
            yield
        finally:
            self.anchors.remove(folder)

    def _check_anchors(self) -> None:
        for folder in list(self.anchors):
            if not os.path.isdir(self.root / folder):  # noqa: PTH112, since `Path.is_dir` raises on ESTALE
                raise Outage(f"{self.address(folder)} is gone. If the store was moved or unmounted, put it back.")

    def _do(self, action: Callable[[], T], verb: str, key: str) -> T:
        """Tries again at once where that may help, and turns the file system's errors into the store's."""
        for _ in range(ATTEMPTS):
            try:
                return action()
            except OSError as error:
                problem = f"Cannot {verb} {self.address(key)}: {error.strerror}."
                if error.errno == errno.EACCES:
                    raise Forbidden(f"{problem} {SHARING}") from error
                if error.errno not in PASSING:
                    raise StoreError(problem) from error
        raise Outage(problem)

    def _if_there(self, action: Callable[[Path], T], verb: str, key: str) -> T | None:
        """Does something with the key's path. None if nothing is there, though the store itself is."""

        def attempt() -> T | None:
            try:
                return action(self.root / key)
            except ABSENT as error:
                if str(error.filename) != self.address(key):
                    raise
            self._check_anchors()
            return None

        return self._do(attempt, verb, key)

    def _files(self, folder: str) -> list[Path]:
        def refuse(error: OSError) -> None:
            """A folder that cannot be listed must not pass for an empty one."""
            if not isinstance(error, ABSENT):
                raise error

        walked = os.walk(self.root / folder, onerror=refuse)
        files = [Path(above, name) for above, _, names in walked for name in names]
        self._check_anchors()
        return files

    def _put(self, key: str, content: BinaryIO) -> None:
        content.seek(0)
        with self._staged(key, content) as staged:
            staged.replace(self.root / key)

    @contextmanager
    def _staged(self, key: str, content: BinaryIO) -> Iterator[Path]:
        """Yields a hidden file beside the key's place, with the content flushed to disk."""
        staged = (self.root / key).with_name(f".{Path(key).name}.{uuid4().hex}")
        self._make_folders(key)
        try:
            with private_file(staged).open("wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            yield staged
        finally:
            with suppress(OSError):
                staged.unlink()

    def _make_folders(self, key: str) -> None:
        """Makes them one by one, and never an anchor or what holds it, since the store may vanish at any moment."""
        self._check_anchors()
        if (self.root / key).parent.is_dir():
            return
        if not self.anchors:
            private_folder(self.root)
        for folder in reversed(Path(key).parents[:-1]):
            if not any(Path(anchor).is_relative_to(folder) for anchor in list(self.anchors)):
                private_folder(self.root / folder, parents=False)
