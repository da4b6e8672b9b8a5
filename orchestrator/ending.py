"""What is left to do once no job runs: the sweep's state, its report, and the last of MLflow."""

from dataclasses import replace

from orchestrator import plan
from orchestrator.checkpoints import Checkpoints
from orchestrator.driver import Driver
from orchestrator.findings import findings
from orchestrator.records import SweepRecord
from orchestrator.scribe import Scribe
from orchestrator.store.base import Outage, StoreError, patiently
from trainables.errors import JemsweepError, gist


def end(driver: Driver) -> None:
    """The state is written last, so whoever sees `finished` finds all else in place."""
    scribe = driver.scribe
    try:
        for trial in list(scribe.trials.values()):
            if trial.state == "running":
                scribe.write_trial(replace(trial, state="stopped"))
        driver.tick()
        _flush(scribe)
        record = _with_state(driver)
        if record.state == "finished":
            record = patiently(lambda: _wound_up(scribe, record), record.sweep.file.timeouts.store)
        scribe.journal.note(f"The sweep is {record.state}. {record.reason or ''}".strip())
        best = plan.winners(record.sweep.models, scribe.trials.values())
        scribe.tracker.publish(scribe.trials.values(), [trial.id for trial in best.values()])
        scribe.tracker.close(record)
        scribe.refresh(now=True)
        scribe.write_sweep(record)
        _flush(scribe)
    except StoreError as error:
        raise StoreError(
            f"{error} The sweep has stopped. What is stored is whole: `jemsweep resume {driver.sweep.name}` goes on "
            "from there once the store works again."
        ) from None
    finally:
        scribe.close()


def _flush(scribe: Scribe) -> None:
    while not scribe.stored():
        pass
    if scribe.lease.replaced:
        raise JemsweepError(
            f"Another driver has taken the sweep {scribe.records.name!r} over, so this one has stopped."
        )


def _with_state(driver: Driver) -> SweepRecord:
    record, trials = driver.scribe.record, driver.trials.values()
    if driver.failure:
        return replace(record, state="failed", reason=str(driver.failure))
    if plan.next_task(record, trials, ()):
        return replace(record, state="stopped")
    if plan.winners(record.sweep.models, trials):
        return replace(record, state="finished")
    reason = plan.shared_failure(trials) or " ".join(findings(record.sweep.models, trials))
    return replace(record, state="failed", reason=reason or "It was finished before any trial had started.")


def _wound_up(scribe: Scribe, record: SweepRecord) -> SweepRecord:
    records, trials = scribe.records, scribe.trials.values()
    best = plan.winners(record.sweep.models, trials)
    for trial in trials:
        if trial is not best.get(trial.model) and trial.state != "failed":  # which may yet be tried again
            Checkpoints(records, trial.id).shrink(trial.weights)

    from orchestrator.report import store_report  # Matplotlib and SciPy take a second to import

    try:
        return replace(record, report=store_report(records, record, trials))
    except Outage:
        raise
    except Exception as error:  # the results stand without it
        scribe.journal.say(f"Warning: the report could not be made: {type(error).__name__}: {gist(error)}")
        return record
