"""Orders to a sweep from outside its driver, and the end of its record."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from orchestrator.records import lease
from orchestrator.records.lease import AMEND, DELETE, DRIVE, HALT, STOP, SUBMIT, Lease
from orchestrator.records.storage import TOMBSTONE, DamagedRecord, Records
from orchestrator.records.trial import check_known
from orchestrator.records.uploads import holds_only_uploads
from orchestrator.records.watching import Watcher
from orchestrator.search.summary import SUMMARY
from trainables.errors import InputError
from trainables.settings.parsing import to_json


def order_and_wait(records: Records, what: str) -> bool:
    """Gives an order to whoever drives or starts the sweep, and waits until that has ended. False if no one does."""
    look = partial(Watcher(records).look, partial(lease.driver_or_starter, records))
    first = now = look()
    told = set()
    while first and now and now.ticket == first.ticket:  # a `submit` and then its job have the same
        if now.number not in told:
            lease.order(records, now.number, what)
            told.add(now.number)
        time.sleep(lease.POLL / 2)
        now = look()
    for number in told - {one.number for one in lease.holders(records)}:
        lease.drop_orders(records, number)
    return bool(first)


def stop(records: Records, say: Callable[[str], None] = lambda line: None) -> str:
    """Returns the state in which that leaves the sweep. A job that has not begun yet never will."""
    last = lease.holder(records)
    if not last:
        records.read_sweep()  # refuses an unknown name
    elif last.alive and last.is_starting:
        say(f"The sweep is being {last.task} by {last.who}. Waiting until that has read its data and can stop.")
    while order_and_wait(records, STOP):
        pass
    with Lease(records, task=AMEND) as held:
        if last and last.task == SUBMIT and not records.find_sweep():
            raise InputError(
                f"The sweep {records.name!r} has not begun, and no job that was submitted for it will. "
                f"`jemsweep delete {records.name}` removes any data that was uploaded."
            )
        record = records.read_sweep()
        if record.state != "running":
            return record.state
        for trial in records.read_trials().values():  # as a lost driver left them
            if trial.state == "running":
                held.write(records.trial_key(trial.id), to_json(replace(trial, state="stopped")))
        records.store.delete(records.key(SUMMARY))
        held.write(records.key("sweep.json"), to_json(replace(record, state="stopped")))
    return "stopped"


def halt(records: Records, trial_id: str) -> bool:
    """Ends one trial for good, with the epochs that it has. False if it had ended already."""
    record, trials = lease.begun_sweep(records), records.read_trials()
    check_known(trial_id, trials)
    if trials[trial_id].ended:
        return False
    driver = lease.live_holder(records)
    if driver and driver.task == DRIVE:
        lease.order(records, driver.number, HALT + trial_id)
        return True
    with Lease(records, task=AMEND) as held:
        records.read_again(record)
        trial = records.read_trial(trial_id)
        if not trial.ended:
            held.write(records.trial_key(trial_id), to_json(trial.abandoned("stopped by hand")))
            records.store.delete(records.key(SUMMARY))
    return not trial.ended


def check_deletable(records: Records) -> None:
    """Refuses a sweep that someone holds, and a name that is no sweep. A damaged one can be deleted."""
    lease.refuse_if_held(records)
    _refuse_unknown(records)


def delete(records: Records, warn: Callable[[str], None] = print, skip_unreachable: bool = False) -> int:
    """Returns the number of its MLflow runs.

    A tombstone takes the record's place first and goes last. So no one can read or resume what is half deleted, and a
    broken-off deletion can be repeated.
    """
    from orchestrator.tracking.deleting import delete_runs

    store, last = records.store, records.key("sweep.json")
    check_deletable(records)
    with Lease(records, task=DELETE) as held:
        _refuse_unknown(records, besides=held.number)
        try:
            record = records.find_sweep()
        except DamagedRecord:
            record = None
        runs = delete_runs(records, record, warn, skip_unreachable)
        held.write(last, TOMBSTONE)
        for key in store.keys(records.name):
            if key != last and not key.startswith(records.key("leases/")):
                store.delete(key)
        held.check()
        held.leave()
    remains = store.erase(records.name, last)
    if remains:
        warn(remains)
    return runs


def _refuse_unknown(records: Records, besides: int | None = None) -> None:
    if records.store.read(records.key("sweep.json")) is None and not holds_only_uploads(records, besides):
        records.read_sweep()  # which refuses the name, and offers others
