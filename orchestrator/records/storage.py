"""Reads and writes a sweep's records. The driver alone writes these; workers write checkpoints."""

import json
import logging
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from orchestrator.migrations.sweeps import migrate_sweep
from orchestrator.migrations.trials import migrate_trial
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import TRIAL_ID, Trial, in_order
from orchestrator.store.base import Forbidden, Store
from search_spaces.schema import NAME, check_name
from trainables.errors import InputError, JemsweepError, suggestion
from trainables.settings.parsing import from_json, to_json

TOMBSTONE = b'{"deleted": true}'  # what `sweep.json` holds while the rest of the sweep is being deleted


class DamagedRecord(JemsweepError):
    """A sweep's or a trial's record is missing, or cannot be read."""


@dataclass(frozen=True)
class Records:
    """One sweep's place in a store."""

    store: Store
    name: str

    def __post_init__(self) -> None:
        check_name(self.name, "name")

    def key(self, *parts: str) -> str:
        return "/".join([self.name, *parts])

    def samples_key(self, trial: str, count: int) -> str:
        """The grid of samples after a trial has run this many epochs, undone ones included; at 0, where they began."""
        return self.key("trials", trial, "samples", f"{count:04}.png")

    def trial_key(self, trial: str) -> str:
        return self.key("trials", trial, "trial.json")

    def predictions_key(self, trial: str, key: str) -> str:
        return self.key("trials", trial, f"predictions-{key}.npz")

    def fitted_key(self, trial: str, key: str) -> str:
        return self.key("trials", trial, f"fitted-{key}.safetensors")

    def baselines_key(self, key: str) -> str:
        return self.key(f"baselines-{key}.npz")

    def table_key(self, sha256: str) -> str:
        return self.key(f"table-{sha256[:32]}.json.gz")

    def report_key(self, images: bool) -> str:
        return self.key("report", "report.html" if images else "report-without-images.html")

    def find_sweep(self) -> SweepRecord | None:
        key = self.key("sweep.json")
        stored = self.store.read(key)
        if stored is None:
            return None
        if stored == TOMBSTONE:
            raise DamagedRecord(
                f"The sweep {self.name!r} is being deleted, or its deletion was broken off. "
                f"`jemsweep delete {self.name}` completes it."
            )
        try:
            return from_json(
                SweepRecord, stored, self.store.address(key), partial(migrate_sweep, read_summary=self.last_summary)
            )
        except InputError:  # it has a newer format
            raise
        except JemsweepError as error:
            raise DamagedRecord(
                f"{error}. Put it back from a backup, or remove the sweep with `jemsweep delete {self.name}`."
            ) from None

    def last_summary(self) -> dict[str, Any]:
        """`summary.json` as a driver left it, or nothing if it cannot be read."""
        with suppress(ValueError):
            summary = json.loads(self.store.read(self.key("summary.json")) or b"")
            if isinstance(summary, dict):
                return summary
        return {}

    def read_sweep(self) -> SweepRecord:
        record = self.find_sweep()
        if record:
            return record
        known = sweep_names(self.store)
        raise InputError(f"There is no sweep {self.name!r} in {self.store.address()}. {suggestion(self.name, known)}")

    def read_again(self, earlier: SweepRecord) -> SweepRecord:
        """Raises if the sweep's deletion has begun. If not, nothing that was read since `earlier` was half deleted."""
        record = self.read_sweep()
        if record.id != earlier.id:
            raise JemsweepError(f"The sweep {self.name!r} has just been deleted, and another begun under its name.")
        return record

    def write_sweep(self, record: SweepRecord) -> None:
        self.store.write(self.key("sweep.json"), to_json(record))

    def read_trials(self) -> dict[str, Trial]:
        """Those whose records are whole. Any other is left out, with a warning."""
        trials, damaged = self.scan_trials()
        for message in damaged.values():
            _warn_once(message)
        return trials

    def scan_trials(self) -> tuple[dict[str, Trial], dict[str, str]]:
        """The trials whose records are whole, and what is wrong with each of the others."""
        names = [name for name in self.store.folders(self.key("trials")) if TRIAL_ID.fullmatch(name)]
        trials, damaged, find_sweep = [], {}, cache(self.find_sweep)
        with ThreadPoolExecutor(8) as pool:  # each is a round trip to S3
            for name, reading in [(name, pool.submit(self.read_trial, name, find_sweep)) for name in names]:
                try:
                    trials.append(reading.result())
                except DamagedRecord as error:
                    if self.store.keys(self.key("trials", name)):  # or else its first record is just being written
                        damaged[name] = str(error)
        return {trial.id: trial for trial in in_order(trials)}, damaged

    def read_trial(self, name: str, find_sweep: Callable[[], SweepRecord | None] | None = None) -> Trial:
        """A migration may need the sweep's record. `find_sweep` saves reading that again for each trial."""
        key = self.trial_key(name)
        stored, address = self.store.read(key), self.store.address(key)
        remedy = f"Put it back, or let `jemsweep resume {self.name}` rebuild it from the trial's checkpoints."
        if stored is None:
            raise DamagedRecord(f"{address} is missing. {remedy}")
        try:
            trial = from_json(Trial, stored, address, partial(migrate_trial, find_sweep=find_sweep or self.find_sweep))
        except JemsweepError as error:
            raise DamagedRecord(f"{error}. {remedy}") from None
        if trial.id != name:
            raise DamagedRecord(f"{address} is the record of {trial.id}. {remedy}")
        return trial

    def lost_winners(self, record: SweepRecord) -> dict[str, str]:
        """For each model whose winner's record cannot be read, a message with the file and the remedy."""
        lost = {}
        for model, name in record.winners.items():
            try:
                self.read_trial(name)
            except DamagedRecord as error:
                lost[model] = f"{name} is the winner of {model}, but {error}"
        return lost

    def write_trial(self, trial: Trial) -> None:
        self.store.write(self.trial_key(trial.id), to_json(trial))


def sweep_names(store: Store) -> list[str]:
    """Those that are private to someone else are left out."""
    names = []
    for name in store.folders():
        with suppress(Forbidden):
            if re.fullmatch(NAME, name) and store.read(f"{name}/sweep.json") is not None:
                names.append(name)
    return names


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("Warning: a trial is left out, since %s", message)
