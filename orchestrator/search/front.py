"""The Pareto front of an objective that is a list of metrics, and how balanced a point is. Imports no NumPy."""

from collections.abc import Iterable, Sequence, Set
from operator import ge

from orchestrator.records.trial import Trial
from trainables.evaluation.objective import Objective
from trainables.training.progress import Epoch

Point = tuple[float, ...]  # higher is better in each place

AT_ONCE = 2000  # points that are added to a front, since the memory for that grows with their square
# The least range against which a shortfall is measured. Otherwise a thousandth of ECE, which is mere noise, could count
# for as much as a tenth of AUROC.
LEAST_RANGE = 0.2


def point_of(objective: Objective, epoch: Epoch) -> Point:
    """Of an epoch that the objective can score."""
    return tuple(direction * epoch.metrics[name] for name, direction in objective.items())


def dominates(one: Point, other: Point) -> bool:
    """Whether it is as good in every place, and better in one."""
    return one > other and all(map(ge, one, other))


def undominated(points: Set[Point]) -> set[Point]:
    """Each point has a bit, so that one `&` compares it with all the others. Pair by pair would take seconds."""
    bits = {point: 1 << number for number, point in enumerate(points)}
    as_good = dict.fromkeys(points, -1)  # the bits of those that are as good in each place so far
    for values in zip(*bits, strict=True):
        reaching, seen = {}, 0
        for value, bit in sorted(zip(values, bits.values(), strict=True), reverse=True):
            reaching[value] = seen = seen | bit
        for point, value in zip(bits, values, strict=True):
            as_good[point] &= reaching[value]
    return {point for point in points if as_good[point] == bits[point]}


def shortfalls(points: Sequence[Point], others: Iterable[Point] = ()) -> list[Point]:
    """How far each point lies behind the best in each place, as a share of the range there. `others` widen that."""
    spans = [(max(row), max(max(row) - min(row), LEAST_RANGE)) for row in zip(*points, *others, strict=True)]
    return [tuple((best - value) / width for value, (best, width) in zip(one, spans, strict=True)) for one in points]


class Front:
    """The trials whose best epoch no other's dominates, kept up to date as they change.

    Health counts as one more place of a point. So a trial that has stalled or misses `require` displaces no sound one.
    """

    def __init__(self, objective: Objective, trials: Iterable[Trial] = ()) -> None:
        self.objective = objective
        # By the trials' numbers. The dominated ones are kept too, since they come back if a member is taken out.
        self._points = {trial.number: point for trial in trials if (point := self._point_of(trial))}
        self.members = self._undominated()

    def put(self, trial: Trial, counts: bool = True) -> None:
        """Takes in a searched trial's newest record. One that does not count is taken out."""
        point = self._point_of(trial) if counts else None
        if point == self._points.get(trial.number):
            return
        self._points.pop(trial.number, None)
        if point:
            self._points[trial.number] = point
        if trial.number in self.members:
            self.members = self._undominated()
        elif point and not any(dominates(member, point) for member in self.members.values()):
            self.members = {number: member for number, member in self.members.items() if not dominates(point, member)}
            self.members[trial.number] = point

    def _point_of(self, trial: Trial) -> Point | None:
        if trial.best and trial.best.metrics.keys() >= self.objective.keys():
            return (trial.standing[0], *point_of(self.objective, trial.best))
        return None

    def _undominated(self) -> dict[int, Point]:
        front: set[Point] = set()
        points = list(self._points.values())
        for start in range(0, len(points), AT_ONCE):
            front = undominated(front.union(points[start : start + AT_ONCE]))
        return {number: point for number, point in self._points.items() if point in front}
