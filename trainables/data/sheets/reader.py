"""CSV and Excel files as people save them. The header is the first row that holds the wanted columns."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pandas as pd

from trainables.data.sheets.words import TRAITS, header_key, is_clutter, printable, tidy
from trainables.errors import InputError

MAX_BYTES = 2**30  # when unpacked. CheXpert's has 25 MB
MAX_ROWS = 5_000_000
HEADER_ROWS = 100  # how far down the header may stand
SEPARATORS = ",;\t| "

Wanted = Mapping[str, Sequence[str]]  # for each column, the headers that it may have, the preferred one first


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not is_clutter(Path(name).name)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files, where one sheet is needed. Unpack it.")
        return archive.open(names[0])  # which keeps the archive open until it is closed itself


UNPACKERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}
EXCEL_SUFFIXES = (".xlsx", ".xlsm")
SUFFIXES = (*EXCEL_SUFFIXES, *(text + packed for text in (".csv", ".tsv", ".txt") for packed in ("", *UNPACKERS)))


def is_sheet(path: Path | str) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def stem_of(path: Path) -> str:
    """A sheet's name in lower case and without its endings: `train` for `Train.csv.gz`."""
    name = path.name.lower()
    return next((name.removesuffix(suffix) for suffix in SUFFIXES if name.endswith(suffix)), name)


@dataclass(frozen=True)
class Header:
    """A sheet's header row, and where it was found."""

    part: str  # the separator of a text file, or the name of an Excel worksheet
    row: int  # counted from 1
    cells: list[str]
    below: list[list[str]]  # the first few rows under it

    @cached_property
    def keys(self) -> list[str]:
        return [header_key(cell) for cell in self.cells]

    def place(self, names: Iterable[str]) -> int | None:
        """The position of the first of these headers that it has."""
        return next((self.keys.index(key) for key in map(header_key, names) if key in self.keys), None)

    def has(self, wanted: Wanted) -> bool:
        return all(self.place(names) is not None for names in wanted.values())

    def others(self, wanted: Wanted) -> list[str]:
        """The headers of the columns that are not wanted."""
        taken = {self.place(names) for names in wanted.values()}
        return [cell.strip() for place, cell in enumerate(self.cells) if cell.strip() and place not in taken]

    def sample(self, name: str) -> list[str]:
        """The first few cells of a column that are not empty."""
        place = self.place([name])
        cells = [row[place].strip() for row in self.below if place is not None and place < len(row)]
        return [cell for cell in cells if cell]


class Sheet:
    """One file of rows, which may be text, compressed text or an Excel workbook."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_excel = path.suffix.lower() in EXCEL_SUFFIXES
        self.headers: tuple[str, ...] = ()  # once it has been read
        self.is_read = False
        self._tops: dict[str, list[list[str]]] = {}

    def possible_headers(self) -> Iterator[Header]:
        """Each of the top rows, by each separator or on each Excel worksheet in turn."""
        for part in self._parts:
            rows = self._top(part)
            for number, cells in enumerate(rows, 1):
                # Titles and headers have spaces too. So they separate only in a first row that has no other separator.
                if self.is_excel or part != " " or (number == 1 and set(SEPARATORS).isdisjoint("".join(cells))):
                    yield Header(part, number, cells, rows[number:])

    def find_header(self, required: Wanted) -> Header | None:
        """The first row that has every required column."""
        return next((header for header in self.possible_headers() if header.has(required)), None)

    def first_row(self) -> str:
        return next((", ".join(cells)[:200] for cells in self._top(self._parts[0]) if any(cells)), "nothing")

    def read(self, header: Header, wanted: Wanted) -> pd.DataFrame:
        """The wanted columns that it has, as `table` gives them."""
        found = {column: header.place(names) for column, names in wanted.items()}
        places = {column: place for column, place in found.items() if place is not None}
        for column, place in places.items():
            if header.keys.count(header.keys[place]) > 1 and column not in TRAITS:
                raise InputError(f"{self.path} has two columns named {header.cells[place]!r}. Rename or remove one.")
        return self.read_places(header, places)

    def read_places(self, header: Header, places: Mapping[str, int]) -> pd.DataFrame:
        """The columns at these positions. Empty rows and repeated headers are passed over."""
        self.headers = tuple(cell.strip() for cell in header.cells if cell.strip())
        rows, width = {}, len(header.cells)
        with self._errors():
            for number, cells in islice(enumerate(self._rows(header.part), 1), header.row, None):
                if number > MAX_ROWS:
                    raise InputError(f"{self.path} has more than {MAX_ROWS:,} rows, which is the limit for a sheet.")
                # In Excel, a cell beyond the header is a note. In text, it shows that the columns have slipped.
                if not self.is_excel and any(cell.strip() for cell in cells[width:]):
                    raise InputError(
                        f"{self.path}, row {number}: it has more cells than the header. Quote text with separators."
                    )
                if "".join(cells[:width]).strip() and cells[:width] != header.cells:
                    rows[number] = [cells[place] if place < len(cells) else "" for place in places.values()]
        return self.table(rows, list(places))

    def lines(self) -> dict[int, str]:
        """The lines of a text file that are not empty, by their numbers."""
        if self.is_excel or not self._parts:
            return {}
        with self._errors(), self._open_text() as file:
            return {number: line.strip() for number, line in enumerate(file, 1) if line.strip()}

    def table(self, rows: Mapping[int, Sequence[str]], columns: Sequence[str]) -> pd.DataFrame:
        """These rows as tidy text, indexed by file and row number so that an error can name them."""
        self.is_read = True
        index = pd.MultiIndex.from_product([[printable(str(self.path))], list(rows)])
        table = pd.DataFrame(list(rows.values()), index, list(columns), dtype=object)
        for column in table:
            clean = _path if column == "image" else _value
            table[column] = table[column].map({cell: clean(cell) for cell in table[column].unique()}).astype(str)
        return table

    @cached_property
    def _parts(self) -> Sequence[str]:
        """The separators or worksheets to try. Every read begins here, so it also checks the size."""
        with self._errors():
            if self._unpacked_size() > MAX_BYTES:
                raise InputError(f"{self.path} is larger than {MAX_BYTES >> 30} GiB, which is the limit for a sheet.")
            if not self.is_excel:
                return SEPARATORS
            with self._open_workbook() as book:
                return [worksheet.title for worksheet in book.worksheets]

    def _unpacked_size(self) -> int:
        if self.is_excel:
            with zipfile.ZipFile(self.path) as archive:
                return sum(member.file_size for member in archive.infolist())
        if unpack := UNPACKERS.get(self.path.suffix.lower()):
            with unpack(self.path) as file:
                return int(file.seek(MAX_BYTES + 1))  # it stops at the end, or just past the limit
        return self.path.stat().st_size

    def _top(self, part: str) -> list[list[str]]:
        """The rows among which the header may stand."""
        if part not in self._tops:
            with self._errors():
                self._tops[part] = list(islice(self._rows(part, strict=False), HEADER_ROWS))
        return self._tops[part]

    def _rows(self, part: str, strict: bool = True) -> Iterator[list[str]]:
        if self.is_excel:
            with self._open_workbook() as book:
                worksheet = book[part]
                worksheet.reset_dimensions()  # or every row is padded out to the farthest cell of the worksheet
                for cells in worksheet.iter_rows(values_only=True):
                    yield ["" if cell is None else str(cell) for cell in cells]
        else:
            with self._open_text() as file:
                yield from csv.reader(file, delimiter=part, skipinitialspace=True, strict=strict)

    def _open_text(self) -> IO[str]:
        unpack = UNPACKERS.get(self.path.suffix.lower())
        file = unpack(self.path) if unpack else self.path.open("rb")
        return io.TextIOWrapper(file, encoding="utf-8-sig", newline="")

    def _open_workbook(self) -> closing[Any]:
        from openpyxl import load_workbook

        return closing(load_workbook(self.path, read_only=True, data_only=True, keep_links=False))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        damaged = (csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, SyntaxError, RuntimeError)
        try:
            yield
        except UnicodeDecodeError:
            raise InputError(f'{self.path} is not UTF-8 text. Save it as "CSV UTF-8", or as .xlsx.') from None
        except (*damaged, OSError, KeyError, ValueError) as error:
            raise InputError(
                f"Cannot read {self.path} as a sheet: {error}. Check its quotes, or save it again."
            ) from None


def refuse(rows: pd.Series, values: pd.Series, problem: str) -> None:
    """Raises an error for the first of `rows` that is true, with its value in place of `{}` in `problem`."""
    if rows.any():
        values = values[rows]
        file, number = values.index[0]
        more = f" {len(values) - 1:,} more rows are like it." if len(values) > 1 else ""
        raise InputError(f"{file}, row {number}: {problem.replace('{}', repr(values.iloc[0]), 1)}.{more}")


def refuse_empty(cells: pd.Series) -> None:
    refuse(cells == "", cells, f"it has no {cells.name}. Fill it in, or remove the row")


def _path(cell: str) -> str:
    return tidy(cell).replace("\\", "/").removeprefix("./")


def _value(cell: str) -> str:
    """`1`, `1.0` and `1,0` are one number, and so are `-1` and `−1`. `1,000` is left as it is."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", tidy(cell).replace("−", "-"))
