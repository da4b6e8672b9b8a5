"""Two people at once. Most races have a small sweep in a store of its own, which they may finish or delete."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from benchmarks.faults.checks import History
from benchmarks.faults.commands import Command
from benchmarks.faults.desk import Desk
from benchmarks.faults.kinds import TIMEOUTS
from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.store.base import with_retries

Pair = tuple[str, str]

VERBS = ("submit", "run", "resume", "stop", "finish", "sync", "ui", "pull", "delete")
BRINGING = {"submit", "run"}  # settings and data of their own
DRIVING = BRINGING | {"resume", "finish"}
HARMLESS = {"stop", "sync", "ui", "pull"}  # which the long sweep can take
ALWAYS = [("submit", "submit"), ("resume", "resume"), ("sync", "sync")]
PATIENCE = 400.0  # seconds without progress, after which a command or a job counts as hung


class Person(NamedTuple):
    """What someone asks for. No two have the same learning rate, so a sweep's record tells whose it is."""

    data: int  # the seed of the images
    lr: float
    trials: int = 2


OWNER = Person(data=0, lr=0.01)


def pairs(count: int, seed: int) -> list[Pair]:
    """Three are in every run. Each seed goes on through the others from where the seed before has ended."""
    others = [pair for pair in combinations_with_replacement(VERBS, 2) if pair not in ALWAYS]
    Random(0).shuffle(others)
    more = count - len(ALWAYS)
    return (ALWAYS + [others[(seed * more + index) % len(others)] for index in range(more)])[:count]


def state_for(pair: Pair, random: Random) -> str:
    """One in which the two have something to race for. `long` stands for the long sweep, in whatever state it is."""
    verbs = set(pair)
    if verbs <= BRINGING:
        return "new"
    if verbs & BRINGING:
        return random.choice(["new", "stopped", "stopped"])
    if "resume" in verbs:
        return "stopped"
    if verbs <= HARMLESS and pair not in ALWAYS and ("stop" in verbs or random.random() < 0.5):
        return "long"
    return random.choice(["running", "running", "stopped"]) if verbs & {"stop", "finish"} else "finished"


def document(folder: Path, name: str, person: Person) -> dict[str, Any]:
    network = {"name": "paced:body", "options": {"pause": str(folder / "short-pause")}}
    model = {"method": "classifier", "network": network, "epochs": 2, "batch_size": 32, "warmup": 0, "lr": person.lr}
    return {
        "name": name,
        "code": str(folder),
        "data": {"path": str(folder / f"data-{person.data}.npz")},
        "models": {"cnn": model | {"weight_decay": {"min": 0.001, "max": 0.1}}},
        "search": {
            "objective": "val/loss",
            "trials": person.trials,
            "repeats": 0,
            "halving": False,
            "max_concurrent": 1,
        },
        "resources": {"cpus": 0.1},
        "timeouts": TIMEOUTS,
    }


def lay_out(folder: Path) -> None:
    """Writes the network's module, and the images of the owner and of two others."""
    shutil.copy(Path(__file__).with_name("paced.py"), folder)
    labels = np.arange(160) % 2
    for seed in range(3):
        images = np.random.default_rng(seed).integers(0, 200, (len(labels), 8, 8)) + 20 * labels[:, None, None]
        np.savez(folder / f"data-{seed}.npz", images=images.astype(np.uint8), labels=labels)


def copy_sweep(source: Records, target: Records) -> None:
    """As a sweep of its own, which has been in no MLflow."""
    record = source.read_sweep()
    for key in source.store.keys(source.name):
        inner = key.removeprefix(source.key(""))
        if not inner.startswith(("mlflow/", "summary.json")):
            target.store.write(target.key(inner), source.store.read(key) or b"")
    for trial in source.read_trials().values():
        target.write_trial(replace(trial, mlflow_run_id=None))
    target.write_sweep(replace(record, id=uuid4().hex, document=record.document | {"name": target.name}))


def wait_until(condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(min(0.4, seconds))
    return bool(met)


def ended(*commands: Command) -> bool:
    return wait_until(lambda: all(command.status is not None for command in commands))


@dataclass
class Race:
    """Two commands on one sweep, and what is needed to judge them."""

    desk: Desk
    records: Records
    pair: Pair
    state: str
    random: Random
    address: str = ""  # of the cluster's dashboard
    before: SweepRecord | None = None
    trials_before: dict[str, Trial] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)  # the two come last, after the owner's driver if there is one
    people: dict[Command, Person] = field(default_factory=dict)  # of those that bring settings and data
    met: dict[Command, lease.Holder | None] = field(default_factory=dict)  # who held the sweep as each began
    jobs: dict[str, str] = field(default_factory=dict)  # how each of its jobs on the cluster has ended
    disturbed: bool = False  # by another fault

    def __str__(self) -> str:
        return f"{' and '.join(self.pair)} on {self.records.name}"

    @property
    def is_decided(self) -> bool:
        """Whether the two have met, and at most one goes on, as the sweep's driver."""
        left = [command for command in list(self.met) if command.status is None]
        holder = lease.live_holder(self.records) if len(left) == 1 else None
        return len(self.met) == 2 and (not left or bool(holder and holder.task == lease.DRIVE))

    @property
    def pulled(self) -> Path:
        """Two who pull at once name the same folder."""
        return self.desk.folder / "pulled" / f"{self.records.name}-{id(self)}" / "model"

    def set_up(self, original: Records | None) -> None:
        """Copies the sweep, unless it is new or the long one."""
        if original:
            with_retries(lambda: copy_sweep(original, self.records), PATIENCE)
        self.before = with_retries(self.records.find_sweep, PATIENCE)
        self.trials_before = self.records.read_trials()
        self.pulled.parent.mkdir(parents=True)
        if self.before and "delete" in self.pair:  # so that there are runs to delete
            ended(self.start("sync", self.records.name))

    def start_a_driver(self) -> None:
        """For a race on a running sweep."""
        self.commands.append(driver := self.start("resume", self.records.name, "--json"))
        wait_until(lambda: driver.status is not None or lease.live_holder(self.records))
        time.sleep(self.random.uniform(0, 10))

    def run(self) -> Iterator[str]:
        """The second comes at the same moment as the first, or a little later."""
        first, second = self.random.sample(self.pair, 2)
        longest = 1 if first == second else 10 if first in DRIVING else 3
        self._join(first, seat=1)
        delay = self.random.choice([0, 1, longest]) * self.random.random()
        wait_until(lambda: self.commands[-1].status is not None, delay)
        self._join(second, seat=2)
        if not self.comes_to(lambda: all(command.status is not None for command in self.commands)):
            yield f"hung: {self}"

    def comes_to(self, condition: Callable[[], object]) -> bool:
        """Waits for as long as the sweep's trials get on."""
        history, work = History(self.records), None
        while history.work != work:
            history.look()
            work = history.work
            if wait_until(condition):
                return True
            history.look()
        return False

    def start(self, *words: str) -> Command:
        return self.desk.start(self.records, *words)

    def person_at(self, seat: int) -> Person:
        """To a sweep that exists, most bring its own data, since other data is refused."""
        has_other_data = not self.before or self.random.random() < 1 / 3
        return Person(seat if has_other_data else OWNER.data, OWNER.lr * (1 + seat), self.random.choice([2, 3]))

    def _join(self, verb: str, seat: int) -> None:
        person = self.person_at(seat)
        holder = lease.driver_or_starter(self.records)
        self.commands.append(command := self.start(verb, *self._arguments(verb, seat, person)))
        self.met[command] = holder
        if verb in BRINGING:
            self.people[command] = person

    def _arguments(self, verb: str, seat: int, person: Person) -> Sequence[str]:
        if verb == "ui":  # which ends once it has filled the lab's server
            return []
        words = [self.records.name, "--json"]
        if verb in BRINGING:
            words[0] = f"{self.records.name}-{seat}.yaml"
            (self.desk.folder / words[0]).write_text(json.dumps(document(self.desk.folder, self.records.name, person)))
        if self.address and (verb == "submit" or self.pair == ("resume", "resume")):
            words += ["--address", self.address]
        if verb == "pull":
            usable = [trial.id for trial in self.trials_before.values() if trial.best]
            which = ["--trial", usable[-seat % len(usable)]] if usable else ["--model", "cnn"]
            words += ["--to", str(self.pulled), "--allow-code", *which]
        return [*words, "--yes"] if verb == "delete" else words
