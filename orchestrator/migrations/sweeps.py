"""`sweep.json`."""

from collections.abc import Callable
from typing import Any

from orchestrator.migrations.documents import migrate_document


def migrate_sweep(sweep: dict[str, Any], read_summary: Callable[[], dict[str, Any]]) -> None:
    stored_format = sweep["format"]
    migrate_document(sweep["document"], stored_format)
    if stored_format < 3:
        sweep["winners"] = read_summary().get("best", {})  # then only the summary named them
    if stored_format < 4:
        sweep["baselines"], sweep["baseline_runs"] = sweep.pop("survey", None), sweep.pop("surveys", 0)
    sweep["format"] = 4
