"""What `compare` has found, as tables for the terminal."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from rich.table import Table

from orchestrator.report.side_by_side import setting_text
from orchestrator.search.headline import spelt
from orchestrator.terminal.console import results
from orchestrator.terminal.tables import table


def print_comparison(found: Mapping[str, Any]) -> None:
    names = [entry["name"] for entry in found["entries"]]
    settings = table("settings that differ", *names)
    settings.add_row("trial", *("".join(entry["trials"][:1]) for entry in found["entries"]))
    for key, values in found["settings"].items():
        settings.add_row(key, *(setting_text(values[name]) if name in values else "" for name in names))
    metrics = table("with 95% intervals", *names)
    for metric, each in found["metrics"].items():
        metrics.add_row(metric, *(spelt(each.get(name)) for name in names))

    pairs = groupby(found["differences"], key=lambda row: (row["a"], row["b"]))
    for shown in (settings, metrics, *(_differences(*pair, list(rows)) for pair, rows in pairs)):
        results.print(shown)
        results.print()
    for note in found["notes"]:
        results.print(note, soft_wrap=True)


def _differences(a: str, b: str, rows: Sequence[Mapping[str, Any]]) -> Table:
    made = table(f"{a} minus {b}", "difference", "paired", "clearly better")
    for row in rows:
        made.add_row(row["metric"], spelt(row), "yes" if row["paired"] else "no", row["better"] or "")
    return made
