"""Labels with several findings to an image, as a catalog's table holds them.

The column `findings` has a character for each of the catalog's classes, so that it travels with its row as any other
text does. The column `label` says the same for people, as in `Edema|Mass?`. To work on them, they become *marks*: a
table of numbers with a column for each finding.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.labels import ABSENT, CODES, FINDINGS, PRESENT, UNCERTAIN, truth_of
from trainables.data.sheets.words import folded, in_order
from trainables.errors import InputError, suggestion
from trainables.settings.sources import Source
from trainables.tasks import UNKNOWN

NO_FINDING = "No Finding"
NONE = "none"  # the single-label class of the images that have none of the other classes
# Why narrowing leaves an image out.
SEVERAL, NONE_OF_THEM, NOT_KNOWN = "several of the findings", "none of the findings", "unknown finding"
OTHERS = "others"  # in `uncertain`, the findings that it does not name
BECOMES = {"ones": PRESENT, "zeros": ABSENT, "ignore": UNKNOWN}


def means_no_finding(name: str) -> bool:
    return folded(name) in ("nofinding", "nofindings", NONE)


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


def chosen(catalog: Catalog, source: Source, held_out: Sequence[str] = ()) -> Catalog:
    """A multi-label catalog of the findings that the user asked for, in the user's order and spelling."""
    marks = marks_of(catalog)
    check_uncertain(source, list(marks))
    own = {folded(name): name for name in marks if not means_no_finding(name)}
    for name in filter(means_no_finding, held_out):
        raise InputError(f"{name!r} cannot be held out of multi-label data, where it is the absence of the findings.")
    for name in filter(means_no_finding, source.classes or ()):
        catalog = catalog.warn(f"{name!r} is left out of `classes`, since it is the absence of the other findings.")

    spelling = {}
    for name in (*(source.classes or own.values()), *held_out):
        if folded(name) in own:
            spelling[own[folded(name)]] = name
        elif not means_no_finding(name):
            raise InputError(f"{source.paths[0]} has no finding {name!r}. {suggestion(name, own.values())}")
    if not spelling:
        raise InputError(f"{source.paths[0]} leaves no finding to train on. Name at least one in `classes`.")
    return with_marks(*resolved(catalog, marks[list(spelling)].rename(columns=spelling), source))


def without_findings(catalog: Catalog, names: Sequence[str]) -> Catalog:
    """A multi-label catalog loses these columns. Any other has none to lose."""
    return with_marks(catalog, marks_of(catalog).drop(columns=list(names))) if catalog.multilabel and names else catalog


def check_uncertain(source: Source, findings: Sequence[str]) -> None:
    """A rule for a finding that the source does not have is most likely misspelt."""
    known = {OTHERS, *map(folded, findings)}
    for name in source.uncertain if isinstance(source.uncertain, dict) else ():
        if folded(name) not in known:
            raise InputError(
                f"`uncertain` names {name!r}, which is no finding of {source.paths[0]}. {suggestion(name, findings)}"
            )


def uncertain_rule(source: Source, finding: str) -> str:
    if isinstance(source.uncertain, str):
        return source.uncertain
    rules = {folded(name): rule for name, rule in source.uncertain.items()}
    return rules.get(folded(finding), rules.get(OTHERS, "ones"))


def resolved(catalog: Catalog, marks: pd.DataFrame, source: Source) -> tuple[Catalog, pd.DataFrame]:
    """Applies `uncertain`, which may leave images out of both."""
    marks = marks.astype(np.int8)
    for finding in marks:
        rule = uncertain_rule(source, finding)
        if rule != "drop":
            marks[finding] = marks[finding].mask(marks[finding] == UNCERTAIN, BECOMES[rule])
    dropped = (marks == UNCERTAIN).any(axis=1)
    return catalog.without(dropped, "uncertain finding"), marks[~dropped]


def narrowed(catalog: Catalog, marks: pd.DataFrame, keeps_none: bool) -> Catalog:
    """A single-label catalog of the images with exactly one of the findings, and perhaps of those with none."""
    unknown = (marks == UNKNOWN).any(axis=1)
    catalog, present = catalog.without(unknown, NOT_KNOWN), marks[~unknown] == PRESENT
    count = present.sum(axis=1)
    labels = np.where(count > 0, present.columns[present.to_numpy().argmax(axis=1)], NONE)
    table = catalog.table.drop(columns=FINDINGS, errors="ignore").assign(label=labels).astype({"label": str})
    catalog = replace(catalog, table=table).without(count > 1, SEVERAL)
    return catalog if keeps_none else catalog.without(count[count <= 1] == 0, NONE_OF_THEM)
