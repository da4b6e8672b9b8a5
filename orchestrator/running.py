"""Runs a sweep from start to end, or on from wherever it stands."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from orchestrator import plan
from orchestrator.beginning import check_same_sweep, record_for
from orchestrator.driver import Driver
from orchestrator.ending import end
from orchestrator.inputs import Inputs, load_inputs
from orchestrator.journal import Audience, Journal
from orchestrator.lease import FINISH, STOP, Lease, refuse_if_held
from orchestrator.privacy import cluster_address, stay_private
from orchestrator.records import Records
from orchestrator.scribe import Scribe
from orchestrator.staging import stage
from orchestrator.store.base import Store
from orchestrator.summary import Summary, status
from orchestrator.tracking.location import Location
from orchestrator.tracking.tracker import Tracker
from search_spaces.schema import Sweep
from trainables.errors import JemsweepError


@dataclass(frozen=True, kw_only=True)
class Start:
    retry_failed: bool = False
    finish: bool = False
    verbose: bool = False
    address: str | None = None  # where it was submitted


def run_sweep(sweep: Sweep, store: Store, audience: Audience, start: Start, inputs: Inputs | None = None) -> Summary:
    """Whatever is refused is refused before the store is written to."""
    records, journal = Records(store, sweep.name), Journal(audience)
    check_same_sweep(started := records.find_sweep(), sweep)
    refuse_if_held(records, journal.say)
    inputs = inputs or load_inputs(sweep)
    record = record_for(records, sweep, inputs)
    for caution in inputs.first.cautions:
        journal.say(f"Warning: {caution}")

    stay_private(store)
    with ExitStack() as held:
        cluster, over = None, started and started.state == "finished" and not start.retry_failed
        if not over or plan.next_task(record, records.read_trials().values(), ()):
            from orchestrator.tune.cluster import connect  # Ray reads the switches above as it is imported

            cluster = held.enter_context(connect(sweep.file.code, start.verbose))
            cluster.check_store(store)
            needs = cluster.needs(sweep, record.shapes)
            inputs = stage(records, inputs, journal.say) if cluster_address() else inputs
            by_hand = "" if start.address else " Ctrl-C stops it, and the same command goes on."
            journal.say(f"Running {sweep.name} on {cluster}.{by_hand}")
        lease = held.enter_context(Lease(records, sweep.file.timeouts.lease))
        held.enter_context(_stopping_on_signals(lease, journal))
        # Again, now that no one else can change it.
        record = replace(record_for(records, sweep, inputs), address=start.address)
        # A database in a submitted job's folder would go with the job. `sync` and `ui` fill the user's own.
        location = Location.of(store) if Location.is_shared(store) or not start.address else None
        tracker = Tracker(location, records, record, journal.say, lease)
        driver = begin(Scribe(records, record, lease, tracker, journal), start)
        try:
            if cluster:
                driver.guarded(cluster.run, driver, inputs, needs)
        finally:
            end(driver)
    if driver.failure and not isinstance(driver.failure, JemsweepError):
        raise driver.failure
    return status(records)


def begin(scribe: Scribe, start: Start) -> Driver:
    scribe.write_sweep(scribe.record)
    for trial in list(scribe.trials.values()):
        if trial.state == "running" or (trial.state == "failed" and start.retry_failed):
            scribe.write_trial(replace(trial, state="pending", reason=None, crashes=0))
    if start.finish:
        scribe.lease.order(FINISH)
    scribe.refresh(now=True)
    return Driver(scribe)


@contextmanager
def _stopping_on_signals(lease: Lease, audience: Audience) -> Iterator[None]:
    """Comes after Ray has started, which sets handlers of its own."""

    def stop(number: int, _: object) -> None:
        if lease.stopping and number == signal.SIGINT:
            raise KeyboardInterrupt
        lease.order(STOP)
        audience.say("Stopping once the running trials have saved their work. Ctrl-C again does not wait.")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
