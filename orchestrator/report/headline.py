"""The report's headline as JSON, from which the terminal gives the same figures and warnings."""

import json
import math
from typing import Any

from orchestrator.report.comparison import LEADING, Comparison, Entry
from orchestrator.report.document import Document


def packed_headline(comparison: Comparison, document: Document) -> bytes:
    """What `orchestrator.search.headline` reads."""
    rows = [
        {
            "name": entry.name,
            "baseline": entry.baseline,
            "trials": [trial.id for trial in entry.trials],
            "metrics": _metrics(comparison, entry),
        }
        for entry in comparison.entries
    ]
    warnings = [f"{alarm.lead} {alarm.text}" for alarm in document.answer if alarm.alarm]
    return json.dumps({"rows": rows, "warnings": warnings}).encode()


def _metrics(comparison: Comparison, entry: Entry) -> dict[str, dict[str, Any]]:
    names = {f"test/{metric.name}": key for key, metric in comparison.headline.items()}
    if LEADING in entry.estimates:
        names |= {f"test/ood/{name}/auroc": f"ood/{name}/{entry.own_score}/auroc" for name in comparison.ood_sets}
    cells = {name: entry.cell(key) for name, key in names.items()}
    return {
        name: {"value": cell.value, "low": _number(cell.low), "high": _number(cell.high)}
        for name, cell in cells.items()
        if cell
    }


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value
