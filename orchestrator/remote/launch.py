"""Starts a sweep's driver, here or on a cluster. The commands and the Python interface both come through here.

Each function returns the sweep's status, or `{"name", "address", "job"}` if it was handed to a cluster.
What is run is read under the sweep's lease, since until then another may change the sweep or delete it.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.driver.log import Listener
from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.staging import local_paths, reachable_inputs
from orchestrator.records import lease
from orchestrator.records.lease import Lease
from orchestrator.records.lookup import sweep_for
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.remote.submit import submit
from orchestrator.search.summary import Summary, status
from orchestrator.store.base import Store
from orchestrator.sweep import control
from orchestrator.sweep.begin import Start, take_up
from orchestrator.sweep.code_changes import checked_code, with_moved_code
from orchestrator.sweep.continue_training import continue_training
from orchestrator.sweep.create import check_same_sweep
from orchestrator.sweep.recovery import refuse_orphans
from orchestrator.sweep.run import run_sweep
from orchestrator.sweep.starting import starting
from search_spaces.schema import SweepConfig
from trainables.errors import InputError
from trainables.settings.own_code import warn_if_changed

LOCAL = "local"  # as an address: this machine, wherever the sweep ran before


def run(
    source: str | Mapping[str, Any],
    overrides: Sequence[str],
    store: Store,
    listener: Listener,
    address: str | None = None,
    verbose: bool = False,
    accept_code: bool = False,
) -> Summary:
    """Runs a file, a mapping, a preset or a stored sweep. One that has started goes on, with whatever is changed."""
    start = Start(address=address, verbose=verbose, accept_code=accept_code)
    sweep = sweep_for(source, overrides, store)
    with _starting(Records(store, sweep.name), sweep, start, listener) as held:
        sweep = sweep_for(source, overrides, store)
        if sweep.name != held.records.name:
            raise InputError(f"{source} was given the name {sweep.name!r} during the start. Repeat the command.")
        return _launch(sweep, held, listener, start)


def resume(
    records: Records,
    listener: Listener,
    address: str | None = None,
    retry_failed: bool = False,
    verbose: bool = False,
    accept_code: bool = False,
) -> Summary:
    record = lease.begun_sweep(records)
    start = Start(
        address=address or record.address, retry_failed=retry_failed, verbose=verbose, accept_code=accept_code
    )
    with _starting(records, record.sweep, start, listener) as held:
        return _launch(records.read_again(record).sweep, held, listener, start)


def finish(
    records: Records,
    listener: Listener,
    address: str | None = None,
    winners: Sequence[str] = (),
    accept_code: bool = False,
) -> Summary:
    """Ends a sweep with what it has. `winners` are trials that overrule the search's choice."""
    record = lease.begun_sweep(records)
    start = Start(address=address or record.address, winners=tuple(winners), accept_code=accept_code)
    if winners:
        checked_code(with_moved_code(record.sweep, record), record, accept_code)
        take_up(records, record, start)  # which refuses a trial that cannot win, before a driver is disturbed
    if lease.driver_or_starter(records):
        # A driver that finished would test its own choice, and the test set should meet no more models than it must.
        task = "stop" if winners else "test the winners and write the report"
        listener.say(f"Waiting for its driver to {task}.")
        control.order_and_wait(records, lease.STOP if winners else lease.FINISH)

    if not winners and (summary := status(records))["state"] == "finished":
        return summary
    with _starting(records, record.sweep, start, listener) as held:
        record = records.read_again(record)
        # The new winner of a sweep that ran to its end gets its repeats and folds, as the old one did.
        ran_to_its_end = record.state == "finished" and not record.cut_short
        return _launch(record.sweep, held, listener, replace(start, finish=not ran_to_its_end))


def train(
    records: Records,
    new: str,
    overrides: Sequence[str],
    listener: Listener,
    model: str | None = None,
    trial: str | None = None,
    address: str | None = None,
    verbose: bool = False,
) -> Summary:
    """Trains a model's winner or any other trial on, as the sweep `new`."""
    record, start = lease.begun_sweep(records), Start(address=address, verbose=verbose)
    with _starting(Records(records.store, new), record.sweep, start, listener) as held:
        sweep, inputs = continue_training(records, model, new, overrides, trial, listener.say)
        warn_if_changed(sweep.references, record.code, f"the sweep {records.name}")
        return _launch(sweep, held, listener, start, inputs)


def _starting(records: Records, sweep: SweepConfig, start: Start, listener: Listener) -> AbstractContextManager[Lease]:
    task = lease.START if start.address in (None, LOCAL) else lease.SUBMIT
    return starting(records, sweep.file.timeouts.lease, task, listener.say)


def _launch(sweep: SweepConfig, held: Lease, listener: Listener, start: Start, inputs: Inputs | None = None) -> Summary:
    started = held.records.find_sweep()
    sweep = with_moved_code(sweep, started)
    if started:
        check_same_sweep(started, sweep)
        inputs = inputs or _if_paths_are_gone(held.records, sweep, started)
    else:
        refuse_orphans(held.records)
    if held.task == lease.START:
        return run_sweep(sweep, held, listener, replace(start, address=None), inputs)
    job = submit(sweep, held, start, listener.say, inputs)
    return {"name": sweep.name, "address": start.address, "job": job}


def _if_paths_are_gone(records: Records, sweep: SweepConfig, started: SweepRecord) -> Inputs | None:
    """The inputs of a started sweep whose files are not all on this machine, from the store's copy."""
    gone = [path for path in local_paths(sweep) if not Path(path).exists()]
    if not gone:
        return None
    inputs = reachable_inputs(records, sweep)
    new = [path for path in local_paths(sweep) if path not in local_paths(started.sweep)]
    if inputs.staged and new:  # the store's copy would be used in its place
        raise InputError(f"{new[0]} cannot be read without {gone[0]}, which is not on this machine. Give its path too.")
    return inputs
