"""Standard output and standard error. Users' text stays text there: it is never markup."""

import shlex

from rich.console import Console


def _console(stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 400  # a log file or a pipe has no edge to fold tables at
    return console


results = _console(stderr=False)
errors = _console(stderr=True)


def say(line: str) -> None:
    """Progress, which is never the result."""
    errors.print(line, soft_wrap=True)


def warn(line: str) -> None:
    errors.print(f"Warning: {line}", style="yellow", soft_wrap=True)


def tell(line: str, as_json: bool = False) -> None:
    """The result in words, which gives way to the one in JSON."""
    (errors if as_json else results).print(line, soft_wrap=True)


def command(*words: str, store: str | None = None) -> str:
    """A command to suggest, ready to paste."""
    from orchestrator.store import DEFAULT_STORE  # here, since `audit` has no store

    return shlex.join(["jemsweep", *words, *([] if store in (None, DEFAULT_STORE) else ["--store", str(store)])])
