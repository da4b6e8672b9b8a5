"""Takes a sweep out of every MLflow that it went to. All of them are asked before anything is deleted."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.privacy import stay_private
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.tracking.destinations import Destination, destinations
from orchestrator.tracking.location import Location, quiet_client
from orchestrator.tracking.sync import connected
from trainables.errors import JemsweepError

CREDENTIALS = tuple(f"MLFLOW_TRACKING_{name}" for name in ("TOKEN", "USERNAME", "PASSWORD", "AUTH", "AWS_SIGV4"))
UNREACHABLE = (
    "Nothing was deleted, since the sweep may have runs in an MLflow that cannot be reached. {error}\n"
    "Set MLFLOW_TRACKING_URI to {name}, with any credentials that it needs. "
    "If it is gone for good, add --skip-unreachable."
)


@dataclass(frozen=True)
class Holding:
    """What one MLflow has of a sweep."""

    location: Location
    runs: list[Any]  # also those that are only marked as deleted
    experiments: set[tuple[str, int]]  # their names and times

    def covers(self, destination: Destination) -> bool:
        same_experiment = (destination.experiment, destination.created) in self.experiments
        return destination.uri == self.location.name or (self.location.is_server and same_experiment)


def delete_runs(records: Records, record: SweepRecord | None, warn: Callable[[str], None], skip: bool) -> int:
    """Returns their number. The record may be damaged, and None. `skip` passes over what cannot be reached.

    Registered models stay. So does the experiment: others may share it, and a deleted one would block its name.
    """
    store, noted = records.store, destinations(records)
    holdings = _holdings(records, record, noted, warn, skip)
    deleted = set()
    for holding in holdings:
        with _opened(records, holding.location) as client:
            from orchestrator.tracking.replacing import delete_run
            from orchestrator.tracking.runs import is_deleted

            deleted |= {run.info.run_id for run in holding.runs if not is_deleted(run)}
            removed = [delete_run(client, holding.location, run) for run in holding.runs]
        if not all(removed):
            warn(f"MLflow at {holding.location.name} has kept files of the deleted runs. `mlflow gc` removes them.")

    locations = (Location.beside(store), *(one.location(records) for one in noted))
    for folder in filter(os.path.isdir, {location.artifact_folder for location in locations}):
        stay_private(store)
        quiet_client()
        from orchestrator.tracking.artifacts import folders_of

        for left in folders_of(records.name, folder):
            if not any(_is_in_use(records, holding.location, left.name) for holding in holdings):
                shutil.rmtree(left)
    return len(deleted)


def _holdings(
    records: Records, record: SweepRecord | None, noted: list[Destination], warn: Callable[[str], None], skip: bool
) -> list[Holding]:
    """Of this shell's MLflow, of the store's own, and of each that the sweep has noted."""
    told, own = Location.of(records.store), Location.beside(records.store)
    names = {one.experiment for one in noted if one.experiment}
    names |= {record.sweep.file.tracking.experiment or record.sweep.name} if record else set()
    holdings: list[Holding] = []
    for one in (Destination(told.name), Destination(own.name), *noted):
        location = {own.name: own, told.name: told}.get(one.uri) or one.location(records)
        if any(holding.covers(one) for holding in holdings):
            continue
        if location.is_private and not os.access(location.database, os.F_OK):
            if one.experiment and location != own:
                warn(f"It also went to {location.database}, which is not here. If that is elsewhere, delete it there.")
            continue
        try:
            with _opened(records, location) as client:
                holdings.append(_holding(client, location, records, record, names))
        except JemsweepError as error:
            # A lease has only the head's name for a server, and this shell may have found the runs under another.
            found = one in noted and not one.experiment and any(h.location == told and h.runs for h in holdings)
            if not (skip or (found and told.is_server)):
                raise JemsweepError(UNREACHABLE.format(error=error, name=location.name)) from None
            warn(f"MLflow at {location.name} cannot be reached, so any runs that are only there remain.")
    return holdings


def _holding(client: Any, location: Location, records: Records, record: SweepRecord | None, names: set[str]) -> Holding:
    """A file is searched whole, and a server in the experiments that the sweep has had."""
    from mlflow.entities import ViewType
    from mlflow.exceptions import MlflowException

    from orchestrator.tracking.runs import runs_of
    from orchestrator.tracking.turns import PAUSE, Turn

    experiments = list(filter(None, map(client.get_experiment_by_name, names)))
    if location.is_private:
        experiments = client.search_experiments(ViewType.ALL, max_results=50_000)
    sweep_id = record.id if record else None
    for trial in () if record else records.read_trials().values():  # then any trial's run tells the sweep's id
        if trial.mlflow_run_id and not sweep_id:
            with suppress(MlflowException):  # it is a run of another MLflow
                run = client.get_run(trial.mlflow_run_id)
                sweep_id = run.data.tags["jemsweep.sweep_id"]
                experiments.append(client.get_experiment(run.info.experiment_id))
    ids = {one.experiment_id for one in experiments}
    for experiment in ids:
        while record and Turn(client, experiment, record).others():  # a sync is still adding runs
            time.sleep(PAUSE)
    runs = [run for experiment in ids if sweep_id for run in runs_of(client, experiment, sweep_id)]
    return Holding(location, runs, {(one.name, one.creation_time) for one in experiments})


def _is_in_use(records: Records, location: Location, artifacts_id: str) -> bool:
    """Whether it is a model that has stayed, or a run of another store's sweep of the same name."""
    from mlflow.exceptions import MlflowException

    with _opened(records, location) as client, suppress(MlflowException):
        if artifacts_id.startswith("m-"):
            return bool(client.get_logged_model(artifacts_id))
        return bool(client.get_run(artifacts_id).info.lifecycle_stage != "deleted")
    return False


@contextmanager
def _opened(records: Records, location: Location) -> Iterator[Any]:
    """Gives MLflow's client. This shell's credentials go to no server but the one that it names."""
    is_told = location == Location.of(records.store)
    hidden = {} if is_told else {name: os.environ.pop(name) for name in CREDENTIALS if name in os.environ}
    try:
        with connected(records.store, location) as client:
            yield client
    finally:
        os.environ.update(hidden)
