"""What several functions take: a store, and a sweep's source."""

import os
from collections.abc import Mapping
from typing import Any

from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.store.base import Store

Where = str | os.PathLike[str]
Source = Where | Mapping[str, Any]  # a file, a preset's or a stored sweep's name, or what a file would hold


def store_uri(store: Where | None) -> str:
    return os.fspath(store or os.environ.get("JEMSWEEP_STORE") or DEFAULT_STORE)


def store_at(store: Where | None) -> Store:
    return open_store(store_uri(store))


def source_of(sweep: Source) -> str | Mapping[str, Any]:
    return sweep if isinstance(sweep, Mapping) else os.fspath(sweep)
