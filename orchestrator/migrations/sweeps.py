"""`sweep.json`."""

import json
import re
from collections.abc import Callable
from typing import Any

from orchestrator.migrations.documents import migrate_document
from orchestrator.migrations.overviews import migrate_overview
from trainables.data.positive import positive_of
from trainables.migrations.models import first_preprocessing
from trainables.migrations.sources import OLD_DEFAULTS
from trainables.migrations.training import migrate_training


def migrate_sweep(sweep: dict[str, Any], read_summary: Callable[[], dict[str, Any]]) -> None:
    stored_format = sweep["format"]
    migrate_overview(sweep.get("overview", {}))
    if stored_format < 3:
        sweep["winners"] = read_summary().get("best", {})  # then only the summary named them
    if stored_format < 4:
        sweep["defaults"] = migrate_document(sweep["document"])
        for change in sweep.get("changes", ()):  # the trials from before a change keep the settings of their time
            for settings in change.get("before", {}).get("models", {}).values():
                migrate_training(settings)
        sweep["baselines"], sweep["baseline_runs"] = sweep.pop("survey", None), sweep.pop("surveys", 0)
        sweep["staged"] = "index.json"  # if it has been on a cluster
        data, stored = sweep["document"]["data"], sweep.get("preprocessing", {})
        sweep["preprocessing"] = {
            model: (stored.get(model) or first_preprocessing(data, shape)) | OLD_DEFAULTS
            for model, shape in sweep["shapes"].items()
        }
        sweep["reading"] = min(one.pop("reading") for one in sweep["preprocessing"].values())
        _name_the_positive_class(sweep)
    sweep["format"] = 4


def _name_the_positive_class(sweep: dict[str, Any]) -> None:
    """It was the second of two. That stays so only if the search steers by a figure that it would otherwise lose."""
    classes, document, multilabel = sweep["classes"], sweep["document"], sweep.get("multilabel", False)
    positive = positive_of(classes, multilabel, None)
    if len(classes) == 2 and not multilabel and positive != classes[1]:
        lost = '"val/robust/([a-z]+/)?ap"' if positive else '"val/([a-z]+/)*ap"'
        if re.search(lost, json.dumps([document["search"], document["models"]])):
            positive = document["data"]["positive"] = sweep["defaults"]["data.positive"] = classes[1]
        else:
            sweep["report_is_outdated"] = True
    sweep["positive"] = positive
