"""The sweeps of a store, as `list` shows them."""

import re
from typing import Any

from orchestrator.records.lease import driver_or_starter
from orchestrator.records.storage import Records
from orchestrator.records.uploads import holds_only_uploads
from orchestrator.search.summary import status
from orchestrator.store.base import Forbidden, Store
from search_spaces.schema import NAME
from trainables.errors import JemsweepError


def listing(store: Store) -> list[dict[str, Any]]:
    """What `list --json` prints."""
    folders = [Records(store, name) for name in sorted(store.folders()) if re.fullmatch(NAME, name)]
    return [line for line in map(_line, folders) if line]


def _line(records: Records) -> dict[str, Any] | None:
    """None for a folder that holds something else, or is private to someone else."""
    blank = {"name": records.name, "state": "unreadable", "best": {}, "done": 0, "planned": None, "trials": 0}
    try:
        stored = records.store.read(records.key("sweep.json"))
    except Forbidden:
        return None
    if stored is None and not driver_or_starter(records):
        return blank | {"state": "data only"} if holds_only_uploads(records) else None
    try:
        seen = status(records)
    except JemsweepError:  # `status` says why; the others are still worth listing
        return blank
    return {key: seen[key] for key in blank} | {"trials": len(seen["trials"])}
