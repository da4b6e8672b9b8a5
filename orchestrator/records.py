"""What the store holds about a sweep. The driver alone writes these; workers write checkpoints."""

from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.store.base import Store
from search_spaces.ranges import Params
from search_spaces.schema import Sweep, check_name
from trainables.errors import InputError, suggestion
from trainables.parsing import from_json, to_json
from trainables.progress import Epoch, Restart, best_epoch, changes_of

SweepState = Literal["running", "finished", "stopped", "failed"]
TrialState = Literal["pending", "running", "stopped", "finished", "pruned", "diverged", "failed"]


@dataclass(frozen=True, kw_only=True)
class SweepRecord:
    format: int = 1
    id: str
    created: float
    state: SweepState
    reason: str | None = None  # why it failed
    document: dict[str, Any]
    classes: tuple[str, ...]
    shapes: dict[str, tuple[int, int, int]]  # of each model's images
    fingerprints: dict[str, str]
    versions: dict[str, str]

    @property
    def sweep(self) -> Sweep:
        return Sweep.parse(self.document)


@dataclass(frozen=True)
class Weights:
    checkpoint: str  # its folder's name
    sha256: str


@dataclass(frozen=True)
class Tested:
    key: str  # of the weights and the data, so that it is known when the figures no longer hold
    metrics: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Trial:
    kind: Literal["search"] = "search"
    model: str
    number: int
    params: Params  # as proposed
    state: TrialState = "pending"
    reason: str | None = None  # why it diverged or failed
    attempts: int = 0
    crashes: int = 0  # since it last made progress
    # As of its newest checkpoint:
    step: int = 0
    work: int = 0
    epochs: list[Epoch] = field(default_factory=list)
    restarts: list[Restart] = field(default_factory=list)
    weights: Weights | None = None  # of the best epoch
    tested: Tested | None = None
    mlflow_run_id: str | None = None

    @property
    def id(self) -> str:
        return f"{self.model}-{self.number:03}"

    @property
    def ended(self) -> bool:
        return self.state not in ("pending", "running", "stopped")

    @property
    def epoch(self) -> int:
        """How many epochs stand."""
        return sum(not epoch.undone for epoch in self.epochs)

    @property
    def best(self) -> Epoch | None:
        return best_epoch(self.epochs)

    @property
    def effective(self) -> Params:
        return self.params | changes_of(self.restarts)

    def metrics(self, winner: bool) -> dict[str, float]:
        """Of its best epoch. One that won before the sweep grew keeps its test figures, but does not show them."""
        return (self.best.metrics if self.best else {}) | (self.tested.metrics if winner and self.tested else {})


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
        """The grid of samples after a trial has run this many epochs, undone ones included."""
        return self.key("trials", trial, "samples", f"{count:04}.png")

    def find_sweep(self) -> SweepRecord | None:
        stored = self.store.read(key := self.key("sweep.json"))
        return None if stored is None else from_json(SweepRecord, stored, self.store.address(key))

    def read_sweep(self) -> SweepRecord:
        if record := self.find_sweep():
            return record
        known = sweep_names(self.store)
        raise InputError(f"There is no sweep {self.name!r} in {self.store.address()}. {suggestion(self.name, known)}")

    def write_sweep(self, record: SweepRecord) -> None:
        self.store.write(self.key("sweep.json"), to_json(record))

    def read_trials(self) -> dict[str, Trial]:
        keys = (self.key("trials", name, "trial.json") for name in self.store.folders(self.key("trials")))
        trials = [from_json(Trial, stored, self.store.address(key)) for key in keys if (stored := self.store.read(key))]
        return {trial.id: trial for trial in sorted(trials, key=lambda trial: (trial.model, trial.number))}

    def write_trial(self, trial: Trial) -> None:
        self.store.write(self.key("trials", trial.id, "trial.json"), to_json(trial))


def sweep_names(store: Store) -> list[str]:
    return [name for name in store.folders() if store.read(f"{name}/sweep.json") is not None]
