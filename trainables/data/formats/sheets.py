"""CSV and Excel sheets as people save them. The header is the first row that holds the wanted columns."""

import csv
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pandas as pd

from trainables.data.catalog import TRAITS, Catalog, folded, tidy
from trainables.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_BYTES = 2**30  # CheXpert's has 25 MB. For Excel, unpacked
HEADER_ROWS = 100  # how far down the header may stand
SEPARATORS = ",;\t|"

TRAIT_HEADERS = {
    "age": ("age", "patient age"),
    "sex": ("sex", "patient sex", "gender", "patient gender"),
    "view": ("view", "view position", "AP/PA"),
}

Wanted = Mapping[str, Sequence[str]]  # for each column, the headers that it may have, the preferred one first


@dataclass(frozen=True)
class Header:
    """A sheet's header row, and where it was found."""

    part: str  # the separator of a text file, or the name of an Excel sheet
    row: int
    cells: list[str]

    def place(self, names: Sequence[str]) -> int | None:
        keys = [_key(cell) for cell in self.cells]
        return next((keys.index(_key(name)) for name in names if _key(name) in keys), None)


def is_sheet(path: Path | str) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def find_header(path: Path, required: Wanted) -> Header | None:
    """The first row that has every required column. Each separator, or each Excel worksheet, is tried in turn."""
    with _errors(path):
        for part in _parts(path):
            for number, cells in enumerate(islice(_rows(path, part, strict=False), HEADER_ROWS), 1):
                header = Header(part, number, cells)
                if all(header.place(names) is not None for names in required.values()):
                    return header
    return None


def first_row(path: Path) -> str:
    with _errors(path):
        rows = islice(_rows(path, _parts(path)[0], strict=False), HEADER_ROWS)
        return next((", ".join(cells)[:200] for cells in rows if any(cells)), "nothing")


def read_sheet(path: Path, header: Header, wanted: Wanted) -> pd.DataFrame:
    """The wanted columns that it has, as tidy text, indexed by file and row number. Empty rows are passed over."""
    places = {column: place for column, names in wanted.items() if (place := header.place(names)) is not None}
    keys = [_key(cell) for cell in header.cells]
    for column, place in places.items():
        if keys.count(keys[place]) > 1 and column not in TRAITS:
            raise InputError(f"{path} has two columns named {header.cells[place]!r}. Rename or remove one.")
    numbers, rows, width = [], [], len(keys)
    with _errors(path):
        for number, cells in islice(enumerate(_rows(path, header.part), 1), header.row, None):
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{path}, row {number}: it has more cells than the header. Quote text with separators."
                )
            if "".join(cells).strip() and cells != header.cells:
                cells += [""] * (width - len(cells))
                numbers.append(number)
                rows.append([cells[place] for place in places.values()])
    index = pd.MultiIndex.from_product([[str(path)], numbers])
    table = pd.DataFrame(rows, index, list(places), dtype=object)
    for column in table:
        clean = _path if column == "image" else _value
        table[column] = table[column].map({cell: clean(cell) for cell in table[column].unique()})
    return table


def traits_in(sheet: pd.DataFrame) -> dict[str, pd.Series]:
    return {trait: sheet[trait].fillna("") for trait in TRAITS if trait in sheet}


def refuse(rows: pd.Series, values: pd.Series, problem: str) -> None:
    """Raises an error for the first of `rows` that is true, with its value in place of `{}` in `problem`."""
    if rows.any():
        values = values[rows]
        file, number = values.index[0]
        more = f" {len(values) - 1:,} more rows are like it." if len(values) > 1 else ""
        raise InputError(f"{file}, row {number}: {problem.replace('{}', repr(values.iloc[0]), 1)}.{more}")


def once_each(catalog: Catalog) -> Catalog:
    """Drops repeated rows, and sorts by image so that the order of the rows decides nothing."""
    refuse(catalog.table["image"] == "", catalog.table["image"], "it names no image. Fill it in, or remove the row")
    catalog = catalog.without(catalog.table.drop(columns=list(TRAITS)).duplicated(), "listed twice")
    images = catalog.table["image"]
    refuse(images.duplicated(), images, "{} is listed before with another label, patient or split. Keep one")
    return replace(catalog, table=catalog.table.sort_values("image", ignore_index=True))


def _key(header: str) -> str:
    return re.sub(r"[-/.]", "", folded(header))


def _path(cell: str) -> str:
    return tidy(cell).replace("\\", "/").removeprefix("./")


def _value(cell: str) -> str:
    """`1`, `1.0` and `1,0` are one number, and so are `-1` and `−1`. `1,000` is left as it is."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", tidy(cell).replace("−", "-"))


def _is_excel(path: Path) -> bool:
    return path.suffix.lower().startswith(".xls")


def _parts(path: Path) -> Sequence[str]:
    if _is_excel(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    else:
        size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 30} GiB, which is the limit for a sheet.")
    if not _is_excel(path):
        return SEPARATORS
    with pd.ExcelFile(path) as book:
        return [str(name) for name in book.sheet_names]


def _rows(path: Path, part: str, strict: bool = True) -> Iterator[list[str]]:
    if _is_excel(path):
        with pd.ExcelFile(path) as book:
            for cells in book.book[part].iter_rows(values_only=True):
                yield ["" if cell is None else str(cell) for cell in cells]
    else:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from csv.reader(file, delimiter=part, skipinitialspace=True, strict=strict)


@contextmanager
def _errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or as .xlsx.') from None
    except (csv.Error, zipfile.BadZipFile, OSError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a sheet: {error}. Check its quotes, or save it again.") from None
