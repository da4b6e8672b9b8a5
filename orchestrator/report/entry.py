"""One model or baseline in a comparison, with its metrics and their intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from orchestrator.records.predictions import StoredPredictions
from orchestrator.report.blocks import IntervalCell
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import EXTERNAL
from trainables.evaluation.model_results import mean_ood_auroc
from trainables.evaluation.operating_points import Goal
from trainables.evaluation.subgroups import Breakdown, breakdown
from trainables.evaluation.table import PredictionTable

if TYPE_CHECKING:
    from orchestrator.records.trial import Trial

Estimates = dict[str, Estimate]

# Keys of `Entry.estimates` for the mean OOD AUROC over the leading sets. `ood:SCORE` is that of any one score.
LEADING = "ood"  # by the entry's own score
COMBINED = "ood:combined"
FLAGGING = "ood, as flagged"  # by `combined`, as `predict` flags; or else by its own score

SMALLEST_LEAD = 0.001  # that three decimal places can show
WEAK = 0.7  # the AUROC under which a model tells little
FLAT = 0.05  # probabilities that vary by less than this share of their mean are an untrained network's


@dataclass(frozen=True, eq=False)
class Entry:
    """A model with all its trainings, or a baseline."""

    name: str
    runs: Sequence[StoredPredictions]  # the winner's first
    first_name: str  # of the first run alone, so that it does not pass for the mean
    seed: int  # for the spread of its trainings, so that equal metrics get equal intervals in every table
    goal: Goal
    leading_sets: Sequence[str]
    trials: Sequence["Trial"] = ()  # of the runs, if they come from a sweep
    method: str = ""  # as `kind_of` gives it
    baseline: bool = False
    seen: Sequence[str] = ()  # the OOD sets that are made as its training's outliers were

    @property
    def first(self) -> StoredPredictions:
        return self.runs[0]

    @cached_property
    def table(self) -> PredictionTable:
        """The first run's predictions for the test images."""
        return self.first.table

    @property
    def scores(self) -> list[str]:
        return list(self.table.predictions.scores)

    @property
    def own_score(self) -> str | None:
        return self.first.results.own_score

    @property
    def reviewed(self) -> dict[str, float]:
        """The share of each set that the first run sends to review."""
        return self.trials[0].tested.reviewed if self.trials and self.trials[0].tested else {}

    @cached_property
    def each(self) -> list[Estimates]:
        """The metrics of each run."""
        return [self._estimates_of(run) for run in self.runs]

    @cached_property
    def estimates(self) -> Estimates:
        """The mean over the runs. Those on an external set are under `external/NAME/`, with the `drop` in AUROC."""
        return mean_over_runs(self.each, self.seed)

    @cached_property
    def breakdown(self) -> Breakdown:
        """The first run's subgroups of the test images."""
        return breakdown(self.table, self.thresholds)

    @cached_property
    def thresholds(self) -> np.ndarray:
        """The first run's, for each class."""
        return self.first.results.thresholds(self.goal)

    @cached_property
    def guessing(self) -> list[bool]:
        """For each run, whether it cannot be told from a constant guess."""
        return [is_a_constant_guess(run.table, own) for run, own in zip(self.runs, self.each, strict=True)]

    @property
    def guesses(self) -> bool:
        """Whether its winner, or most of its trainings, cannot be told from a constant guess."""
        return self.guessing[0] or sum(self.guessing) > len(self.guessing) / 2

    def cell(self, metric: str, winner: bool = False) -> IntervalCell | None:
        """The metric for a table. With `winner`, the winner's own value stands under a mean."""
        cell = cell_of(self.estimates.get(metric))
        return cell and replace(
            cell,
            alarming=metric.startswith(LEADING) and cell.value < 0.5,
            winner=self.each[0][metric].value if winner and len(self.runs) > 1 else None,
        )

    def cells(self, metrics: Iterable[str], prefix: str = "", suffix: str = "") -> list[IntervalCell | None]:
        return [self.cell(prefix + metric + suffix) for metric in metrics]

    def _estimates_of(self, run: StoredPredictions) -> Estimates:
        estimates = run.results.estimates(run.ground_truth, self.goal)
        for name in run.external:
            there = self._on_external(name, run, estimates)
            estimates |= {f"{EXTERNAL}/{name}/{metric}": estimate for metric, estimate in there.items()}
        for score in run.results.test.familiar.scores:
            mean = mean_ood_auroc(estimates, self.leading_sets, score)
            if mean:
                estimates[f"{LEADING}:{score}"] = mean
        own = estimates.get(f"{LEADING}:{run.results.own_score}")
        return estimates | {LEADING: own, FLAGGING: estimates.get(COMBINED, own)} if own else estimates

    def _on_external(self, name: str, run: StoredPredictions, internal: Estimates) -> Estimates:
        """The drop is over the classes that both sets can score, so that it compares like with like."""
        table = replace(run.external[name], ground_truth=self.first.external[name].ground_truth)  # resampled once
        there = run.results.estimates_on(table, self.goal)
        shared = [number for number in table.ranked if f"auroc/{number}" in there.keys() & internal.keys()]
        drops = {f"drop/{number}": internal[f"auroc/{number}"] - there[f"auroc/{number}"] for number in shared}
        return there | drops | ({"drop": Estimate.mean(list(drops.values()))} if drops else {})


def mean_over_runs(each: Sequence[Estimates], seed: int) -> Estimates:
    """Of the metrics that all the runs have."""
    shared = [metric for metric in each[0] if all(metric in estimates for estimates in each)]
    return {metric: Estimate.over_runs([one[metric] for one in each], seed) for metric in shared}


def having(entries: Sequence[Entry], metric: str) -> list[Entry]:
    return [entry for entry in entries if metric in entry.estimates]


def is_a_constant_guess(table: PredictionTable, estimates: Mapping[str, Estimate]) -> bool:
    """Whether its AUROC is weak, and either within chance or drawn from probabilities that hardly move.

    Accuracy cannot tell, since a good model may never find a rare disease the likeliest class. A high AUROC with a wide
    interval is a sign of few images, and not of guessing.
    """
    area, p = estimates.get("auroc"), table.probabilities
    if not area or area.value >= WEAK:
        return False
    return not area.interval()[0] > 0.5 or bool((p.std(axis=0) < FLAT * p.mean(axis=0)).all())


def clear_sign(difference: Estimate) -> int:
    """1 or -1 where it is large enough to be written and its whole interval lies on that side of zero, or else 0."""
    low, high = difference.interval()
    return int(low > 0) - int(high < 0) if abs(difference.value) >= SMALLEST_LEAD else 0


def cell_of(estimate: Estimate | None) -> IntervalCell | None:
    return IntervalCell(estimate.value, *estimate.interval()) if estimate else None


def json_of(estimate: Estimate) -> dict[str, float | None]:
    low, high = (None if math.isnan(end) else end for end in estimate.interval())
    return {"value": estimate.value, "low": low, "high": high}
