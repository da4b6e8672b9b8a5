"""Saved views of the runs' table and charts. MLflow's own shows no metric until a person picks the columns."""

import json
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from mlflow.entities import Experiment

from orchestrator.records.sweep import SweepRecord
from orchestrator.search.summary import unsteered_sets
from orchestrator.tracking.contents import FRONT, own_objective, safe_name
from trainables.evaluation.external import JUDGED
from trainables.evaluation.metric_names import HEADLINE, OOD_AUROC, PROGRESS, UNSTEERED_AUROC

PREFIX = "mlflow.sharedViewState."
TRIALS = "jemsweep"  # begins the key of each view of search trials
LEADING = 4  # the metrics before the description, which fit on a laptop's first screen
FIRST_WIDTHS = {"attributes.`Run Name`": 150, "runDateAndNestInfo": 130}  # in pixels; these cannot be hidden
RELOADING = 'MLflow forgets a view on Back or a reload. To keep it, click "Override saved view" above the table.'
IN_ORDER = {"orderByKey": "tags.`trial`", "orderByAsc": True}  # each winner, and then its repeats or folds


def saved_views(record: SweepRecord) -> dict[str, str]:
    """The experiment's tags for its views: the search's trials, the winners with their repeats, and any folds."""
    sweep = record.sweep
    searched = [f"effective.{key}" for model in sweep.models.values() for key in model.space.ranges]
    settings = [*searched, "effective.lr", "effective.slope_penalty"]
    validation = ["best/objective", *(f"best/val/{name}" for name in PROGRESS), "best/epoch"]
    validation += [f"best/{name}" for model in sweep.models.values() for name in model.steering]
    key_results = [f"test/{name}" for name in PROGRESS if name != OOD_AUROC or sweep.file.ood]
    test = [*key_results, *(f"test/{name}" for name in HEADLINE if name != UNSTEERED_AUROC or unsteered_sets(record))]
    test += ["test/calibrated/ece", *(f"external/{name}/{metric}" for name in sweep.file.tests for metric in JUDGED)]
    front = [FRONT] if any(model.pareto for model in sweep.models.values()) else []

    trials = _table(f"tags.sweep = '{sweep.name}' and tags.kind = 'search'", validation, settings, front)
    trials |= _charts(_searches(record))
    winners = _table(f"tags.sweep = '{sweep.name}' and tags.reported = 'true'", test, settings) | IN_ORDER
    winners |= _charts({"Test results": _parallel(["model"], key_results)})

    shared = sweep.file.tracking.experiment not in (None, sweep.name)
    key_end, name_end = (f"-{sweep.name}", f" ({sweep.name})") if shared else ("", "")
    views = {TRIALS: ("Best trials", trials), f"winners-{TRIALS}": ("Winners and repeats", winners)}
    if record.folds:
        folds = _table(f"tags.sweep = '{sweep.name}' and tags.kind = 'fold'", validation, settings, tags=["fold"])
        views[f"folds-{TRIALS}"] = "Folds", folds | IN_ORDER
    return {
        f"{PREFIX}{key}{key_end}": json.dumps(
            {"name": name + name_end, "createdAt": int(record.created * 1000), "state": json.dumps(state)}
        )
        for key, (name, state) in views.items()
    }


def links(server: str, experiments: Sequence[Experiment], sweeps: Collection[str]) -> list[str]:
    """A link to the trials of each of these sweeps. The server's bare address would lead to a page about traces."""
    pages, mode, lines = f"{server}/#/experiments", "workflowType=machine_learning", []
    for experiment in experiments:
        page = f"{pages}/{experiment.experiment_id}/runs?{mode}"
        for sweep in sweeps:
            key = TRIALS if sweep == experiment.name else f"{TRIALS}-{sweep}"
            if PREFIX + key in experiment.tags:
                lines.append(f"{sweep}: {page}&viewStateShareKey={key}")
    return [*lines, RELOADING] if lines else [f"{pages}?{mode}"]


def _table(search: str, metrics: list[str], params: list[str], tags: Sequence[str] = ()) -> dict[str, Any]:
    """The first metrics come right after the run's name, and each column is as wide as its heading."""
    shown = _widths("metrics", [*metrics, "seconds"])
    widths = dict(islice(shown.items(), LEADING)) | {"attributes.`Description`": 300} | shown
    widths |= _widths("params", params) | _widths("tags", [*tags, "state", "stalled", "restarts", "winner"])
    return {
        "searchFilter": search,
        "orderByKey": next(iter(widths)),
        "orderByAsc": False,
        "selectedColumns": list(widths),
        "columnOrder": [*FIRST_WIDTHS, *widths],
        "columnWidths": FIRST_WIDTHS | widths,
    }


def _widths(kind: str, names: list[str]) -> dict[str, int]:
    return {f"{kind}.`{safe_name(name)}`": 40 + 7 * len(name) for name in names}


def _searches(record: SweepRecord) -> dict[str, dict[str, Any]]:
    """A chart of each model's searched settings."""
    return {
        f"{name}'s search": _parallel([f"effective.{key}" for key in model.space.ranges], [own_objective(record, name)])
        for name, model in record.sweep.models.items()
        if model.space.ranges
    }


def _parallel(params: list[str], metrics: list[str]) -> dict[str, Any]:
    """Parallel coordinates, with a line for every run that has all these."""
    axes = {"selectedParams": list(map(safe_name, params)), "selectedMetrics": list(map(safe_name, metrics))}
    return {"type": "PARALLEL", "showAllRuns": True} | axes


def _charts(charts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Each in a row of its own, under its title. MLflow adds its own charts after them."""
    section = {"display": True, "isReordered": False, "columns": 1}
    return {
        "compareRunSections": [section | {"uuid": f"section-{n}", "name": title} for n, title in enumerate(charts)],
        "compareRunCharts": [
            chart | {"uuid": f"chart-{n}", "metricSectionId": f"section-{n}"} for n, chart in enumerate(charts.values())
        ],
        "isAccordionReordered": True,
    }
