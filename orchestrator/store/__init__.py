"""The store is a folder or an `s3://` prefix, and the only record of a sweep."""

from pathlib import Path

from orchestrator.store.base import Store
from orchestrator.store.folder import FolderStore
from trainables.errors import InputError

DEFAULT_STORE = "sweeps"


def open_store(uri: str) -> Store:
    if uri.startswith("s3://"):
        from orchestrator.store.s3 import S3Store

        return S3Store.open(uri)
    if "://" in uri.removeprefix("file://"):
        raise InputError(f"The store must be a folder or s3://BUCKET/PREFIX, not {uri.partition('://')[0]}://….")
    root = Path(uri.removeprefix("file://")).expanduser().absolute()
    if file := next((path for path in (root, *root.parents) if path.is_file()), None):
        raise InputError(f"The store must be a folder, but {file} is a file.")
    return FolderStore(root)
