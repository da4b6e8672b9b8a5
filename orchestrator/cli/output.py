"""Where a command's words and files go. Users' text stays text: it is never markup, and never a formula."""

import csv
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from orchestrator.cli.options import DEFAULT_STORE
from trainables.errors import InputError


def _console(stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 400  # a log file or a pipe has no edge to fold tables at
    return console


results = _console(stderr=False)
errors = _console(stderr=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def command(*words: str, store: str = DEFAULT_STORE) -> str:
    """A command to suggest, ready to paste."""
    return shlex.join(["jemsweep", *words, *(["--store", store] if store != DEFAULT_STORE else [])])


def check_writable(path: Path | None) -> None:
    """Before the work whose result it is to hold."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"Cannot write {path}: give a file's name in a folder that exists.")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that begins like a formula. A plain number is no formula."""
    formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"-?[\d.]+", cell)
    return f"'{cell}" if formula else cell
