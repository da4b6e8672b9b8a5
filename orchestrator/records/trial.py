"""`trial.json`: what the store holds about one training."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from orchestrator.records.origin import Origin
from orchestrator.records.usage import MemoryGrant, Usage
from search_spaces.ranges import Params
from search_spaces.schema import NAME
from trainables.errors import InputError, suggestion
from trainables.training.progress import Epoch, Restart, best_epoch, changes_of

TrialState = Literal["pending", "running", "stopped", "finished", "pruned", "diverged", "failed"]
Standing = tuple[int, float]  # as `Epoch.standing`

NO_EPOCH: Standing = (-3, -math.inf)  # below the standing of any epoch
TRIAL_ID = re.compile(rf"(?P<model>{NAME})-(?P<number>\d{{3,}})(-r(?P<repeat>\d+)|-f(?P<fold>\d+))?")


@dataclass(frozen=True)
class WeightsFile:
    """Where a weights file lies among a trial's checkpoints."""

    checkpoint: str  # its folder's name
    sha256: str


@dataclass(frozen=True)
class Tested:
    """What a trial's best weights scored on the test data."""

    key: str  # of the weights and the data, so that it is known when the metrics no longer hold
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    reviewed: dict[str, float] = field(default_factory=dict)  # the share of the test images, and of each OOD set's
    fitted: str | None = None  # the SHA-256 of the file with its detectors and calibration


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`trial.json`: one training run of a search, or a repeat or a fold of one."""

    model: str
    number: int  # for a repeat or a fold, that of the trial whose settings it takes
    repeat: int = 0  # from 1
    fold: int = 0  # from 1
    seed: int | None = None  # only where it goes on from another sweep's trial
    inherited_work: int = 0  # up to which that other trial trained it
    inherited: Params = field(default_factory=dict)  # that trial's settings, where they are not this one's
    params: Params  # as proposed. `SweepRecord.settings_of` makes whole settings of them
    given: Params | None = None  # the entry of `try` that it runs, or what `start_from` gave it
    revision: int = 0  # of the sweep when the trial was made
    settings_revision: int = 0  # of the sweep when its settings were proposed, which is earlier for a repeat or a fold
    state: TrialState = "pending"
    reason: str | None = None  # why it diverged, failed or was given up
    given_up: bool = False  # stopped for good
    attempts: int = 0
    crashes: int = 0  # since it last made progress
    crashed: int = 0  # in all
    # As of its newest checkpoint:
    step: int = 0
    work: int = 0
    seconds: float = 0.0
    epochs: list[Epoch] = field(default_factory=list)
    restarts: list[Restart] = field(default_factory=list)
    weights: WeightsFile | None = None  # of the best epoch
    kept: int | None = None  # the `checkpoint` of the epoch that has those weights, if another objective picked it
    tested: Tested | None = None  # for a fold, on what it held out
    tests: int = 0  # jobs started that read the test data
    mlflow_run_id: str | None = None
    started: float | None = None  # when it first began to train, in seconds since 1970
    origin: Origin | None = None  # of the driver that last ran it
    host: str | None = None  # the machine that last trained it
    device: str | None = None  # "cpu", or the GPU's name
    usage: Usage = field(default_factory=Usage)
    memory_grant: MemoryGrant = field(default_factory=MemoryGrant)

    @property
    def id(self) -> str:
        return trial_id(self.model, self.number, self.repeat, self.fold)

    @property
    def kind(self) -> Literal["search", "repeat", "fold"]:
        return "fold" if self.fold else "repeat" if self.repeat else "search"

    @property
    def searched(self) -> bool:
        """Whether the search proposed it. Only such a trial can win."""
        return not self.repeat and not self.fold

    @property
    def ended(self) -> bool:
        return self.given_up or self.state not in ("pending", "running", "stopped")

    @cached_property
    def epoch(self) -> int:
        """How many epochs stand."""
        return sum(not epoch.undone for epoch in self.epochs)

    @cached_property
    def best(self) -> Epoch | None:
        """The epoch whose weights it keeps. None if it has none that the present objective can score."""
        return best_epoch(epoch for epoch in self.epochs if self.kept in (None, epoch.checkpoint))

    @property
    def standing(self) -> Standing:
        return self.best.standing if self.best else NO_EPOCH

    def best_after(self, number: int) -> Epoch | None:
        """Its best epoch up to this one."""
        return best_epoch(epoch for epoch in self.epochs if epoch.number <= number)

    def restarts_before(self, epoch: Epoch) -> list[Restart]:
        return [restart for restart in self.restarts if restart.work < epoch.checkpoint]

    @property
    def restarts_before_best(self) -> list[Restart]:
        """Those whose remedies its best epoch was trained with. All of them, while it has no best epoch."""
        return self.restarts_before(self.best) if self.best else self.restarts

    @property
    def changes_at_best(self) -> Params:
        """How the settings of its best epoch differ from those that it began with.

        A later remedy is no part of them. A trial that resumes takes that from its checkpoint.
        """
        is_inherited = self.best and self.best.checkpoint <= self.inherited_work
        return (self.inherited if is_inherited else changes_of(self.restarts_before_best)) | self.memory_grant.changes

    @property
    def effective(self) -> Params:
        """The settings that earned its figures."""
        return self.params | self.changes_at_best

    def abandoned(self, reason: str) -> "Trial":
        return replace(self, state="stopped", given_up=True, reason=reason)


def trial_id(model: str, number: int, repeat: int = 0, fold: int = 0) -> str:
    return f"{model}-{number:03}" + (f"-r{repeat}" if repeat else "") + (f"-f{fold}" if fold else "")


def parse_id(name: str) -> tuple[str, int, int, int]:
    """The arguments that `trial_id` made it of."""
    found = TRIAL_ID.fullmatch(name)
    assert found
    return found["model"], int(found["number"]), int(found["repeat"] or 0), int(found["fold"] or 0)


def check_known(name: str, trials: Collection[str]) -> None:
    if name not in trials:
        raise InputError(f"The sweep has no trial {name!r}. {suggestion(name, trials)}")


def in_order(trials: Iterable[Trial]) -> list[Trial]:
    """By model and number, each followed by its repeats and then its folds."""
    return sorted(trials, key=lambda trial: (trial.model, trial.number, trial.fold, trial.repeat))
