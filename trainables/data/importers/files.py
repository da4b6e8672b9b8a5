"""Image files: finding them by the names that people write, and noticing when they change."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from trainables.data.cache import cache_folder, chunks, workers
from trainables.data.decoding import dicom
from trainables.data.decoding.pixels import MAX_FILE_BYTES, Unreadable
from trainables.data.decoding.read import looks_like_image
from trainables.data.sheets.words import is_clutter, printable, tidy
from trainables.errors import InputError, some
from trainables.private_files import private_file

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2", ".pgm", ".ppm", *dicom.SUFFIXES)
MAX_FILES = 5_000_000


def is_image(path: Path) -> bool:
    """By its ending, so that a damaged image is reported, or else by its first bytes."""
    return path.suffix.lower() in SUFFIXES or looks_like_image(path)


def _as_stored(name: str) -> str:
    """Undoes `printable`."""
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda match: os.fsdecode(bytes.fromhex(match[1])), name)


def walk(root: Path, strict: bool = True) -> Iterator[str]:
    """Every file below a folder, as a relative path, without hidden files and those of the operating system.

    If `strict`, a folder that cannot be listed is an error, and a link back to a folder above is not followed.
    """

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list the folder {printable(str(error.filename))}: {error.strerror}.")

    found = 0
    for folder, subfolders, names in os.walk(root, onerror=refuse if strict else None, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not is_clutter(name))
        if strict:
            subfolders[:] = [name for name in subfolders if not _leads_back(Path(folder, name))]
        found += len(names)
        if found > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES:,} files, which is the limit. Name a smaller folder.")
        below = PurePosixPath(Path(folder).relative_to(root).as_posix())
        yield from (str(below / name) for name in sorted(names) if not is_clutter(name))


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve())


class Files:
    """The image files below a folder."""

    size = 64

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, name: str) -> Path:
        """The file meant by a path or a bare name, with or without its extension. It may not exist."""
        for path in self._likely_paths(name):
            if os.path.isfile(path):  # noqa: PTH113 (unlike Path's, it does not raise for an overlong name)
                return path
        whole, endings = self._index
        parts = _key(name).split("/")
        # The name may be the end of a file's path, or a file's path may be the end of the name.
        shorter = (whole.get("/".join(parts[start:])) for start in range(1, len(parts)))
        matches = endings.get("/".join(parts)) or next(filter(None, shorter), [name])
        if len(matches) > 1:
            candidates = printable(some(sorted(matches), 3))
            raise Unreadable(f"it could be any of {candidates}; give its folder and extension too")
        return self.root / matches[0]

    def _likely_paths(self, name: str) -> Iterator[Path]:
        """Where to look before searching the whole folder."""
        yield self.root / name
        yield self.root / _as_stored(name)
        if name.count("/") > 1:  # CheXpert's paths begin with the release's folder, which is often not the name on disk
            yield self.root / name.partition("/")[2]

    @cached_property
    def _index(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Two lookups of the images below the root: by the whole relative path, and by its last parts."""
        whole, endings = defaultdict(list), defaultdict(list)
        for file in walk(self.root, strict=False):
            if is_image(self.root / file):
                path = PurePosixPath(_key(file))
                # The numbers after the last dot of a DICOM file's name are no extension.
                has_extension = path.suffix in SUFFIXES or path.suffix[1:].isalpha()
                for spelling in {path, path.with_suffix("") if has_extension else path}:
                    whole[str(spelling)].append(file)
                    for start in range(len(spelling.parts)):
                        endings["/".join(spelling.parts[start:])].append(file)
        return whole, endings

    def scan(self, names: Sequence[str], tags: Sequence[str] = ()) -> list[dict[str, str]]:
        """Reads every file. The result is cached until the size or time of a file changes."""
        stamps = hashlib.sha256("".join(tags).encode())
        for name in names:
            stamps.update(self._stamp(name).encode(errors="surrogateescape"))
        memo = cache_folder() / f"{stamps.hexdigest()[:32]}.files.json"
        if not memo.exists():
            with ThreadPoolExecutor(workers()) as pool:
                scanned = pool.map(lambda chunk: [self._identify(name, tags) for name in chunk], chunks(names))
                partial = memo.with_suffix(f".{os.getpid()}")
                private_file(partial).write_text(json.dumps(list(chain.from_iterable(scanned))))
            partial.replace(memo)
        return json.loads(memo.read_text())

    def _stamp(self, name: str) -> str:
        try:
            path = self.find(name)
            stat = path.stat()
        except (OSError, ValueError, Unreadable):
            return f"{name} absent\n"
        return f"{path.absolute()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}\n"

    def _identify(self, name: str, tags: Sequence[str]) -> dict[str, str]:
        try:
            path = self.find(name)
            if path.stat().st_size > MAX_FILE_BYTES:
                return {"digest": "unreadable"}
            digest = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
            return {"digest": digest} | (dicom.facts_of(path, tags) if dicom.is_dicom(path) else {})
        except (OSError, ValueError, Unreadable):
            return {"digest": "unreadable"}  # decoding will say why


def _key(name: str) -> str:
    return tidy(name).casefold()
