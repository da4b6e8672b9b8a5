"""The report's tables, for the page and for CSV alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from orchestrator.report.results import LEADING, Entry, Results, is_clear
from search_spaces.durations import spoken
from trainables.evaluation.bootstrap import Estimate
from trainables.settings import OOD_SCORES, VARIANCES
from trainables.training.progress import short


@dataclass(frozen=True)
class Interval:
    """A table's cell that holds a metric and its 95% interval."""

    value: float
    low: float
    high: float
    alarming: bool = False

    @classmethod
    def of(cls, estimate: Estimate | None, lowest: float = 0, alarm_under: float = -1) -> "Interval | None":
        return cls(estimate.value, *estimate.interval(lowest), estimate.value < alarm_under) if estimate else None


@dataclass(frozen=True)
class Table:
    """A header and rows, for the page and for CSV."""

    header: list[str]
    rows: list[list[Any]]  # text, numbers, a `Interval` or None
    baselines: frozenset[str] = frozenset()  # first cells of the rows that are set in another type

    def flat(self) -> Iterator[list[Any]]:
        """With a column for each end of an interval."""
        spread = [any(isinstance(row[place], Interval) for row in self.rows) for place in range(len(self.header))]
        yield [
            f"{name}{end}"
            for name, wide in zip(self.header, spread, strict=True)
            for end in ("", " low", " high")[: 1 + 2 * wide]
        ]
        for row in self.rows:
            cells = (
                [c.value, c.low, c.high] if isinstance(c, Interval) else [c] * (1 + 2 * w)
                for c, w in zip(row, spread, strict=True)
            )
            yield [cell for group in cells for cell in group]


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
    return {name: Table(header, rows, baselines) for name, (header, rows) in made.items() if rows}


Made = tuple[list[str], list[list[Any]]]


def _estimates(entry: Entry, *names: str) -> list[Interval | None]:
    return [
        Interval.of(entry.estimates.get(name), alarm_under=0.5 if name.startswith(LEADING) else -1) for name in names
    ]


def _headline(results: Results) -> Made:
    if not results.models:
        split = "test" if results.record.state == "finished" else "val"
        names = [f"{split}/{metric}" for metric in ("auroc", "accuracy", "ece", "ood/auroc")]
        return ["best so far", *names], [[t.id, *map(t.metrics(True).get, names)] for t in results.winners.values()]
    ood = [LEADING] * bool(results.ood_sets)
    header = [
        "model",
        "AUROC",
        "accuracy",
        "ECE",
        *["OOD AUROC"] * len(ood),
        "trainings",
        "parameters",
        "training time",
    ]
    return header, [
        [
            entry.name,
            *_estimates(entry, "auroc", "accuracy", "ece", *ood),
            len(entry.runs),
            entry.first.parameters,
            spoken(entry.first.seconds) if entry.first.seconds else None,
        ]
        for entry in results.entries
        if entry.estimates
    ]


def _differences(results: Results) -> Made:
    names = {"auroc": "AUROC", "accuracy": "accuracy", "ece": "ECE", LEADING: "OOD AUROC, own scores"}
    same_score = {f"{LEADING}:{score}": f"OOD AUROC, both by {score}" for score in OOD_SCORES}
    rows = []
    for one, other in (*combinations(results.models, 2), *product(results.models, results.baselines)):
        for metric, name in (names | (same_score if other.trials else {})).items():
            if metric in one.estimates and metric in other.estimates:
                difference = one.estimates[metric] - other.estimates[metric]
                better = one if (difference.value > 0) != (metric == "ece") else other
                verdict = f"{better.name} is better" if is_clear(difference) else "the data cannot tell them apart"
                rows.append([one.name, other.name, name, Interval.of(difference, -1), verdict])
    return ["model", "less", "figure", "difference", "verdict"], rows


def _classification(results: Results) -> Made:
    names = {
        "auroc": "AUROC",
        "average_precision": "average precision",
        "brier": "Brier score",
        "ece": "ECE",
        "mce": "MCE",
    }
    return ["model", *names.values()], [
        [e.name, *_estimates(e, *names)] for e in results.entries if "accuracy" in e.estimates
    ]


def _classes(results: Results) -> Made:
    names = {"auroc": "AUROC", "sensitivity": "sensitivity", "specificity": "specificity", "ppv": "PPV"}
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
            score + " (own)" * (score == entry.first.results.own_score and bool(entry.trials)),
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
    names = ["auroc", "accuracy", "ece", "ood/auroc"]
    names += [name for kind in VARIANCES for name in (kind, *(f"ood/{one}/{kind}" for one in results.ood_sets))]
    trials = [trial for model in results.models for trial in model.trials]
    names = [f"test/{name}" for name in names if any(f"test/{name}" in trial.metrics(True) for trial in trials)]
    return ["trial", "best epoch", "restarts", *names], [
        [trial.id, trial.best and trial.best.number, len(trial.restarts), *map(trial.metrics(True).get, names)]
        for trial in trials
    ]


def _data(results: Results) -> Made:
    if not (seen := results.record.overview):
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
