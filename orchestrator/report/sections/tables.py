"""The report's tables, for the page and for CSV alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Any

from orchestrator.report.results import LEADING, Entry, Results, is_clear
from orchestrator.search.summary import shown_metrics
from search_spaces.durations import spoken
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import HEADLINE, METRICS, OOD_AUROC
from trainables.settings import OOD_SCORES, VARIANCES
from trainables.training.progress import short


@dataclass(frozen=True)
class Interval:
    """A table's cell that holds a metric and its 95% interval."""

    value: float
    low: float
    high: float
    alarming: bool = False
    winner: float | None = None  # the winner's own value, where `value` is the mean over it and its repeats

    @classmethod
    def of(cls, estimate: Estimate | None, lowest: float = 0, alarm_under: float = -1) -> "Interval | None":
        return cls(estimate.value, *estimate.interval(lowest), estimate.value < alarm_under) if estimate else None


@dataclass(frozen=True)
class Table:
    """A header and rows, for the page and for CSV."""

    header: list[str]
    rows: list[list[Any]]  # text, numbers, a `Interval` or None
    baselines: frozenset[str] = frozenset()  # first cells of the rows that are set in another type
    headings: dict[str, str] = field(default_factory=dict)  # the page's words for a column, if not the CSV header's

    def flat(self) -> Iterator[list[Any]]:
        """With a column for each end of an interval."""
        wide = [any(isinstance(row[place], Interval) for row in self.rows) for place in range(len(self.header))]
        header = []
        for name, is_wide in zip(self.header, wide, strict=True):
            header += [name, f"{name} low", f"{name} high"] if is_wide else [name]
        yield header

        for row in self.rows:
            cells = []
            for cell, is_wide in zip(row, wide, strict=True):
                if isinstance(cell, Interval):
                    cells += [cell.value, cell.low, cell.high]
                else:
                    cells += [cell, cell, cell] if is_wide else [cell]
            yield cells


def tables(results: Results) -> dict[str, Table]:
    """Those that have any row."""
    made = {
        "headline": _headline(results),
        "differences": _differences(results),
        "classification": _classification(results),
        "classes": _classes(results),
        "ood": _ood(results),
        "review": _review(results),
        "runs": _runs(results),
        "data": _data(results),
        "traits": _traits(results),
        "trials": _trials(results),
    }
    baselines = frozenset(entry.name for entry in results.baselines)
    # Programs read the CSV files by their headers, so only the page uses these words.
    headings = {"figure": "metric", "less": "minus"}
    if results.ood_sets:
        headings[METRICS[OOD_AUROC].label] = results.headline[LEADING].label
    return {name: Table(header, rows, baselines, headings) for name, (header, rows) in made.items() if rows}


Made = tuple[list[str], list[list[Any]]]


def _labels(*names: str) -> dict[str, str]:
    return {name: METRICS[name].label for name in names}


def _estimates(entry: Entry, *names: str) -> list[Interval | None]:
    cells = []
    for name in names:
        cell = Interval.of(entry.estimates.get(name), alarm_under=0.5 if name.startswith(LEADING) else -1)
        if cell and len(entry.runs) > 1:
            cell = replace(cell, winner=entry.each[0][name].value)
        cells.append(cell)
    return cells


def _headline(results: Results) -> Made:
    if not results.models:
        split = "test" if results.record.state == "finished" else "val"
        shown = {trial.id: shown_metrics(results.record, trial, winner=True) for trial in results.winners.values()}
        names = [f"{split}/{name}" for name in HEADLINE if any(f"{split}/{name}" in own for own in shown.values())]
        return ["best so far", *names], [[trial, *map(own.get, names)] for trial, own in shown.items()]
    columns = _labels(*(OOD_AUROC if name == LEADING else name for name in results.headline))
    header = ["model", *columns.values(), "trainings", "parameters", "training time"]
    return header, [
        [
            entry.name,
            *_estimates(entry, *results.headline),
            len(entry.runs),
            entry.first.parameters,
            spoken(entry.first.seconds) if entry.first.seconds else None,
        ]
        for entry in results.entries
        if entry.estimates
    ]


def _differences(results: Results) -> Made:
    names = {name: metric.label for name, metric in results.headline.items()} | {LEADING: "OOD AUROC, own scores"}
    same_score = {f"{LEADING}:{score}": f"OOD AUROC, both by {score}" for score in OOD_SCORES}
    rows = []
    for one, other in (*combinations(results.models, 2), *product(results.models, results.baselines)):
        for metric, name in (names | (same_score if other.trials else {})).items():
            if metric in one.estimates and metric in other.estimates:
                difference = one.estimates[metric] - other.estimates[metric]
                direction = METRICS[metric].direction if metric in METRICS else 1
                better = one if direction * difference.value > 0 else other
                verdict = f"{better.name} is better" if is_clear(difference) else "the data cannot tell them apart"
                if better.guesses and is_clear(difference):
                    verdict = f"none: {better.name} cannot be told from a constant guess"
                rows.append([one.name, other.name, name, Interval.of(difference, -1), verdict])
    return ["model", "less", "figure", "difference", "verdict"], rows


def _classification(results: Results) -> Made:
    names = _labels("auroc", "average_precision", "brier", "ece", "mce")
    return ["model", *names.values()], [
        [e.name, *_estimates(e, *names)] for e in results.entries if "accuracy" in e.estimates
    ]


def _classes(results: Results) -> Made:
    names = _labels("auroc", "sensitivity", "specificity", "ppv")
    return ["model", "class", "threshold", *names.values()], [
        [
            entry.name,
            name,
            entry.first.results.threshold(label, results.sensitivity),
            *_estimates(entry, *(f"{n}/{label}" for n in names)),
        ]
        for label, name in enumerate(results.record.classes)
        for entry in results.entries
        if f"auroc/{label}" in entry.estimates
    ]


def _ood(results: Results) -> Made:
    sets = [f"{name} ({'steered the search' if results.steered(name) else 'test only'})" for name in results.ood_sets]
    return ["model", "score", *sets], [
        [
            entry.name,
            f"{score} (own)" if entry.trials and score == entry.first.results.own_score else score,
            *_estimates(entry, *(f"ood/{name}/{score}/auroc" for name in results.ood_sets)),
        ]
        for entry in results.entries
        for score in entry.first.results.test.familiar.scores
        if sets
    ]


def _review(results: Results) -> Made:
    keys = {"test": "test images"} | {f"ood/{name}": name for name in results.ood_sets}
    tested = [(model.name, model.trials[0].tested) for model in results.models]
    return ["model", *keys.values()], [[name, *map(one.reviewed.get, keys)] for name, one in tested if one]


def _runs(results: Results) -> Made:
    names = list(HEADLINE)
    names += [name for kind in VARIANCES for name in (kind, *(f"ood/{one}/{kind}" for one in results.ood_sets))]
    trials = [trial for model in results.models for trial in model.trials]
    shown = {trial.id: shown_metrics(results.record, trial, winner=True) for trial in trials}
    names = [f"test/{name}" for name in names if any(f"test/{name}" in own for own in shown.values())]
    return ["trial", "best epoch", "restarts", *names], [
        [trial.id, trial.best and trial.best.number, len(trial.restarts), *map(shown[trial.id].get, names)]
        for trial in trials
    ]


def _data(results: Results) -> Made:
    seen = results.record.overview
    if not seen:
        return [], []
    parts = [seen, *seen["splits"].values()]
    rows = [[name, *(part["per_class"][name] for part in parts)] for name in seen["classes"]]
    rows += [[f"all {kind}", *(part[kind] for part in parts)] for kind in ("images", "patients")]
    rows += [[f"OOD set {name}", s["val"] + s["test"], None, s["val"], s["test"]] for name, s in seen["ood"].items()]
    return ["class", "all", *seen["splits"]], rows


def _traits(results: Results) -> Made:
    traits = results.record.overview.get("traits", {})
    return ["trait", "value", "images"], [
        [trait, *count] for trait, counts in traits.items() for count in counts.items()
    ]


def _trials(results: Results) -> Made:
    return ["trial", "state", "epochs", "restarts", "objective", "settings"], [
        [
            trial.id,
            trial.state,
            trial.epoch,
            len(trial.restarts),
            trial.best and trial.best.score,
            " ".join(f"{key}={short(value)}" for key, value in trial.effective.items()),
        ]
        for trial in results.trials
    ]
