"""A model's settings, some of which are ranges to search: `{min, max, log}` or `{values}`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import reduce
from itertools import combinations, product
from operator import getitem
from typing import Any, Self, get_args

from search_spaces.documents import Document, flattened, same, with_values
from trainables.errors import InputError, suggestion
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import NETWORKS, Network, Settings, Training
from trainables.settings.parsing import dotted, method_settings, parse, parse_training

Params = dict[str, Any]  # a value for each range, by dotted key

TRY = "try"  # the key of a model under which settings are given that run first
MAX_CHOICES = 100
MAX_TRIES = 100
NEVER_SEARCHED = ("method", "epochs", "init")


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
        """Refuses a range that holds a value, or with another range a pair of values, that could not be trained."""
        for key in NEVER_SEARCHED:
            if isinstance(raw.get(key), Mapping):
                raise InputError(f"{where}.{key} cannot be searched. Give one value, or make a model for each.")
        ranges: dict[str, Interval | Choice] = {}
        settings = {key: value for key, value in raw.items() if key != TRY}
        space = cls(method_settings(raw, where), _without_ranges(settings, "", ranges, where), ranges)
        for params in space.pairwise_params():
            parse_training(with_values(space.fixed, params), where)
        for key, span in ranges.items():
            if isinstance(span, Interval) and span.log and (space.step(key) or 1) > 1:
                raise InputError(f"{where}.{key} goes in steps of {space.step(key)}, so it cannot be a log range.")
        tries = _tries(raw.get(TRY), f"{where}.{TRY}")
        for number, given in enumerate(tries):
            parse_training(with_values(space.fixed, overlaid(space.first, given)), f"{where}.{TRY}.{number}")
        return replace(space, tries=tries)

    @property
    def first(self) -> Params:
        """Every range at its low end or its first value."""
        return {key: span.limits[0] for key, span in self.ranges.items()}

    def settings(self, params: Params) -> Training:
        return parse_training(with_values(self.fixed, params))

    def pairwise_params(self) -> Iterator[Params]:
        """Every pair of ends or listed values, with the other ranges at their first; and what is to be tried."""
        first = self.first
        for keys in combinations(self.ranges, min(2, len(self.ranges))):
            for values in product(*(self.ranges[key].limits for key in keys)):
                yield first | dict(zip(keys, values, strict=True))
        for given in self.tries:
            yield overlaid(first, given)

    def boundary_settings(self) -> Iterator[Training]:
        """With each end or listed value in turn, and the other ranges at their first; and what is to be tried."""
        first = self.first
        yield self.settings(first)
        for key, span in self.ranges.items():
            for value in span.limits[1:]:
                yield self.settings(first | {key: value})
        for given in self.tries:
            yield self.settings(overlaid(first, given))

    def pairwise_settings(self) -> list[Training]:
        return [self.settings(params) for params in self.pairwise_params()]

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
        point = {}
        for key, span in self.ranges.items():
            try:
                value = reduce(getitem, key.split("."), asdict(settings))
            except (KeyError, TypeError):  # they have no such setting
                return None
            if isinstance(span, Choice) and isinstance(value, dict):  # a whole section, listed by its short forms
                sections = [self.settings(self.first | {key: listed}).at(key) for listed in span.values]
                value = span.values[sections.index(settings.at(key))] if settings.at(key) in sections else value
            if not span.holds(value):
                return None
            point[key] = value
        with suppress(InputError):
            if repr(self.settings(point)) == repr(settings):  # unlike ==, this tells true from 1
                return point
        return None

    def step(self, key: str) -> int | None:
        """The distance between the values of an integer setting; None for any other."""
        kind: Any = self.kind
        for part in key.split("."):
            if not is_dataclass(kind):  # the user's own keys: `options` are integers if both ends are written so
                whole = all(isinstance(end, int) for end in self.ranges[key].limits)
                return 1 if whole and Any in get_args(kind) else None
            field = kind.__dataclass_fields__[part]
            kind = field.type
        return field.metadata.get("step", 1) if not is_dataclass(kind) and int in (kind, *get_args(kind)) else None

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


def with_recipe(raw: Mapping[str, Any], where: str) -> Document:
    """A model's keys laid over those of its `recipe`."""
    model = deepcopy(dict(raw))
    name = model.pop("recipe", None)
    if name is None:
        return model
    if not isinstance(name, str) or name not in RECIPES:
        raise InputError(f"{where}.recipe cannot be {name!r}. {suggestion(str(name), RECIPES)}")
    if model.get("method") != "jem":
        raise InputError(f"{where}.recipe applies only to the method jem. Remove it.")
    for key, value in RECIPES[name].items():
        above, _, last = key.rpartition(".")
        section = model.setdefault(above, {}) if above else model
        if not isinstance(section, dict) or "values" in section:
            continue
        if above != "network" or last in NETWORKS.get(str(section.get("name", "convnet")), ()):
            section.setdefault(last, value)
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
