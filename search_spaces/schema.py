"""A checked sweep. The settings of a model and of the data are defined in `trainables`."""

# ruff: noqa: RUF009 (`duration` makes a field, not a shared default)

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from itertools import product
from typing import Any, Literal, Self

from search_spaces import designs
from search_spaces.documents import Document
from search_spaces.durations import Duration, duration
from search_spaces.problems import Problem, heavy_weights, ignored_settings, ignored_tries, past_limits
from search_spaces.ranges import TRY, Space, with_recipe
from trainables.errors import InputError
from trainables.evaluation.objective import Objective, natural, why_unusable
from trainables.settings import Settings, number
from trainables.settings.parsing import method_settings, parse
from trainables.settings.references import is_reference
from trainables.settings.sources import FRACTION, SIZE, Data, External, Ood, Source

NAME = r"[A-Za-z0-9_-]{1,100}"
FINALISTS_REPEATS = 2  # of each finalist, where `repeats` asks for none
MAX_TAGS = 100
MAX_DESCRIPTION = 5000  # characters, which every MLflow server takes


@dataclass(frozen=True, kw_only=True)
class Halving(Settings):
    """When the scheduler stops the weaker trials."""

    after: int = number(2, ge=1, most=1_000_000)  # epochs before a trial may be stopped
    factor: int = number(
        2, ge=2, most=1000
    )  # one in this many goes on at each rung, and rungs lie this many times apart


@dataclass(frozen=True, kw_only=True)
class Bounds(Settings):
    """What a validation metric must keep to, for an epoch to win."""

    min: float | None = number(None, ge=-1e9, le=1e9)
    max: float | None = number(None, ge=-1e9, le=1e9)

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

    trials: int = number(12, ge=1, le=100_000)  # for each model
    objective: dict[str, float] | str = "val/auroc"
    require: dict[str, Bounds] = field(default_factory=dict)
    halving: Halving | Literal[False] = Halving()
    sampler: Literal["tpe", "random", "grid", "one_at_a_time"] = "tpe"
    repeats: int = number(0, ge=0, le=100)  # of each winner, with other seeds
    finalists: int = number(1, ge=1, le=100)  # the best trials that are repeated, and then chosen among on their mean
    folds: int = number(0, ge=0, le=100)  # on which each winner's settings are cross-validated
    fold_by: str | None = None  # a column, each of whose values is left out in turn
    max_concurrent: int | None = number(None, ge=1, most=100_000)
    max_time: Duration | None = duration(None)  # of running, over all of the sweep's starts

    def __post_init__(self) -> None:
        if self.folds == 1:
            raise ValueError("one fold leaves nothing to train on: set folds to 2 or more, or to 0 for none")


@dataclass(frozen=True, kw_only=True)
class Timeouts(Settings):
    """How long a sweep waits, in seconds."""

    checkpoint: Duration = duration(600.0, least=0.1)  # between two checkpoints within an epoch
    worker: Duration = duration(1800.0)  # of silence, after which a worker has hung
    lease: Duration = duration(90.0, most=86_400)  # of silence, after which a driver on another machine is dead
    store: Duration = duration(900.0)  # for which S3 may be out of reach before the sweep stops


@dataclass(frozen=True, kw_only=True)
class Resources(Settings):
    """The GPUs and CPUs of each trial. What is left out is chosen when the sweep starts."""

    gpus: float | None = number(None, ge=0, most=1024)  # a share of one, or several with a worker on each
    cpus: float | None = number(None, ge=0.01, most=1024)  # for all its workers together
    workers: int | None = number(None, ge=1, most=1024)  # processes that train it together, on CPUs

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

    experiment: str | None = None  # the sweep's name if left out
    tags: dict[str, str | bool] = field(default_factory=dict)
    images: bool | None = None  # patients' images in MLflow's copy of the report; if left out, not on a server
    register: bool | str = False  # winners go into the registry as NAME-MODEL, with the sweep's name or this one
    alias: str = "best"

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME, self.alias) or re.fullmatch(r"latest|v\d+", self.alias.lower()):
            raise ValueError(f"MLflow does not take the alias {self.alias!r}: use another word, such as best")
        if isinstance(self.register, str) and not re.fullmatch(rf"({NAME}\.{NAME}\.)?{NAME}", self.register):
            raise ValueError("register is true, a name of letters, digits, - and _, or CATALOG.SCHEMA.NAME")


@dataclass(frozen=True, kw_only=True)
class OwnData(Settings):
    """The settings of the data that a model may have for itself."""

    size: int | None = number(None, **SIZE)
    fraction: float | None = number(None, **FRACTION)


@dataclass(frozen=True, kw_only=True)
class Own(Settings):
    """What a model may set for itself, in place of the sweep's."""

    trials: int | None = number(None, ge=1, le=100_000)
    repeats: int | None = number(None, ge=0, le=100)
    start_from: str | None = None  # SWEEP/MODEL or SWEEP/TRIAL, whose settings are tried first
    objective: dict[str, float] | str | None = None
    require: dict[str, Bounds] | None = None
    resources: Resources = Resources()
    data: OwnData = OwnData()

    def __post_init__(self) -> None:
        if self.start_from is not None and not re.fullmatch(f"{NAME}/{NAME}(-[0-9rf-]+)?", self.start_from):
            raise ValueError("start_from names a sweep of the same store and a model or trial of it, as in pilot/jem")


@dataclass(frozen=True, kw_only=True)
class SweepFile(Settings):
    """A sweep file's keys, with its models still as they were written."""

    name: str
    description: str | None = None  # of MLflow's experiment
    tags: dict[str, str | bool] = field(default_factory=dict)  # of that experiment too; `tracking.tags` go on its runs
    seed: int = number(0, ge=0, most=2**64 - 1)
    data: Data
    ood: dict[str, Ood] = field(default_factory=dict)
    tests: dict[str, External] = field(default_factory=dict)  # labelled sets from elsewhere
    models: dict[str, dict[str, Any]]
    search: Search = Search()
    resources: Resources = Resources()
    tracking: Tracking = Tracking()
    timeouts: Timeouts = Timeouts()
    keep_features: bool = True  # whether single training images' features may be stored, as `knn` needs
    code: str | None = None  # the folder of the user's own modules
    notify: str | None = field(default=None, repr=False)  # a webhook's URL. It is a secret, so `document` lacks it

    def __post_init__(self) -> None:
        if len(self.description or "") > MAX_DESCRIPTION:
            raise InputError(f"description is longer than {MAX_DESCRIPTION:,} characters. Shorten it.")
        if len(self.tags) > MAX_TAGS:
            raise InputError(f"tags holds more than {MAX_TAGS} tags. Remove some.")
        for tag in self.tags:
            if tag.startswith(("mlflow.", "jemsweep.")):
                raise InputError(f"tags.{tag}: names that begin with mlflow. or jemsweep. are taken. Choose another.")


@dataclass(frozen=True)
class ModelSearch:
    """One search, with the sweep's settings filled in where it has none of its own."""

    space: Space
    own: Own
    trials: int
    repeats: int
    objective: Objective
    require: dict[str, tuple[float, float]]  # the least and the most of each metric, which may be infinite
    resources: Resources
    data: Data

    @property
    def steering(self) -> list[str]:
        """The metrics that decide which epoch and which trial is best."""
        return [*self.objective, *self.require]


@dataclass(frozen=True)
class SweepConfig:
    """A checked sweep file, and the search of each of its models."""

    file: SweepFile
    models: dict[str, ModelSearch]

    @classmethod
    def parse(cls, document: Document) -> Self:
        _check_notify(document.get("notify"))
        file = parse(SweepFile, document)
        for kind, names in (("name", [file.name]), ("models", file.models), ("ood", file.ood), ("tests", file.tests)):
            for name in names:
                check_name(name, kind)
        if not file.data.paths:
            raise InputError("data.path is missing. Say where the images are, as in data.path=images.npz.")
        if not file.models:
            raise InputError("models is empty. Give at least one, as in `cnn: {method: classifier}`.")
        held_out = {name for source in file.ood.values() if not source.paths for name in source.classes or ()}
        both = held_out & set(file.data.classes or ())
        if both:
            raise InputError(f"The class {min(both)!r} is both in data.classes and held out as OOD. Choose one.")
        sweep = cls(file, {name: _model(file, f"models.{name}", raw) for name, raw in file.models.items()})
        sweep.check_objectives()
        return sweep

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def sources(self) -> dict[str, Source]:
        return {
            "data": self.file.data,
            **{f"ood.{name}": source for name, source in self.file.ood.items()},
            **{f"tests.{name}": source for name, source in self.file.tests.items()},
        }

    @property
    def robust(self) -> bool:
        """Whether validation needs shifted copies of its images."""
        return any(name.startswith("val/robust/") for model in self.models.values() for name in model.steering)

    @property
    def references(self) -> list[str]:
        """Every MODULE:NAME in it."""
        named = {path for source in self.sources.values() for path in source.paths if is_reference(path)}
        for model in self.models.values():
            named.update(name for settings in model.space.pairwise_settings() for name in settings.references)
        return sorted(named)

    @property
    def document(self) -> Document:
        """With every default written out. Parsing it gives this sweep again, but for the secret `notify`."""
        models = {name: model.space.document | _own_document(model.own) for name, model in self.models.items()}
        document = asdict(self.file) | {"models": models}
        del document["notify"]
        return json.loads(json.dumps(document))

    @property
    def warnings(self) -> list[str]:
        """A sentence for each setting that has no effect or is far from any usual value."""
        return [problem.message for problem in self._problems()]

    def check_new(self, started: Self | None = None) -> None:
        """Refuses what `parse` lets through for the sake of stored sweeps. What `started` already had may stay."""
        tolerated = started.warnings if started else []
        for problem in self._problems():
            if problem.refused and problem.message not in tolerated:
                raise InputError(problem.message)

    def _problems(self) -> list[Problem]:
        problems = list(past_limits(self.file))
        for name, model in self.models.items():
            where = f"models.{name}"
            problems += heavy_weights(model.objective, self._key_of(name, "objective"))
            for settings in (model.own, *model.space.boundary_settings()):
                problems += past_limits(settings, where)
            problems += ignored_settings(model.space, self.file.models[name], where)
            problems += ignored_tries(model.space, where)
        return list(dict.fromkeys(problems))

    def _key_of(self, model: str, setting: str) -> str:
        """Where the file sets this for the model: in `search`, or in the model itself."""
        return f"search.{setting}" if self.models[model].own.at(setting) is None else f"models.{model}.{setting}"

    def check_objectives(self, classes: Sequence[str] | None = None, multilabel: bool = False) -> None:
        """Until the data's classes are known, any class may be named."""
        searched = [name for name, source in self.file.ood.items() if source.use == "search"]
        for name, model in self.models.items():
            if not any(model.objective.values()):
                raise InputError(f"{self._key_of(name, 'objective')} needs a metric with a weight other than 0.")
            for metric, settings in product(model.steering, model.space.boundary_settings()):
                why = why_unusable(metric, settings, searched, classes, multilabel)
                if not why and not self.file.keep_features and re.fullmatch("val/ood/[^/]+/knn/.*", metric):
                    why = "but knn needs keep_features: true. Change one of the two."
                if why:
                    key = self._key_of(name, "objective" if metric in model.objective else "require")
                    raise InputError(f"{key} names {metric}, {why}")


def check_name(name: str, key: str) -> None:
    if not re.fullmatch(NAME, name):
        raise InputError(f"{key}: {name!r} cannot be a name. Use up to 100 letters (a to z), digits, - and _.")


def _check_notify(url: object) -> None:
    """Its message does not repeat the value, which is a secret."""
    if url is not None and not (isinstance(url, str) and re.fullmatch(r"https?://[^\s/?#]+\S{0,2000}", url)):
        raise InputError("notify must be one URL that begins with https:// or http://, such as a Slack webhook's.")


def _model(file: SweepFile, where: str, raw: Mapping[str, Any]) -> ModelSearch:
    own_keys = [field.name for field in fields(Own)]
    raw = with_recipe(raw, where)
    for key in raw.keys() - method_settings(raw, where).__dataclass_fields__.keys() - {*own_keys, TRY}:
        close = get_close_matches(key, [*own_keys, "recipe", TRY], n=1, cutoff=0.75)
        if close:
            raise InputError(f"{where}.{key} is not a known key. Did you mean {close[0]!r}?")
    own = parse(Own, {key: raw[key] for key in own_keys if key in raw}, where)
    objective = file.search.objective if own.objective is None else own.objective
    space = Space.parse({key: value for key, value in raw.items() if key not in own_keys}, where)
    size = designs.size(space, file.search.sampler)
    if size and own.start_from:
        raise InputError(f"{where}.start_from needs search.sampler tpe or random: the others fix their own trials.")
    trials = own.trials or file.search.trials
    if size:
        trials = min(trials, size + len(space.tries))
    repeats = file.search.repeats if own.repeats is None else own.repeats
    require = file.search.require if own.require is None else own.require
    return ModelSearch(
        space=space,
        own=own,
        trials=max(trials, len(space.tries)),
        repeats=repeats or (FINALISTS_REPEATS if file.search.finalists > 1 else 0),
        objective=natural(objective) if isinstance(objective, str) else objective,
        require={metric: bounds.span for metric, bounds in require.items()},
        resources=_resources(file, own, space, where),
        data=replace(file.data, **_given(asdict(own.data))),
    )


def _resources(file: SweepFile, own: Own, space: Space, where: str) -> Resources:
    try:
        resources = replace(file.resources, **_given(asdict(own.resources)))
    except ValueError as error:
        raise InputError(f"{where}.resources, together with the sweep's resources: {error}.") from None
    try:
        for settings in space.pairwise_settings() if resources.processes > 1 else []:
            settings.check_workers(resources.processes)
    except ValueError as error:
        raise InputError(f"{where}: {error}. Or change its resources.") from None
    return resources


def _own_document(own: Own) -> Document:
    """Only what the model has set. An empty `require` stays, since it frees the model from the sweep's."""
    return _given(asdict(own)) | ({"require": {}} if own.require == {} else {})


def _given(values: Document) -> Document:
    given = {key: _given(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in given.items() if value is not None and value != {}}
