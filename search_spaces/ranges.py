"""A model's settings, some of which are ranges to search: `{min, max, log}` or `{values}`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, reduce
from itertools import combinations, product
from operator import getitem
from typing import Any, Self

from search_spaces.documents import Document, flattened, is_range, reaches, same, with_values
from search_spaces.recipes import MEANINGS, RECIPE, laid_over, recipe_named, shared_epochs
from trainables.errors import InputError
from trainables.methods.jem.recipes import RECIPES, Recipe
from trainables.settings import Jem, Network, Settings, Training
from trainables.settings.key_types import types_at
from trainables.settings.network import DEPTH_STEP
from trainables.settings.parsing import dotted, method_settings, parse, parse_training

Params = dict[str, Any]  # a value for each range, by dotted key

TRY = "try"  # the key of a model under which settings are given that run first
LEVELS = 5  # into which a range from min to max is cut
MAX_CHOICES = 100
MAX_TRIES = 100
NEVER_SEARCHED = ("method", "model", "loop", "epochs", "init")


@dataclass(frozen=True, kw_only=True)
class Interval(Settings):
    """The numbers from `min` to `max`, on a linear or a log scale."""

    min: int | float
    max: int | float
    log: bool = False
    usual: int | float | None = field(default=None, compare=False)  # the value of the first trial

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

    spans = holds


@dataclass(frozen=True, kw_only=True)
class Choice(Settings):
    """A list of values to choose from."""

    values: tuple[Any, ...]
    usual: Any = field(default=None, compare=False)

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

    @property
    def is_ordered(self) -> bool:
        """Whether it lists rising numbers, so that neighbours are alike."""
        return all(type(value) in (int, float) for value in self.values) and list(self.values) == sorted(self.values)

    def spans(self, value: Any) -> bool:
        """Whether the value is listed, or is a number between listed ones."""
        is_number = self.is_ordered and type(value) in (int, float)
        return self.holds(value) or (is_number and self.values[0] <= value <= self.values[-1])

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
    recipes: dict[str, Recipe] = field(default_factory=dict)  # where `recipe` is searched, what each name means
    _pairwise: list[Training] = field(default_factory=list, compare=False, repr=False)
    _idle: dict[str, frozenset[str]] = field(default_factory=dict, compare=False, repr=False)  # as far as asked for

    @classmethod
    def parse(cls, raw: Mapping[str, Any], where: str) -> Self:
        """Refuses a range that holds a value, or with another range a pair of values, that do not fit the settings."""
        for key in NEVER_SEARCHED:
            if isinstance(raw.get(key), Mapping):
                raise InputError(f"{where}.{key} cannot be searched. Give one value, or make a model for each.")
        ranges: dict[str, Interval | Choice] = {}
        settings = {key: value for key, value in raw.items() if key not in (TRY, MEANINGS)}
        kind, fixed = method_settings(raw, where), _without_ranges(settings, "", ranges, where)
        tries = _tries(raw.get(TRY), f"{where}.{TRY}")
        if recipes := _recipes(raw, ranges, tries, where):
            fixed["epochs"] = fixed["epochs"] if "epochs" in fixed else shared_epochs(recipes, where)
            kind, ranges = Jem, {RECIPE: ranges[RECIPE]} | ranges  # first, since it decides what the others do
        space = cls(kind, fixed, ranges, tries, recipes)
        space._pairwise.extend(space._parse_pairwise(where))
        for key, value in space.usual.items():
            space.settings(space.first | {key: value}, where)
        for key, span in ranges.items():
            if isinstance(span, Interval) and span.log and (space.step(key) or 1) > 1:
                raise InputError(f"{where}.{key} goes in steps of {space.step(key)}, so it cannot be a log range.")
        return space

    @property
    def epochs(self) -> int:
        """Those of each trial, which are never searched."""
        return self.fixed.get("epochs") or self.kind.epochs

    @property
    def first(self) -> Params:
        """Every range at its low end or its first value."""
        return {key: span.limits[0] for key, span in self.ranges.items()}

    @cached_property
    def middle(self) -> Params:
        """Every range at its middle level."""
        return {key: (levels := self.levels(key))[len(levels) // 2] for key in self.ranges}

    @property
    def usual(self) -> Params:
        """What the ranges' `usual` or the recipe asks for, unless a range lies wholly to one side of that."""
        point = {key: span.usual for key, span in self.ranges.items() if span.usual is not None}
        if self.recipes:
            recipe = point.setdefault(RECIPE, self.first[RECIPE])
            point = self.recipes.get(recipe, {}) | point
        spans = ((key, self.ranges[key], value) for key, value in point.items() if key in self.ranges)
        return {key: span.nearest(value) for key, span, value in spans if span.spans(value)}

    def settings(self, params: Params, where: str = "") -> Training:
        model = with_values(self.fixed, params)
        if not self.recipes:
            return parse_training(model, where)
        name = model.pop(RECIPE, self.first[RECIPE])
        try:
            return parse_training(laid_over(model, self.recipes[name]), where)
        except InputError as error:
            raise InputError(f"{error} This is under the recipe {name}.") from None

    def idle(self, params: Params) -> frozenset[str]:
        """The searched keys that have no effect at this point, wherever it lies between each `min` and `max`."""
        if not self._ever_ignored:
            return frozenset()
        intervals = {key: span for key, span in self.ranges.items() if isinstance(span, Interval)}
        listed = {key: value for key, value in params.items() if not (key in intervals and intervals[key].holds(value))}
        if (known := repr(listed)) not in self._idle:
            ends = [{key: span.limits[end] for key, span in intervals.items()} for end in (0, -1)]
            corners = [overlaid(self.first | end, listed) for end in ends]
            self._idle[known] = frozenset(
                key for key in self._ever_ignored if all(self._is_idle(key, corner) for corner in corners)
            )
        return self._idle[known]

    def active(self, params: Params) -> Params:
        """Without the idle keys, as a trial's record has it."""
        idle = self.idle(params)
        return {key: value for key, value in params.items() if key not in idle}

    def canonical(self, params: Params) -> Params:
        """With each idle key at its middle, so that points which train alike are equal."""
        return params | {key: self.middle[key] for key in sorted(self.idle(params))}

    def _is_idle(self, key: str, point: Params) -> bool:
        """Whether it is ignored at each limit of its range, and also when it is left out."""
        without = {other: value for other, value in point.items() if other != key}
        points = [without, *(without | {key: value} for value in self.ranges[key].limits)]
        with suppress(InputError):
            return all(_ignores(self.settings(one), key) for one in points)
        return False

    @cached_property
    def _ever_ignored(self) -> list[str]:
        return [key for key in self.ranges if any(_ignores(settings, key) for settings in self._pairwise)]

    def pairwise_settings(self) -> list[Training]:
        """The settings that stand for the whole space, from `first` on.

        They have every pair of two ranges' limits, with the other ranges at their first; and each entry of `try`.
        """
        return list(self._pairwise)

    def _parse_pairwise(self, where: str) -> list[Training]:
        found = []
        for keys in combinations(self.ranges, min(2, len(self.ranges))):
            for values in product(*(self.ranges[key].limits for key in keys)):
                found.append(self.settings(self.first | dict(zip(keys, values, strict=True)), where))
        for number, given in enumerate(self.tries):
            found.append(self.settings(overlaid(self.first, given), dotted(where, TRY, number)))
        return found

    def lowest_and_highest(self) -> list[Training]:
        """With every range at its low end, and at its high end; and so for each recipe in turn, where it is searched.

        Listed values that are no numbers keep their order.
        """
        listed = {key: span.limits for key, span in self.ranges.items()}
        recipes = [{RECIPE: name} for name in listed.pop(RECIPE, ())] or [{}]
        ordered = {k: sorted(v) if all(type(one) in (int, float) for one in v) else v for k, v in listed.items()}
        ends = [{key: values[end] for key, values in ordered.items()} for end in ((0, -1) if listed else (0,))]
        return [self.settings(recipe | end) for recipe in recipes for end in ends]

    def values_of(self, settings: Training) -> Params:
        """Another model's values of the settings that are searched here, as far as it has them.

        Its recipe is the listed one from which the fewest of its settings differ.
        """
        params, values = {}, asdict(settings)
        if self.recipes:
            theirs = dict(flattened(values))
            alike = {name: sum(theirs.get(k) == v for k, v in ours.items()) for name, ours in self._by_recipe.items()}
            params[RECIPE] = max(self.ranges[RECIPE].limits, key=alike.__getitem__)
        base = self.first | params
        for key, span in self.ranges.items():
            with suppress(KeyError, TypeError):
                params[key] = reduce(getitem, key.split("."), values)
            if isinstance(params.get(key), dict | tuple):  # a section or a list, which a range has in short forms
                meant = (one for one in span.limits if self.settings(base | {key: one}).at(key) == settings.at(key))
                params[key] = next(meant, params[key])
        return params

    @cached_property
    def _by_recipe(self) -> dict[str, Params]:
        """Every setting under each recipe, at the `first` of the other ranges."""
        return {name: dict(flattened(asdict(self.settings(self.first | {RECIPE: name})))) for name in self.recipes}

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
        with suppress(InputError):
            if self.holds(self.canonical(point)) and repr(self.settings(point)) == repr(settings):  # true is not 1
                return self.canonical(point)
        return None

    def holds(self, params: Params) -> bool:
        """Whether it has a value within every range, and no other key."""
        return params.keys() == self.ranges.keys() and all(span.holds(params[key]) for key, span in self.ranges.items())

    def levels(self, key: str) -> list[Any]:
        """The values of a range that a grid tries."""
        span = self.ranges[key]
        if isinstance(span, Choice):
            return list(span.values)
        low, high = span.min, span.max
        shares = [level / (LEVELS - 1) for level in range(LEVELS - 1)]
        values = [low * (high / low) ** share if span.log else low + (high - low) * share for share in shares]
        values.append(high)  # exactly, with no rounding
        step = self.step(key)
        if step:
            return sorted({int(low) + round((value - low) / step) * step for value in values})
        return [float(value) for value in values]

    def step(self, key: str) -> int | None:
        """The distance between the values of an integer setting; None for any other."""
        types = types_at(key, self.kind)
        if Any in types:  # the user's own `options` are integers if both ends are written so
            return 1 if all(isinstance(end, int) for end in self.ranges[key].limits) else None
        return None if int not in types else DEPTH_STEP if key == "network.depth" else 1

    @property
    def document(self) -> Document:
        """With every default written out: under each searched recipe, if it is of a key that recipes set."""
        document, keys = asdict(self.settings(self.first)), self._left_to_recipes()
        for key in keys:
            *above, name = key.split(".")
            del reduce(getitem, above, document)[name]
        for key, span in self.ranges.items():
            document = with_values(document, {key: {k: v for k, v in asdict(span).items() if v is not None}})
        for name, recipe in self.recipes.items():
            defaults = {key: value for key, value in self._by_recipe[name].items() if key in keys}
            document.setdefault(MEANINGS, {})[name] = with_values({}, defaults | recipe)
        return document | ({TRY: self.tries} if self.tries else {})

    def _left_to_recipes(self) -> set[str]:
        """The keys that any recipe sets and the model does not, so that a recipe can be added to a stored sweep."""
        if not self.recipes:
            return set()
        keys = {key for recipe in (*RECIPES.values(), *self.recipes.values()) for key in recipe}
        keys = (keys & self._by_recipe[self.first[RECIPE]].keys()) - dict(flattened(self.fixed)).keys()
        return {key for key in keys if not any(reaches([key], searched) for searched in self.ranges)}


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


def _recipes(
    raw: Mapping[str, Any], ranges: Mapping[str, Interval | Choice], tries: tuple[Params, ...], where: str
) -> dict[str, Recipe]:
    """Those that are searched or tried, by name."""
    names = [(where, name) for name in ranges[RECIPE].limits] if RECIPE in ranges else []
    tried = [(dotted(where, TRY, number), given[RECIPE]) for number, given in enumerate(tries) if RECIPE in given]
    if tried and not names:
        raise InputError(f"{tried[0][0]}.{RECIPE} needs a searched recipe, as in {RECIPE}: {{values: [hybrid]}}.")
    return {str(name): recipe_named(name, raw, key) for key, name in names + tried}


def _ignores(settings: Training, key: str) -> bool:
    return any(reaches([key], section) for section in settings.ignored())


def _without_ranges(raw: Mapping[str, Any], prefix: str, ranges: dict[str, Interval | Choice], where: str) -> Document:
    """What is fixed. The rest goes into `ranges`."""
    fixed = {}
    for name, value in raw.items():
        key = dotted(prefix, name)
        if not isinstance(value, Mapping):
            fixed[name] = value
        elif "values" in value:
            ranges[key] = parse(Choice, value, dotted(where, key))
        elif is_range(value):
            ranges[key] = parse(Interval, value, dotted(where, key))
        else:
            fixed[name] = _without_ranges(value, key, ranges, where)
    return fixed
