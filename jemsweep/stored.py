"""A sweep in a store, with a method for each command that takes a sweep's name."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from jemsweep.arguments import Where
from orchestrator.driver.log import read_log
from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.records.watching import Watcher
from orchestrator.search.headline import key_metrics, spelt
from orchestrator.search.summary import Summary, status
from orchestrator.store.base import Store
from orchestrator.sweep import control
from orchestrator.terminal.console import errors, say, warn
from orchestrator.terminal.live import UNDER_WAY, Display
from orchestrator.terminal.status import progress_line
from orchestrator.terminal.tables import leaders
from trainables.errors import InputError, JemsweepError

NESTED = ("params", "effective", "metrics", "restart_log", "given")  # the fields of a trial that get no column
HISTORY = ["trial", "model", "kind", "epoch", "step", "time", "objective", "best", "stalled", "undone"]


@dataclass(frozen=True, repr=False)
class Sweep:
    """A sweep in a store. Each property reads how it stands now."""

    _records: Records

    @property
    def name(self) -> str:
        return self._records.name

    @property
    def state(self) -> str:
        return self.status()["state"]

    @property
    def best(self) -> dict[str, str]:
        """Each model's winner."""
        return self.status()["best"]

    @property
    def front(self) -> dict[str, list[str]]:
        """The trials of the Pareto front, for each model whose objective is a list."""
        return self.status()["front"]

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, by its id: the fields of `status --json`, its effective settings and its metrics."""
        rows = []
        for line in self.status()["trials"]:
            plain = {key: value for key, value in line.items() if key not in NESTED}
            rows.append(plain | line["effective"] | line["metrics"])
        return pd.DataFrame(rows, columns=None if rows else ["id"]).set_index("id")

    def status(self) -> dict[str, Any]:
        """What `status --json` prints."""
        return status(self._records)

    def history(self, undone: bool = False) -> pd.DataFrame:
        """A row for each trial and epoch, with its metrics. `undone` adds the epochs that a rescue has undone."""
        rows = []
        for trial in self._records.read_trials().values():
            for epoch in (epoch for epoch in trial.epochs if undone or not epoch.undone):
                ended = pd.Timestamp(epoch.time, unit="s", tz="UTC")
                place = trial.id, trial.model, trial.kind, epoch.number, epoch.step, ended
                standing = epoch.score, epoch is trial.best, epoch.stalled, epoch.undone
                rows.append(dict(zip(HISTORY, [*place, *standing], strict=True)) | epoch.metrics)
        return pd.DataFrame(rows, columns=None if rows else HISTORY)

    def logs(self, trial: str | None = None) -> list[str]:
        """What its drivers have said, or their lines about one trial."""
        return list(read_log(self._records, trial=trial))

    def wait(self, timeout: float | None = None) -> "Sweep":
        """Returns once it no longer runs. Raises if it failed, if its driver died, or after `timeout` seconds."""
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        watcher = Watcher(self._records, deadline=deadline)
        while (summary := watcher.look(self.status))["state"] in UNDER_WAY:
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"The sweep {self.name} is still {summary['state']}. {progress_line(summary)}")
            time.sleep(min(lease.POLL, left))
        if summary["state"] == "lost":
            raise JemsweepError(f"The driver of the sweep {self.name} has died. `resume` goes on from where it was.")
        return _unless_failed(self._records.store, summary)

    def stop(self, trial: str | None = None) -> "Sweep":
        """Stops it once its running trials have saved their work, or ends one trial for good."""
        if trial:
            control.halt(self._records, trial)
        else:
            control.stop(self._records, say)
        return self

    def resume(self, *, retry_failed: bool = False, address: str | None = None, accept_code: bool = False) -> "Sweep":
        """Goes on with it, on the cluster to which it was submitted."""
        from orchestrator.remote.launch import resume

        records = self._records
        return launched(records.store, lambda to: resume(records, to, address, retry_failed, accept_code=accept_code))

    def finish(self, *winners: str, address: str | None = None, accept_code: bool = False) -> "Sweep":
        """Ends it with what it has. Each trial that is named becomes its model's winner."""
        from orchestrator.remote.launch import finish

        return launched(self._records.store, lambda to: finish(self._records, to, address, winners, accept_code))

    def train(
        self, new: str, *overrides: str, model: str | None = None, trial: str | None = None, address: str | None = None
    ) -> "Sweep":
        """Trains a winner or a trial on, and returns the sweep `new` that holds it."""
        from orchestrator.remote.launch import train

        records = self._records
        return launched(records.store, lambda display: train(records, new, overrides, display, model, trial, address))

    def debug(self, trial: str, *, epochs: int | None = None, from_start: bool = False) -> dict[str, Any]:
        """Runs one trial in this process, and stores nothing. Returns what `debug --json` prints."""
        from orchestrator.sweep.debug import debug_trial

        return debug_trial(self._records, trial, say, epochs, from_start)

    def pull(
        self,
        model: str | None = None,
        to: Where | None = None,
        *,
        trial: str | None = None,
        by: str | None = None,
        ensemble: bool = False,
        fit: bool = True,
        allow_code: bool = False,
    ) -> Path:
        """Writes a model's winner or one trial into `to`. With neither, each winner goes into a folder inside it."""
        from orchestrator.export.pull import pull_models

        if to is None:
            raise InputError("Say where to write the model, as in pull('jem', to='best').")
        pull_models(self._records, Path(to), model, trial, by=by, ensemble=ensemble, fit=fit, allow_code=allow_code)
        return Path(to)

    def report(
        self,
        out: Where | None = None,
        *,
        tables: Where | None = None,
        images: bool = True,
        sensitivity: float | None = None,
        specificity: float | None = None,
    ) -> Path:
        """Writes the report, to NAME.html unless `out` is given. `tables` is a folder for a paper's files."""
        from orchestrator.report.page import write_report

        page = Path(out or f"{self.name}.html")
        folder = Path(tables or f"{page.with_suffix('')}-tables")
        write_report(self._records, page, folder, images, sensitivity, specificity, for_paper=bool(tables), warn=warn)
        return page

    def sync(self) -> int | None:
        """Fills MLflow from the store. Returns the number of runs, or None if its driver is doing that."""
        from orchestrator.tracking.sync import sync_sweep

        return sync_sweep(self._records)

    def delete(self, *, skip_unreachable: bool = False) -> None:
        """Removes it from the store and from MLflow, for good and without asking."""
        control.delete(self._records, warn, skip_unreachable)

    def __repr__(self) -> str:
        try:
            summary = self.status()
        except JemsweepError:
            return f"<Sweep {self.name}: unreadable>"
        count = f", {summary['done']} of {summary['planned']} trials" if summary["planned"] else ""
        best = f", best {', '.join(leaders(summary).values())}" if leaders(summary) else ""
        return f"<Sweep {self.name}: {summary['state']}{count}{best}>"

    def _repr_html_(self) -> str:
        """For a notebook: its state, the report's headline or else the leaders' metrics, and its advice."""
        summary = self.status()
        rows = summary["headline"]
        figures = {row["name"]: {name: spelt(one) for name, one in row["metrics"].items()} for row in rows}
        figures = figures or {
            line["id"]: {name: f"{line['metrics'][name]:.3f}" for name in key_metrics(line["metrics"])}
            for line in summary["trials"]
            if line["id"] in leaders(summary).values()
        }
        title = f"<p><b>{escape(self.name)}</b> is {summary['state']}. {progress_line(summary)}</p>"
        table = pd.DataFrame(figures).to_html(na_rep="", border=0) if figures else ""
        return f"{title}{table}<ul>{''.join(f'<li>{escape(one)}</li>' for one in summary['findings'])}</ul>"


def launched(store: Store, launch: Callable[[Display], Summary]) -> Sweep:
    """Starts a driver, and shows its progress on standard error."""
    with Display(errors) as display:
        summary = launch(display)
    for warning in summary.get("warnings", []):
        warn(warning)
    return _unless_failed(store, summary)


def _unless_failed(store: Store, summary: Summary) -> Sweep:
    if summary.get("state") == "failed":
        raise JemsweepError(summary["reason"])
    return Sweep(Records(store, summary["name"]))
