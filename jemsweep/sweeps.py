"""What the commands `run`, `status`, `pull` and `predict` do, as functions."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console

from orchestrator import pulling
from orchestrator.cli.live import Display
from orchestrator.cli.options import DEFAULT_STORE
from orchestrator.records import Records, sweep_for
from orchestrator.running import Start, run_sweep
from orchestrator.scoring import Pulled
from orchestrator.store import open_store
from orchestrator.store.base import Store
from orchestrator.summary import status
from trainables.errors import JemsweepError
from trainables.predicting import Screener
from trainables.review import SHARE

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
        lines, nested = status(self._records)["trials"], ("params", "effective", "metrics", "restart_log")
        rows = [
            {k: v for k, v in line.items() if k not in nested} | line["effective"] | line["metrics"] for line in lines
        ]
        return pd.DataFrame(rows, columns=None if rows else ["id"]).set_index("id")

    def pull(self, model: str, to: Where) -> Path:
        pulling.pull(self._records, Path(to), model)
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
    (records := Records(_store(store), name)).read_sweep()
    return Sweep(records)


def load(
    folder: Where,
    *,
    review: float = SHARE,
    min_confidence: float | None = None,
    min_familiarity: float | None = None,
    mc_dropout: int | None = None,
    allow_code: bool = False,
) -> Screener:
    """A pulled model. Its `predict(images)` gives the rows of `jemsweep predict` as a pandas frame."""
    return Pulled(Path(folder), allow_code, mc_dropout).screener(review, min_confidence, min_familiarity)


def _store(uri: Where | None) -> Store:
    return open_store(os.fspath(uri or os.environ.get("JEMSWEEP_STORE") or DEFAULT_STORE))
