"""Runs a sweep from start to end, or on from wherever it stands."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from orchestrator.driver.log import Listener, SweepLog
from orchestrator.inputs.backbones import store_backbones
from orchestrator.inputs.features import with_features
from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.staging import stage
from orchestrator.inputs.tables import store_table
from orchestrator.privacy import cluster_address, stay_private
from orchestrator.records.lease import STOP, Lease, seconds_run
from orchestrator.records.origin import Origin
from orchestrator.records.sweep import SweepRecord
from orchestrator.search.advice import before_start
from orchestrator.search.summary import Summary, status
from orchestrator.store.base import with_retries
from orchestrator.store.folder import FolderStore
from orchestrator.sweep.begin import Start, begin, take_up
from orchestrator.sweep.code_changes import checked_code, code_of, refuse_changed_code
from orchestrator.sweep.create import record_for
from orchestrator.sweep.finalize import finalize
from orchestrator.sweep.gather import gathered
from orchestrator.sweep.starting import drop_unused_uploads
from orchestrator.tracking.location import Location
from orchestrator.tracking.notify import VARIABLE, Notifier, webhook
from search_spaces.schema import SweepConfig
from trainables.errors import InputError, JemsweepError
from trainables.private_files import make_private
from trainables.settings.own_code import OwnCode


def run_sweep(
    sweep: SweepConfig, lease: Lease, listener: Listener, start: Start, inputs: Inputs | None = None
) -> Summary:
    """Returns the sweep's status once it has ended or stopped. `lease` is that of its start, and is released."""
    records = lease.records
    Location.of(records.store).check(sweep)
    code = checked_code(sweep, records.find_sweep(), start.accept_code)
    notifier = Notifier(sweep.file.notify, sweep.name, listener.say)
    try:
        summary = _drive(lease, sweep, SweepLog(listener), start, inputs, notifier, code)
    except Exception as error:
        # Whoever started it sees bad input at once, and a sweep that another has taken over has not failed.
        if not isinstance(error, InputError) and not lease.replaced:
            notifier.failed(error)
        raise
    notifier.ended(summary)
    return summary


def _drive(
    lease: Lease,
    sweep: SweepConfig,
    log: SweepLog,
    start: Start,
    inputs: Inputs | None,
    notifier: Notifier,
    code: OwnCode,
) -> Summary:
    records, origin = lease.records, start.origin or Origin.here(sweep.file.code)
    store, patience = records.store, sweep.file.timeouts.store
    inputs = gathered(records, sweep, inputs)
    started = records.find_sweep()
    code = OwnCode(code_of(sweep, started).modules | code.modules)  # a module may have added to `sys.path`
    refuse_changed_code(started, code, start.accept_code)
    record = replace(record_for(records, sweep, inputs, origin, log.say, code), address=start.address)
    has_work = take_up(records, record, start).has_work
    for warning in _warnings(sweep, record, inputs):
        log.say(f"Warning: {warning}")

    stay_private(store)
    with ExitStack() as held:
        cluster = None
        if has_work and not lease.stopping:
            from orchestrator.tune.cluster import connect  # Ray reads the privacy switches on import

            inputs = with_features(sweep, inputs, log.say)
            cluster = held.enter_context(connect(sweep.file, start.verbose))
            cluster.check_store(store, records.name)
            needs = cluster.needs(sweep, record.shapes)
            if cluster_address():
                with_retries(lease.check, patience)
                inputs = stage(records, inputs, log.say)
                record = replace(record, staged=inputs.staged)
            by_hand = "" if start.address else " Ctrl-C stops it, and the same command goes on."
            log.say(f"Running {sweep.name} on {cluster}.{by_hand}")
        with_retries(lease.check, patience)
        held.enter_context(_stopping_on_signals(lease, log))
        if isinstance(store, FolderStore):  # the sweep may have been copied here, or its folder shared since
            make_private(store.root / records.name)
        with_retries(lambda: store_table(records, inputs.first), patience)
        if not inputs.staged:
            with_retries(lambda: store_backbones(records, inputs.weights), patience)
        # A database in a submitted job's folder would go with the job. `sync` and `ui` fill the user's own.
        location = Location.of(store) if Location.is_shared(store) or not start.address else None
        driver = begin(records, record, lease, log, start, location, notifier)
        driver.guarded(driver.state.stored)
        lease.drive()
        held.callback(lease.release)  # before Ray shuts down, which takes seconds
        try:
            if cluster:
                driver.guarded(cluster.run, driver, inputs, needs, code)
            if edited := code_of(sweep, record).changed_since(code.hashes):
                log.say(f"Warning: no trial used the edits that were made while the sweep ran: {code.listed(edited)}.")
        finally:
            finalize(driver)
        drop_unused_uploads(lease)
        if driver.failure and not isinstance(driver.failure, JemsweepError):
            raise driver.failure
        summary = status(records)  # under the lease, since a waiting `finish` changes the state once it is free
    return summary | {"seconds": round(seconds_run(records))}  # which is final only when the lease has ended


def _warnings(sweep: SweepConfig, record: SweepRecord, inputs: Inputs) -> list[str]:
    warnings = [*sweep.warnings, *inputs.first.cautions, *before_start(record)]
    if record.notifies and not webhook(sweep.file.notify):
        warnings.append(f"No message will be sent, since the URL of `notify` is never stored. Set {VARIABLE} to it.")
    return warnings


@contextmanager
def _stopping_on_signals(lease: Lease, listener: Listener) -> Iterator[None]:
    """Stops the sweep on Ctrl-C or SIGTERM. Enter it after Ray has started, since Ray sets handlers of its own."""

    def stop(number: int, _: object) -> None:
        if lease.stopping and number == signal.SIGINT:
            raise KeyboardInterrupt
        lease.order(STOP)
        listener.say("Stopping once the running trials have saved their work. Ctrl-C again does not wait.")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
