"""Holds the races of one lab while its faults strike, and sees each race's sweep to its end afterwards."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random

from benchmarks.faults import checks, claims
from benchmarks.faults.lab import Lab
from benchmarks.faults.races import OWNER, Pair, Race, copy_sweep, document, ended, lay_out, state_for, wait_until
from orchestrator.records import lease
from orchestrator.records.storage import Records

AT_ONCE = 2  # races
PAUSE = 0.1  # seconds in each forward pass, so that there is time to stop a trial


class People:
    """The races of one run, in their order."""

    def __init__(self, lab: Lab, pairs: list[Pair], random: Random, say: Callable[[str], None]) -> None:
        self.lab, self.say = lab, say
        self.races = [self._planned(number, pair, Random(random.random())) for number, pair in enumerate(pairs)]
        self.violations: list[str] = []
        self._waiting = iter(self.races)
        self._originals: dict[str, Records] = {}
        self._pool = ThreadPoolExecutor(AT_ONCE)
        self._held: list[Future[claims.Outcome]] = []
        lay_out(lab.folder)

    def prepare(self) -> None:
        """Before the first fault: runs the sweep that the races copy, once until it is stopped and once to its end."""
        folder, desk = self.lab.folder, self.lab.desk
        (folder / "short-pause").write_text(str(PAUSE))
        if all(race.state in ("new", "long") for race in self.races):
            return
        stopped, finished = self.lab.records_of("stopped"), self.lab.records_of("finished")
        (folder / "owner.yaml").write_text(json.dumps(document(folder, stopped.name, OWNER)))
        driver = desk.start(stopped, "run", "owner.yaml")
        wait_until(lambda: driver.status is not None or any(trial.ended for trial in stopped.read_trials().values()))
        ended(driver, desk.start(stopped, "stop", stopped.name))
        copy_sweep(stopped, finished)
        ended(desk.start(finished, "resume", finished.name))
        assert (stopped.read_sweep().state, finished.read_sweep().state) == ("stopped", "finished"), driver.said
        self._originals = {"stopped": stopped, "running": stopped, "finished": finished}

    def start_next(self) -> Race:
        """Waits until there is room for it."""
        wait_until(lambda: sum(not race.done() for race in self._held) < AT_ONCE, float("inf"))
        race = next(self._waiting)
        self._held.append(self._pool.submit(self._hold, race))
        return race

    def wait(self) -> list[claims.Outcome]:
        return [race.result() for race in self._held]

    def settle(self) -> None:
        """After the last fault: whatever a race has left must go on to its end, and be sound."""
        list(self._pool.map(lambda outcome: self._note(self._settled(outcome)), self.wait()))

    def statuses(self) -> Counter[str]:
        """How often each command has ended in which way."""
        return Counter(sorted(f"{one.verb} {one.status}" for race in self.races for one in race.commands[-2:]))

    def _planned(self, number: int, pair: Pair, random: Random) -> Race:
        state = state_for(pair, random)
        records = self.lab.records if state == "long" else self.lab.records_of(f"race-{number:02}")
        return Race(self.lab.desk, records, pair, state, random, self.lab.dashboard)

    def _hold(self, race: Race) -> claims.Outcome:
        """It begins while the store and MLflow answer, since otherwise both would be refused before they met."""
        lab = self.lab
        race.set_up(self._originals.get(race.state))
        wait_until(lab.is_reachable)
        began = time.time()
        if race.state == "running":
            race.start_a_driver()
        self._note(race.run())
        if not race.comes_to(lambda: all(job.status.is_terminal() for job in lab.jobs_of(race.records))):
            self._note(iter([f"hung: a job of {race}"]))
        for job in lab.jobs_of(race.records):
            race.jobs[job.submission_id] = job.status.value
            self._note(lab.keep_log_of(job))
        race.disturbed = lab.troubled_until > began
        outcome = claims.Outcome(race, lab.mlflow.url)
        statuses = ", ".join(f"{command} {command.status}" for command in race.commands)
        self.say(f"     {race} ({race.state}{', disturbed' * race.disturbed}): {statuses}")
        self._note(outcome.violations())
        return outcome

    def _settled(self, outcome: claims.Outcome) -> Iterator[str]:
        race, records, record, mlflow = outcome.race, outcome.records, outcome.record, self.lab.mlflow.url
        if race.state == "long":
            return
        wait_until(lambda: not lease.live_holder(records))
        if outcome.is_half_deleted:
            ended(race.start("delete", records.name, "--yes"))
            yield from (f"untrue status: {race}: deleted again, {left}" for left in checks.remains(records, mlflow))
        if outcome.is_half_deleted or not record:
            return
        has_nothing = record.cut_short and not any(trial.best for trial in records.read_trials().values())
        is_left_open = race.disturbed or record.state != "finished"
        has_lease_left = not all(holder.released for holder in outcome.holders[-1:])
        goes_on = not has_nothing and (has_lease_left or (outcome.drivers and is_left_open))
        closing = [["resume", records.name, "--retry-failed", "--address", "local"]] if goes_on else []
        closing += [["sync", records.name]] if not goes_on or "delete" in race.pair else []
        for words in closing:
            if not ended(command := race.start(*words)) or command.status:
                yield f"damage: {race}: afterwards {command} exits with {command.status}"
        found = [*checks.mlflow_runs(records, mlflow), *checks.checkpoints(records)]
        if goes_on or record.state == "finished":
            found += [*checks.endings(records), *checks.leftovers(records)]
        yield from (f"{violation} ({race})" for violation in found)
        yield from claims.own_data(race)

    def _note(self, violations: Iterator[str]) -> None:
        for violation in violations:
            self.say(f"     VIOLATION {violation}")
            self.violations.append(violation)
