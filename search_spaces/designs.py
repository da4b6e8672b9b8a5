"""The searches whose trials are laid out beforehand: a grid, and one setting at a time."""

import math
from collections.abc import Iterator
from itertools import islice
from random import Random

from search_spaces.ranges import Params, Space


def size(space: Space, sampler: str, most: int) -> int | None:
    """How many trials the sampler has to offer, if they are limited. A grid's are counted only up to `most`."""
    if sampler == "grid":
        return len(grid(space, most, seed=0))
    return len(changes_in_turn(space)) if sampler == "one_at_a_time" else None


def grid(space: Space, most: int, seed: int) -> list[Params]:
    """Its first points, in a scattered order, so that a budget smaller than the grid is not spent in one corner."""
    return list(islice(_distinct_points(space, seed), most))


def _distinct_points(space: Space, seed: int) -> Iterator[Params]:
    levels = {key: space.levels(key) for key in space.ranges}
    points = math.prod(map(len, levels.values()))
    # A stride that shares no factor with the grid's size visits every point once. The golden ratio spreads them evenly.
    stride = next(stride for stride in range(int(0.618 * points), points + 1) if math.gcd(stride, points) == 1)
    start = Random(seed).randrange(points)
    for number in range(points):
        place, params = (start + number * stride) % points, {}
        for key, values in levels.items():
            place, level = divmod(place, len(values))
            params[key] = values[level]
        if params == space.canonical(params):  # the others differ from one of these only in keys with no effect
            yield params


def changes_in_turn(space: Space) -> list[Params]:
    """For each trial, what it changes in the best settings so far. The first sets all to their middle."""
    middle = space.middle
    return [middle, *({key: value} for key in middle for value in space.levels(key) if value != middle[key])]
