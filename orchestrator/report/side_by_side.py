"""What `compare` has found, as a page or a CSV file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.report.blocks import Caution, IntervalCell, Section, Table
from orchestrator.report.document import Document
from orchestrator.report.table_files import as_csv
from orchestrator.report.verdicts import UNCORRECTED, verdict_on
from trainables.errors import InputError
from trainables.private_files import private_file
from trainables.training.progress import short

FORMATS = (".html", ".csv", ".json")


def check_out(out: Path, inputs: Sequence[Path]) -> None:
    if out.resolve() in map(Path.resolve, inputs):
        raise InputError(f"{out} is one of the files to compare. Write the comparison to another.")
    if out.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot tell what to write to {out}. Let its name end in {', '.join(FORMATS)}.")


def write_comparison(found: Mapping[str, Any], out: Path) -> None:
    """The CSV file has the metrics alone."""
    tables = _tables(found)
    if out.suffix.lower() == ".json":
        private_file(out).write_text(json.dumps(found, indent=2))
    elif out.suffix.lower() == ".csv":
        private_file(out).write_bytes(as_csv(tables["Metrics"]))
    else:
        cautions = Section("cautions", "", [*map(Caution, found["notes"])])
        sections = [Section(table.name, title, [table]) for title, table in tables.items()]
        sweeps = dict.fromkeys(entry["sweep"] or entry["name"] for entry in found["entries"])
        Document(f"{', '.join(sweeps)}: side by side", "jemsweep compare", [cautions, *sections]).write(out)


def _tables(found: Mapping[str, Any]) -> dict[str, Table]:
    """By their titles."""
    names = [entry["name"] for entry in found["entries"]]
    trainings = "; ".join(f"{one['name']} is {', '.join(one['trials'] or ['a file'])}" for one in found["entries"])
    metrics = [[metric, *(_cell(each.get(name)) for name in names)] for metric, each in found["metrics"].items()]
    differences = [
        [row["a"], row["b"], row["metric"], _cell(row), "yes" if row["paired"] else "no", verdict_on(row["better"])]
        for row in found["differences"]
    ]
    header = ["model", "minus", "metric", "difference", "paired", "verdict"]
    settings = [
        [key, *(setting_text(values[name]) if name in values else None for name in names)]
        for key, values in found["settings"].items()
    ]
    rescues = "As each trial ended, after any rescue."
    return {
        "Metrics": Table("metrics", ["metric", *names], metrics, note=f"With 95% intervals. {trainings}."),
        "Differences": Table("differences", header, differences, note=UNCORRECTED),
        "Settings that differ": Table("settings", ["setting", *names], settings, note=rescues),
    }


def setting_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else short(value)


def _cell(figure: Mapping[str, Any] | None) -> IntervalCell | float | None:
    if figure is None or figure["low"] is None:
        return figure["value"] if figure else None
    return IntervalCell(figure["value"], figure["low"], figure["high"])
