"""What a layout is asked to read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.sheets.columns import USUAL_HEADERS
from trainables.data.sheets.reader import Sheet, is_sheet
from trainables.data.sheets.words import folded
from trainables.errors import InputError, suggestion
from trainables.settings.sources import Source


class Labelling(Enum):
    """The labels that are wanted for each image."""

    NONE = auto()
    ONE_CLASS = auto()
    FINDINGS = auto()  # a mark for each finding
    AS_GIVEN = auto()  # findings if the source has them, and else one class


@dataclass(frozen=True)
class Mends:
    """Rules that go beyond what a layout says, by when they are applied. Each mends, or refuses and names a key."""

    of_request: Sequence[Callable[["Request"], None]] = ()  # before a layout is chosen
    of_cells: Sequence[Callable[[pd.Series, "Request"], pd.Series]] = ()  # of a sheet's column of labels
    of_catalog: Sequence[Callable[[Catalog, "Request"], Catalog]] = ()  # before the classes are chosen


@dataclass
class Request:
    """A source, and what is wanted of it."""

    source: Source
    labelling: Labelling
    held_out: Sequence[str] = ()  # classes that are read to serve as an OOD set
    groups: Sequence[str] = ()  # more columns to read, where the source has them
    mends: Mends = Mends()
    task_is_open: bool = False  # one class is wanted only because nobody has said whether there are several findings
    expected: Sequence[str] = ()  # names that a model's classes are matched with
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.paths = [Path(path) for path in self.source.paths]
        self.splits: dict[Path, str] = {}  # of the sheets that each list one split
        self.split_headers = USUAL_HEADERS["split"]
        self.labelled = self.labelling is not Labelling.NONE
        self.named_classes = (*(self.source.classes or ()), *self.held_out)

    @cached_property
    def sheets(self) -> list[Sheet]:
        """Empty unless every path is a sheet."""
        return list(map(Sheet, self.paths)) if all(is_sheet(path) and not path.is_dir() for path in self.paths) else []

    def names(self, name: str) -> bool:
        """Whether the user has named this class."""
        return folded(name) in map(folded, self.named_classes)

    def expects(self, name: str) -> bool:
        """Whether the user has named this class, or a model has it."""
        return self.names(name) or folded(name) in map(folded, self.expected)

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)


def spelt_as_in(known: Iterable[str], names: Iterable[str], problem: str) -> dict[str, str]:
    """The user's `names`, each under its spelling among the `known`. Another is refused, for `{}` in `problem`."""
    by_fold, found = {folded(name): name for name in known}, {}
    for name in names:
        if folded(name) not in by_fold:
            raise InputError(f"{problem.replace('{}', repr(name))}. {suggestion(name, by_fold.values())}")
        found[by_fold[folded(name)]] = name
    return found
