"""The store holds the only record of a sweep. It is a folder or an `s3://` prefix.

A new kind of store is one module here that subclasses `base.Store`, and one branch in `open_store`.
This folder imports no other folder of `orchestrator`, and is the only one that imports boto3.
"""

from pathlib import Path

from orchestrator.store.base import Store
from orchestrator.store.folder import FolderStore
from trainables.errors import InputError

DEFAULT_STORE = "sweeps"


def open_store(uri: str) -> Store:
    """The store that a user's `--store` names."""
    if uri.startswith("s3://"):
        from orchestrator.store.s3 import S3Store

        return S3Store.open(uri)
    if "://" in uri.removeprefix("file://"):
        raise InputError(f"The store must be a folder or s3://BUCKET/PREFIX, not {uri.partition('://')[0]}://….")
    root = Path(uri.removeprefix("file://")).expanduser().absolute()
    for path in (root, *root.parents):
        if path.is_file():
            raise InputError(f"The store must be a folder, but {path} is a file.")
    return FolderStore(root)
