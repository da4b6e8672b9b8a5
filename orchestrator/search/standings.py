"""Trials in the order of a score, kept sorted as they change, so that a long search is as quick as a short one."""

from bisect import bisect_left, insort

from orchestrator.records.trial import Standing


class Standings:
    """Trials' numbers, from the best to the worst. Ties go to the lower number."""

    def __init__(self) -> None:
        self._standing: dict[int, Standing] = {}
        self._ascending: list[tuple[Standing, int]] = []  # with each number negated

    def put(self, number: int, standing: Standing | None) -> None:
        """None takes the trial out."""
        if number in self._standing:
            del self._ascending[bisect_left(self._ascending, (self._standing.pop(number), -number))]
        if standing is not None:
            self._standing[number] = standing
            insort(self._ascending, (standing, -number))

    def __getitem__(self, place: int) -> int:
        """The best is at 0."""
        return -self._ascending[-1 - place][1]

    def __len__(self) -> int:
        return len(self._ascending)
