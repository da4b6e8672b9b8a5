"""Takes a sweep up from its stored records: mended, scored under its present objective, and ready for a driver."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from orchestrator.driver.log import SweepLog
from orchestrator.driver.loop import Driver
from orchestrator.driver.state import DriverState
from orchestrator.records.lease import FINISH, Lease
from orchestrator.records.origin import Origin
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.revisions import rescored
from orchestrator.search.scheduler import Scheduler, planned
from orchestrator.sweep import recovery
from orchestrator.sweep.choose import AUTO, with_winners
from orchestrator.tracking.location import Location
from orchestrator.tracking.notify import Notifier
from orchestrator.tracking.tracker import Tracker
from search_spaces.changes import CODE, spelt
from trainables.errors import some


@dataclass(frozen=True, kw_only=True)
class Start:
    """How the user asked for a sweep to be started or resumed."""

    retry_failed: bool = False
    accept_code: bool = False  # go on although the user's own code has changed
    finish: bool = False  # train no more: test the winners and write the report
    winners: tuple[str, ...] = ()  # the trials that are to win, whatever the search would choose
    verbose: bool = False
    address: str | None = None  # where it was submitted
    origin: Origin | None = None  # of whoever submitted it


class TakenUp(NamedTuple):
    """The records from which a driver goes on."""

    record: SweepRecord
    trials: dict[str, Trial]
    stored: dict[str, Trial]  # the trials as the store has them

    @property
    def has_work(self) -> bool:
        return Scheduler(self.record, self.trials.values()).next_task(self.record) is not None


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
    record, trials, stored = take_up(records, record, start, log.say)
    tracker = Tracker(location, records, record, log.say, lease)
    state = DriverState(records, record, trials, lease, tracker, log, notifier)
    for trial in trials.values():  # before the sweep, whose earlier record tells a later driver what was left to do
        if trial is not stored.get(trial.id):
            state.write_trial(trial)
    state.write_sweep(record)
    if start.finish:
        lease.order(FINISH)
    state.refresh(now=True)
    return Driver(state)


def take_up(
    records: Records, record: SweepRecord, start: Start, say: Callable[[str], None] = lambda line: None
) -> TakenUp:
    """Writes nothing, so it may also be asked before the lease is taken."""
    started = records.find_sweep() or record
    stored, damaged = records.scan_trials()
    record, trials = recovery.recovered(records, record, stored, damaged, say)
    trials = {name: rescored(record, _queued_again(trial, start)) for name, trial in trials.items()}
    record = with_winners(record, trials, start.winners)
    recovery.refuse_lost_winner(records, record)

    # Figures by group and by threshold are made in a test, so other groups or another positive class need it again.
    regrouped = started.sweep.file.data.groups != record.sweep.file.data.groups
    is_outdated = regrouped or started.positive != record.positive
    for name, trial in trials.items():
        if trial.tested and (is_outdated or recovery.has_lost_its_test(records, record, trial)):
            trials[name] = replace(trial, tested=None)
    if regrouped or recovery.has_lost_its_baselines(records, record):
        record = replace(record, baselines=None)

    if record.revision > started.revision:
        for line in _news(started, record, trials.values()):
            say(line)
    return TakenUp(record, trials, stored)


def _queued_again(trial: Trial, start: Start) -> Trial:
    """Pending, if an earlier driver left it running."""
    again = trial.state == "running" or (trial.state == "failed" and start.retry_failed)
    return replace(trial, state="pending", reason=None, crashes=0) if again else trial


def _news(started: SweepRecord, record: SweepRecord, trials: Collection[Trial]) -> Iterator[str]:
    """What has changed since the sweep last ran, and what follows from that which its user may not expect."""
    keys = {key: values for change in record.changes[started.revision :] for key, values in change.keys.items()}
    yield f"Changed: {some(spelt(keys), 20, '; ')}."
    if any(key.startswith(CODE) for key in keys):
        yield "Trials of the old code keep their figures and can still win. Unfinished ones go on with the new code."
    if started.cut_short and not record.cut_short:
        yield "The sweep had been finished early. With another budget it goes on, with any trials that it still lacks."
    for name, count in planned(record, trials).items():
        own = [trial for trial in trials if trial.model == name]
        is_changed = any(key.startswith(("search.", CODE, f"models.{name}.")) for key in keys)
        if is_changed and count == sum(trial.ended for trial in own):
            budget = f"models.{name}.trials" if record.sweep.models[name].own.trials else "search.trials"
            yield f"Nothing new is trained for {name}. Raise {budget} for more trials."
        if name in record.chosen and f"winner.{name}" not in keys:
            undo = f"jemsweep finish {record.sweep.name} --winner {AUTO}"
            yield f"{record.chosen[name]} stays the winner of {name}, as chosen by hand. `{undo}` undoes that."
