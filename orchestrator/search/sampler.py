"""Proposes settings. A proposal depends on the records alone, so there is no other state to keep."""

from collections import deque
from collections.abc import Iterator
from random import Random

import numpy as np

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.bayesian import most_promising
from orchestrator.search.cube import Cube
from orchestrator.search.history import History
from orchestrator.search.state import SearchState
from search_spaces.ranges import Choice, Params, Space, overlaid
from trainables.seeds import derive
from trainables.settings.references import is_reference


def next_params(search: SearchState) -> Params:
    """Settings for a model's next trial. Given ones come first, and the sampler fills in what they leave open."""
    points = search.untried_points
    if points is None:
        params = _proposed(search) if search.model.space.ranges else {}
    elif search.waiting:
        params = search.model.space.middle
    else:
        params = next(point for point in points if point is not None)
    return overlaid(params, search.waiting[0]) if search.waiting else params


def try_out_sampler(record: SweepRecord) -> None:
    """Has a sampler that is named as MODULE:NAME make a few proposals, so that it fails before any training."""
    if not is_reference(record.sweep.file.search.sampler):
        return
    for name in record.sweep.models:
        search = SearchState(record, name)
        for _ in range(3):
            params = search.model.space.active(_proposed(search))
            search.put(Trial(model=name, number=search.next_number, params=params, state="diverged"))


def _proposed(search: SearchState) -> Params:
    place = search.record.sweep.file.seed, search.name, search.next_number
    space, seed = search.model.space, derive(*place) % 2**32
    if search.settings.sampler == "gp":
        drawn = most_promising(search, np.random.default_rng(seed))
    else:
        from orchestrator.search.studies import asked  # only now, since most searches need no Optuna

        drawn = asked(search, seed)
    random = Random(derive(*place, "untried"))
    if untried := _nearest_untried(drawn, search.history, random):
        return untried
    # Once every point of a small space has been tried, the drawn one is tried again with another seed.
    anywhere = Cube(space).point([random.random() for _ in space.ranges])
    return drawn if search.history.trial_at(anywhere) else anywhere


def _nearest_untried(drawn: Params, history: History, random: Random) -> Params | None:
    """The drawn point if it is new, and otherwise the untried one that the fewest steps lead to."""
    queue, seen = deque([drawn]), {repr(drawn)}
    while queue:  # it goes on only from tried points, so the size of the space does not matter
        point = queue.popleft()
        if not history.trial_at(point):
            return point
        neighbours = [one for one in _neighbours(point, history.space) if repr(one) not in seen]
        random.shuffle(neighbours)
        seen.update(map(repr, neighbours))
        queue.extend(neighbours)
    return None


def _neighbours(point: Params, space: Space) -> Iterator[Params]:
    """The points that differ by one step of an integer or ordered setting, or in one unordered setting."""
    for key, span in space.ranges.items():
        if isinstance(span, Choice):
            place = span.place(point[key])
            values = span.values[max(0, place - 1) : place + 2] if span.is_ordered else span.values
        else:
            step = space.step(key)
            values = tuple(filter(span.holds, (point[key] - step, point[key] + step))) if step else ()
        yield from (point | {key: value} for value in values)
