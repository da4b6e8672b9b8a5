"""What the commands `run`, `status` and `pull` do, as functions."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console

from orchestrator.export.pull import pull_models
from orchestrator.records.sweep import Records, sweep_for
from orchestrator.search.summary import status
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.store.base import Store
from orchestrator.sweep.run import Start, run_sweep
from orchestrator.terminal.live import Display
from trainables.errors import JemsweepError

Where = str | os.PathLike[str]


@dataclass(frozen=True)
class Sweep:
    """A sweep in a store. Each property reads how it stands now."""

    _records: Records

    @property
    def state(self) -> str:
        return status(self._records)["state"]

    @property
    def best(self) -> dict[str, str]:
        """Each model's winner."""
        return status(self._records)["best"]

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, by its id: the fields of `status --json`, its effective settings and its metrics."""
        nested = ("params", "effective", "metrics", "restart_log")
        rows = []
        for line in status(self._records)["trials"]:
            plain = {key: value for key, value in line.items() if key not in nested}
            rows.append(plain | line["effective"] | line["metrics"])
        return pd.DataFrame(rows, columns=None if rows else ["id"]).set_index("id")

    def pull(self, model: str, to: Where) -> Path:
        pull_models(self._records, Path(to), model)
        return Path(to)


def run(sweep: Where, *overrides: str, store: Where | None = None) -> Sweep:
    """Runs a file or preset with `KEY=VALUE` overrides, or resumes it."""
    opened = _store(store)
    loaded = sweep_for(os.fspath(sweep), overrides, opened)
    with Display(Console(stderr=True, markup=False, emoji=False, highlight=False)) as display:
        summary = run_sweep(loaded, opened, display, Start())
    if summary["state"] == "failed":
        raise JemsweepError(summary["reason"])
    return Sweep(Records(opened, loaded.name))


def open_sweep(name: str, store: Where | None = None) -> Sweep:
    """A sweep that is in the store, running or not."""
    records = Records(_store(store), name)
    records.read_sweep()  # which raises if there is none
    return Sweep(records)


def _store(uri: Where | None) -> Store:
    return open_store(os.fspath(uri or os.environ.get("JEMSWEEP_STORE") or DEFAULT_STORE))
