"""Orders to a sweep from outside its driver, and the end of its record."""

import re
import time
from collections.abc import Callable
from dataclasses import replace

from orchestrator.records import lease
from orchestrator.records.lease import HALT, Lease
from orchestrator.records.storage import DamagedRecord, Records
from orchestrator.records.trial import check_known
from orchestrator.records.watching import Watcher
from orchestrator.search.summary import SUMMARY


def order_and_wait(records: Records, what: str) -> bool:
    """Gives the driver an order, and waits until it has ended. False if there was no driver."""
    records.read_sweep()  # refuses an unknown name
    driver = lease.live_holder(records)
    if not driver:
        return False
    lease.order(records, driver.number, what)
    watcher = Watcher(records)
    while (now := watcher.look(lambda: lease.live_holder(records))) and now.number == driver.number:
        time.sleep(lease.POLL / 2)
    return True


def mark_stopped(records: Records) -> None:
    """Marks as stopped whatever a lost driver left as running."""
    if records.read_sweep().state == "running" and not lease.live_holder(records):
        with Lease(records):
            for trial in records.read_trials().values():
                if trial.state == "running":
                    records.write_trial(replace(trial, state="stopped"))
            records.store.delete(records.key(SUMMARY))
            records.write_sweep(replace(records.read_sweep(), state="stopped"))


def halt(records: Records, trial_id: str) -> bool:
    """Ends one trial for good, with the epochs that it has. False if it had ended already."""
    records.read_sweep()  # refuses an unknown name
    trials = records.read_trials()
    check_known(trial_id, trials)
    if trials[trial_id].ended:
        return False
    driver = lease.live_holder(records)
    if driver:
        lease.order(records, driver.number, HALT + trial_id)
        return True
    with Lease(records):
        records.write_trial(records.read_trials()[trial_id].abandoned("stopped by hand"))
        records.store.delete(records.key(SUMMARY))
    return True


def holds_only_staged_data(records: Records) -> bool:
    """Whether a name has decoded images but no sweep, as after a killed `estimate` or a refused `submit`.

    A folder with any other file is not taken for one: it may be the user's own.
    """
    keys = [key for key in records.store.keys(records.name) if not key.startswith(records.key("leases/"))]
    staged = re.compile(re.escape(records.key("data/")) + r"(index\.json|[^/]+\.pixels|[0-9a-f]{32}\.safetensors)")
    return bool(keys) and all(map(staged.fullmatch, keys))


def check_deletable(records: Records) -> None:
    """Refuses a name that is no sweep, and a sweep that is running. A damaged one can be deleted."""
    if not holds_only_staged_data(records) and records.store.read(records.key("sweep.json")) is None:
        records.read_sweep()  # which refuses the name, and offers others
    lease.refuse_if_held(records)


def delete(records: Records, warn: Callable[[str], None] = print, skip_unreachable: bool = False) -> int:
    """Returns the number of its MLflow runs. `sweep.json` goes last, so that a broken-off deletion can be repeated."""
    from orchestrator.tracking.deleting import delete_runs

    store, last = records.store, records.key("sweep.json")
    check_deletable(records)
    try:
        record = records.find_sweep()
    except DamagedRecord:
        record = None
    with Lease(records):
        runs = delete_runs(records, record, warn, skip_unreachable)
        for key in store.keys(records.name):
            if key != last and not key.startswith(records.key("leases/")):
                store.delete(key)
    remains = store.erase(records.name, last)
    if remains:
        warn(remains)
    return runs
