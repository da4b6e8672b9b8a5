"""Takes a sweep up from its stored records: mended, scored under its present objective, and ready for a driver."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from orchestrator.driver.log import SweepLog
from orchestrator.driver.loop import Driver
from orchestrator.driver.state import DriverState
from orchestrator.records.lease import FINISH, Lease
from orchestrator.records.origin import Origin
from orchestrator.records.storage import DamagedRecord, Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking, revisions, scheduler
from orchestrator.sweep import recovery
from orchestrator.sweep.choose import AUTO, with_winners
from orchestrator.tracking.location import Location
from orchestrator.tracking.notify import Notifier
from orchestrator.tracking.tracker import Tracker
from search_spaces.changes import spelt
from trainables.errors import some


@dataclass(frozen=True, kw_only=True)
class Start:
    """How the user asked for a sweep to be started or resumed."""

    retry_failed: bool = False
    finish: bool = False  # train no more: test the winners and write the report
    winners: tuple[str, ...] = ()  # the trials that are to win, whatever the search would choose
    verbose: bool = False
    address: str | None = None  # where it was submitted
    origin: Origin | None = None  # of whoever submitted it


@dataclass(frozen=True)
class TakenUp:
    """The records from which a driver goes on."""

    record: SweepRecord
    trials: dict[str, Trial]
    unwritten: list[Trial]  # those that differ from what the store has

    @property
    def has_work(self) -> bool:
        return scheduler.next_task(self.record, self.trials.values(), ()) is not None


def begin(
    records: Records,
    record: SweepRecord,
    lease: Lease,
    log: SweepLog,
    start: Start,
    location: Location | None = None,
    notifier: Notifier | None = None,
) -> Driver:
    """Stores the records as they are taken up, and returns their driver. `location` is that of MLflow."""
    taken = take_up(records, record, start, log.say)
    tracker = Tracker(location, records, taken.record, log.say, lease)
    state = DriverState(records, taken.record, taken.trials, lease, tracker, log, notifier)
    for trial in taken.unwritten:  # before the sweep, whose earlier record tells a later driver what was left to do
        state.write_trial(trial)
    state.write_sweep(taken.record)
    if start.finish:
        lease.order(FINISH)
    state.refresh(now=True)
    return Driver(state)


def take_up(
    records: Records, record: SweepRecord, start: Start, say: Callable[[str], None] = lambda line: None
) -> TakenUp:
    """Writes nothing, so it may also be asked before the lease is taken."""
    started = records.find_sweep()
    record, found, rebuilt = recovery.recovered(records, record, say)
    trials = {name: revisions.rescored(record, _queued_again(trial, start)) for name, trial in found.items()}
    record = with_winners(record, trials, start.winners, record.origin.user if record.origin else None)
    _refuse_lost_winner(records, record)

    # Figures by group are made with a test's predictions, so other groups need the tests again.
    regrouped = started is not None and started.sweep.file.data.groups != record.sweep.file.data.groups
    winners = {(trial.model, trial.number) for trial in ranking.winners(record, trials.values()).values()}
    for trial in list(trials.values()):
        shown = (trial.model, trial.number) in winners
        if trial.tested and (regrouped or (shown and recovery.has_lost_its_test(records, record, trial))):
            trials[trial.id] = replace(trial, tested=None, tests=max(trial.tests, not trial.fold))
    if regrouped or recovery.has_lost_its_baselines(records, record):
        record = replace(record, baselines=None)

    if started and record.revision > started.revision:
        for line in _news(started, record, trials.values()):
            say(line)
    changed = [trial for name, trial in trials.items() if trial is not found[name]]
    return TakenUp(record, trials, [trials[trial.id] for trial in (*rebuilt, *changed)])


def _queued_again(trial: Trial, start: Start) -> Trial:
    """Pending, if an earlier driver left it running."""
    again = trial.state == "running" or (trial.state == "failed" and start.retry_failed)
    return replace(trial, state="pending", reason=None, crashes=0) if again else trial


def _news(started: SweepRecord, record: SweepRecord, trials: Collection[Trial]) -> Iterator[str]:
    """What has changed since the sweep last ran, and what follows from that which its user may not expect."""
    keys = {key: values for change in record.changes[started.revision :] for key, values in change.keys.items()}
    yield f"Changed: {some(spelt(keys), 20, '; ')}."
    if started.cut_short and not record.cut_short:
        yield "The sweep had been finished early. With another budget it goes on, with any trials that it still lacks."
    for name, count in scheduler.planned(record, trials).items():
        own = [trial for trial in trials if trial.model == name]
        is_changed = any(key.startswith(("search.", f"models.{name}.")) for key in keys)
        if is_changed and count == sum(trial.ended for trial in own):
            budget = f"models.{name}.trials" if record.sweep.models[name].own.trials else "search.trials"
            yield f"Nothing new is trained for {name}. Raise {budget} for more trials."
        if name in record.chosen and f"winner.{name}" not in keys:
            undo = f"jemsweep finish {record.sweep.name} --winner {AUTO}"
            yield f"{record.chosen[name]} stays the winner of {name}, as chosen by hand. `{undo}` undoes that."


def _refuse_lost_winner(records: Records, record: SweepRecord) -> None:
    for model, name in record.winners.items():
        if name in record.lost:
            raise DamagedRecord(
                f"{name} is the winner of {model}, but {records.store.address(records.trial_key(name))} is missing or "
                "damaged, and cannot be rebuilt. Put its folder back from a backup, or take the best of the other "
                f"trials with `jemsweep finish {records.name} --winner {AUTO}`."
            )
