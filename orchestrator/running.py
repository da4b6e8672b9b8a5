"""Runs a sweep from start to end, or on from wherever it stands."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from orchestrator import plan
from orchestrator.driver import Audience, Driver
from orchestrator.inputs import check_same_sweep, load_inputs, record_for
from orchestrator.lease import Lease, refuse_if_held
from orchestrator.privacy import stay_private
from orchestrator.records import Records
from orchestrator.store.base import Store
from orchestrator.summary import Summary, status
from orchestrator.tracking.tracker import Tracker
from search_spaces.schema import Sweep
from trainables.errors import JemsweepError


def run_sweep(sweep: Sweep, store: Store, audience: Audience, verbose: bool = False) -> Summary:
    """Whatever is refused is refused before the store is written to."""
    records = Records(store, sweep.name)
    check_same_sweep(records.find_sweep(), sweep)
    refuse_if_held(records)
    prepared, data = load_inputs(sweep)
    record = record_for(sweep, prepared, data, records.find_sweep())
    for caution in prepared.cautions:
        audience.say(f"Warning: {caution}")

    stay_private(store)
    with ExitStack() as held:
        cluster = None
        if plan.next_task(sweep, records.read_trials().values(), (), record.fingerprints):
            from orchestrator.tune.cluster import connect  # Ray reads the switches above as it is imported

            cluster = held.enter_context(connect(sweep, record.shapes, verbose))
            audience.say(f"Running {sweep.name} on {cluster}. Ctrl-C stops it, and the same command goes on.")
        lease = held.enter_context(Lease(records))
        record = record_for(sweep, prepared, data, records.find_sweep())  # now that no one else can change it
        driver = Driver(records, record, lease, Tracker(records, record, audience.say), audience)
        held.enter_context(_stopping_on_signals(lease, audience))
        driver.begin()
        try:
            if cluster:
                driver.guarded(cluster.run, driver, data)
        finally:
            driver.end()
    if driver.failure and not isinstance(driver.failure, JemsweepError):
        raise driver.failure
    return status(records)


@contextmanager
def _stopping_on_signals(lease: Lease, audience: Audience) -> Iterator[None]:
    """Comes after Ray has started, which sets handlers of its own."""

    def stop(number: int, _: object) -> None:
        if lease.stopping and number == signal.SIGINT:
            raise KeyboardInterrupt
        lease.ask_to_stop()
        audience.say("Stopping once the running trials have saved their work. Ctrl-C again does not wait.")

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
