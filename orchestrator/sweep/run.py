"""Runs a sweep from start to end, or on from wherever it stands."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from orchestrator.driver.log import Listener, SweepLog
from orchestrator.driver.loop import Driver
from orchestrator.driver.state import DriverState
from orchestrator.inputs.loading import Inputs, load_inputs
from orchestrator.inputs.staging import stage
from orchestrator.privacy import cluster_address, stay_private
from orchestrator.records.lease import FINISH, STOP, Lease, refuse_if_held
from orchestrator.records.origin import Origin
from orchestrator.records.sweep import Records
from orchestrator.search import scheduler
from orchestrator.search.summary import Summary, status
from orchestrator.store.base import Store
from orchestrator.sweep.create import check_same_sweep, record_for
from orchestrator.sweep.finalize import finalize
from orchestrator.tracking.location import Location
from orchestrator.tracking.tracker import Tracker
from search_spaces.schema import Sweep
from trainables.errors import JemsweepError


@dataclass(frozen=True, kw_only=True)
class Start:
    """How the user asked for a sweep to be started or resumed."""

    retry_failed: bool = False
    finish: bool = False  # train no more: test the winners and write the report
    verbose: bool = False
    address: str | None = None  # where it was submitted
    origin: Origin | None = None  # of whoever submitted it


def run_sweep(sweep: Sweep, store: Store, listener: Listener, start: Start, inputs: Inputs | None = None) -> Summary:
    """Returns the sweep's status once it has ended or stopped. Bad input is refused before the store is written to."""
    records, log = Records(store, sweep.name), SweepLog(listener)
    started = records.find_sweep()
    check_same_sweep(started, sweep)
    refuse_if_held(records, log.say)
    inputs = inputs or load_inputs(sweep, started)
    record = record_for(records, sweep, inputs)
    for warning in (*sweep.warnings, *inputs.first.cautions):
        log.say(f"Warning: {warning}")

    stay_private(store)
    with ExitStack() as held:
        cluster = None
        finished = started and started.state == "finished" and not start.retry_failed
        if not finished or scheduler.next_task(record, records.read_trials().values(), ()):
            from orchestrator.tune.cluster import connect  # Ray reads the privacy switches on import

            cluster = held.enter_context(connect(sweep.file.code, start.verbose))
            cluster.check_store(store)
            needs = cluster.needs(sweep, record.shapes)
            inputs = stage(records, inputs, log.say) if cluster_address() else inputs
            by_hand = "" if start.address else " Ctrl-C stops it, and the same command goes on."
            log.say(f"Running {sweep.name} on {cluster}.{by_hand}")
        lease = held.enter_context(Lease(records, sweep.file.timeouts.lease))
        held.enter_context(_stopping_on_signals(lease, log))
        # The record is made again, since another driver could have changed it before the lease was taken.
        record = replace(record_for(records, sweep, inputs), address=start.address)
        # A database in a submitted job's folder would go with the job. `sync` and `ui` fill the user's own.
        location = Location.of(store) if Location.is_shared(store) or not start.address else None
        tracker = Tracker(location, records, record, log.say, lease)
        driver = begin(DriverState(records, record, lease, tracker, log), start)
        try:
            if cluster:
                driver.guarded(cluster.run, driver, inputs, needs)
        finally:
            finalize(driver)
    if driver.failure and not isinstance(driver.failure, JemsweepError):
        raise driver.failure
    return status(records)


def begin(state: DriverState, start: Start) -> Driver:
    """Stores the record, and makes pending again the trials that an earlier driver left running."""
    origin = start.origin or Origin.here(state.record.sweep.file.code)
    state.write_sweep(replace(state.record, origin=origin))
    for trial in list(state.trials.values()):
        if trial.state == "running" or (trial.state == "failed" and start.retry_failed):
            state.write_trial(replace(trial, state="pending", reason=None, crashes=0))
    if start.finish:
        state.lease.order(FINISH)
    state.refresh(now=True)
    return Driver(state)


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
