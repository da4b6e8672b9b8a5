"""Shows a running sweep: as a live table on a terminal, and as plain lines anywhere else."""

from collections import Counter
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live

from orchestrator.terminal.tables import trials_table


class Display:
    """Shows a running sweep on a console."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.live = Live(console=console, auto_refresh=False) if console.is_terminal else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.live.stop()

    def say(self, line: str) -> None:
        self.console.print(line, style="yellow" if line.startswith("Warning") else None, soft_wrap=True)

    def step(self, line: str) -> None:
        if not self.live:
            self.say(line)

    def show(self, summary: dict[str, Any]) -> None:
        if not self.live:
            return
        trials, best = summary["trials"], summary["best"]
        # What does not fit the screen is left out: running trials and winners stay, and then the newest.
        by_interest = sorted(trials, key=lambda trial: trial["state"] == "running" or trial["id"] in best.values())
        shown = {trial["id"] for trial in by_interest[-max(4, self.console.height - 6) :]}
        counts = ", ".join(f"{count} {state}" for state, count in Counter(t["state"] for t in trials).items())
        rows = trials_table([trial for trial in trials if trial["id"] in shown], best, with_settings=False)
        self.live.update(Group("", rows, f"{counts}; validation metrics; * best so far"))
        self.live.start()
        self.live.refresh()
