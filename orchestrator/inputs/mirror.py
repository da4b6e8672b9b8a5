"""Data at `s3://` paths, copied into this machine's cache. Only what is new or has changed is fetched."""

import hashlib
import json
import posixpath
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TypeVar

from filelock import FileLock

from trainables.data.cache import cache_folder
from trainables.data.formats.sheets import SUFFIXES as SHEETS
from trainables.errors import InputError
from trainables.settings.sources import Source

S = TypeVar("S", bound=Source)


def mirrored(source: S) -> S:
    """With this machine's paths. A sheet brings its folder along, unless `images` names another."""
    if not any(path.startswith("s3://") for path in (*source.paths, source.images or "")):
        return source
    first, images = source.paths[0], source.images
    if not images and first.lower().endswith(SHEETS):
        images = posixpath.dirname(first)
    paths = tuple(map(mirror, source.paths))
    return replace(source, path=paths[0] if len(paths) == 1 else paths, images=images and mirror(images))


def mirror(uri: str) -> str:
    if not uri.startswith("s3://"):
        return uri
    from orchestrator.store.s3 import S3Store

    bucket, _, key = uri.removeprefix("s3://").rstrip("/").partition("/")
    store = S3Store(S3Store.open(uri).bucket, "")
    below = f"{key}/".lstrip("/")
    found = {name: tag for name, tag in store.versions(key).items() if name == key or name.startswith(below)}
    found = {name: tag for name, tag in found.items() if not name.endswith("/") and _stays_inside(name)}
    if not found:
        raise InputError(f"There is nothing at {uri}. Check the path, and AWS_ENDPOINT_URL.")
    root = cache_folder() / "s3" / hashlib.sha256(f"{bucket}/{key}".encode()).hexdigest()[:32]
    root.mkdir(parents=True, exist_ok=True)

    def mark_of(name: str) -> Path:
        """Named for its version, and there only once the file is whole."""
        return root / "versions" / hashlib.sha256(json.dumps([name, found[name]]).encode()).hexdigest()[:32]

    def fetch(name: str) -> None:
        (file := root / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        store.download(name, file)
        mark_of(name).touch()

    with FileLock(root / "lock"), ThreadPoolExecutor(16) as pool:
        (root / "versions").mkdir(exist_ok=True)
        wanted = {*map(mark_of, found), *(root / "files" / name for name in found)}
        for file in [path for path in root.glob("*/**/*") if path.is_file() and path not in wanted]:
            file.unlink()
        list(
            pool.map(
                fetch, [name for name in found if not (mark_of(name).exists() and (root / "files" / name).exists())]
            )
        )
    return str(root / "files" / key)


def _stays_inside(name: str) -> bool:
    """A key is any text, and must not become a path out of the cache."""
    return not name.startswith("/") and ".." not in PurePosixPath(name).parts
