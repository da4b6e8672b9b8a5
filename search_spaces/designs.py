"""The searches whose trials are laid out beforehand: a grid, and one setting at a time."""

import math
from random import Random
from typing import Any

from search_spaces.ranges import Choice, Params, Space

LEVELS = 5  # into which a range from min to max is cut


def levels(space: Space, key: str) -> list[Any]:
    span = space.ranges[key]
    if isinstance(span, Choice):
        return list(span.values)
    low, high = span.min, span.max
    shares = [level / (LEVELS - 1) for level in range(LEVELS - 1)]
    values = [low * (high / low) ** share if span.log else low + (high - low) * share for share in shares]
    values.append(high)  # exactly, with no rounding
    step = space.step(key)
    if step:
        return sorted({int(low) + round((value - low) / step) * step for value in values})
    return [float(value) for value in values]


def size(space: Space, sampler: str) -> int | None:
    """How many trials the sampler has to offer, if they are limited."""
    if sampler == "grid":
        return math.prod(len(levels(space, key)) for key in space.ranges)
    return len(changes_in_turn(space)) if sampler == "one_at_a_time" else None


def grid_point(space: Space, number: int, seed: int) -> Params:
    """In a scattered order, so that a budget smaller than the grid is not spent in one corner of it."""
    points = size(space, "grid") or 1
    # A stride that shares no factor with the grid's size visits every point once. The golden ratio spreads them evenly.
    stride = next(stride for stride in range(int(0.618 * points), points + 1) if math.gcd(stride, points) == 1)
    place = (Random(seed).randrange(points) + number * stride) % points
    params = {}
    for key in space.ranges:
        values = levels(space, key)
        place, level = divmod(place, len(values))
        params[key] = values[level]
    return params


def changes_in_turn(space: Space) -> list[Params]:
    """For each trial, what it changes in the best settings so far. The first sets all to their middle."""
    listed = {key: levels(space, key) for key in space.ranges}
    middle = {key: values[len(values) // 2] for key, values in listed.items()}
    return [middle, *({key: value} for key, values in listed.items() for value in values if value != middle[key])]
