"""A file or a DataFrame as columns of text, whatever its headers are."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from orchestrator.audit import headers
from trainables.data.sheets.reader import Header, Sheet, is_sheet
from trainables.errors import InputError, some, suggestion

MOST_COLUMNS = 2500
MOST_CELLS = 30_000_000
LONGEST_HEADER = 300  # characters


@dataclass(frozen=True)
class Cells:
    """A sheet's rows as tidy text, indexed by file and row number so that an error can name them."""

    name: str
    frame: pd.DataFrame

    @classmethod
    def of(cls, source: Path | pd.DataFrame, name: str, named_headers: Sequence[str]) -> Self:
        """`named_headers` are those that the user names, which help to tell the header from a title."""
        frame = _of_frame(source, name) if isinstance(source, pd.DataFrame) else _of_file(source, named_headers)
        if frame.empty:
            raise InputError(f"{name} has a header, but no rows.")
        return cls(name, frame)

    def __getitem__(self, header: str) -> pd.Series:
        return self.frame[header]

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def headers(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def listing(self) -> str:
        """The end of a message about a column that is lacking."""
        return f"Its columns are: {some(self.headers, 20)}."

    def only(self, rows: np.ndarray | pd.Series) -> Self:
        """By their places, or where `rows` is true."""
        return replace(self, frame=self.frame.iloc[np.asarray(rows)])

    def find(self, names: Iterable[str]) -> str | None:
        """The header of the first of these columns that it has."""
        spelt = {headers.key(header): header for header in self.headers}
        return next((spelt[headers.key(name)] for name in names if headers.key(name) in spelt), None)

    def chosen(self, wishes: Sequence[str], flag: str) -> list[str]:
        """The headers that a flag names: each by itself, by a pattern such as `prob_*`, or in a list with commas."""
        found = []
        for wish in wishes:
            for part in [wish] if self.find([wish]) else wish.split(","):
                header, pattern = self.find([part]), part.strip().lower()
                matches = [header] if header else [own for own in self.headers if fnmatchcase(own.lower(), pattern)]
                if not matches:
                    advice = suggestion(part, self.headers)
                    raise InputError(f"{self.name} has no column {part.strip()!r}, which {flag} names. {advice}")
                found += matches
        return list(dict.fromkeys(found))


class _UnknownSheet(Sheet):
    """A sheet of which no header is known for certain."""

    def likeliest_header(self, named: Sequence[str]) -> Header | None:
        """The row with the most headers that are usual or named. Of equals the widest wins, and then the first."""
        named_keys = set(map(headers.key, named))

        def likelihood(header: Header) -> tuple[int, int, int]:
            cells = [cell.strip() for cell in header.cells[:50] if cell.strip()]
            known = sum(headers.key(cell) in named_keys or headers.is_known(cell) for cell in cells)
            return known, len(cells), -header.row

        possible = list(self._possible_headers())
        best = max(possible, key=likelihood, default=None)
        worksheets = list(dict.fromkeys(header.part for header in possible if best and header.cells == best.cells))
        if self.is_excel and len(worksheets) > 1:
            raise InputError(f"{self.path} has like tables on the worksheets {some(worksheets)}. Save each as a file.")
        return best

    def _possible_headers(self) -> Iterator[Header]:
        """Rows of several cells that hold no fraction, and that no other separator would split."""
        no_header = re.compile(r"^\s*[-+]?\d*[.,]\d+\s*(?:e[-+]?\d+|%)?\s*$|[;\t].*[;\t]", re.IGNORECASE)
        for part in self._parts:
            rows = self._top(part)
            if part == " " and not self.is_excel:  # titles and headers have spaces too
                rows = [cells for cells in rows[:1] if not re.search("[,;\t|]", "".join(cells))]
            for number, cells in enumerate(rows, 1):
                filled = [cell for cell in cells if cell.strip()]
                is_short = all(len(cell) <= LONGEST_HEADER for cell in filled)
                if len(filled) > 1 and is_short and not any(map(no_header.search, filled)):
                    yield Header(part, number, cells)


def _of_file(path: Path, named_headers: Sequence[str]) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"{path} is a folder. Name the files in it." if path.is_dir() else f"There is no file {path}.")
    if path.suffix.lower() in (".xls", ".ods", ".parquet", ".json", ".npy", ".npz", ".pkl", ".pt") and not is_sheet(
        path
    ):
        raise InputError(f"{path} is not CSV or .xlsx. Save it as one of those, or give jemsweep.audit a DataFrame.")
    sheet = _UnknownSheet(path)
    header = sheet.likeliest_header(named_headers)
    if not header:
        raise InputError(
            f"{path} has no header that names two columns or more, such as `label,probability`. "
            f"Its first row holds: {sheet.first_row()}."
        )
    names = [cell.strip() for cell in header.cells]
    _check_size(str(path), len(names), 0)
    wanted = {name: [name] for name in names if name}
    if names.count("") == 1 and not names[0]:
        wanted[headers.UNNAMED] = [""]
    frame = sheet.read(header, wanted)
    _check_size(str(path), len(names), len(frame))
    return frame


def _of_frame(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    _check_size(name, len(frame.columns), len(frame))
    index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    elif frame.index.nlevels == 1 and not pd.api.types.is_numeric_dtype(frame.index):
        frame = frame.reset_index(names=headers.UNNAMED)
    names = pd.Index([str(column).strip() for column in frame.columns])
    if names.has_duplicates:
        raise InputError(f"{name} has two columns named {names[names.duplicated()][0]!r}. Rename or remove one.")
    text = frame.astype(object).map(str).mask(frame.isna(), "")
    return Sheet(Path(name)).table(dict(enumerate(text.to_numpy().tolist(), 1)), list(names))


def _check_size(name: str, columns: int, rows: int) -> None:
    if columns > MOST_COLUMNS or columns * rows > MOST_CELLS:
        raise InputError(
            f"{name} is too large: the limits are {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. "
            "Remove the columns that an audit does not need, or take a sample of the patients."
        )
