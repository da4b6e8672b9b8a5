"""What an audit has found: as numbers for a program, and as a report for a person."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.document import Document
from orchestrator.report.entry import Entry
from orchestrator.report.predictions import report_of
from trainables.errors import some
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.figures import named

Json = dict[str, Any]


@dataclass(repr=False)
class Audit:
    """The figures of one model or several. `metrics`, `intervals` and `gaps` are the first model's."""

    comparison: ModelComparison
    cautions: list[str]  # what was guessed or left out, and may change the answer
    notes: list[str]  # how the sheets were read
    objections: list[str]  # what the sheets themselves say against trusting the models

    @property
    def answer(self) -> list[str]:
        """Which model to use, how sure that is, what stands against it, and its numbers."""
        return self._document.in_short

    @property
    def alarms(self) -> list[str]:
        """The reasons to distrust a model altogether, such as that it only guesses."""
        return self._document.alarms

    @property
    def metrics(self) -> dict[str, float]:
        return self._first["metrics"]

    @property
    def intervals(self) -> dict[str, list[float]]:
        """Each metric's 95% interval, as its two ends."""
        return self._first["intervals"]

    @property
    def gaps(self) -> list[Json]:
        """Between subgroups: those that survive the correction for the number of comparisons."""
        return self._first["gaps"]

    @cached_property
    def models(self) -> dict[str, Json]:
        """By name, each model's `metrics`, `intervals`, `thresholds` and `gaps`."""
        return {model.name: self._of(model) for model in self.comparison.models}

    @cached_property
    def differences(self) -> list[Json]:
        """For each pair of models and each metric, the paired difference with its interval."""
        found = []
        for one, other in combinations(self.comparison.models, 2):
            paired = {
                name: own - other.estimates[name] for name, own in one.estimates.items() if name in other.estimates
            }
            for metric, difference in named(paired, self.comparison.classes).items():
                found.append({"model": one.name, "minus": other.name, "metric": metric, **_spelt(difference)})
        return found

    def as_json(self) -> Json:
        """What `jemsweep audit --json` prints."""
        first = self.comparison.models[0]
        return {
            **self._first,
            "classes": list(self.comparison.classes),
            "multilabel": self.comparison.multilabel,
            "positive": self.comparison.positive,
            "too_small": [group.name for group in first.breakdown.groups if group.too_small],
            "models": self.models,
            "differences": self.differences,
            "answer": self.answer,
            "alarms": self.alarms,
            "cautions": self.cautions,
            "notes": self.notes,
        }

    def write(self, out: str | PathLike[str], tables: str | PathLike[str] | None = None) -> list[Path]:
        """Writes the page, and into the folder `tables` the files for a paper. Returns the files in that folder."""
        return self._document.write(Path(out), None if tables is None else Path(tables))

    def __getitem__(self, field: str) -> Any:
        return self.as_json()[field]

    def __repr__(self) -> str:
        areas = [f"{model.name} {model.estimates['auroc'].value:.3f}" for model in self.comparison.models]
        return f"<jemsweep audit of {len(self.comparison.models[0].table):,} images: AUROC of {', '.join(areas)}>"

    @cached_property
    def _document(self) -> Document:
        return report_of(self.comparison, some(self._names, 3), self.cautions, self.notes, self.objections)

    @property
    def _names(self) -> list[str]:
        return [model.name for model in self.comparison.models]

    @property
    def _first(self) -> Json:
        return self.models[self._names[0]]

    def _of(self, model: Entry) -> Json:
        classes, truth = self.comparison.classes, model.table.ground_truth
        counts: dict[str, float] = {"images": len(model.table), "patients": len(set(truth.patients))}
        estimates = named(model.estimates, classes)
        for group in model.breakdown.groups:
            counts |= named(group.counts, classes, group.name)
            estimates |= named(group.estimates, classes, group.name)
        intervals = {name: list(estimate.interval()) for name, estimate in estimates.items()}
        thresholds = {classes[number]: float(model.thresholds[number]) for number in model.table.reported}
        return {
            "metrics": {name: estimate.value for name, estimate in estimates.items()} | counts,
            "intervals": {name: ends for name, ends in intervals.items() if all(map(math.isfinite, ends))},
            "thresholds": {name: threshold for name, threshold in thresholds.items() if math.isfinite(threshold)},
            "gaps": [
                {"column": gap.column, "value": gap.value, "metric": metric, "own": gap.own, "others": gap.others}
                | _spelt(gap.difference)
                | {"p": gap.p}
                for gap in model.breakdown.gaps
                for metric in named({gap.metric: None}, classes)
            ],
        }


def _spelt(difference: Estimate) -> Json:
    low, high = (end if math.isfinite(end) else None for end in difference.interval())
    return {"difference": difference.value, "low": low, "high": high}
