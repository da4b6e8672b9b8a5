"""Labels with several findings to an image, as a catalog's table holds them.

The column `findings` has a character for each of the catalog's classes, so that it travels with its row as any other
text does. The column `label` says the same for people, as in `Edema|Mass?`. To work on them, they become marks.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.request import spelt_as_in
from trainables.data.labels import CODES, FINDINGS, PRESENT, UNCERTAIN, truth_of
from trainables.data.sheets.marks import OTHERS, without_uncertain
from trainables.data.sheets.words import in_order
from trainables.settings.sources import Source
from trainables.tasks import UNKNOWN

NO_FINDING = "No Finding"
NONE = "none"  # the single-label class of the images that have none of the other classes
# Why narrowing leaves an image out.
SEVERAL, NONE_OF_THEM, NOT_KNOWN = "several of the findings", "none of the findings", "unknown finding"


def marks_of(catalog: Catalog) -> pd.DataFrame:
    classes = catalog.classes or in_order(catalog.table["label"])
    return pd.DataFrame(truth_of(catalog.table, classes), catalog.table.index, list(classes))


def having(catalog: Catalog, names: Sequence[str]) -> pd.Series:
    """Whether each image has any of these classes or findings."""
    marks = marks_of(catalog)
    return (marks.loc[:, marks.columns.isin(names)] == PRESENT).any(axis=1)


def with_marks(catalog: Catalog, marks: pd.DataFrame) -> Catalog:
    """A multi-label catalog whose classes are the columns of `marks`."""
    classes = tuple(marks.columns)
    codes = [row.tobytes().decode() for row in CODES[marks.to_numpy(dtype=np.int8)]]
    labels = {code: _spelt_out(code, classes) for code in set(codes)}
    table = catalog.table.assign(label=[labels[code] for code in codes], **{FINDINGS: codes})
    return replace(catalog, table=table.astype({"label": str, FINDINGS: str}), classes=classes)


def _spelt_out(code: str, classes: Sequence[str]) -> str:
    names = [name if mark == "1" else f"{name}?" for name, mark in zip(classes, code, strict=True) if mark != "0"]
    return "|".join(names) or NO_FINDING


def without_findings(catalog: Catalog, names: Sequence[str]) -> Catalog:
    """A multi-label catalog loses these columns. Any other has none to lose."""
    return with_marks(catalog, marks_of(catalog).drop(columns=list(names))) if catalog.multilabel and names else catalog


def check_uncertain(source: Source, findings: Sequence[str]) -> None:
    """A rule for a finding that the source does not have is most likely misspelt."""
    if isinstance(source.uncertain, dict):
        problem = f"`uncertain` names {{}}, which is no finding of {source.paths[0]}"
        spelt_as_in((*findings, OTHERS), source.uncertain, problem)


def resolved(catalog: Catalog, marks: pd.DataFrame, source: Source) -> tuple[Catalog, pd.DataFrame]:
    """Applies `uncertain`, which may leave images out of both."""
    marks = without_uncertain(marks, source.uncertain)
    dropped = (marks == UNCERTAIN).any(axis=1)
    return catalog.without(dropped, "uncertain finding"), marks[~dropped]


def narrowed(catalog: Catalog, marks: pd.DataFrame, keeps_none: bool = False) -> Catalog:
    """A single-label catalog of the images with exactly one of the findings, and perhaps of those with none."""
    unknown = (marks == UNKNOWN).any(axis=1)
    catalog, present = catalog.without(unknown, NOT_KNOWN), marks[~unknown] == PRESENT
    count = present.sum(axis=1)
    labels = np.where(count > 0, present.columns[present.to_numpy().argmax(axis=1)], NONE)
    table = catalog.table.drop(columns=FINDINGS, errors="ignore").assign(label=labels).astype({"label": str})
    catalog = replace(catalog, table=table).without(count > 1, SEVERAL)
    return catalog if keeps_none else catalog.without(count[count <= 1] == 0, NONE_OF_THEM)
