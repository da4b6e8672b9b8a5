"""What is left to do once no job runs: the sweep's state, its report, and the last of MLflow."""

from dataclasses import replace

from orchestrator.driver.loop import Driver
from orchestrator.driver.state import DriverState
from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.sweep import SweepRecord
from orchestrator.search import ranking
from orchestrator.search.advice import advice, verdicts
from orchestrator.search.state import shared_failure
from orchestrator.store.base import Outage, StoreError, with_retries
from trainables.errors import JemsweepError, gist


def finalize(driver: Driver) -> None:
    """The state is written last, so whoever sees `finished` finds all else in place."""
    state = driver.state
    try:
        for trial in list(state.trials.values()):
            if trial.state == "running":
                state.write_trial(replace(trial, state="stopped"))
        driver.tick()
        state.note_winners()
        _flush(state)
        record = _with_final_state(driver)
        if record.state == "finished":
            record = with_retries(lambda: _shrink_and_report(state, record), record.sweep.file.timeouts.store)
        state.log.note(f"The sweep is {record.state}. {record.reason or ''}".strip())
        state.tracker.publish(state.trials.values(), record.winners.values())
        state.tracker.close(record)
        state.refresh(now=True)
        state.write_sweep(record)
        _flush(state)
    except StoreError as error:
        raise StoreError(
            f"{error} The sweep has stopped. What is stored is whole: `jemsweep resume {driver.sweep.name}` goes on "
            "from there once the store works again."
        ) from None
    finally:
        state.close()


def _flush(state: DriverState) -> None:
    while not state.stored():
        pass
    if state.lease.replaced:
        raise JemsweepError(f"Another driver has taken the sweep {state.records.name!r} over, so this one has stopped.")


def _with_final_state(driver: Driver) -> SweepRecord:
    record, trials = driver.state.record, driver.trials.values()
    if driver.failure:
        return replace(record, state="failed", reason=str(driver.failure))
    if driver.scheduler.next_task(record):
        return replace(record, state="stopped")
    if ranking.winners(record, trials):
        return replace(record, state="finished")
    reason = shared_failure(trials) or " ".join([*verdicts(record, trials), *advice(record, trials)])
    return replace(record, state="failed", reason=reason or "It was finished before any trial had started.")


def _shrink_and_report(state: DriverState, record: SweepRecord) -> SweepRecord:
    records, trials = state.records, state.trials.values()
    for trial in trials:
        has_won = trial.searched and trial.tests  # an earlier winner may be made the winner again
        if not has_won and trial.state != "failed":  # a failed one may be retried
            Checkpoints(records, trial.id).shrink(trial.weights)

    from orchestrator.report.page import store_report  # Matplotlib and SciPy take a second to import

    try:
        return replace(record, report=store_report(records, record, trials))
    except Outage:
        raise
    except Exception as error:  # the results stand without it
        state.log.say(f"Warning: the report could not be made: {type(error).__name__}: {gist(error)}")
        return record
