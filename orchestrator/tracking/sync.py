"""MLflow from outside a driver: filling it from the store, and trying it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from orchestrator.privacy import stay_private
from orchestrator.records.lease import AMEND, DELETE, Holder, Lease, begun_sweep, live_holder
from orchestrator.records.storage import Records, sweep_names
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.ranking import fronts, winners
from orchestrator.search.summary import SUMMARY, packed, summary_of
from orchestrator.store.base import Store
from orchestrator.tracking.failures import explained
from orchestrator.tracking.location import Location, quiet_client
from trainables.errors import JemsweepError
from trainables.settings.parsing import to_json


def sync_sweep(records: Records, restore: bool = True) -> int | None:
    """How many runs MLflow now has of the sweep; None if its driver is filling that very MLflow itself.

    It waits for any other sync of the sweep. With `restore`, the runs and models that a user has deleted come back.
    """
    record, location = begun_sweep(records), Location.of(records.store)
    if (driver := live_holder(records)) and driver.tracks_to == location.name:
        return None
    location.check(record.sweep)
    with connected(records.store, location) as client:
        from orchestrator.tracking.experiments import experiment_of
        from orchestrator.tracking.runs import Runs, is_deleted
        from orchestrator.tracking.turns import Turn
        from orchestrator.tracking.winners import attach

        with Turn(client, experiment_of(client, location, record).experiment_id, record) as turn:
            if not turn.take(wait_for=lambda writer: not _is_driver(records, writer)):
                return None
            runs = Runs(client, location, records, _unless_deleted(records, record), restore)
            trials, record = records.read_trials(), _unless_deleted(records, record)  # `delete` now waits for this
            won = {trial.id for trial in winners(record, trials.values()).values()}
            front = {trial.id for front in fronts(record, trials.values()).values() for trial in front}
            for trial in trials.values():
                turn.confirm()
                runs.write(trial, won, trial.id in front)
                if trial.id in won:
                    attach(runs, trial)
            _note_ids(records, trials, {name: run.info.run_id for name, run in runs.held.items()})
    return sum(not is_deleted(run) for run in runs.held.values())


def _unless_deleted(records: Records, record: SweepRecord) -> SweepRecord:
    """The sweep's newest record."""
    if (holder := live_holder(records)) and holder.task == DELETE:
        raise JemsweepError(f"The sweep {records.name!r} is being deleted by {holder.who}.")
    return records.read_again(record)


def _is_driver(records: Records, writer: Holder) -> bool:
    driver = live_holder(records)
    return bool(driver and driver.tracks_to and (driver.host, driver.pid) == (writer.host, writer.pid))


def _note_ids(records: Records, trials: dict[str, Trial], ids: dict[str, str]) -> None:
    """Writes each run's id into its trial's record."""
    # A database of one's own must not displace the team's in the record.
    changed = {i: run for i, run in ids.items() if trials[i].mlflow_run_id != run}
    changed = {i: run for i, run in changed.items() if Location.is_shared(records.store) or not trials[i].mlflow_run_id}
    if changed:
        with suppress(JemsweepError), Lease(records, task=AMEND) as held:  # it may be read-only, or have a driver
            record, (trials, damaged) = records.read_sweep(), records.scan_trials()
            for trial_id in changed.keys() & trials.keys():
                trials[trial_id] = replace(trials[trial_id], mlflow_run_id=changed[trial_id])
                held.write(records.trial_key(trial_id), to_json(trials[trial_id]))
            if not damaged:  # or else `resume` needs the summary's line to rebuild that record
                held.write(records.key(SUMMARY), packed(summary_of(record, trials.values())))


def sync_store(store: Store, say: Callable[[str], None]) -> None:
    """Fills MLflow with every sweep of a store. One that fails does not keep the others out."""
    for name in sweep_names(store):
        try:
            sync_sweep(Records(store, name), restore=False)
        except JemsweepError as error:
            say(f"Warning: {name} is left as it is in MLflow. {error}")


def experiments(store: Store) -> list[Any]:
    """MLflow's newest experiments. Raises if it does not answer, or refuses the credentials."""
    if not Location.of(store).exists:
        return []
    with connected(store, Location.of(store)) as client:
        return client.search_experiments(max_results=50)


@contextmanager
def connected(store: Store, location: Location) -> Iterator[Any]:
    """Gives MLflow's client, and puts its errors in plain words. MLflow may be imported only in this block."""
    stay_private(store)
    quiet_client()
    try:
        from orchestrator.tracking.connection import connect

        yield connect(location)
    except JemsweepError:
        raise
    except Exception as error:  # MLflow's, its database's or its HTTP client's
        raise JemsweepError(explained(location, error)) from None
