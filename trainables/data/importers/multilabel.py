"""Labels with several findings to an image, as a catalog's table holds them.

The column `findings` has a character for each of the catalog's classes, so that it travels with its row as any other
text does. The column `label` says the same for people, as in `Edema|Mass?`. To work on them, they become marks.
The column `uncertain` travels beside them, and remembers which marks the source was not sure of.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.request import spelt_as_in
from trainables.data.labels import CODES, FINDINGS, PRESENT, UNCERTAIN, UNCERTAIN_COLUMN, truth_of, uncertain_in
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


def uncertain_of(catalog: Catalog, findings: Sequence[str]) -> pd.DataFrame:
    """Whether each mark was uncertain. `findings` are those that the catalog's column is about."""
    uncertain = uncertain_in(catalog.table, len(findings)) if UNCERTAIN_COLUMN in catalog.table else False
    return pd.DataFrame(uncertain, catalog.table.index, list(findings))


def with_uncertain(catalog: Catalog, uncertain: pd.DataFrame) -> Catalog:
    """The catalog has the column only if some mark was uncertain."""
    if not uncertain.any(axis=None):
        return replace(catalog, table=catalog.table.drop(columns=UNCERTAIN_COLUMN, errors="ignore"))
    return catalog.assign(**{UNCERTAIN_COLUMN: _codes(uncertain)})


def _codes(marks: pd.DataFrame) -> list[str]:
    return [row.tobytes().decode() for row in CODES[marks.to_numpy(dtype=np.int8)]]


def having(catalog: Catalog, names: Sequence[str]) -> pd.Series:
    """Whether each image has any of these classes or findings."""
    marks = marks_of(catalog)
    return (marks.loc[:, marks.columns.isin(names)] == PRESENT).any(axis=1)


def with_marks(catalog: Catalog, marks: pd.DataFrame) -> Catalog:
    """A multi-label catalog whose classes are the columns of `marks`."""
    classes, codes = tuple(marks.columns), _codes(marks)
    labels = {code: _spelt_out(code, classes) for code in set(codes)}
    table = catalog.table.assign(label=[labels[code] for code in codes], **{FINDINGS: codes})
    return replace(catalog, table=table.astype({"label": str, FINDINGS: str}), classes=classes)


def _spelt_out(code: str, classes: Sequence[str]) -> str:
    names = [name if mark == "1" else f"{name}?" for name, mark in zip(classes, code, strict=True) if mark != "0"]
    return "|".join(names) or NO_FINDING


def without_findings(catalog: Catalog, names: Sequence[str]) -> Catalog:
    """A multi-label catalog loses these columns. Any other has none to lose."""
    if not catalog.multilabel or not names:
        return catalog
    marks, uncertain = marks_of(catalog), uncertain_of(catalog, catalog.classes)
    return with_uncertain(with_marks(catalog, marks.drop(columns=list(names))), uncertain.drop(columns=list(names)))


def without_uncertain_about(catalog: Catalog, names: Sequence[str]) -> Catalog:
    """Of images that have one of these classes or findings, those that have it for sure."""
    marks = marks_of(catalog)
    is_sure = (marks == PRESENT) & ~uncertain_in(catalog.table, len(marks.columns))
    return catalog.without(~is_sure.loc[:, marks.columns.isin(names)].any(axis=1), "uncertain finding")


def check_uncertain(source: Source, findings: Sequence[str]) -> None:
    """A rule for a finding that the source does not have is most likely misspelt."""
    if isinstance(source.uncertain, dict):
        problem = f"`uncertain` names {{}}, which is no finding of {source.paths[0]}"
        spelt_as_in((*findings, OTHERS), source.uncertain, problem)


def resolved(catalog: Catalog, marks: pd.DataFrame, source: Source) -> tuple[Catalog, pd.DataFrame]:
    """Applies `uncertain`, which may leave images out of both. The catalog notes which of `marks` were uncertain."""
    uncertain, marks = marks == UNCERTAIN, without_uncertain(marks, source.uncertain)
    dropped = (marks == UNCERTAIN).any(axis=1)
    return with_uncertain(catalog.without(dropped, "uncertain finding"), uncertain[~dropped]), marks[~dropped]


def narrowed(catalog: Catalog, marks: pd.DataFrame, keeps_none: bool = False) -> Catalog:
    """A single-label catalog of the images with exactly one of the findings, and perhaps of those with none."""
    unknown = (marks == UNKNOWN).any(axis=1)
    catalog, present = catalog.without(unknown, NOT_KNOWN), marks[~unknown] == PRESENT
    count = present.sum(axis=1)
    labels = np.where(count > 0, present.columns[present.to_numpy().argmax(axis=1)], NONE)
    table = catalog.table.drop(columns=FINDINGS, errors="ignore").assign(label=labels).astype({"label": str})
    catalog = replace(catalog, table=table).without(count > 1, SEVERAL)
    if not keeps_none:
        catalog = catalog.without(count[count <= 1] == 0, NONE_OF_THEM)
    if UNCERTAIN_COLUMN not in catalog.table:
        return catalog
    # The class rests on every mark: that its own finding is present, and that the others are absent.
    return with_uncertain(catalog, catalog.table[UNCERTAIN_COLUMN].str.contains("1").to_frame())
