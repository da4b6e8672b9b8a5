"""CSV in which users' text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from trainables.private_files import private_file


def write_sheet(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with private_file(path).open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        write_csv(file, rows)


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file).writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that begins like a formula. A plain number is no formula, and NaN is left empty."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"-?[\d.]+", cell):
        return f"'{cell}"
    is_nan = cell != cell
    return "" if is_nan else cell
