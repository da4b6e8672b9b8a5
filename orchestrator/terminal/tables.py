"""Summaries as tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table

from orchestrator.records.usage import GIB
from orchestrator.search.headline import key_metrics, spelt
from orchestrator.terminal.console import results
from trainables.evaluation.metric_names import METRICS, PROGRESS, direction
from trainables.training.progress import short

COLOURS = {"running": "cyan", "pending": "dim", "pruned": "dim", "diverged": "red", "failed": "red", "lost": "red"}


def table(*columns: str, text: int = 1) -> Table:
    """The first `text` columns hold words, and the others numbers."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for number, name in enumerate(columns):
        made.add_column(name, justify="left" if number < text else "right", overflow="fold")
    return made


def leaders(summary: Mapping[str, Any]) -> dict[str, str]:
    """The trials to point out: the winners, or until there are winners, the best so far."""
    return summary["best"] if summary.get("state") == "finished" else summary["best_so_far"]


def trials_table(summary: Mapping[str, Any], trials: Sequence[Mapping[str, Any]], with_settings: bool) -> Table:
    """The metrics are those of each trial's best epoch, on validation data. A column with no value is left out."""
    best = leaders(summary)
    rows = [_cells(summary, trial, trial["id"] in best.values()) for trial in trials]
    columns = [name for name in rows[0] if any(row[name] for row in rows)] if rows else ["trial", "state"]
    # Each line is one cell, since Rich takes seconds over a thousand trials' cells.
    head, *lines = _aligned([columns, *([row[name] for name in columns] for row in rows)], text=2)
    made = table(head, *(["settings"] if with_settings else []), text=2)
    made.columns[0].no_wrap = len(head) + len("  settings") <= results.width
    for trial, line in zip(trials, lines, strict=True):
        style = "bold" if trial["id"] in best.values() else COLOURS.get(trial["state"])
        made.add_row(line, *([" ".join(_settings(trial))] if with_settings else []), style=style)
    return made


def winners_table(title: str, winners: Sequence[Mapping[str, Any]], splits: Sequence[str]) -> Table:
    """Each trial's own metrics and settings, side by side."""
    made = table(title, *(trial["id"] for trial in winners))
    for name in key_metrics(dict.fromkeys(name for trial in winners for name in trial["metrics"]), splits):
        made.add_row(name, *(_number(trial["metrics"].get(name)) for trial in winners))
    made.add_row("settings", *("\n".join(_settings(trial)) for trial in winners))
    return made


def headline_table(rows: Sequence[Mapping[str, Any]]) -> Table:
    """The report's headline: each model's figures with their intervals, beside the baseline that does best in each."""
    models = [row for row in rows if not row["baseline"]]
    baselines = [row for row in rows if row["baseline"]]
    made = table("with 95% intervals", *map(_trainings, models), *(["best baseline"] if baselines else []))
    for name in dict.fromkeys(name for row in models for name in row["metrics"]):
        cells = [spelt(row["metrics"].get(name)) for row in models]
        made.add_row(name, *cells, *([_best_baseline(baselines, name)] if baselines else []))
    return made


def _trainings(row: Mapping[str, Any]) -> str:
    trials = row["trials"]
    return trials[0] if len(trials) == 1 else f"{row['name']}, mean of {len(trials)}"


def _best_baseline(baselines: Sequence[Mapping[str, Any]], metric: str) -> str:
    values = {row["name"]: row["metrics"].get(metric, {}).get("value") for row in baselines}
    known = {name: value for name, value in values.items() if value is not None}
    if not known:
        return ""
    name = max(known, key=lambda name: direction(metric) * known[name])
    return f"{name} {known[name]:.3f}"


def _number(value: float | None, spec: str = ".3f") -> str:
    return "" if value is None else format(value, spec)


def _cells(summary: Mapping[str, Any], trial: Mapping[str, Any], winner: bool) -> dict[str, str]:
    """Where the objective is a list, its metrics stand in place of their sum."""
    titles = {f"val/{name}": METRICS[name].label.split()[0] for name in PROGRESS}
    titles |= {name: name for names in summary["front_metrics"].values() for name in names if name not in titles}
    return {
        "trial": trial["id"] + (" *" if winner else ""),
        "state": _state(trial),
        "epoch": f"{trial['epoch']}/{trial['epochs']}",
        "best": str(trial["best_epoch"] or ""),
        "restarts": str(trial["restarts"] or ""),
        "crashes": str(trial["crashes"] or ""),
        "objective": "" if trial["model"] in summary["front"] else _number(trial["objective"]),
        "front": "yes" if trial["id"] in summary["front"].get(trial["model"], ()) else "",
        **{title: _number(trial["metrics"].get(name)) for name, title in titles.items()},
        "GPU busy": _number(trial["gpu_utilisation"], ".0%"),
        "peak GiB": _number((trial["peak_memory_bytes"] or 0) / GIB or None, ".1f"),
        "GPU hours": _number(trial["gpu_hours"] or None, ".2f"),
    }


def _state(trial: Mapping[str, Any]) -> str:
    flaws = {"stalled": trial["stalled"], "misses require": trial["meets_require"] is False}
    return ", ".join([trial["state"], *(flaw for flaw, has in flaws.items() if has and trial["state"] != "running")])


def _aligned(rows: Sequence[Sequence[str]], text: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{'<' if number < text else '>'}{width}}}" for number, width in enumerate(widths))
    return [layout.format(*row) for row in rows]


def _settings(trial: Mapping[str, Any]) -> list[str]:
    """Those of its best epoch. An arrow marks one that an earlier restart changed."""
    settings = [
        f"{key}{'=' if trial['params'].get(key) == value else '→'}{short(value)}"
        for key, value in trial["effective"].items()
    ]
    return [*settings, "(rescued later)"] if trial["restarts"] > trial["restarts_before_best"] else settings
