"""The folds of one winner's settings, with their metrics."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

from orchestrator.report.entry import Estimates
from trainables.evaluation.figures import estimates_of
from trainables.evaluation.table import PredictionTable

POOLED = "pooled"


@dataclass(frozen=True)
class CrossValidation:
    """Each fold's predictions for the part that it held out, by the fold's name."""

    folds: dict[str, PredictionTable]

    @cached_property
    def each(self) -> dict[str, Estimates]:
        return {name: estimates_of(table) for name, table in self.folds.items()}

    @cached_property
    def pooled(self) -> Estimates:
        return estimates_of(PredictionTable.pooled(list(self.folds.values())))

    def values(self, metric: str) -> list[float]:
        """In the folds where it is defined."""
        return [estimates[metric].value for estimates in self.each.values() if metric in estimates]

    def mean(self, metric: str) -> float | None:
        return fmean(self.values(metric)) if self.values(metric) else None

    def deviation(self, metric: str) -> float | None:
        return stdev(self.values(metric)) if len(self.values(metric)) > 1 else None
