"""The report's headline, as the report stored it, so that the terminal gives the same figures at once."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.records.sweep import Records, SweepRecord


def stored_headline(records: Records, record: SweepRecord) -> dict[str, Any]:
    """Its `rows` and `warnings`. They are empty unless the sweep is finished, since only then is its report current."""
    stored = None
    if record.state == "finished" and record.report:
        stored = records.store.read(records.key("report", "headline.json"))
    try:
        headline = json.loads(stored or b"")
    except ValueError:  # an earlier release stored none
        headline = {}
    return {"rows": headline.get("rows", []), "warnings": headline.get("warnings", [])}


def spelt(figure: Mapping[str, float | None] | None) -> str:
    """A value with its 95% interval, where it has one."""
    if not figure or figure["value"] is None:
        return ""
    if figure.get("low") is None or figure.get("high") is None:
        return f"{figure['value']:.3f}"
    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**figure)
