"""Summaries as tables for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table

from orchestrator.terminal.console import command, results
from trainables.evaluation.metric_names import HEADLINE, METRICS, OOD_AUROC, PROGRESS, UNSTEERED_AUROC
from trainables.training.progress import short

COLOURS = {"running": "cyan", "pending": "dim", "pruned": "dim", "diverged": "red", "failed": "red", "lost": "red"}
TRIAL_COLUMNS = (
    "trial",
    "state",
    "epoch",
    "restarts",
    "objective",
    *(METRICS[name].label.split()[0] for name in PROGRESS),
)


def table(*columns: str, text: int = 1) -> Table:
    """The first `text` columns hold words, and the others numbers."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for number, name in enumerate(columns):
        made.add_column(name, justify="left" if number < text else "right", overflow="fold")
    return made


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def trials_table(trials: Sequence[Mapping[str, Any]], best: Mapping[str, str], with_settings: bool) -> Table:
    """The metrics are those of each trial's best epoch, on validation data."""
    rows = [TRIAL_COLUMNS, *(_cells(trial, trial["id"] in best.values()) for trial in trials)]
    head, *lines = _aligned(rows, text=2)  # one cell each: Rich takes seconds over a thousand trials' cells
    made = table(head, *(["settings"] if with_settings else []), text=2)
    made.columns[0].no_wrap = len(head) + len("  settings") <= results.width
    for trial, line in zip(trials, lines, strict=True):
        style = "bold" if trial["id"] in best.values() else COLOURS.get(trial["state"])
        made.add_row(line, *([" ".join(_settings(trial))] if with_settings else []), style=style)
    return made


def winners_table(summary: Mapping[str, Any]) -> Table:
    winners = [trial for trial in summary["trials"] if trial["id"] in summary["best"].values()]
    made = table("winners", *(trial["id"] for trial in winners))
    for name in (f"{split}/{metric}" for split in ("test", "val") for metric in (*HEADLINE, "mce")):
        if any(name in trial["metrics"] for trial in winners):
            made.add_row(name, *(_number(trial["metrics"].get(name)) for trial in winners))
    made.add_row("settings", *("\n".join(_settings(trial)) for trial in winners))
    return made


def print_outcome(summary: Mapping[str, Any], store: str) -> None:
    """The winners side by side, what was found, and what to type next."""
    name = summary["name"]
    if summary["best"]:
        results.print()
        results.print(winners_table(summary))
        results.print()
        for note in (*_notes(summary), *summary["findings"]):
            results.print(note, soft_wrap=True)
    results.print(f"The sweep {name} is {summary['state']}.", style="bold")
    if summary["state"] in ("stopped", "lost"):
        results.print(f"`{command('resume', name, store=store)}` goes on from here.", soft_wrap=True)
    if summary["best"]:
        model = list(summary["best"])[-1]
        pull = command("pull", name, "--model", model, "--to", "best", store=store)
        nexts = [command("report", name, store=store), command("ui", store=store), f"{pull} && jemsweep evaluate best"]
        results.print("\n  ".join(["Next:", *nexts]), soft_wrap=True)


def _notes(summary: Mapping[str, Any]) -> Iterator[str]:
    """How to read the winners' table."""
    trials = summary["trials"]
    if any(f"test/{UNSTEERED_AUROC}" in trial["metrics"] for trial in trials):
        sets = ", ".join(summary["unsteered_ood"])
        yield f"test/{UNSTEERED_AUROC} is over the OOD sets that did not steer the search: {sets}."
        yield f"test/{OOD_AUROC} is over all OOD sets."
    if any(trial["kind"] == "repeat" for trial in trials):
        yield "These are each winner's own metrics. The report gives the mean over it and its repeats."


def _cells(trial: Mapping[str, Any], winner: bool) -> tuple[str, ...]:
    return (
        trial["id"] + (" *" if winner else ""),
        trial["state"] + (", stalled" if trial["stalled"] and trial["state"] != "running" else ""),
        str(trial["epoch"]),
        str(trial["restarts"] or ""),
        _number(trial["objective"]),
        *(_number(trial["metrics"].get(f"val/{name}")) for name in PROGRESS),
    )


def _aligned(rows: Sequence[Sequence[str]], text: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{'<' if number < text else '>'}{width}}}" for number, width in enumerate(widths))
    return [layout.format(*row) for row in rows]


def _settings(trial: Mapping[str, Any]) -> list[str]:
    """Those that it ended with. An arrow marks one that a restart changed."""
    return [
        f"{key}{'=' if trial['params'].get(key) == value else '→'}{short(value)}"
        for key, value in trial["effective"].items()
    ]
