"""The sections of a sweep file. Those of a model and of the data are in `trainables.settings`."""

# ruff: noqa: RUF009 (`number` makes a field, not a shared default)

import math
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from search_spaces.durations import YEAR, Duration
from trainables.errors import InputError, suggestion
from trainables.settings import Settings, mapping, number
from trainables.settings.base import PathText
from trainables.settings.references import is_reference
from trainables.settings.sources import FRACTION, LABELLED, SIZE, Data, External, Ood

NAME = r"[A-Za-z0-9_-]{1,100}"
SAMPLERS = ("gp", "tpe", "random", "grid", "one_at_a_time")
MAX_TAGS = 100
MAX_DESCRIPTION = 5000  # characters, which every MLflow server takes
WEIGHTS = {"bounds": {"ge": -1_000_000, "le": 1_000_000}}  # of the metrics in an objective

ObjectiveKey = dict[str, float] | str | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Halving(Settings):
    """When the scheduler stops the weaker trials."""

    # Epochs before a trial may be stopped. If left out, a fifth of them, and slow starters are spared
    after: int | None = number(None, ge=1, le=1_000_000)
    factor: int = number(2, ge=2, le=1000)  # One in this many goes on at each rung; rungs lie this many times apart

    @property
    def leaders(self) -> int:
        """How many of the best finished trials must all have been ahead of a trial, for it to be stopped."""
        return 0 if self.after else 3


@dataclass(frozen=True, kw_only=True)
class Bounds(Settings):
    """What a validation metric must keep to, for an epoch to win."""

    min: float | None = number(None, ge=-1e9, le=1e9)  # The least
    max: float | None = number(None, ge=-1e9, le=1e9)  # The most

    def __post_init__(self) -> None:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both, as in {min: 0.9}")
        if self.span[0] > self.span[1]:
            raise ValueError(f"the bounds are reversed: swap min ({self.min}) and max ({self.max})")

    @property
    def span(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max


@dataclass(frozen=True, kw_only=True)
class Search(Settings):
    """The budget, the objective and the sampler of each model's search."""

    trials: int = number(12, ge=1, le=100_000)  # For each model
    # One validation metric; a list, whose Pareto front is searched for; or weights, whose sum is maximised
    objective: ObjectiveKey = field(default="val/auroc", metadata=WEIGHTS)
    require: dict[str, Bounds] = mapping()  # Bounds that a winner must keep, as `{val/auroc: {min: 0.9}}`
    halving: Halving | Literal[False] = Halving()  # Stops the weaker trials; `false` switches it off
    # What proposes the settings: `gp`, `tpe`, `random`, `grid`, `one_at_a_time`, or an Optuna sampler's MODULE:NAME
    sampler: str = "gp"
    repeats: int = number(0, ge=0, le=100)  # Trainings of each winner with other seeds. Use 3 or more to compare fairly
    finalists: int = number(1, ge=1, le=100)  # The best trials that are repeated, and then chosen among on their mean
    folds: int = number(0, ge=0, le=100)  # Folds on which each winner's settings are cross-validated
    fold_by: str | None = None  # A column or DICOM tag, each of whose values is left out in turn
    # Trials in flight at once. If left out, a model has a third of its trials, or four
    max_concurrent: int | None = number(None, ge=1, le=100_000)
    max_time: Duration | None = number(None, ge=1, le=YEAR)  # Of running, over all starts. Then it ends as by `finish`

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS and not is_reference(self.sampler):
            hint = suggestion(self.sampler, SAMPLERS)
            raise ValueError(f"sampler cannot be {self.sampler!r}. {hint} One of Optuna's is written MODULE:NAME.")
        if self.folds == 1:
            raise ValueError("one fold leaves nothing to train on: set folds to 2 or more, or to 0 for none")


@dataclass(frozen=True, kw_only=True)
class Timeouts(Settings):
    """How long a sweep waits, in seconds."""

    checkpoint: Duration = number(600.0, ge=0.1, le=YEAR)  # Between checkpoints within an epoch; more if they cost 5%
    # Of silence, after which a worker has hung. It must outlast ten steps, a validation, or a test
    worker: Duration = number(1800.0, ge=1, le=YEAR)
    # Before a silent driver on another machine is dead. The machines' clocks must agree to well within it
    lease: Duration = number(90.0, ge=1, le=86_400)
    store: Duration = number(900.0, ge=1, le=YEAR)  # For which the store may be out of reach


@dataclass(frozen=True, kw_only=True)
class Resources(Settings):
    """The GPUs and CPUs of each trial. What is left out is chosen when the sweep starts."""

    # A share of one, or several with a worker on each. If left out, by measured memory, or 0 if there is none
    gpus: float | None = number(None, ge=0, le=1024)
    cpus: float | None = number(None, ge=0.01, le=1024)  # For all its workers together; one for each if left out
    workers: int | None = number(None, ge=1, le=1024)  # Processes that train it together, on CPUs; one if left out

    def __post_init__(self) -> None:
        if self.gpus and (self.gpus < 0.01 or (self.gpus > 1 and self.gpus % 1)):
            raise ValueError(f"gpus must be 0, a share of one GPU from 0.01 to 1, or a whole number, not {self.gpus:g}")
        if self.gpus and self.workers and self.workers != max(1, self.gpus):
            raise ValueError(
                f"a trial has one worker for each GPU, so workers: {self.workers} does not go with "
                f"gpus: {self.gpus:g}. Leave workers out, or set gpus to 0"
            )

    @property
    def processes(self) -> int:
        """How many workers train each trial."""
        return self.workers or max(1, int(self.gpus or 0))


@dataclass(frozen=True, kw_only=True)
class Tracking(Settings):
    """What goes into MLflow, and under which names."""

    experiment: str | None = None  # The sweep's name if left out
    tags: dict[str, str | bool] = mapping()  # Set on every run
    images: bool | None = None  # Whether its report holds patients' images and file names. If left out, only in SQLite
    features: bool | None = None  # Whether its model keeps training images' features, for `knn`. Likewise if left out
    register: bool | str = False  # Puts winners into the registry as NAME-MODEL, with the sweep's name or this one
    alias: str = "best"  # Of a registered winner

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME, self.alias) or re.fullmatch(r"latest|v\d+", self.alias.lower()):
            raise ValueError(f"MLflow does not take the alias {self.alias!r}: use another word, such as best")
        if isinstance(self.register, str) and not re.fullmatch(rf"({NAME}\.{NAME}\.)?{NAME}", self.register):
            raise ValueError("register is true, a name of letters, digits, - and _, or CATALOG.SCHEMA.NAME")


@dataclass(frozen=True, kw_only=True)
class PerModelData(Settings):
    """The settings of the data that a model may have for itself."""

    size: int | None = number(None, **SIZE)  # In place of `data.size`
    fraction: float | None = number(None, **FRACTION)  # In place of `data.fraction`
    labelled: int | None = number(None, **LABELLED)  # In place of `data.labelled`


@dataclass(frozen=True, kw_only=True)
class PerModel(Settings):
    """What a model may set for itself, in place of the sweep's."""

    trials: int | None = number(None, ge=1, le=100_000)  # In place of `search.trials`
    repeats: int | None = number(None, ge=0, le=100)  # In place of `search.repeats`
    start_from: str | None = None  # SWEEP/MODEL or SWEEP/TRIAL of this store: tried first, and its search guides
    objective: ObjectiveKey | None = field(default=None, metadata=WEIGHTS)  # In place of `search.objective`
    require: dict[str, Bounds] | None = None  # In place of `search.require`
    resources: Resources = Resources()  # In place of the sweep's
    data: PerModelData = PerModelData()  # Its own `size`, `fraction` and `labelled`, in place of the data's

    def __post_init__(self) -> None:
        if self.start_from is not None and not re.fullmatch(f"{NAME}/{NAME}(-[0-9rf-]+)?", self.start_from):
            raise ValueError("start_from names a sweep of the same store and a model or trial of it, as in pilot/jem")


@dataclass(frozen=True, kw_only=True)
class SweepFile(Settings):
    """A sweep file's keys, with its models still as they were written."""

    name: str  # Its name in the store; the file's if left out
    description: str | None = None  # Of MLflow's experiment, in up to 5,000 characters
    tags: dict[str, str | bool] = mapping()  # Up to 100, of MLflow's experiment
    seed: int = number(0, ge=0, le=2**64 - 1)  # Decides the split, the proposals and each trial's randomness
    data: Data  # The labelled images
    ood: dict[str, Ood] = mapping()  # Foreign images, by name
    tests: dict[str, External] = mapping()  # Labelled sets from elsewhere, by name. Only winners and repeats meet them
    models: dict[str, dict[str, Any]]  # By name; one search each
    search: Search = Search()  # The budget, the objective and the sampler
    resources: Resources = Resources()  # Of each trial
    tracking: Tracking = Tracking()  # What goes into MLflow
    timeouts: Timeouts = Timeouts()  # How long the sweep waits
    keep_features: bool = True  # Whether a model may keep training images' features: patient data, which `knn` needs
    code: PathText | None = None  # The folder of your own modules; the file's if left out
    # A webhook's URL, which is told when the sweep ends, fails or stalls. It is a secret, and is not stored
    notify: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for key, names in (("name", [self.name]), ("models", self.models), ("ood", self.ood), ("tests", self.tests)):
            for name in names:
                check_name(name, key)
        if not self.data.paths:
            raise InputError("data.path is missing. Say where the images are, as in data.path=images.npz.")
        if not self.models:
            raise InputError("models is empty. Give at least one, as in `cnn: {method: classifier}`.")
        held_out = {name for source in self.ood.values() if not source.paths for name in source.classes or ()}
        both = held_out & set(self.data.classes or ())
        if both:
            raise InputError(f"The class {min(both)!r} is both in data.classes and held out as OOD. Choose one.")
        if len(self.description or "") > MAX_DESCRIPTION:
            raise InputError(f"description is longer than {MAX_DESCRIPTION:,} characters. Shorten it.")
        if len(self.tags) > MAX_TAGS:
            raise InputError(f"tags holds more than {MAX_TAGS} tags. Remove some.")
        for tag in self.tags:
            if tag.startswith(("mlflow.", "jemsweep.")):
                raise InputError(f"tags.{tag}: names that begin with mlflow. or jemsweep. are taken. Choose another.")


def check_name(name: str, key: str) -> None:
    if not re.fullmatch(NAME, name):
        raise InputError(f"{key}: {name!r} cannot be a name. Use up to 100 letters (a to z), digits, - and _.")
