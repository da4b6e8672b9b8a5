"""The labels of a table's rows, as numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trainables.tasks import UNKNOWN

FINDINGS = "findings"  # the column that only a multi-label table has. It holds one of CODES for each class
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


def scorable(table: pd.DataFrame, classes: Sequence[str]) -> list[str]:
    """The classes that have an AUROC in these rows, since some images have them and some have not."""
    truth = truth_of(table, classes)
    has_both = (truth == PRESENT).any(axis=0) & (truth == ABSENT).any(axis=0)
    return [name for name, has in zip(classes, has_both, strict=True) if has]


def without_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=FINDINGS, errors="ignore").assign(label="")
