"""A checked sweep: its file's sections, and the search of each of its models."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from itertools import product
from typing import Any, Self

from search_spaces import designs
from search_spaces.documents import Document
from search_spaces.problems import Problem, ignored_settings, past_limits, unused_images
from search_spaces.ranges import TRY, Params, Space
from search_spaces.recipes import MEANINGS, RECIPE, with_recipe
from search_spaces.sections import NAME, Halving, PerModel, Resources, SweepFile, Timeouts, check_name  # noqa: F401
from trainables.data.positive import positive_of
from trainables.errors import InputError, suggestion
from trainables.evaluation.objective import Objective, recorded, weights_of, why_unusable, with_own_metrics
from trainables.settings.guard import option_key
from trainables.settings.parsing import method_settings, parse
from trainables.settings.references import is_reference
from trainables.settings.sources import UNLABELLED, Data, Source

FINALISTS_REPEATS = 2  # of each finalist, where `repeats` asks for none


@dataclass(frozen=True)
class ModelSearch:
    """One search, with the sweep's settings filled in where it has none of its own."""

    space: Space
    own: PerModel
    trials: int
    repeats: int
    objective: Objective  # its weighted sum picks each trial's best epoch
    pareto: bool  # the objective's metrics are goals apart, and each weight is only a direction: 1 or -1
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
    defaults: Params = field(default_factory=dict, compare=False)  # of a stored sweep: `SweepRecord.defaults`

    @classmethod
    def parse(cls, document: Document) -> Self:
        _check_notify(document.get("notify"))
        file = parse(SweepFile, document)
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
            **({UNLABELLED: self.file.data.unlabelled} if self.file.data.unlabelled else {}),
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
        paths = [path for source in self.sources.values() for path in source.paths]
        named = set(filter(is_reference, [*paths, self.file.search.sampler]))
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
        """A sentence for each setting that has no effect or is past its bounds or its usual values."""
        return [problem.message for problem in self._problems()]

    def check_new(self, started: Self | None = None) -> None:
        """Holds new input to the bounds, as `parse` does not, so that a stored sweep opens whatever the bounds are.

        It also refuses to search a setting that has no effect. What `started` already had may stay.
        """
        tolerated = started.warnings if started else []
        for problem in self._problems():
            if problem.refused and problem.message not in tolerated:
                raise InputError(problem.message)

    def _problems(self) -> list[Problem]:
        problems = list(past_limits(self.file))
        for name, model in self.models.items():
            where = f"models.{name}"
            for settings in (model.own, *model.space.pairwise_settings()):
                problems += past_limits(settings, where)
            problems += ignored_settings(model.space, self.file.models[name], where, self.defaults)
        problems += unused_images((model.data, model.space) for model in self.models.values())
        return list(dict.fromkeys(problems))

    def _key_of(self, model: str, setting: str) -> str:
        """Where the file sets this for the model: in `search`, or in the model itself."""
        return f"search.{setting}" if self.models[model].own.at(setting) is None else f"models.{model}.{setting}"

    def check_objectives(self, classes: Sequence[str] | None = None, multilabel: bool = False) -> None:
        """Until the data's classes are known, any class may be named."""
        searched = [name for name, source in self.file.ood.items() if source.use == "search"]
        positive = positive_of(classes, multilabel, self.file.data.positive) if classes else None
        for name, model in self.models.items():
            if not any(model.objective.values()):
                raise InputError(f"{self._key_of(name, 'objective')} needs a metric with a weight other than 0.")
            for metric, settings in product(model.steering, model.space.pairwise_settings()):
                why = why_unusable(metric, settings, searched, classes, multilabel, positive)
                if not why and not self.file.keep_features and re.fullmatch("val/ood/[^/]+/knn/.*", metric):
                    why = "but knn needs keep_features: true. Change one of the two."
                if why:
                    key = self._key_of(name, "objective" if metric in model.objective else "require")
                    raise InputError(f"{key} names {metric}, {why}")


def _check_notify(url: object) -> None:
    """Its message does not repeat the value, which is a secret."""
    if url is not None and not (isinstance(url, str) and re.fullmatch(r"https?://[^\s/?#]+\S{0,2000}", url)):
        raise InputError("notify must be one URL that begins with https:// or http://, such as a Slack webhook's.")


def _model(file: SweepFile, where: str, raw: Mapping[str, Any]) -> ModelSearch:
    own_keys = [one.name for one in fields(PerModel)]
    raw = with_recipe(raw, where)
    other_keys = [*own_keys, RECIPE, MEANINGS, TRY]
    for key in raw.keys() - method_settings(raw, where).__dataclass_fields__.keys() - set(other_keys):
        close = get_close_matches(key, other_keys, n=1, cutoff=0.75)
        if close:
            raise InputError(f"{where}.{key} is not a known key. Did you mean {close[0]!r}?")
    own = parse(PerModel, {key: raw[key] for key in own_keys if key in raw}, where)
    objective = file.search.objective if own.objective is None else own.objective
    require = file.search.require if own.require is None else own.require
    weights = weights_of(objective, f"{'search' if own.objective is None else where}.objective")
    raw = with_own_metrics(raw, [*weights, *require])
    space = Space.parse({key: value for key, value in raw.items() if key not in own_keys}, where)
    _check_ladder(space, where)
    trials = own.trials or file.search.trials
    size = designs.size(space, file.search.sampler, trials)
    if size and own.start_from:
        raise InputError(f"{where}.start_from does not go with {file.search.sampler}, which fixes its own trials.")
    if size:
        trials = min(trials, size + len(space.tries))
    repeats = file.search.repeats if own.repeats is None else own.repeats
    return ModelSearch(
        space=space,
        own=own,
        trials=max(trials, len(space.tries)),
        repeats=repeats or (FINALISTS_REPEATS if file.search.finalists > 1 else 0),
        objective={recorded(metric): weight for metric, weight in weights.items()},
        pareto=isinstance(objective, tuple) and len(weights) > 1,
        require={recorded(metric): bounds.span for metric, bounds in require.items()},
        resources=_resources(file, own, space, where),
        data=replace(file.data, **_given(asdict(own.data))),
    )


def _check_ladder(space: Space, where: str) -> None:
    every = space.pairwise_settings()
    for name in {name for settings in every for remedy in settings.guard.ladder for name in remedy.scale}:
        if not any(option_key(settings, name) for settings in every):
            options = [key for key in getattr(every[0], "options", ()) if option_key(every[0], key)]
            hint = suggestion(name, options) if options else "For a setting, use a remedy such as lr_factor."
            raise InputError(f"{where}.guard.ladder scales {name}, which is no number among its options. {hint}")


def _resources(file: SweepFile, own: PerModel, space: Space, where: str) -> Resources:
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


def _own_document(own: PerModel) -> Document:
    """Only what the model has set. An empty `require` stays, since it frees the model from the sweep's."""
    return _given(asdict(own)) | ({"require": {}} if own.require == {} else {})


def _given(values: Document) -> Document:
    given = {key: _given(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in given.items() if value is not None and value != {}}
