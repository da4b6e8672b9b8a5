"""MLflow from outside a driver: filling it from the store, trying it, and taking a sweep out of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from orchestrator.privacy import stay_private
from orchestrator.records.lease import Lease, live_holder
from orchestrator.records.sweep import Records, SweepRecord, sweep_names
from orchestrator.search import scheduler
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
    best = scheduler.winners(record.sweep.models, trials.values()).values()
    with _reaching(records.store):
        from orchestrator.tracking.runs import Runs
        from orchestrator.tracking.winners import attach

        runs = Runs(location, records, record)
        winners = {trial.id for trial in best}
        ids = {trial.id: runs.write(trial, winners) for trial in trials.values()}
        for trial in best:
            attach(runs, record, trial)
    # A database of one's own must not displace the team's in the record.
    changed = {i: run for i, run in ids.items() if trials[i].mlflow_run_id != run}
    changed = {i: run for i, run in changed.items() if Location.is_shared(records.store) or not trials[i].mlflow_run_id}
    if changed and not driver:
        with suppress(JemsweepError), Lease(records):  # the store may be read-only from here, or a driver have come
            trials = records.read_trials()
            for trial_id, run in changed.items():
                trials[trial_id] = replace(trials[trial_id], mlflow_run_id=run)
                records.write_trial(trials[trial_id])
            records.store.write(records.key(SUMMARY), packed(summary_of(record, trials.values())))
    return len(ids)


def sync_store(store: Store, say: Callable[[str], None]) -> None:
    """Fills MLflow with every sweep of a store. One that fails does not keep the others out."""
    for name in sweep_names(store):
        try:
            sync_sweep(Records(store, name))
        except JemsweepError as error:
            say(f"Warning: {name} is left as it is in MLflow. {error}")


def reach(store: Store) -> None:
    """Raises if MLflow does not answer, or refuses the credentials."""
    location = Location.of(store)
    if location.exists:
        with _reaching(store):
            from mlflow import MlflowClient

            MlflowClient(location.uri).search_experiments(max_results=1)


def forget(store: Store, record: SweepRecord) -> int:
    """Deletes the sweep's runs, and their models unless those are registered.

    The experiment stays: others may share it, and a deleted one would block its name.
    """
    location = Location.of(store)
    if not location.exists:
        return 0
    with _reaching(store):
        from mlflow import MlflowClient

        from orchestrator.tracking.replacing import delete_run
        from orchestrator.tracking.runs import experiment_name, runs_of

        client = MlflowClient(location.uri)
        experiment = client.get_experiment_by_name(experiment_name(record))
        found = runs_of(client, record, [experiment.experiment_id]) if experiment else []
        runs = [run for run in found if run.info.lifecycle_stage == "active"]
        for run in runs:
            delete_run(client, location, run)
    return len(runs)


@contextmanager
def _reaching(store: Store) -> Iterator[None]:
    stay_private(store)
    quiet_client()
    try:
        yield
    except JemsweepError:
        raise
    except Exception as error:  # MLflow's, its database's or its HTTP client's
        why = without_secrets(gist(error))[:300]
        raise JemsweepError(
            f"MLflow at {Location.of(store).name} failed: {why}\nCheck MLFLOW_TRACKING_URI and MLFLOW_TRACKING_TOKEN."
        ) from None
