"""A file or a DataFrame as columns of text, whatever its headers are."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from orchestrator.audit.headers import FACTS, LABEL, PROBABILITY, UNNAMED, is_among, named_by, word_and_class
from orchestrator.audit.options import AuditOptions
from trainables.data.sheets.reader import Header, Sheet
from trainables.data.sheets.words import TRAIT_HEADERS, folded
from trainables.errors import InputError, some, suggestion

MOST_COLUMNS = 2500
MOST_CLASSES = 1000
MOST_CELLS = 30_000_000
OTHER_FORMATS = (".xls", ".ods", ".parquet", ".json", ".npy", ".npz", ".pkl", ".pt")
FRACTION = re.compile(r"^-?\d*(?:[.,]\d*[1-9]|e-\d)")
# A fraction, a text that another separator would split, or a very long one.
NO_HEADER = re.compile(r"(?is)^\s*[-+]?\d*[.,]\d+\s*(?:e[-+]?\d+|%)?\s*$|[;\t].*[;\t]|^.{301}")


class Cells:
    """A sheet's rows as tidy text, indexed by file and row number so that an error can name them."""

    def __init__(self, name: str, frame: pd.DataFrame) -> None:
        self.name, self.frame, self.headers = name, frame, list(frame.columns)
        self.header = Header("", 1, [own.lstrip("#'") for own in self.headers], frame.head(100).to_numpy().tolist())
        self.listing = f"Its columns are: {some(self.headers, 20)}."  # ends a message about a column that is lacking

    def __getitem__(self, header: str) -> pd.Series:
        return self.frame[header]

    def only(self, rows: np.ndarray | pd.Series) -> "Cells":
        """By their places, or where `rows` is true."""
        return Cells(self.name, self.frame.iloc[np.asarray(rows)])

    def without(self, headers: Sequence[str]) -> "Cells":
        return Cells(self.name, self.frame.drop(columns=list(headers))) if headers else self

    def beside(self, other: "Cells") -> "Cells":
        """With the columns that only the other has, whose rows are about the same images."""
        theirs = other.frame.drop(columns=self.headers, errors="ignore").set_axis(self.frame.index)
        return Cells(f"{self.name} and {other.name}", pd.concat([self.frame, theirs], axis=1))

    def find(self, names: Iterable[str]) -> str | None:
        """The header of the first of these columns that it has."""
        place = self.header.place(names)
        return None if place is None else self.headers[place]

    def chosen(self, wishes: Sequence[str], flag: str) -> dict[str, str]:
        """The headers that a flag names, under the user's names for them.

        A wish is a header, a pattern such as `prob_*`, or a list of those with commas. `sex` finds `Patient Gender`.
        """
        found: dict[str, str] = {}
        for wish in wishes:
            for part in [wish] if self.find([wish]) else map(str.strip, wish.split(",")):
                header = part if part in self.headers else self.find([part, *TRAIT_HEADERS.get(part.lower(), ())])
                matches = {own: own for own in self.headers if _fits(own, part)}
                if not header and not matches:
                    advice = suggestion(part, self.headers)
                    raise InputError(f"{flag} names {part!r}, but there is no such column in {self.name}. {advice}")
                found |= {part: header} if header else matches
        return found

    def named_or_usual(self, wish: str | None, flag: str, usual: Iterable[str]) -> str | None:
        return next(iter(self.chosen([wish], flag).values())) if wish else self.find(usual)


def read_cells(source: Path | pd.DataFrame, name: str, options: AuditOptions) -> Cells:
    """The headers that `options` name help to tell the header from a title."""
    frame = _of_file(source, options) if isinstance(source, Path) else _of_frame(source, name, options)
    if frame.empty:
        raise InputError(f"{name} has a header, but no rows.")
    _check_size(name, frame.shape[1], frame.size)
    has_row_numbers = UNNAMED in frame and frame[UNNAMED].str.isdecimal().all()  # which say nothing about the images
    return Cells(name, frame.drop(columns=UNNAMED) if has_row_numbers else frame)


def _of_file(path: Path, options: AuditOptions) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"{path} is a folder. Name the files in it." if path.is_dir() else f"There is no file {path}.")
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{path} is not CSV or .xlsx. Save it as one of those, or give jemsweep.audit a DataFrame.")
    sheet = Sheet(path)
    header = _likeliest_header(sheet, options.headers)
    names = [cell.strip() for cell in header.cells]
    _check_size(str(path), len(names), 0)
    _check_top(str(path), names, header.below[:10], options)
    index = {UNNAMED: 0} if names.count("") == 1 and not names[0] else {}
    return sheet.read_places(header, {name: place for place, name in enumerate(names) if name} | index)


def _likeliest_header(sheet: Sheet, named: Sequence[str]) -> Header:
    """The row with the most headers that are usual or named. Of equals the widest wins, and then the first."""

    def likelihood(header: Header) -> tuple[int, int, int]:
        cells = header.others({})[:50]
        known = [cell for cell in cells if is_among(cell, (*FACTS, *named)) or named_by(cell, LABEL + PROBABILITY)]
        return len(known), len(cells), -header.row

    wide = (header for header in sheet.possible_headers() if len(header.others({})) > 1)
    possible = [header for header in wide if not any(map(NO_HEADER.search, header.cells))]
    if not possible:
        raise InputError(
            f"{sheet.path} has no header that names two columns or more, such as `label,probability`. "
            f"Its first row holds: {sheet.first_row()}."
        )
    best = max(possible, key=likelihood)
    worksheets = list(dict.fromkeys(header.part for header in possible if header.cells == best.cells))
    if sheet.is_excel and len(worksheets) > 1:
        raise InputError(f"{sheet.path} has like tables on the worksheets {some(worksheets)}. Save each as a file.")
    return best


def _of_frame(frame: pd.DataFrame, name: str, options: AuditOptions) -> pd.DataFrame:
    _check_size(name, frame.shape[1], frame.size)
    index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    elif frame.index.nlevels == 1 and not pd.api.types.is_numeric_dtype(frame.index):
        frame = frame.reset_index(names=UNNAMED)
    names = [str(column).strip() for column in frame.columns]
    _check_top(name, names, frame.head(10).astype(object).map(str).to_numpy().tolist(), options)
    text = frame.astype(object).map(str).mask(frame.isna(), "")
    return Sheet(Path(name)).table(dict(enumerate(text.to_numpy().tolist(), 1)), names)


def check_classes(name: str, count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"{name} has probabilities of {count:,} classes, and the limit is {MOST_CLASSES:,}. "
            "Choose the columns that matter with --probability."
        )


def _check_top(name: str, headers: Sequence[str], top: Sequence[Sequence[str]], options: AuditOptions) -> None:
    """What the headers and the `top` rows show, before the rest is read."""
    # Signs tell headers apart, as in `p_-1` and `p_1`. Case does so only for letters that are classes.
    keys = pd.Index([folded(header) if len(header) > 3 else header for header in headers])
    if (repeated := keys.duplicated() & (keys != "")).any():
        raise InputError(f"{name} has two columns named {headers[repeated.argmax()]!r}. Rename or remove one.")
    if options.probability:
        check_classes(name, sum(any(_fits(header, wish) for wish in options.probability) for header in headers))
    elif len(headers) > MOST_CLASSES:
        columns = zip(headers, zip_longest(*top, fillvalue=""), strict=False)
        kinds = [(word_and_class(header)[0], any(map(FRACTION.search, cells))) for header, cells in columns]
        words = Counter(word for word, has_fractions in kinds if word or has_fractions)
        check_classes(name, max(words.values(), default=0))


def _fits(header: str, pattern: str) -> bool:
    return fnmatchcase(header.lower(), pattern.lower())


def _check_size(name: str, columns: int, cells: int) -> None:
    if columns > MOST_COLUMNS or cells > MOST_CELLS:
        raise InputError(
            f"{name} is too large: the limits are {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. "
            "Remove the columns that an audit does not need, or take a sample of the patients."
        )
