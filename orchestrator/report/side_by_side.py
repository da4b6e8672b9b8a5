"""What `compare` has found, as a page or a CSV file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator.report.blocks import Caution, IntervalCell, Section, Table
from orchestrator.report.document import Document
from orchestrator.report.table_files import as_csv
from trainables.errors import InputError
from trainables.training.progress import short

FORMATS = (".html", ".csv", ".json")


def check_format(out: Path) -> None:
    if out.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot tell what to write to {out}. Let its name end in {', '.join(FORMATS)}.")


def write_comparison(found: Mapping[str, Any], out: Path) -> None:
    """The CSV file has the metrics alone."""
    check_format(out)
    if out.suffix.lower() == ".json":
        out.write_text(json.dumps(found, indent=2))
    elif out.suffix.lower() == ".csv":
        out.write_bytes(as_csv(_metrics(found)))
    else:
        sections = [
            Section("metrics", "Metrics", [*map(Caution, found["notes"]), _metrics(found)]),
            Section("differences", "Differences", [_differences(found)]),
            Section("settings", "Settings that differ", [_settings(found)]),
        ]
        sweeps = dict.fromkeys(entry["sweep"] for entry in found["entries"])
        Document(f"{', '.join(sweeps)}: side by side", "jemsweep compare", sections).write(out)


def setting_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else short(value)


def _names(found: Mapping[str, Any]) -> list[str]:
    return [entry["name"] for entry in found["entries"]]


def _metrics(found: Mapping[str, Any]) -> Table:
    names = _names(found)
    rows = [[metric, *(_cell(each.get(name)) for name in names)] for metric, each in found["metrics"].items()]
    trainings = "; ".join(f"{entry['name']} is {', '.join(entry['trials'])}" for entry in found["entries"])
    return Table("metrics", ["metric", *names], rows, note=f"With 95% intervals. {trainings}.")


def _differences(found: Mapping[str, Any]) -> Table:
    rows = []
    for row in found["differences"]:
        verdict = f"{row['better']} is better" if row["better"] else "the data cannot tell them apart"
        rows.append([row["a"], row["b"], row["metric"], _cell(row), "yes" if row["paired"] else "no", verdict])
    note = "No allowance is made for the number of comparisons: expect one clear verdict in twenty by chance."
    return Table("differences", ["model", "minus", "metric", "difference", "paired", "verdict"], rows, note=note)


def _settings(found: Mapping[str, Any]) -> Table:
    names = _names(found)
    rows = [
        [key, *(setting_text(values[name]) if name in values else None for name in names)]
        for key, values in found["settings"].items()
    ]
    return Table("settings", ["setting", *names], rows, note="As each trial ended, after any rescue.")


def _cell(figure: Mapping[str, Any] | None) -> IntervalCell | float | None:
    if figure is None:
        return None
    if figure["low"] is None:
        return figure["value"]
    return IntervalCell(figure["value"], figure["low"], figure["high"])
