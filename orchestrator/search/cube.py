"""A model's ranges as the unit cube, in which near points are settings that train alike."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from search_spaces.documents import same
from search_spaces.ranges import Choice, Interval, Params, Space


class Cube:
    """A range of numbers is one side, from 0 to 1. A list of other values has a side for each of them."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._steps = {key: space.step(key) for key, span in space.ranges.items() if isinstance(span, Interval)}

    def point(self, shares: Sequence[float]) -> Params:
        """The settings that lie this far along each range, from 0 to 1."""
        keys = self.space.ranges
        return self.space.canonical({key: self._value(key, share) for key, share in zip(keys, shares, strict=True)})

    def shares(self, params: Params) -> list[float]:
        """The reverse of `point`. A pilot's value may lie outside a range, and one that it lacks lies in the middle."""
        return [_share(span, params.get(key, self.space.middle[key])) for key, span in self.space.ranges.items()]

    def places(self, points: Sequence[Params]) -> np.ndarray:
        """A row for each point. A pilot's value that is not in a list lies equally far from all that are."""
        spans = self.space.ranges
        shares = np.reshape([self.shares(point) for point in points], (len(points), len(spans)))
        sides = [
            np.transpose([[same(point.get(key), listed) for point in points] for listed in span.values])
            if isinstance(span, Choice) and not span.is_ordered
            else column[:, None]
            for (key, span), column in zip(spans.items(), shares.T, strict=True)
        ]
        return np.hstack(sides, dtype=float)

    def _value(self, key: str, share: float) -> Any:
        span = self.space.ranges[key]
        if isinstance(span, Choice):
            return span.values[min(int(share * len(span.values)), len(span.values) - 1)]
        value = span.min * (span.max / span.min) ** share if span.log else span.min + (span.max - span.min) * share
        if step := self._steps[key]:
            return int(span.min + step * min(round((value - span.min) / step), (span.max - span.min) // step))
        return float(span.nearest(value))


def _share(span: Interval | Choice, value: Any) -> float:
    with suppress(TypeError, ValueError):  # a pilot's value that does not compare with those of the range
        if isinstance(span, Choice):
            return (span.place(span.nearest(value)) + 0.5) / len(span.values)
        if span.log:
            return math.log(value / span.min) / math.log(span.max / span.min)
        return (value - span.min) / (span.max - span.min)
    return 0.5
