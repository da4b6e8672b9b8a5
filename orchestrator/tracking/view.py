"""A saved view of the runs' table. MLflow's own shows no metric until a person picks the columns."""

import json

from search_spaces.schema import Sweep

KEY = "jemsweep"
TAG = f"mlflow.sharedViewState.{KEY}"
METRICS = ("best/objective", "best/val/auroc", "best/val/ood/auroc", "best/val/ece", "test/auroc")


def saved_view(sweep: Sweep, created: float) -> str:
    """The best trials first, with their metrics and the settings that were searched."""
    searched = dict.fromkeys(key for model in sweep.models.values() for key in model.space.ranges)
    columns = [
        *(f"metrics.`{name}`" for name in METRICS),
        *(f"params.`{key}`" for key in searched),
        *(f"tags.`{tag}`" for tag in ("state", "restarts", "winner")),
    ]
    state = {"orderByKey": columns[0], "orderByAsc": False, "selectedColumns": columns}
    return json.dumps({"name": "Best trials", "createdAt": int(created * 1000), "state": json.dumps(state)})


def link(server: str, experiment_id: str) -> str:
    return f"{server}/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={KEY}"
