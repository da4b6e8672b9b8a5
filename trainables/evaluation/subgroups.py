"""How a model does on each sex, age band, view or site, and which of the gaps between them are more than chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trainables.evaluation import figures
from trainables.evaluation.metric_names import GROUP
from trainables.evaluation.table import PredictionTable

FEWEST = 10  # patients with a class, and as many without it, for a group to be judged on that class
MOST_VALUES = 30  # of a column that are scored: the commonest


@dataclass(frozen=True)
class Group:
    """The images that share one value of a column."""

    column: str
    value: str
    rows: np.ndarray  # their places in the table
    patients: int
    positives: np.ndarray  # (classes,): its images that have each class
    judged: tuple[int, ...]  # the classes that enough of its patients have, and enough have not

    @property
    def images(self) -> int:
        return len(self.rows)

    @property
    def too_small(self) -> bool:
        return not self.judged


def groups_in(table: PredictionTable) -> Iterator[Group]:
    """Of each column that has several values. An image whose value is unknown is in no group."""
    for column, cells in table.ground_truth.groups.items():
        values, counts = np.unique(cells[cells != ""], return_counts=True)
        if len(values) < 2:
            continue
        for value in values[np.sort(np.argsort(-counts, kind="stable")[:MOST_VALUES])]:
            rows = np.flatnonzero(cells == value)
            truth, patients = table.truth[rows], table.ground_truth.patients[rows]
            fewer = {n: min(len(np.unique(patients[truth[:, n] == side])) for side in (0, 1)) for n in table.reported}
            judged = tuple(number for number, count in fewer.items() if count >= FEWEST)
            yield Group(column, str(value), rows, len(np.unique(patients)), (truth == 1).sum(axis=0), judged)


def group_metrics(table: PredictionTable, classes: Sequence[str], thresholds: np.ndarray | None) -> dict[str, float]:
    """Named `group/COLUMN/VALUE/…`."""
    found: dict[str, float] = {}
    for group in groups_in(table):
        own = {"images": group.images, "patients": group.patients}
        own |= {f"positives/{number}": int(group.positives[number]) for number in table.reported}
        found |= figures.named(
            own | figures.metrics_of(table.subset(group.rows), thresholds),
            classes,
            f"{GROUP}/{group.column}/{group.value}",
        )
    return found
