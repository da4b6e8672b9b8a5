"""Finds settings that can be trained but cannot be what was meant: values past their limits, and ignored ones."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from search_spaces.documents import flattened
from search_spaces.ranges import TRY, Space, overlaid
from trainables.settings import Settings, Training
from trainables.settings.parsing import dotted

# A model with all of these was written out by `check` or by a store, and nobody chose the defaults that it holds.
# Every release has had them.
WRITTEN_OUT = {"weight_decay", "input_noise", "augment", "balance", "standardize", "fast", "guard"}
SWITCHED_OFF = (None, False, "none")  # and 0, which equals False
MAX_WEIGHT = 1e6  # of a metric in an objective


@dataclass(frozen=True)
class Problem:
    """One sentence about one key. New input is refused for it, or else only warned of it."""

    message: str
    refused: bool = True


def past_limits(settings: Settings, where: str = "") -> Iterator[Problem]:
    """Of every number at any depth, by the `least`, `most` and `usual` of its field."""
    for field in fields(settings):
        key, value = dotted(where, field.name), getattr(settings, field.name)
        if isinstance(value, Settings):
            yield from past_limits(value, key)
        elif isinstance(value, tuple | dict):
            for name, part in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(part, Settings):
                    yield from past_limits(part, dotted(key, name))
        elif isinstance(value, int | float):
            yield from _number_past_limits(key, value, field.metadata)


def heavy_weights(objective: Mapping[str, float], where: str) -> Iterator[Problem]:
    for metric, weight in objective.items():
        yield from _number_past_limits(dotted(where, metric), weight, {"least": -MAX_WEIGHT, "most": MAX_WEIGHT})


def ignored_settings(space: Space, written: Mapping[str, Any], where: str) -> Iterator[Problem]:
    """Those that have no effect anywhere in the space. `written` is the model as it stands in the file."""
    first = next(space.boundary_settings())
    chosen = [*space.ranges, *_chosen(first, written)]
    reasons = {key: why for key, why in first.ignored().items() if any(_within(one, key) for one in chosen)}
    for params in space.pairwise_params():
        if not reasons:
            return
        here = space.settings(params).ignored()
        reasons = {key: why for key, why in reasons.items() if key in here}
    for key, why in reasons.items():
        if any(_within(searched, key) for searched in space.ranges):
            yield Problem(f"{where}.{key} is searched but has no effect: {why}. Remove it.")
        else:
            yield Problem(f"{where}.{key} is set but has no effect: {why}.", refused=False)


def ignored_tries(space: Space, where: str) -> Iterator[Problem]:
    """The given settings that have no effect in their own entry of `try`."""
    for number, given in enumerate(space.tries):
        for key, why in space.settings(overlaid(space.first, given)).ignored().items():
            if any(_within(one, key) for one in given):
                yield Problem(f"{where}.{TRY}.{number}.{key} is set but has no effect: {why}.", refused=False)


def _number_past_limits(key: str, value: float, limits: Mapping[str, Any]) -> Iterator[Problem]:
    unit, found = limits.get("unit", ""), str(value)[:80]
    if value < limits.get("least", value):
        yield Problem(f"{key} should be at least {limits['least']:,}{unit}, not {found}.")
    elif value > limits.get("most", value):
        yield Problem(f"{key} should be at most {limits['most']:,}{unit}, not {found}.")
    elif value > limits.get("usual", value):
        yield Problem(f"{key} is {found}. Above {limits['usual']:,}, training is likely to diverge.", refused=False)


def _chosen(settings: Training, written: Mapping[str, Any]) -> list[str]:
    """The dotted keys that the user gave a value: one other than the default, or the default written by hand."""
    defaults = {field.name: field.default for field in fields(settings)}
    defaults = {name: asdict(value) if isinstance(value, Settings) else value for name, value in defaults.items()}
    default_at, value_at = dict(flattened(defaults)), dict(flattened(asdict(settings)))
    changed = [key for key, _ in flattened(written) if value_at.get(key) != default_at.get(key)]
    if written.keys() >= WRITTEN_OUT:
        return changed
    return changed + [key for key, value in flattened(written) if value not in SWITCHED_OFF]


def _within(key: str, section: str) -> bool:
    return key == section or key.startswith(f"{section}.")
