"""The sweeps of a store, as `list` shows them."""

import re
from typing import Any

from orchestrator.records.starting import starter
from orchestrator.records.storage import Records, sweep_names
from orchestrator.search.summary import status
from orchestrator.store.base import Store
from orchestrator.sweep.control import holds_only_staged_data
from search_spaces.schema import NAME
from trainables.errors import JemsweepError


def listing(store: Store) -> list[dict[str, Any]]:
    """What `list --json` prints."""
    stored = sweep_names(store)
    others = [Records(store, name) for name in store.folders() if name not in stored and re.fullmatch(NAME, name)]
    starting = [records.name for records in others if starter(records)]
    staged = [records.name for records in others if records.name not in starting and holds_only_staged_data(records)]
    sweeps = [_sweep(store, name) for name in sorted([*stored, *starting])]
    return sweeps + [_without_trials(name, "data only") for name in staged]


def _sweep(store: Store, name: str) -> dict[str, Any]:
    try:
        seen = status(Records(store, name))
    except JemsweepError:  # `status` says why; the others are still worth listing
        return _without_trials(name, "unreadable")
    return {key: seen[key] for key in ("name", "state", "best", "done", "planned")} | {"trials": len(seen["trials"])}


def _without_trials(name: str, state: str) -> dict[str, Any]:
    return {"name": name, "state": state, "best": {}, "done": 0, "planned": None, "trials": 0}
