"""Finds settings that cannot be what was meant: numbers past their bounds, and settings that have no effect."""

import operator
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from search_spaces.documents import flattened, reaches
from search_spaces.durations import Duration
from search_spaces.ranges import TRY, Space, overlaid
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import Settings, Training
from trainables.settings.parsing import dotted
from trainables.settings.sources import Data

BOUNDS = {"ge": "at least", "gt": "greater than", "le": "at most", "lt": "less than"}
# A model with all of these was written out by `check` or by a store, and nobody chose the defaults that it holds.
WRITTEN_OUT = {"augment", "balance", "standardize", "fast", "guard"}
SWITCHED_OFF = (None, False, "none")  # and 0, which equals False
UNLABELLED_USERS = "Only a JEM, a classifier with `outliers`, or your own code uses unlabelled images."


@dataclass(frozen=True)
class Problem:
    """One sentence about one key. New input is refused for it, or else only warned of it."""

    message: str
    refused: bool = True


def past_limits(value: Any, key: str = "", field: Any = None) -> Iterator[Problem]:
    """Of every number in these settings, at any depth, by the bounds of the field that holds it."""
    if isinstance(value, Settings):
        for inner in fields(value):
            yield from past_limits(getattr(value, inner.name), dotted(key, inner.name), inner)
    elif isinstance(value, tuple | dict):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from past_limits(item, dotted(key, name), field)
    elif isinstance(value, int | float) and field.metadata:
        unit, found = " s" if field.type in (Duration, Duration | None) else "", str(value)[:80]
        for kind, bound in field.metadata["bounds"].items():
            if not getattr(operator, kind)(value, bound):
                yield Problem(f"{key} should be {BOUNDS[kind]} {bound:,}{unit}, not {found}.")
        if (usual := field.metadata.get("warn_above")) and value > usual:
            yield Problem(f"{key} is {found}. Above {usual:,}, training is likely to diverge.", refused=False)


def ignored_settings(space: Space, written: Mapping[str, Any], where: str, kept: Container[str]) -> Iterator[Problem]:
    """Those that have no effect anywhere in the space, or in their own entry of `try`.

    `written` is the model as it stands in the file. `kept` has the keys whose earlier defaults a stored sweep keeps.
    """
    first, *others = space.pairwise_settings()
    chosen = _chosen(first, written)
    for key, why in first.ignored().items():
        if all(key in settings.ignored() for settings in others):
            if reaches(space.ranges, key):
                yield Problem(f"{where}.{key} is searched but has no effect: {why}. Remove it.")
            elif reaches(chosen, key) and f"{where}.{key}" not in kept:
                yield Problem(f"{where}.{key} is set but has no effect: {why}.", refused=False)
    for number, given in enumerate(space.tries):
        for key, why in space.settings(overlaid(space.first, given)).ignored().items():
            if reaches(given, key):
                yield Problem(f"{where}.{TRY}.{number}.{key} is set but has no effect: {why}.", refused=False)


def uses_unlabelled(space: Space) -> bool:
    return any(settings.uses_unlabelled for settings in space.pairwise_settings())


def unused_images(models: Iterable[tuple[Data, Space]]) -> Iterator[Problem]:
    """Of a sweep that has unlabelled images, none of which any model learns from."""
    having = [(data, space) for data, space in models if data.unlabelled or data.labelled]
    if having and not any(uses_unlabelled(space) for _, space in having):
        which = "data.unlabelled" if having[0][0].unlabelled else "the images whose labels data.labelled drops"
        yield Problem(f"No model learns from {which}. {UNLABELLED_USERS}", False)


def _chosen(settings: Training, written: Mapping[str, Any]) -> list[str]:
    """The dotted keys that the user gave a value: one other than the default, or the default written by hand."""
    defaults = {field.name: field.default for field in fields(settings)}
    defaults = {name: asdict(value) if isinstance(value, Settings) else value for name, value in defaults.items()}
    default_at, value_at = dict(flattened(defaults)), dict(flattened(asdict(settings)))
    changed = [key for key, _ in flattened(written) if value_at.get(key) != default_at.get(key)]
    if written.keys() >= WRITTEN_OUT:
        of_recipes = [pair for recipe in RECIPES.values() for pair in recipe.items() if settings.generative]
        return [key for key, value in flattened(written) if key in changed and (key, value) not in of_recipes]
    return changed + [key for key, value in flattened(written) if value not in SWITCHED_OFF]
