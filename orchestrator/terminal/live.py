"""Shows a running sweep: as a live table on a terminal, and as plain lines anywhere else."""

import time
from collections.abc import Callable
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live

from orchestrator.terminal.status import progress_line
from orchestrator.terminal.tables import leaders, trials_table

WATCH_EVERY = 2.0  # seconds
UNDER_WAY = ("starting", "running")


class Display:
    """Shows a running sweep on a console."""

    def __init__(self, console: Console, transient: bool = False) -> None:
        """A `transient` table leaves the screen at the end."""
        self.console = console
        self.live = Live(console=console, auto_refresh=False, transient=transient) if console.is_terminal else None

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
        trials, best = summary["trials"], leaders(summary)
        # What does not fit the screen is left out: running trials and winners stay, and then the newest.
        by_interest = sorted(trials, key=lambda trial: trial["state"] == "running" or trial["id"] in best.values())
        shown = {trial["id"] for trial in by_interest[-max(4, self.console.height - 7) :]}
        rows = trials_table(summary, [trial for trial in trials if trial["id"] in shown], with_settings=False)
        self.live.update(
            Group("", rows, "Validation metrics of the best epoch; * best so far.", progress_line(summary))
        )
        self.live.start()
        self.live.refresh()


def watch(status: Callable[[], dict[str, Any]], console: Console) -> dict[str, Any]:
    """Shows a sweep for as long as it starts or runs, and returns its last status."""
    shown = None
    with Display(console, transient=True) as display:
        while (summary := status())["state"] in UNDER_WAY:
            display.show(summary)
            stand = summary["planned"], [(trial["state"], trial["epoch"]) for trial in summary["trials"]]
            if stand != shown:
                best = ", ".join(leaders(summary).values())
                display.step(progress_line(summary) + (f" Best so far: {best}." if best else ""))
                shown = stand
            time.sleep(WATCH_EVERY)
    return summary
