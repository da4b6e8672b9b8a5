"""MLflow from outside a driver: filling it from the store, and trying it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from orchestrator.privacy import stay_private
from orchestrator.records.lease import Lease, live_holder
from orchestrator.records.storage import Records, sweep_names
from orchestrator.search.ranking import winners
from orchestrator.search.summary import SUMMARY, packed, summary_of
from orchestrator.store.base import Store
from orchestrator.tracking.location import Location, quiet_client, without_secrets
from trainables.errors import JemsweepError, gist


def sync_sweep(records: Records) -> int | None:
    """How many runs MLflow now has of the sweep; None if its driver is filling that very MLflow itself."""
    record, location = records.read_sweep(), Location.of(records.store)
    driver = live_holder(records)
    if driver and driver.tracks_to == location.name:
        return None
    trials = records.read_trials()
    best = winners(record, trials.values()).values()
    location.check(record.sweep)
    with connected(records.store, location) as client:
        from orchestrator.tracking.runs import Runs
        from orchestrator.tracking.winners import attach

        runs = Runs(client, location, records, record)
        won = {trial.id for trial in best}
        ids = {trial.id: runs.write(trial, won) for trial in trials.values()}
        for trial in best:
            attach(runs, trial)
    # A database of one's own must not displace the team's in the record.
    changed = {i: run for i, run in ids.items() if trials[i].mlflow_run_id != run}
    changed = {i: run for i, run in changed.items() if Location.is_shared(records.store) or not trials[i].mlflow_run_id}
    if changed and not driver:
        with suppress(JemsweepError), Lease(records):  # the store may be read-only from here, or a driver have come
            trials, damaged = records.scan_trials()
            for trial_id, run in changed.items():
                trials[trial_id] = replace(trials[trial_id], mlflow_run_id=run)
                records.write_trial(trials[trial_id])
            if not damaged:  # or else `resume` needs the summary's line to rebuild that record
                records.store.write(records.key(SUMMARY), packed(summary_of(record, trials.values())))
    return len(ids)


def sync_store(store: Store, say: Callable[[str], None]) -> None:
    """Fills MLflow with every sweep of a store. One that fails does not keep the others out."""
    for name in sweep_names(store):
        try:
            sync_sweep(Records(store, name))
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
    """Gives MLflow's client, and adds a remedy to its errors. MLflow may be imported only in this block."""
    stay_private(store)
    quiet_client()
    try:
        from orchestrator.tracking.connection import connect

        yield connect(location)
    except JemsweepError:
        raise
    except Exception as error:  # MLflow's, its database's or its HTTP client's
        why = without_secrets(gist(error))[:300]
        raise JemsweepError(f"MLflow at {location.name} failed: {why}\n{_remedy(location, why)}") from None


def _remedy(location: Location, why: str) -> str:
    if location.is_ours:
        return (
            f"Check that {location.database} can be written. If it is damaged, move it away: `jemsweep ui` then makes "
            "a new one from the store, though without the tags and notes that you added."
        )
    if "database schema" in why:
        return "That database is yours, so jemsweep leaves it as it is. Back it up, and run `mlflow db upgrade` on it."
    return "Check MLFLOW_TRACKING_URI and MLFLOW_TRACKING_TOKEN."
