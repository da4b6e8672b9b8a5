"""What every format is read into: a table with a row for each image, and a way to read the images."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pandas as pd

SPLITS = ("train", "val", "test")
TRAIT_HEADERS = {
    "age": ("age", "patient age"),
    "sex": ("sex", "patient sex", "gender", "patient gender"),
    "view": ("view", "view position", "AP/PA"),
}
TRAITS = tuple(TRAIT_HEADERS)  # facts about an image by which results are broken down
GROUP = "group "  # a table's column for one of `data.groups` has this before its name
FINDINGS = "findings"  # the column that only a multi-label table has. `multilabel` explains it
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# As R, pandas, SAS, databases and spreadsheets write a missing value. "None" is left out, since it is often a class.
MISSING_WORDS = frozenset(("na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "(blank)", "missing", "?", ".", "--")) | {
    "#n/a",
    "#nv",
    "#na",
    "#value!",
    "#ref!",
    "#null!",
    "#name?",
    "#div/0!",
    "#num!",
}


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

    @property
    def multilabel(self) -> bool:
        return FINDINGS in self.table

    def without(self, rows: np.ndarray | pd.Series, reason: str) -> Self:
        """A copy that leaves these rows out, and counts them under `reason`."""
        return replace(self, table=self.table[~rows], dropped=self.dropped + Counter({reason: int(rows.sum())}))

    def warn(self, *warnings: str) -> Self:
        """A copy that has these warnings too, each once."""
        return replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *warnings))))


def table_of(image: Sequence[str] | pd.Series, **columns: str | Sequence[str] | pd.Series) -> pd.DataFrame:
    """A catalog's table. The columns that are not given are empty."""
    unknown = dict.fromkeys(("label", "patient", "split", *TRAITS), "")
    return pd.DataFrame({"image": image, **unknown, **columns}).astype(str)


def without_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=FINDINGS, errors="ignore").assign(label="")


def tidy(text: str) -> str:
    """The text without outer spaces, and with each accent joined to its letter, which macOS stores apart."""
    return unicodedata.normalize("NFC", text).strip()


def folded(name: str) -> str:
    """A name for comparing: in lower case, and without spaces or underscores."""
    return re.sub(r"[\s_]+", "", tidy(name).casefold())


def one_spelling(names: pd.Series, key: Callable[[str], str]) -> pd.Series:
    """Names with the same key, such as `Normal` and `normal`, are one name, spelt as it is most often."""
    counts = names.value_counts().sort_index().sort_values(kind="stable")
    commonest = {key(name): name for name in counts.index}
    return names.map({name: commonest[key(name)] for name in counts.index})


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def split_named(name: str) -> str:
    """The split that a name such as `Train_Set`, `testData` or `val2017` stands for, or ""."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    words = [re.sub(r"(data|set|images|imgs)+$", "", word.lower()) for word in words]
    splits = {SPLIT_NAMES.get(word, "") for word in words} - {""}
    if splits == {"train", "val"} or "trainval" in words:  # validation patients are then drawn from it
        return "train"
    return splits.pop() if len(splits) == 1 else ""


def in_order(labels: Sequence[str] | pd.Series) -> tuple[str, ...]:
    """The distinct labels: numbers by value, then the others by the alphabet."""
    return tuple(sorted(set(labels), key=lambda label: (0, int(label), label) if label.isdecimal() else (1, 0, label)))
