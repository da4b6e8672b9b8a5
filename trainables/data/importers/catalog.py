"""What every layout is read into: a table with a row for each image, and a way to read the images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pandas as pd

from trainables.data.labels import FINDINGS
from trainables.data.sheets.words import TRAITS
from trainables.errors import InputError
from trainables.settings.preprocessing import Range


class Pictures(Protocol):
    """Finds the images of a catalog by their names, among files or in arrays."""

    size: int  # the side in pixels to train at, unless the user sets one

    def scan(self, names: Sequence[str], tags: Sequence[str] = ()) -> list[dict[str, str]]:
        """For each image, the `digest` of its content; and the `patient`, traits and DICOM `tags` that it records."""

    def find(self, name: str) -> Path | np.ndarray:
        """The file, or the stored values, that a name stands for. Raises `Unreadable`."""


@dataclass(frozen=True)
class Catalog:
    """The images of one source, with their labels, and a count of what was left out for each reason."""

    table: pd.DataFrame  # the text columns image, label, patient, split and the traits; what is not known is ""
    pictures: Pictures
    classes: tuple[str, ...] = ()
    dropped: Counter[str] = field(default_factory=Counter)
    warnings: tuple[str, ...] = ()  # names of files or patients follow ": ", where a report without images cuts them
    headers: tuple[str, ...] = ()  # of its sheet, if it has one
    guessed_patients: bool = False  # whether they are only folders, so that the files themselves may know better
    pixel_range: Range | None = None  # of all its files, where that is known already

    @property
    def multilabel(self) -> bool:
        return FINDINGS in self.table

    def assign(self, **columns: object) -> Self:
        """A copy whose table has these columns."""
        return replace(self, table=self.table.assign(**columns))

    def without(self, rows: np.ndarray | pd.Series, reason: str) -> Self:
        """A copy that leaves these rows out, and counts them under `reason`."""
        return replace(self, table=self.table[~rows], dropped=self.dropped + Counter({reason: int(rows.sum())}))

    @property
    def left_out(self) -> str:
        """Sentences to end an error with."""
        return dropped_in_words(self.dropped)

    def refuse_if_empty(self, problem: str) -> None:
        if self.table.empty:
            raise InputError(problem + self.left_out)

    def warn(self, *warnings: str) -> Self:
        """A copy that has these warnings too, each once."""
        return replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *warnings))))


def table_of(image: Sequence[str] | pd.Series, **columns: str | Sequence[str] | pd.Series) -> pd.DataFrame:
    """A catalog's table. The columns that are not given are empty."""
    unknown = dict.fromkeys(("label", "patient", "split", *TRAITS), "")
    return pd.DataFrame({"image": image, **unknown, **columns}).astype(str)


def dropped_in_words(dropped: Mapping[str, int]) -> str:
    return "".join(f" {count:,} were dropped: {reason}." for reason, count in dropped.items())
