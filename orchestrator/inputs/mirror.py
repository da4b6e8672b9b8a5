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
from trainables.data.sheets.reader import is_sheet
from trainables.errors import InputError
from trainables.private_files import private_folder
from trainables.settings.sources import Source

S = TypeVar("S", bound=Source)


def mirrored(source: S, labels_only: bool = False) -> S:
    """The source with this machine's paths. With `labels_only`, no image file is fetched."""
    if not any(path.startswith("s3://") for path in (*source.paths, source.images or "")):
        return source
    if source.images:
        # The sheets' own folders are needed only for the lists that lie beside them.
        paths = tuple(mirror(path, labels_only=True) for path in source.paths)
        images = None if labels_only else mirror(source.images)
    else:
        paths = tuple(mirror(path, labels_only) for path in source.paths)
        images = None
    return replace(source, path=paths[0] if len(paths) == 1 else paths, images=images)


def mirror(uri: str, labels_only: bool = False) -> str:
    """The local path of a file or folder. A sheet brings its folder along, where its images are."""
    if not uri.startswith("s3://"):
        return uri
    from orchestrator.store.s3 import S3Store

    bucket, _, key = uri.removeprefix("s3://").rstrip("/").partition("/")
    store = S3Store(S3Store.open(uri).bucket, "")
    names_sheet = is_sheet(Path(key))
    top = posixpath.dirname(key) if names_sheet else key
    below = f"{top}/".lstrip("/")
    versions = {
        name: version
        for name, version in store.versions(top).items()
        if (name == key or name.startswith(below)) and _is_safe_file(name)
    }
    if not versions or (names_sheet and key not in versions):
        raise InputError(f"There is nothing at {uri}. Check the path, and AWS_ENDPOINT_URL.")

    fetched = set(versions)
    if labels_only:
        # A folder's labels may be its files' names, so the other files stand there empty. A sheet needs none of them.
        fetched = {name for name in versions if name == key or _is_top_sheet(name.removeprefix(below))}
        versions = {name: versions[name] for name in (fetched if names_sheet else versions)}

    identity = f"{bucket}/{key} labels" if labels_only else f"{bucket}/{top}"
    root = cache_folder() / "s3" / hashlib.sha256(identity.encode()).hexdigest()[:32]
    private_folder(root / "versions")
    files = {name: root / "files" / name for name in versions}
    # A mark is named for its file's version, and is there only once the file is whole.
    marks = {
        name: root / "versions" / hashlib.sha256(json.dumps([name, version]).encode()).hexdigest()[:32]
        for name, version in versions.items()
    }

    def fetch(name: str) -> None:
        files[name].parent.mkdir(parents=True, exist_ok=True)
        if name in fetched:
            store.download(name, files[name])
        else:
            files[name].touch()
        marks[name].touch()

    with FileLock(root / "lock"), ThreadPoolExecutor(16) as pool:
        wanted = {*files.values(), *marks.values()}
        for stale in [path for path in root.glob("*/**/*") if path.is_file() and path not in wanted]:
            stale.unlink()
        missing = [name for name in versions if not (marks[name].exists() and files[name].exists())]
        list(pool.map(fetch, missing))
    return str(root / "files" / key)


def _is_top_sheet(relative: str) -> bool:
    """Releases keep their sheets and lists in their top folder, or in one just below it."""
    return relative.count("/") <= 1 and is_sheet(Path(relative))


def _is_safe_file(name: str) -> bool:
    """A key is any text, and must not become a path out of the cache."""
    return not name.startswith("/") and not name.endswith("/") and ".." not in PurePosixPath(name).parts
