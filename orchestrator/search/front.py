"""The Pareto front of an objective that is a list of metrics, and how balanced a point is. Imports no NumPy."""

from collections.abc import Iterable
from operator import ge

from orchestrator.records.trial import Trial
from trainables.evaluation.objective import Objective
from trainables.training.progress import Epoch

Point = tuple[float, ...]  # higher is better in each place


def point_of(objective: Objective, epoch: Epoch) -> Point:
    """Of an epoch that the objective can score."""
    return tuple(direction * epoch.metrics[name] for name, direction in objective.items())


def dominates(one: Point, other: Point) -> bool:
    """Whether it is as good in every place, and better in one."""
    return one > other and all(map(ge, one, other))


def shortfalls(points: Iterable[Point], front: Iterable[Point]) -> list[Point]:
    """How far each point lies behind the front's best in each place, as a share of the front's range there."""
    spans = [(max(values), max(values) - min(values)) for values in zip(*front, strict=True)]
    return [
        tuple((best - value) / width if width else 0.0 for value, (best, width) in zip(point, spans, strict=True))
        for point in points
    ]


class Front:
    """The trials whose best epoch no other's dominates, kept up to date as they change.

    Health counts as one more place of a point. So a trial that has stalled or misses `require` displaces no sound one.
    """

    def __init__(self, objective: Objective, trials: Iterable[Trial] = ()) -> None:
        self.objective = objective
        self.members: dict[int, Point] = {}  # by the trial's number
        self._points: dict[int, Point] = {}  # of the dominated ones too, which come back if a member is taken out
        for trial in trials:
            self.put(trial)

    def put(self, trial: Trial, counts: bool = True) -> None:
        """Takes in a searched trial's newest record. One that does not count is taken out."""
        best, point = trial.best, None
        if counts and best and best.metrics.keys() >= self.objective.keys():
            point = (best.standing[0], *point_of(self.objective, best))
        if point == self._points.get(trial.number):
            return
        self._points.pop(trial.number, None)
        if former := self.members.pop(trial.number, None):
            for number, other in self._points.items():
                if dominates(former, other):
                    self._offer(number, other)
        if point:
            self._points[trial.number] = point
            self._offer(trial.number, point)

    def _offer(self, number: int, point: Point) -> None:
        if not any(dominates(member, point) for member in self.members.values()):
            self.members = {key: member for key, member in self.members.items() if not dominates(point, member)}
            self.members[number] = point
