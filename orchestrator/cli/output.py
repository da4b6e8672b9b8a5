"""Where a command's words and files go."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainables.errors import InputError

if TYPE_CHECKING:
    from orchestrator.records.storage import Records


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def check_writable(path: Path | None) -> None:
    """Refuses a path that cannot be written. Call it before the work whose result goes there."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"Cannot write {path}: give a file's name in a folder that exists.")


def records_of(name: str, store: str) -> "Records":
    from orchestrator.records.storage import Records
    from orchestrator.store import open_store

    return Records(open_store(store), name)
