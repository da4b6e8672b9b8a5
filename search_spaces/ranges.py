"""A model's settings, some of which are ranges to search: `{min, max, log}` or `{values}`."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import combinations, product
from operator import getitem
from typing import Any, Self

from search_spaces.documents import Document, flattened, same, with_values
from trainables.errors import InputError, suggestion
from trainables.methods.jem.recipes import RECIPES, Recipe
from trainables.settings import NETWORKS, Network, Settings, Training
from trainables.settings.key_types import types_at
from trainables.settings.network import DEPTH_STEP
from trainables.settings.parsing import dotted, method_settings, parse, parse_training
from trainables.settings.references import is_reference

Params = dict[str, Any]  # a value for each range, by dotted key

TRY = "try"  # the key of a model under which settings are given that run first
MAX_CHOICES = 100
MAX_TRIES = 100
NEVER_SEARCHED = ("method", "model", "loop", "epochs", "init")


@dataclass(frozen=True, kw_only=True)
class Interval(Settings):
    """The numbers from `min` to `max`, on a linear or a log scale."""

    min: int | float
    max: int | float
    log: bool = False

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError(f"the range is reversed: swap min ({self.min}) and max ({self.max})")
        if self.min == self.max:
            raise ValueError(f"the range is empty: widen it, or write the value {self.min} alone")
        if self.log and self.min <= 0:
            raise ValueError(f"a log range needs a min above 0, not {self.min}")

    @property
    def limits(self) -> tuple[Any, ...]:
        return self.min, self.max

    def nearest(self, value: Any) -> Any:
        return min(max(value, self.min), self.max)

    def holds(self, value: Any) -> bool:
        return type(value) in (int, float) and self.min <= value <= self.max


@dataclass(frozen=True, kw_only=True)
class Choice(Settings):
    """A list of values to choose from."""

    values: tuple[Any, ...]

    def __post_init__(self) -> None:
        if not self.values:
            raise ValueError("the range is empty: give at least one value")
        if len(self.values) > MAX_CHOICES:
            raise ValueError(f"a range may list {MAX_CHOICES} values; use min and max for more")

    @property
    def limits(self) -> tuple[Any, ...]:
        return self.values

    def nearest(self, value: Any) -> Any:
        return value if self.holds(value) else min(self.values, key=lambda listed: abs(listed - value))

    def holds(self, value: Any) -> bool:
        return any(same(listed, value) for listed in self.values)

    def place(self, value: Any) -> int:
        """Where a value that it holds stands in the list."""
        return [same(listed, value) for listed in self.values].index(True)


@dataclass(frozen=True)
class Space:
    """One model's settings: those that are fixed, and the ranges of those that are searched."""

    kind: type[Training]
    fixed: Document
    ranges: dict[str, Interval | Choice]
    tries: tuple[Params, ...] = ()  # to run first. They may lie outside the ranges, or replace what is fixed

    @classmethod
    def parse(cls, raw: Mapping[str, Any], where: str) -> Self:
        """Refuses a range that holds a value, or with another range a pair of values, that do not fit the settings."""
        for key in NEVER_SEARCHED:
            if isinstance(raw.get(key), Mapping):
                raise InputError(f"{where}.{key} cannot be searched. Give one value, or make a model for each.")
        ranges: dict[str, Interval | Choice] = {}
        settings = {key: value for key, value in raw.items() if key != TRY}
        kind, fixed = method_settings(raw, where), _without_ranges(settings, "", ranges, where)
        space = cls(kind, fixed, ranges, _tries(raw.get(TRY), f"{where}.{TRY}"))
        space.pairwise_settings(where)
        for key, span in ranges.items():
            if isinstance(span, Interval) and span.log and (space.step(key) or 1) > 1:
                raise InputError(f"{where}.{key} goes in steps of {space.step(key)}, so it cannot be a log range.")
        return space

    @property
    def first(self) -> Params:
        """Every range at its low end or its first value."""
        return {key: span.limits[0] for key, span in self.ranges.items()}

    def settings(self, params: Params, where: str = "") -> Training:
        return parse_training(with_values(self.fixed, params), where)

    def pairwise_settings(self, where: str = "") -> list[Training]:
        """The settings that stand for the whole space, from `first` on.

        They have every pair of two ranges' limits, with the other ranges at their first; and each entry of `try`.
        """
        found = []
        for keys in combinations(self.ranges, min(2, len(self.ranges))):
            for values in product(*(self.ranges[key].limits for key in keys)):
                found.append(self.settings(self.first | dict(zip(keys, values, strict=True)), where))
        for number, given in enumerate(self.tries):
            found.append(self.settings(overlaid(self.first, given), dotted(where, TRY, number)))
        return found

    def lowest_and_highest(self) -> list[Training]:
        """With every range at its low end, and at its high end. Listed values that are no numbers keep their order."""
        listed = {key: span.limits for key, span in self.ranges.items()}
        ordered = {k: sorted(v) if all(type(one) in (int, float) for one in v) else v for k, v in listed.items()}
        ends = (0, -1) if listed else (0,)
        return [self.settings({key: values[end] for key, values in ordered.items()}) for end in ends]

    def values_of(self, settings: Training) -> Params:
        """Another model's values of the settings that are searched here, as far as it has them."""
        params, values = {}, asdict(settings)
        for key in self.ranges:
            with suppress(KeyError, TypeError):
                params[key] = reduce(getitem, key.split("."), values)
        return params

    def nearest(self, settings: Training) -> Params:
        """The point of these ranges that lies closest to another model's settings. What it lacks is left open."""
        params = {}
        for key, value in self.values_of(settings).items():
            with suppress(TypeError, ValueError):  # the value does not compare with those of the range
                params[key] = self.ranges[key].nearest(value)
        return params

    def point_of(self, settings: Training) -> Params | None:
        """The point of these ranges that gives exactly these settings, or None if they lie outside the space."""
        point = self.values_of(settings)
        for key, span in self.ranges.items():
            if isinstance(span, Choice) and isinstance(point.get(key), dict):  # a section, listed by its short forms
                wanted = settings.at(key)
                same_section = (one for one in span.values if self.settings(self.first | {key: one}).at(key) == wanted)
                point[key] = next(same_section, point[key])
            if key not in point or not span.holds(point[key]):
                return None
        with suppress(InputError):
            if repr(self.settings(point)) == repr(settings):  # unlike ==, this tells true from 1
                return point
        return None

    def step(self, key: str) -> int | None:
        """The distance between the values of an integer setting; None for any other."""
        types = types_at(key, self.kind)
        if Any in types:  # the user's own `options` are integers if both ends are written so
            return 1 if all(isinstance(end, int) for end in self.ranges[key].limits) else None
        return None if int not in types else DEPTH_STEP if key == "network.depth" else 1

    @property
    def document(self) -> Document:
        """With every default written out."""
        settings = asdict(self.settings(self.first))
        document = with_values(settings, {key: asdict(span) for key, span in self.ranges.items()})
        return document | ({TRY: self.tries} if self.tries else {})


def overlaid(params: Params, given: Params) -> Params:
    """A point with given values in place of its own. A section that is given whole replaces the keys inside it."""
    inside = tuple(f"{key}." for key in given)
    kept = {key: value for key, value in params.items() if not key.startswith(inside)}
    for key, value in kept.items():
        if key == "network" and isinstance(value, str):  # spelt out, so that a given key can reach inside it
            kept[key] = Network.long_form(value) if any(one.startswith("network.") for one in given) else value
    return kept | given


def _tries(raw: Any, where: str) -> tuple[Params, ...]:
    """The entries of `try`, each by dotted keys."""
    entries = [] if raw is None else [raw] if isinstance(raw, Mapping) else raw
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) and entry for entry in entries):
        raise InputError(f"{where} should be a list of settings, as in [{{lr: 0.003}}, {{lr: 0.001, warmup: 0}}].")
    if len(entries) > MAX_TRIES:
        raise InputError(f"{where} lists more than {MAX_TRIES} entries. Use search.sampler grid for more.")
    tries = tuple(dict(flattened(entry)) for entry in entries)
    for number, given in enumerate(tries):
        for key in given.keys() & NEVER_SEARCHED:
            raise InputError(f"{where}.{number}.{key} must be the model's own. Remove it, or make another model.")
    return tries


def with_recipe(raw: Mapping[str, Any], where: str, recipes: Mapping[str, Recipe] = RECIPES) -> Document:
    """A model's keys laid over those of its `recipe`."""
    model = deepcopy(dict(raw))
    name = model.pop("recipe", None)
    if name is None:
        return model
    if not isinstance(name, str) or name not in RECIPES:
        raise InputError(f"{where}.recipe cannot be {name!r}. {suggestion(str(name), RECIPES)}")
    if model.get("method") != "jem" and not is_reference(model.get("method")):
        raise InputError(f"{where}.recipe applies only to the method jem. Remove it.")
    for key, value in recipes[name].items():
        above, _, last = key.rpartition(".")
        section = model.setdefault(above, {}) if above else model
        if not isinstance(section, dict) or "values" in section:
            continue
        if above != "network" or last in NETWORKS.get(str(section.get("name", "convnet")), ()):
            section.setdefault(last, deepcopy(value))
    return model


def _without_ranges(raw: Mapping[str, Any], prefix: str, ranges: dict[str, Interval | Choice], where: str) -> Document:
    """What is fixed. The rest goes into `ranges`."""
    fixed = {}
    for name, value in raw.items():
        key = dotted(prefix, name)
        if not isinstance(value, Mapping):
            fixed[name] = value
        elif "values" in value:
            ranges[key] = parse(Choice, value, dotted(where, key))
        elif value.keys() & {"min", "max", "log"}:
            ranges[key] = parse(Interval, value, dotted(where, key))
        else:
            fixed[name] = _without_ranges(value, key, ranges, where)
    return fixed
