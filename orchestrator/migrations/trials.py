"""`trial.json`, which has no format number: its fields tell its age."""

from typing import Any


def migrate_trial(trial: dict[str, Any]) -> None:
    if "room" in trial:
        trial["memory_grant"] = trial.pop("room")
