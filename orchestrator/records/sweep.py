"""What the store holds about a sweep. The driver alone writes these; workers write checkpoints."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from orchestrator.records.origin import Origin
from orchestrator.store.base import Store
from search_spaces.loading import load_sweep
from search_spaces.ranges import Params
from search_spaces.schema import Sweep, check_name
from trainables.errors import InputError, suggestion
from trainables.settings.parsing import from_json, to_json
from trainables.settings.preprocessing import FIRST_READING, Preprocessing
from trainables.training.progress import Epoch, Restart, best_epoch, changes_of

SweepState = Literal["running", "finished", "stopped", "failed"]
TrialState = Literal["pending", "running", "stopped", "finished", "pruned", "diverged", "failed"]


@dataclass(frozen=True, kw_only=True)
class SweepRecord:
    """`sweep.json`: a sweep's settings and state, and what identifies its data."""

    format: int = 3
    id: str
    created: float
    state: SweepState
    reason: str | None = None  # why it failed
    document: dict[str, Any]
    classes: tuple[str, ...]
    shapes: dict[str, tuple[int, int, int]]  # of each model's images
    preprocessing: dict[str, Preprocessing] = field(default_factory=dict)  # of each model; since format 3
    fingerprints: dict[str, str]
    versions: dict[str, str]
    overview: dict[str, Any] = field(default_factory=dict)  # of the data, as `jemsweep data` prints it
    starts: dict[str, Params] = field(default_factory=dict)  # what `start_from` gave each model to try first
    address: str | None = None  # of the cluster to which it was submitted
    cut_short: bool = False  # by `finish` or `search.max_time`: nothing more is trained
    survey: str | None = None  # the key of the data that the baselines have seen
    surveys: int = 0  # how often they were started
    report: str | None = None  # its hash
    origin: Origin | None = None  # of its latest start

    @cached_property
    def sweep(self) -> Sweep:
        return Sweep.parse(self.document)

    @property
    def reading(self) -> int:
        """The rules by which its data was read when it began."""
        return next((one.reading for one in self.preprocessing.values()), FIRST_READING)


@dataclass(frozen=True)
class Weights:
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
    parameters: int | None = None  # None in format 1, which stored no predictions either


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`trial.json`: one training run of a search, or a repeat of its winner."""

    kind: Literal["search", "repeat"] = "search"
    model: str
    number: int  # for a repeat, that of the winner which it repeats
    repeat: int = 0  # from 1
    seed: int | None = None  # only where it goes on from another sweep's trial
    params: Params  # as proposed
    state: TrialState = "pending"
    reason: str | None = None  # why it diverged, failed or was given up
    given_up: bool = False  # stopped for good
    attempts: int = 0
    crashes: int = 0  # since it last made progress
    # As of its newest checkpoint:
    step: int = 0
    work: int = 0
    seconds: float = 0.0
    epochs: list[Epoch] = field(default_factory=list)
    restarts: list[Restart] = field(default_factory=list)
    weights: Weights | None = None  # of the best epoch
    tested: Tested | None = None
    tests: int = 0  # jobs started that read the test data
    mlflow_run_id: str | None = None
    started: float | None = None  # when it first began to train, in seconds since 1970
    origin: Origin | None = None  # of the driver that last ran it
    host: str | None = None  # the machine that last trained it
    device: str | None = None  # "cpu", or the GPU's name

    @property
    def id(self) -> str:
        return trial_id(self.model, self.number, self.repeat)

    @property
    def ended(self) -> bool:
        return self.given_up or self.state not in ("pending", "running", "stopped")

    @cached_property
    def epoch(self) -> int:
        """How many epochs stand."""
        return sum(not epoch.undone for epoch in self.epochs)

    @cached_property
    def best(self) -> Epoch | None:
        return best_epoch(self.epochs)

    @property
    def effective(self) -> Params:
        return self.params | changes_of(self.restarts)

    def abandoned(self, reason: str) -> "Trial":
        return replace(self, state="stopped", given_up=True, reason=reason)

    def metrics(self, winner: bool) -> dict[str, float]:
        """Of its best epoch. One that won before the sweep grew keeps its test metrics, but does not show them."""
        tested = self.tested.metrics if self.tested and (winner or self.repeat) else {}
        return (self.best.metrics if self.best else {}) | tested


def trial_id(model: str, number: int, repeat: int = 0) -> str:
    return f"{model}-{number:03}" + (f"-r{repeat}" if repeat else "")


@dataclass(frozen=True)
class Records:
    """One sweep's place in a store."""

    store: Store
    name: str

    def __post_init__(self) -> None:
        check_name(self.name, "name")

    def key(self, *parts: str) -> str:
        return "/".join([self.name, *parts])

    def samples_key(self, trial: str, count: int) -> str:
        """The grid of samples after a trial has run this many epochs, undone ones included; at 0, where they began."""
        return self.key("trials", trial, "samples", f"{count:04}.png")

    def trial_key(self, trial: str) -> str:
        return self.key("trials", trial, "trial.json")

    def predictions_key(self, trial: str, key: str) -> str:
        return self.key("trials", trial, f"predictions-{key}.npz")

    def survey_key(self, key: str) -> str:
        return self.baselines_key(key)

    def baselines_key(self, key: str) -> str:
        return self.key(f"baselines-{key}.npz")

    def report_key(self, images: bool) -> str:
        return self.key("report", "report.html" if images else "report-without-images.html")

    def find_sweep(self) -> SweepRecord | None:
        key = self.key("sweep.json")
        stored = self.store.read(key)
        return None if stored is None else from_json(SweepRecord, stored, self.store.address(key))

    def read_sweep(self) -> SweepRecord:
        record = self.find_sweep()
        if record:
            return record
        known = sweep_names(self.store)
        raise InputError(f"There is no sweep {self.name!r} in {self.store.address()}. {suggestion(self.name, known)}")

    def write_sweep(self, record: SweepRecord) -> None:
        self.store.write(self.key("sweep.json"), to_json(record))

    def read_trials(self) -> dict[str, Trial]:
        keys = [self.trial_key(name) for name in self.store.folders(self.key("trials"))]
        with ThreadPoolExecutor(8) as pool:  # each is a round trip to S3
            read = zip(keys, pool.map(self.store.read, keys), strict=True)
            trials = [from_json(Trial, stored, self.store.address(key)) for key, stored in read if stored]
        return {trial.id: trial for trial in sorted(trials, key=lambda t: (t.model, t.number, t.repeat))}

    def write_trial(self, trial: Trial) -> None:
        self.store.write(self.trial_key(trial.id), to_json(trial))


def sweep_for(source: str, overrides: Sequence[str], store: Store) -> Sweep:
    """A file or preset, as it is to run in this store."""

    def started(name: str) -> Sweep | None:
        record = Records(store, name).find_sweep()
        return record.sweep if record else None

    return load_sweep(source, overrides, started)


def sweep_names(store: Store) -> list[str]:
    return [name for name in store.folders() if store.read(f"{name}/sweep.json") is not None]
