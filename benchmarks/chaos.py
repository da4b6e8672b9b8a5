"""Does a sweep survive faults at random moments, and two people at once?

    python benchmarks/chaos.py --faults 100 --seed 0 --json
    python benchmarks/chaos.py --faults 10 --plant forget_the_optimizer    # a bug that it must catch

One sweep runs on a Ray cluster of two nodes, with SeaweedFS and an MLflow server, all on loopback. It has JEMs that
need rescues, halving, repeats and a trial on two workers. Faults come in bursts, so they overlap and strike during
recovery. Whenever no driver is left, the sweep is resumed as a user would resume it. If it finishes before the faults
have run out, it is given more trials. The seed fixes the faults and their pauses, but not what each happens to meet.

One fault in five is a race: any two of submit, run, resume, stop, finish, sync, ui, pull and delete at once, with
different settings and data, while the other faults go on. Three seeds in a row of 100 faults have every pair.

It needs `weed` on the PATH, and root for the full disk. It exits with 1 if anything was violated.
Run it on a quiet machine, since its timeouts are only seconds long.
"""

import argparse
import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.faults import checks
from benchmarks.faults.bugs import BUGS
from benchmarks.faults.kinds import FAULTS, TIMEOUTS, Fault
from benchmarks.faults.lab import NAME, SHARE, Lab
from benchmarks.faults.people import People
from benchmarks.faults.races import ALWAYS, pairs, wait_until
from orchestrator.records import lease
from trainables.errors import JemsweepError

TRIALS = 4  # of the JEM, at first
PAUSE_PER_FAULT = 0.0007  # seconds in each forward pass, with which the sweep lasts about as long as its faults
RACES = 5  # the second fault is a race, and so is one in this many from there on
SPARED = 2 / 3  # of the races are decided before the next fault strikes, since an outage refuses both commands
BURST = 8  # faults, at most
STUCK = 400.0  # seconds with no fault and no progress, after which the sweep counts as hung


def document(pause: Path) -> dict[str, Any]:
    """The JEM's sampler takes one step that is far too long, so its trials diverge and are rescued."""
    network = {"name": "paced:body", "options": {"pause": str(pause)}}
    shared = {"method": "jem", "recipe": "plain", "network": network, "batch_size": 16}
    sgld = {"steps": 1, "chains": 8, "buffer": 64}
    duo = {"workers": 2, "cpus": 2 * SHARE}
    noise = {"min": 0.005, "max": 0.02}
    return {
        "name": NAME,
        "data": {"path": "builtin:digits", "classes": [0, 1, 2]},
        "ood": {"nines": {"classes": [9]}},
        "models": {
            "duo": shared | {"epochs": 12, "trials": 1, "repeats": 0, "sgld": sgld, "resources": duo},
            "jem": shared
            | {"epochs": 8, "lr": 0.01, "trials": TRIALS, "sgld": sgld | {"step_size": 4, "noise": noise}},
        },
        "search": {"objective": "val/loss", "halving": {"after": 2, "factor": 3}, "repeats": 2},
        "resources": {"cpus": SHARE},
        "timeouts": TIMEOUTS,
    }


class Storm(threading.Thread):
    """Strikes with faults, and lets the sweep store some progress between two bursts."""

    def __init__(self, lab: Lab, history: checks.History, count: int, seed: int) -> None:
        super().__init__(daemon=True)
        self.lab, self.history, self.count, self.random = lab, history, count, Random(seed)
        self.people = People(lab, pairs(len(range(1, count, RACES)), seed), self.random, say)
        self.has_blown_over = self.has_settled = False
        self.struck: Counter[str] = Counter()
        self.last = time.monotonic()
        self._deck: list[Fault] = []
        self._lasting: list[threading.Timer] = []

    def run(self) -> None:
        while self.struck.total() < self.count:
            work = self.history.work
            while self.history.work <= work:
                time.sleep(0.2)
            for _ in range(min(self.random.randint(1, BURST), self.count - self.struck.total())):
                time.sleep(self.random.expovariate(1))
                if self.struck.total() % RACES == 1:
                    self._race()
                else:
                    self._strike(self._draw())
        for timer in self._lasting:
            timer.join()
        self.people.wait()
        self.has_blown_over = True
        self.people.settle()
        self.has_settled = True

    def _race(self) -> None:
        race = self.people.start_next()
        self.struck["_".join(["race", *race.pair])] += 1
        self.last = max(self.last, time.monotonic())
        say(f"{self.struck.total():3}. race of {race}")
        if race.pair in ALWAYS or self.random.random() < SPARED:
            wait_until(self.lab.is_reachable)
            with suppress(JemsweepError):  # the store is away
                wait_until(lambda: race.is_decided, 30)

    def _draw(self) -> Fault:
        """From a shuffled deck, so that a long run has every kind."""
        if not self._deck:
            self._deck = [fault for fault, copies in FAULTS.items() for _ in range(copies)]
            self.random.shuffle(self._deck)
        return self._deck.pop()

    def _strike(self, fault: Fault) -> None:
        stages = fault(self.lab, Random(self.random.random()))
        seconds = next(stages, None)
        if seconds is not None:
            self.struck[fault.__name__] += 1
            self.last = time.monotonic() + seconds
            self.lab.troubled_until = max(self.lab.troubled_until, time.time() + seconds)
            say(f"{self.struck.total():3}. {fault.__name__} for {seconds:.0f} s")
            self._lasting.append(threading.Timer(seconds, next, [stages, None]))
            self._lasting[-1].daemon = True
            self._lasting[-1].start()


def see_through(lab: Lab, history: checks.History, storm: Storm, pause: Path) -> Iterator[str]:
    """Does what the user would do, until the sweep has finished and the faults have run out."""
    storm.people.prepare()
    lab.start_driver("run", "chaos.yaml")
    storm.start()
    progressed, work, closing = time.monotonic(), 0, None
    while True:
        time.sleep(1)
        lab.replace_lost_nodes()
        history.look()
        if history.work != work:
            progressed, work = time.monotonic(), history.work
        if time.monotonic() - max(progressed, storm.last) > STUCK:
            yield f"hung: nothing was stored for {STUCK:.0f} s"
            return
        assert storm.is_alive() or storm.has_settled, "a fault could not be made, or a race not be judged"
        if storm.struck.total() == storm.count:
            pause.unlink(missing_ok=True)
        if closing and closing.status is not None:
            storm.join()
            assert storm.has_settled, "a race could not be judged"
            return
        with suppress(JemsweepError):  # the store is away, and the user waits for it
            if not closing and _needs_a_driver(lab):
                record = lab.records.read_sweep()
                if record.state != "finished":
                    lab.start_driver("resume", NAME, "--retry-failed")
                elif storm.struck.total() < storm.count:
                    lab.start_driver("run", NAME, f"models.jem.trials={record.sweep.models['jem'].trials + 2}")
                elif storm.has_blown_over and not lab.live_drivers():
                    # As the last driver advises if MLflow was down, or if it was killed with the lease in hand.
                    closing = lab.start_driver("resume", NAME, "--retry-failed")
                else:
                    progressed = time.monotonic()  # only the races are left, which watch their own progress
                    continue
                say(f"     driver {len(lab.drivers) - 1} takes up a sweep that is {record.state}")


def _needs_a_driver(lab: Lab) -> bool:
    """No one holds the sweep, and any driver that is left is frozen."""
    frozen = all(driver.status() == "stopped" for driver in lab.live_drivers())
    return frozen and not lease.live_holder(lab.records)


def processes_left(lab: Lab) -> Iterator[str]:
    deadline = time.monotonic() + 60
    while (left := [*lab.workers(), *lab.live_drivers()]) and time.monotonic() < deadline:
        time.sleep(1)
    yield from (f"process left: {process}" for process in left)


def chaos(faults: int, seed: int, store: str, bugs: list[str], folder: Path) -> dict[str, Any]:
    began, pause = time.monotonic(), folder / "pause"
    pause.write_text(str(PAUSE_PER_FAULT * faults))
    (folder / "chaos.yaml").write_text(json.dumps(document(pause) | {"seed": seed}))
    with ExitStack() as held:
        lab = Lab(folder, store, held, bugs)
        history = checks.History(lab.records)
        storm = Storm(lab, history, faults, seed)
        violations = [*see_through(lab, history, storm, pause), *history.violations]
        violations += [*processes_left(lab), *lab.desk.violations(), *storm.people.violations]
        pause.unlink(missing_ok=True)

        from benchmarks.faults.undisturbed import same_weights  # only now, since torch takes seconds to import

        violations += [*checks.endings(lab.records), *checks.mlflow_runs(lab.records, lab.mlflow.url)]
        violations += [*checks.checkpoints(lab.records), *checks.leftovers(lab.records), *same_weights(lab.records)]
        for race in storm.people.races:
            if race.state != "long" and race.records.find_sweep():
                violations += [f"{violation} ({race})" for violation in same_weights(race.records)]
    trials = history.seen.values()
    met = Counter(trial.state for trial in trials) | Counter(
        rescues=sum(len(trial.restarts) for trial in trials),
        repeats=sum(trial.kind == "repeat" for trial in trials),
        attempts=sum(trial.attempts for trial in trials),
        drivers=len(lab.drivers),
        seconds=round(time.monotonic() - began),
    )
    races = {"statuses": storm.people.statuses(), "undisturbed": sum(not race.disturbed for race in storm.people.races)}
    return {"faults": dict(sorted(storm.struck.items())), "violations": violations, "sweep": met, "races": races}


def say(line: str) -> None:
    print(time.strftime("%H:%M:%S"), line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", choices=["s3", "folder"], default="s3")
    parser.add_argument("--plant", nargs="+", choices=BUGS, default=[], metavar="BUG", help=", ".join(BUGS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which the commands' logs stay")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="chaos-") as scratch:
        if arguments.keep:
            arguments.keep.mkdir(parents=True)
        place = Path(arguments.keep or scratch).absolute()
        found = chaos(arguments.faults, arguments.seed, arguments.store, arguments.plant, place)
    verdict = f"{sum(found['faults'].values())} faults, {len(found['violations'])} violations."
    print(json.dumps(found, indent=2) if arguments.json else "\n".join([*found["violations"], verdict]))
    sys.exit(bool(found["violations"]))
