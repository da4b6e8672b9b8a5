"""`trial.json`, which has no format number: its fields tell its age."""

from collections.abc import Callable
from typing import Any

from trainables.migrations.models import migrated_metrics
from trainables.migrations.training import OLD_SGLD


def migrate_trial(trial: dict[str, Any], find_sweep: Callable[[], Any]) -> None:
    """`find_sweep` gives the sweep's record, if there is one."""
    sweep = None if "memory_grant" in trial else find_sweep()  # which came with format 4
    if sweep:
        for scored in filter(None, [*trial.get("epochs", ()), trial.get("tested")]):
            scored["metrics"] = migrated_metrics(scored["metrics"], sweep.classes, sweep.multilabel, sweep.positive)
        if "sgld" in trial["params"]:  # searched as a whole
            trial["params"]["sgld"] = OLD_SGLD | trial["params"]["sgld"]
    if "room" in trial:
        trial["memory_grant"] = trial.pop("room")
    trial["crashed"] = max(trial.get("crashed", 0), trial.get("crashes", 0))  # once only the latest were counted
    if trial.get("tested") and not trial.get("fold"):
        trial["tests"] = trial.get("tests") or 1
    if "given" not in trial and trial["number"] == 0 and not trial.get("repeat"):
        start = sweep.starts.get(trial["model"]) if sweep else None  # the first trial got it, with no note of that
        trial["given"] = start if start is not None and start.items() <= trial["params"].items() else None
