"""Saved views of the runs' table and charts. MLflow's own shows no metric until a person picks the columns."""

import json
from collections.abc import Sequence
from typing import Any

from mlflow.entities import Experiment

from orchestrator.records.sweep import SweepRecord
from orchestrator.search.summary import unsteered_sets
from orchestrator.tracking.contents import safe_name
from trainables.evaluation.external import JUDGED
from trainables.evaluation.metric_names import HEADLINE, PROGRESS, UNSTEERED_AUROC

PREFIX = "mlflow.sharedViewState."
TRIALS = "jemsweep"  # begins the key of each view of search trials
IN_ORDER = {"orderByKey": "tags.`trial`", "orderByAsc": True}  # each winner, and then its repeats or folds


def saved_views(record: SweepRecord) -> dict[str, str]:
    """The experiment's tags for its views: the search's trials, the winners with their repeats, and any folds."""
    sweep = record.sweep
    searched = [f"effective.{key}" for model in sweep.models.values() for key in model.space.ranges]
    settings = list(dict.fromkeys([*searched, "effective.lr", "effective.slope_penalty"]))
    validation = ["best/objective", *(f"best/val/{name}" for name in PROGRESS), "best/epoch"]
    validation += [f"best/{name}" for model in sweep.models.values() for name in model.steering]
    validation = list(dict.fromkeys(map(safe_name, validation)))
    test = [f"test/{name}" for name in HEADLINE if name != UNSTEERED_AUROC or unsteered_sets(record)]
    test += ["test/calibrated/ece", *(f"external/{name}/{metric}" for name in sweep.file.tests for metric in JUDGED)]

    trials = _table(f"tags.sweep = '{sweep.name}' and tags.kind = 'search'", validation, settings) | _charts(record)
    winners = _table(f"tags.sweep = '{sweep.name}' and tags.reported = 'true'", test, settings)
    winners |= IN_ORDER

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


def links(server: str, experiment: Experiment) -> list[str]:
    """A line with a link to the trials of each sweep in an experiment."""
    page = f"{server}/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
    keys = [tag.removeprefix(PREFIX) for tag in experiment.tags if tag.startswith(PREFIX + TRIALS)]
    return [f"{key.partition('-')[2] or experiment.name}: {page}&viewStateShareKey={key}" for key in keys]


def _table(search: str, metrics: list[str], params: list[str], tags: Sequence[str] = ()) -> dict[str, Any]:
    columns = [
        "attributes.`Description`",
        *(f"metrics.`{name}`" for name in (*metrics, "seconds")),
        *(f"params.`{name}`" for name in params),
        *(f"tags.`{name}`" for name in (*tags, "state", "stalled", "restarts", "winner")),
    ]
    return {"searchFilter": search, "orderByKey": columns[1], "orderByAsc": False, "selectedColumns": columns}


def _charts(record: SweepRecord) -> dict[str, Any]:
    """Parallel coordinates of each model's searched settings, a row for each. MLflow adds its own charts after them.

    A chart shows every run that has its settings, so its first axis tells the models apart.
    """
    models, charts, sections = record.sweep.models, [], []
    first_axis = ["model"] if len(models) > 1 else []
    for name in (name for name, model in models.items() if model.space.ranges):
        section = f"search-{name}"
        title = f"Settings searched for {name}"
        sections.append({"uuid": section, "name": title, "display": True, "isReordered": False, "columns": 1})
        charts.append(
            {
                "uuid": f"{section}-chart",
                "type": "PARALLEL",
                "metricSectionId": section,
                "selectedParams": [*first_axis, *(f"effective.{key}" for key in models[name].space.ranges)],
                "selectedMetrics": ["best/objective"],
                "showAllRuns": True,
            }
        )
    return {"compareRunCharts": charts, "compareRunSections": sections, "isAccordionReordered": True}
