"""`trial.json`, which has no format number: its fields tell its age."""

from collections.abc import Callable
from typing import Any


def migrate_trial(trial: dict[str, Any], read_starts: Callable[[], dict[str, Any]]) -> None:
    """`read_starts` gives the sweep's `starts`."""
    if "room" in trial:
        trial["memory_grant"] = trial.pop("room")
    trial["crashed"] = max(trial.get("crashed", 0), trial.get("crashes", 0))  # once only the latest were counted
    if trial.get("tested") and not trial.get("fold"):
        trial["tests"] = trial.get("tests") or 1
    if "given" not in trial and trial["number"] == 0 and not trial.get("repeat"):
        start = read_starts().get(trial["model"])  # which went to the first trial, with no note of that
        trial["given"] = start if start is not None and start.items() <= trial["params"].items() else None
