"""Where a command's words and files go. Users' text stays text: it is never markup, and never a formula."""

import json
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from orchestrator.cli.options import DEFAULT_STORE
from orchestrator.spreadsheet import write_csv
from orchestrator.store import open_store
from trainables.errors import InputError

if TYPE_CHECKING:
    from orchestrator.records import Records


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


def tell(line: str, as_json: bool = False) -> None:
    """The result in words, which gives way to the one in JSON."""
    (errors if as_json else results).print(line, soft_wrap=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def command(*words: str, store: str = DEFAULT_STORE) -> str:
    """A command to suggest, ready to paste."""
    return shlex.join(["jemsweep", *words, *(["--store", store] if store != DEFAULT_STORE else [])])


def check_writable(path: Path | None) -> None:
    """Before the work whose result it is to hold."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"Cannot write {path}: give a file's name in a folder that exists.")


def write_sheet(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        write_csv(file, rows)


def records_of(name: str, store: str) -> "Records":
    from orchestrator.records import Records

    return Records(open_store(store), name)
