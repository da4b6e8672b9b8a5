"""A store in a folder. Each object is written beside its place and then moved there."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from orchestrator.store.base import Store, StoreError


@dataclass(frozen=True)
class FolderStore(Store):
    """A store on a local disk, or on one that every node mounts at the same path."""

    root: Path

    def address(self, key: str = "") -> str:
        return str(self.root / key)

    def read(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, content: bytes) -> None:
        with self._staged(key, BytesIO(content)) as staged:
            staged.replace(self.root / key)

    def write_if(self, key: str, content: bytes, allowed: Callable[[], bool]) -> None:
        place = self.root / key
        with self._staged(key, BytesIO(content)) as staged:
            # Deleting the staged copies of earlier writers keeps a frozen one from moving its copy into place later.
            overtaken = set(place.parent.glob(f".{place.name}.*")) - {staged}
            if allowed():
                for copy in overtaken:
                    copy.unlink(missing_ok=True)
                with suppress(FileNotFoundError):  # a later writer has deleted this copy
                    staged.replace(place)

    def create(self, key: str, content: bytes) -> bool:
        with self._staged(key, BytesIO(content)) as staged:
            try:
                (self.root / key).hardlink_to(staged)  # unlike a rename, this fails if the name is taken
            except FileExistsError:
                return False
            return True

    def upload(self, key: str, file: Path) -> None:
        with file.open("rb") as content, self._staged(key, content) as staged:
            staged.replace(self.root / key)

    def download(self, key: str, file: Path) -> bool:
        try:
            shutil.copyfile(self.root / key, file)
        except FileNotFoundError:
            return False
        return True

    def keys(self, folder: str) -> list[str]:
        paths = (Path(above, name) for above, _, names in os.walk(self.root / folder) for name in names)
        return sorted(path.relative_to(self.root).as_posix() for path in paths if not path.name.startswith("."))

    def folders(self, folder: str = "") -> list[str]:
        return sorted(path.name for path in (self.root / folder).glob("*") if path.is_dir())

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)
        with suppress(OSError):  # as on S3, a folder goes with its last object
            for folder in Path(key).parents[:-1]:
                (self.root / folder).rmdir()

    @contextmanager
    def _staged(self, key: str, content: BinaryIO) -> Iterator[Path]:
        """Yields a hidden file beside the key's place, with the content flushed to disk."""
        staged = (self.root / key).with_name(f".{Path(key).name}.{uuid4().hex}")
        try:
            staged.parent.mkdir(parents=True, exist_ok=True)
            with staged.open("wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            yield staged
        except OSError as error:
            raise StoreError(f"Cannot write {self.address(key)}: {error.strerror}.") from error
        finally:
            with suppress(OSError):
                staged.unlink()
