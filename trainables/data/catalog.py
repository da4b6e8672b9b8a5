"""What every format is read into: a table with a row for each image, and a way to get at the pictures."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd

SPLITS = ("train", "val", "test")
TRAITS = ("age", "sex", "view")  # for the report alone
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Pictures(Protocol):
    size: int  # to train at, unless the user says otherwise

    def scan(self, names: Sequence[str]) -> list[dict[str, str]]:
        """For each image, a `digest` of what is stored, and the `patient` and traits if it names them itself."""

    def read(self, name: str) -> np.ndarray:
        """As `pixels.brightness` gives it. Raises `Unreadable`."""


@dataclass(frozen=True)
class Catalog:
    table: pd.DataFrame  # the text columns image, label, patient, split and the traits; what is not known is ""
    pictures: Pictures
    classes: tuple[str, ...] = ()
    dropped: Counter[str] = field(default_factory=Counter)

    def without(self, rows: np.ndarray | pd.Series, reason: str) -> Self:
        """These rows left out, and counted."""
        return replace(self, table=self.table[~rows], dropped=self.dropped + Counter({reason: int(rows.sum())}))


def table_of(image: Sequence[str] | pd.Series, **columns: str | Sequence[str] | pd.Series) -> pd.DataFrame:
    unknown = dict.fromkeys(("label", "patient", "split", *TRAITS), "")
    return pd.DataFrame({"image": image, **unknown, **columns}).astype(str)


def tidy(text: str) -> str:
    """One spelling for what looks the same: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text).strip()


def folded(name: str) -> str:
    """What is left of a header or a class's name when case, spaces and underscores do not count."""
    return re.sub(r"[\s_]+", "", tidy(name).casefold())


def in_order(labels: Sequence[str] | pd.Series) -> tuple[str, ...]:
    """The distinct labels: numbers by value, then the others by the alphabet."""
    return tuple(sorted(set(labels), key=lambda label: (0, int(label), label) if label.isdecimal() else (1, 0, label)))
