"""The index of a file of predictions, which has no format number: its fields tell its age."""

from typing import Any


def migrate_predictions(index: dict[str, Any]) -> None:
    for entry in index.values():
        if "truth" in entry:
            entry["ground_truth"], entry["results"] = entry.pop("truth"), entry.pop("outcome")
