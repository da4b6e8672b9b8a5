"""The labels of a table's rows, as numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trainables.tasks import UNKNOWN

FINDINGS = "findings"  # the column that only a multi-label table has. It holds one of CODES for each class
# Only where some label rests on an uncertain mark. It holds 1 for such a label, and else 0: for each finding, or once.
UNCERTAIN_COLUMN = "uncertain"
PRESENT, ABSENT = 1, 0
UNCERTAIN = -2  # until `uncertain` has made it one of the others
CODES = np.frombuffer(b"01u?", np.uint8)  # indexed by the mark, so the negative ones count from the end


def label_matrix(table: pd.DataFrame, findings: int | None = None) -> np.ndarray:
    """(images, findings) marks. Only an empty table needs to be told how many findings there are."""
    codes = np.frombuffer("".join(table[FINDINGS].tolist()).encode(), np.uint8)
    mark_of = np.zeros(256, np.int8)
    mark_of[CODES] = ABSENT, PRESENT, UNCERTAIN, UNKNOWN
    return mark_of[codes].reshape(len(table), -1 if len(table) else findings or 0)


def truth_of(table: pd.DataFrame, classes: Sequence[str]) -> np.ndarray:
    """(images, classes) marks of any labelled table. A single label is one class against the rest."""
    if FINDINGS in table:
        return label_matrix(table, len(classes))
    numbers = pd.Index(classes, dtype=object).get_indexer(table["label"])
    return (numbers[:, None] == np.arange(len(classes))).astype(np.int8)


def uncertain_in(table: pd.DataFrame, findings: int) -> np.ndarray:
    """Whether each label rests on an uncertain mark: (images, findings), or (images, 1) in a single-label table."""
    shape = len(table), findings if FINDINGS in table else 1
    if UNCERTAIN_COLUMN not in table:
        return np.zeros(shape, bool)
    return np.frombuffer("".join(table[UNCERTAIN_COLUMN].tolist()).encode(), np.uint8).reshape(shape) == ord("1")


def scorable(table: pd.DataFrame, classes: Sequence[str]) -> list[str]:
    """The classes that have an AUROC in these rows, since some images have them and some have not."""
    truth = truth_of(table, classes)
    has_both = (truth == PRESENT).any(axis=0) & (truth == ABSENT).any(axis=0)
    return [name for name, has in zip(classes, has_both, strict=True) if has]


def without_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=[FINDINGS, UNCERTAIN_COLUMN], errors="ignore").assign(label="")
