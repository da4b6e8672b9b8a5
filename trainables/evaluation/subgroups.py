"""How a model does on each sex, age band, view or site, and which of the gaps between them are more than chance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TypeVar

import numpy as np

from trainables.evaluation import figures
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import CALIBRATED, GROUP
from trainables.evaluation.table import PredictionTable

Value = TypeVar("Value")

FEWEST = 10  # patients with a class, and as many without it, for a group to be judged on that class
MOST_VALUES = 30  # of a column that are scored: the commonest
FALSE_ALARMS = 0.05  # the chance that any gap is pointed out between groups that are all alike
COMPARED = ("auroc", "sensitivity", "specificity", "oe")  # not the ECE, which is larger in a smaller group
OF_EACH_CLASS = (*COMPARED, "ap", "ece")  # a group has the other metrics only as means


@dataclass(frozen=True)
class Group:
    """The images that share one value of a column."""

    column: str
    value: str
    rows: np.ndarray  # their places in the table
    patients: int
    positives: np.ndarray  # (classes,): its images that have each class
    judged: tuple[int, ...]  # the classes that enough of its patients have, and enough have not
    shared: tuple[int, ...] = ()  # the classes over which the groups of its column are averaged
    estimates: dict[str, Estimate] = field(default_factory=dict)  # `breakdown` fills them in

    @property
    def name(self) -> str:
        return f"{GROUP}/{self.column}/{self.value}"

    @property
    def images(self) -> int:
        return len(self.rows)

    @property
    def too_small(self) -> bool:
        return not self.judged

    @property
    def is_comparable(self) -> bool:
        """Whether its means are over the shared classes. If not, they are over those that it can judge."""
        return bool(self.shared) and set(self.shared) <= set(self.judged)

    def part_of(self, table: PredictionTable) -> PredictionTable:
        return replace(table.subset(self.rows), averaged=self.shared if self.is_comparable else self.judged)

    @property
    def counts(self) -> dict[str, float]:
        positives = {f"positives/{number}": int(count) for number, count in enumerate(self.positives)}
        return {"images": self.images, "patients": self.patients, **positives}


@dataclass(frozen=True)
class Gap:
    """One group against all the other groups of its column together."""

    column: str
    value: str
    metric: str  # such as `sensitivity/3`; or `auroc`, for the mean over the shared classes
    own: float
    others: float
    difference: Estimate
    p: float  # in a `Breakdown`, corrected for the number of comparisons


@dataclass(frozen=True)
class Breakdown:
    """A model's figures for each group, and the gaps that survive Holm's correction, the largest first."""

    groups: list[Group]
    gaps: list[Gap]
    comparisons: int
    unscored: dict[str, int]  # for a column with too many values, how many were left out


def breakdown(table: PredictionTable, thresholds: np.ndarray | None = None) -> Breakdown:
    """All groups share the thresholds, and the whole table's resamples, since a patient may be in several groups."""
    groups = []
    for group in groups_in(table):
        estimates = figures.estimates_of(group.part_of(table), thresholds, table.ground_truth.resamples[group.rows])
        groups.append(replace(group, estimates=kept_for_groups(estimates)))

    tried, unscored = [], {}
    for column, cells in table.ground_truth.groups.items():
        tried += _gaps_among([group for group in groups if group.column == column], table)
        values = len(set(cells) - {""})
        if values > MOST_VALUES:
            unscored[column] = values - MOST_VALUES

    by_name = {(group.column, group.value): group for group in groups}
    pooled = [_against_all_others(gap, by_name[gap.column, gap.value], table, thresholds) for gap in _surviving(tried)]
    gaps = sorted(filter(None, pooled), key=lambda gap: -abs(gap.difference.value))
    return Breakdown(groups, gaps, len(tried), unscored)


def groups_in(table: PredictionTable) -> Iterator[Group]:
    """Of each column that has several values. An image whose value is unknown is in no group."""
    for column, cells in table.ground_truth.groups.items():
        values, counts = np.unique(cells[cells != ""], return_counts=True)
        if len(values) < 2:
            continue
        commonest = values[np.sort(np.argsort(-counts, kind="stable")[:MOST_VALUES])]
        groups = [_group(table, column, str(value)) for value in commonest]
        # Means over different classes would differ by that alone. A small group must not narrow them for all the rest.
        most = max(len(group.judged) for group in groups)
        shared = set.intersection(*(set(group.judged) for group in groups if len(group.judged) >= most / 2))
        yield from (replace(group, shared=tuple(sorted(shared))) for group in groups)


def _group(table: PredictionTable, column: str, value: str) -> Group:
    rows = np.flatnonzero(table.ground_truth.groups[column] == value)
    truth, patients = table.truth[rows], table.ground_truth.patients[rows]
    fewer = {n: min(len(np.unique(patients[truth[:, n] == side])) for side in (0, 1)) for n in table.reported}
    judged = tuple(number for number, count in fewer.items() if count >= FEWEST)
    return Group(column, value, rows, len(np.unique(patients)), (truth == 1).sum(axis=0), judged)


def metrics_in(group: Group, table: PredictionTable, thresholds: np.ndarray | None) -> dict[str, float]:
    """What is recorded of a group."""
    return group.counts | kept_for_groups(figures.metrics_of(group.part_of(table), thresholds))


def kept_for_groups(found: Mapping[str, Value]) -> dict[str, Value]:
    """Every metric for every finding in every group would be thousands."""

    def is_kept(name: str) -> bool:
        kind, _, of_class = name.removeprefix(f"{CALIBRATED}/").partition("/")
        return not of_class or (kind in OF_EACH_CLASS and not name.startswith(CALIBRATED))

    return {name: value for name, value in found.items() if is_kept(name)}


def _gaps_among(groups: Sequence[Group], table: PredictionTable) -> list[Gap]:
    """Every comparison within one column, with its uncorrected p-value."""
    able = {
        f"{kind}/{number}": [group for group in groups if number in group.judged]
        for kind, number in product(COMPARED, table.reported)
        if kind != "auroc" or number in table.ranked
    }
    if len(table.ranked) > 1:
        able["auroc"] = [group for group in groups if group.is_comparable and len(group.shared) > 1]

    gaps: list[Gap] = []
    tables = {group.value: group.part_of(table) for group in groups}
    for metric, candidates in able.items():
        scored = [group for group in candidates if metric in group.estimates]
        cases = [figures.cases_behind(metric, tables[group.value], None) for group in scored]
        gaps += _against_the_others(scored, cases, metric)
    return gaps


def _against_the_others(groups: list[Group], cases: list[float], metric: str) -> Iterator[Gap]:
    """Against the mean of the others' own figures, since pooling groups of different prevalence raises an AUROC."""
    if len(groups) < 2:
        return
    estimates = [group.estimates[metric] for group in groups]
    error_of_one_case = Estimate.mean(estimates, cases).standard_error * math.sqrt(sum(cases))
    for place in range(len(groups)) if len(groups) > 2 else [int(np.argmin(cases))]:  # two groups make one comparison
        own, other_cases = estimates[place], cases[:place] + cases[place + 1 :]
        others = Estimate.mean(estimates[:place] + estimates[place + 1 :], other_cases)
        difference = own - others
        # A small group that happens to score perfectly hardly varies when it is resampled. Were all alike, it would.
        if_alike = error_of_one_case * math.sqrt(1 / cases[place] + 1 / sum(other_cases))
        p = _p_value(difference.value, max(difference.standard_error, if_alike))
        yield Gap(groups[place].column, groups[place].value, metric, own.value, others.value, difference, p)


def _against_all_others(gap: Gap, group: Group, table: PredictionTable, thresholds: np.ndarray | None) -> Gap | None:
    """The gap as it is reported: against the images of every other group, however small. None if it is then unclear."""
    rows = np.flatnonzero(~np.isin(table.ground_truth.groups[gap.column], ["", gap.value]))
    rest, resamples = table.subset(rows), table.ground_truth.resamples[rows]
    kind, _, of_class = gap.metric.partition("/")
    numbers = [int(of_class)] if of_class else group.shared
    others = Estimate.mean([Estimate.of(figures.one_figure(kind, n, rest, resamples, thresholds)) for n in numbers])
    difference = group.estimates[gap.metric] - others
    stands = all(end * gap.difference.value > 0 for end in difference.interval())
    return replace(gap, others=others.value, difference=difference) if stands else None


def _p_value(difference: float, standard_error: float) -> float:
    """Two-sided, under a normal distribution."""
    return math.erfc(abs(difference) / math.sqrt(2) / max(standard_error, 1e-9))


def _surviving(tried: list[Gap]) -> list[Gap]:
    """Holm's step-down correction, which holds however the comparisons depend on each other."""
    ordered = sorted(tried, key=lambda gap: gap.p)
    corrected = np.maximum.accumulate([gap.p * (len(ordered) - rank) for rank, gap in enumerate(ordered)])
    return [replace(gap, p=float(p)) for gap, p in zip(ordered, corrected, strict=True) if p < FALSE_ALARMS]
