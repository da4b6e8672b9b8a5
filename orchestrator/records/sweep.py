"""What the store holds about a sweep. The driver alone writes these; workers write checkpoints."""

import json
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

from orchestrator.records.origin import Origin
from orchestrator.records.usage import Room, Usage
from orchestrator.store.base import Store
from search_spaces.loading import PRESETS, UnknownSweep, load_sweep
from search_spaces.ranges import Params
from search_spaces.schema import NAME, Model, Sweep, check_name
from trainables.errors import InputError, JemsweepError, suggestion
from trainables.settings import Training
from trainables.settings.parsing import from_json, to_json
from trainables.settings.preprocessing import FIRST_READING, Preprocessing
from trainables.training.progress import Epoch, Restart, best_epoch, changes_of

if TYPE_CHECKING:
    from trainables.tasks import Task

SweepState = Literal["running", "finished", "stopped", "failed"]
TrialState = Literal["pending", "running", "stopped", "finished", "pruned", "diverged", "failed"]

TRIAL_ID = re.compile(rf"(?P<model>{NAME})-(?P<number>\d{{3,}})(-r(?P<repeat>\d+)|-f(?P<fold>\d+))?")


class DamagedRecord(JemsweepError):
    """A sweep's or a trial's record is missing, or cannot be read."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """One change to a sweep that had started."""

    time: float  # seconds since 1970
    keys: dict[str, tuple[Any, Any]]  # dotted key: before, after. None stands for one that was not set
    user: str | None = None
    before: dict[str, Any] = field(default_factory=dict)  # the sweep's `models` and `search` until then
    winners: dict[str, str] = field(default_factory=dict)  # by model, the trial that had won until then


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
    multilabel: bool = False
    shapes: dict[str, tuple[int, int, int]]  # of each model's images
    preprocessing: dict[str, Preprocessing] = field(default_factory=dict)  # of each model; since format 3
    fingerprints: dict[str, str]
    backbones: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each pretrained backbone, by its name
    folds: tuple[str, ...] = ()  # the name of each fold of the cross-validation
    versions: dict[str, str]
    overview: dict[str, Any] = field(default_factory=dict)  # of the data, as `jemsweep data` prints it
    starts: dict[str, Params] = field(default_factory=dict)  # what `start_from` gave each model to try first
    changes: tuple[Change, ...] = ()  # oldest first
    chosen: dict[str, str] = field(default_factory=dict)  # by model, the trial that `finish --winner` made its winner
    winners: dict[str, str] = field(default_factory=dict)  # as its driver last saw them, so that a loss is noticed
    lost: tuple[str, ...] = ()  # trials whose records are gone for good. Their numbers are not used again
    notifies: bool = False  # it was started with `notify`, whose URL is not kept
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
    def task(self) -> "Task":
        from trainables.tasks import task_for  # here, so that `status` need not import NumPy

        return task_for(len(self.classes), self.multilabel)

    @property
    def revision(self) -> int:
        """How often it has been changed."""
        return len(self.changes)

    def sweep_at(self, revision: int) -> Sweep:
        """The sweep with the models and the search that it had after this many changes."""
        if revision >= self.revision:
            return self.sweep
        if revision not in self._earlier:
            self._earlier[revision] = Sweep.parse(self.document | self.changes[revision].before)
        return self._earlier[revision]

    @cached_property
    def _earlier(self) -> dict[int, Sweep]:
        return {}

    def settings_of(self, trial: "Trial") -> Training:
        """Those that the trial began with, whatever has changed in the sweep since."""
        return self.sweep_at(trial.settings_revision).models[trial.model].space.settings(trial.params)

    def effective_settings_of(self, trial: "Trial") -> Training:
        """As they stand after the trial's rescues, and after it has run out of memory."""
        return self.settings_of(trial).changed(changes_of(trial.restarts) | trial.room.changes)

    def trained_under(self, trial: "Trial") -> Model:
        """Its model as it was when the trial was made. That one's objective and `require` pick its best epoch."""
        return self.sweep_at(trial.revision).models[trial.model]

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
    fitted: str | None = None  # the SHA-256 of the file with its detectors and calibration


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`trial.json`: one training run of a search, or a repeat or a fold of one."""

    kind: Literal["search", "repeat", "fold"] = "search"
    model: str
    number: int  # for a repeat or a fold, that of the trial whose settings it takes
    repeat: int = 0  # from 1
    fold: int = 0  # from 1
    seed: int | None = None  # only where it goes on from another sweep's trial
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
    weights: Weights | None = None  # of the best epoch
    kept: int | None = None  # the `checkpoint` of the epoch that has those weights, if another objective picked it
    tested: Tested | None = None  # for a fold, on the part that it held out
    tests: int = 0  # jobs started that read the test data
    mlflow_run_id: str | None = None
    started: float | None = None  # when it first began to train, in seconds since 1970
    origin: Origin | None = None  # of the driver that last ran it
    host: str | None = None  # the machine that last trained it
    device: str | None = None  # "cpu", or the GPU's name
    usage: Usage = field(default_factory=Usage)
    room: Room = field(default_factory=Room)

    @property
    def id(self) -> str:
        return trial_id(self.model, self.number, self.repeat, self.fold)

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
    def effective(self) -> Params:
        return self.params | changes_of(self.restarts) | self.room.changes

    def abandoned(self, reason: str) -> "Trial":
        return replace(self, state="stopped", given_up=True, reason=reason)

    def metrics(self, winner: bool) -> dict[str, float]:
        """Of its best epoch. One that won before the sweep grew keeps its test metrics, but does not show them."""
        tested = self.tested.metrics if self.tested and (winner or self.repeat) else {}
        return (self.best.metrics if self.best else {}) | tested


def trial_id(model: str, number: int, repeat: int = 0, fold: int = 0) -> str:
    return f"{model}-{number:03}" + (f"-r{repeat}" if repeat else "") + (f"-f{fold}" if fold else "")


def in_order(trials: Iterable[Trial]) -> list[Trial]:
    """By model and number, each followed by its repeats and then its folds."""
    return sorted(trials, key=lambda trial: (trial.model, trial.number, trial.fold, trial.repeat))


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

    def fitted_key(self, trial: str, key: str) -> str:
        return self.key("trials", trial, f"fitted-{key}.safetensors")

    def baselines_key(self, key: str) -> str:
        return self.key(f"baselines-{key}.npz")

    def report_key(self, images: bool) -> str:
        return self.key("report", "report.html" if images else "report-without-images.html")

    def find_sweep(self) -> SweepRecord | None:
        key = self.key("sweep.json")
        stored = self.store.read(key)
        if stored is None:
            return None
        try:
            record = from_json(SweepRecord, stored, self.store.address(key))
        except InputError:  # it has a newer format
            raise
        except JemsweepError as error:
            raise DamagedRecord(
                f"{error}. Put it back from a backup, or remove the sweep with `jemsweep delete {self.name}`."
            ) from None
        if record.format < 3 and not record.winners:  # then only the summary named them
            return replace(record, winners=self.last_summary().get("best", {}))
        return record

    def last_summary(self) -> dict[str, Any]:
        """`summary.json` as a driver left it, or nothing if it cannot be read."""
        with suppress(ValueError):
            summary = json.loads(self.store.read(self.key("summary.json")) or b"")
            if isinstance(summary, dict):
                return summary
        return {}

    def read_sweep(self) -> SweepRecord:
        record = self.find_sweep()
        if record:
            return record
        known = sweep_names(self.store)
        raise InputError(f"There is no sweep {self.name!r} in {self.store.address()}. {suggestion(self.name, known)}")

    def write_sweep(self, record: SweepRecord) -> None:
        self.store.write(self.key("sweep.json"), to_json(record))

    def read_trials(self) -> dict[str, Trial]:
        """Those whose records are whole. Any other is left out, with a warning."""
        trials, damaged = self.scan_trials()
        for message in damaged.values():
            _warn_once(message)
        return trials

    def scan_trials(self) -> tuple[dict[str, Trial], dict[str, str]]:
        """The trials whose records are whole, and what is wrong with each of the others."""
        names = [name for name in self.store.folders(self.key("trials")) if TRIAL_ID.fullmatch(name)]
        trials, damaged = [], {}
        with ThreadPoolExecutor(8) as pool:  # each is a round trip to S3
            for name, reading in [(name, pool.submit(self.read_trial, name)) for name in names]:
                try:
                    trials.append(reading.result())
                except DamagedRecord as error:
                    if self.store.keys(self.key("trials", name)):  # or else its first record is just being written
                        damaged[name] = str(error)
        return {trial.id: trial for trial in in_order(trials)}, damaged

    def read_trial(self, name: str) -> Trial:
        key = self.trial_key(name)
        stored, address = self.store.read(key), self.store.address(key)
        remedy = f"Put it back, or let `jemsweep resume {self.name}` rebuild it from the trial's checkpoints."
        if stored is None:
            raise DamagedRecord(f"{address} is missing. {remedy}")
        try:
            trial = from_json(Trial, stored, address)
        except JemsweepError as error:
            raise DamagedRecord(f"{error}. {remedy}") from None
        if trial.id != name:
            raise DamagedRecord(f"{address} is the record of {trial.id}. {remedy}")
        return trial

    def lost_winners(self, record: SweepRecord) -> dict[str, str]:
        """For each model whose winner's record cannot be read, a message with the file and the remedy."""
        lost = {}
        for model, name in record.winners.items():
            try:
                self.read_trial(name)
            except DamagedRecord as error:
                lost[model] = f"{name} is the winner of {model}, but {error}"
        return lost

    def write_trial(self, trial: Trial) -> None:
        self.store.write(self.trial_key(trial.id), to_json(trial))


def sweep_for(source: str | Mapping[str, Any], overrides: Sequence[str], store: Store) -> Sweep:
    """A file, a mapping, a preset or a stored sweep, as it is to run in this store."""

    @cache
    def started(name: str) -> Sweep | None:
        record = Records(store, name).find_sweep()
        return record.sweep if record else None

    try:
        return load_sweep(source, overrides, started)
    except UnknownSweep as error:
        raise UnknownSweep(error.name, [*PRESETS, *sweep_names(store)]) from None


def sweep_names(store: Store) -> list[str]:
    names = [name for name in store.folders() if re.fullmatch(NAME, name)]
    return [name for name in names if store.read(f"{name}/sweep.json") is not None]


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("Warning: a trial is left out, since %s", message)
