"""Finds the sweep that a user means by a file or a name."""

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.records.storage import Records, sweep_names
from orchestrator.store.base import Store
from search_spaces.loading import load_sweep
from search_spaces.schema import SweepConfig


def sweep_for(source: str | Mapping[str, Any], overrides: Sequence[str], store: Store) -> SweepConfig:
    """A file, a mapping, a preset or a stored sweep, as it is to run in this store."""

    def started(name: str) -> SweepConfig | None:
        record = Records(store, name).find_sweep()
        return record.sweep if record else None

    return load_sweep(source, overrides, started, lambda: sweep_names(store))
