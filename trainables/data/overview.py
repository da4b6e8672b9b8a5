"""Prepared data in numbers: what `jemsweep data` prints."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from trainables.data.checks.separation import separation
from trainables.data.dataset import SPLITS
from trainables.data.labels import ABSENT, FINDINGS, PRESENT, truth_of
from trainables.data.positive import positive_of
from trainables.data.prepared import Prepared
from trainables.data.sample_size import auroc_standard_error
from trainables.data.sheets.groups import years_of
from trainables.data.sheets.words import TRAITS, in_order
from trainables.data.table import ImageTable
from trainables.tasks import UNKNOWN

TYPICAL_AUROC = 0.85
MOST_VALUES = 8  # of one trait that are counted


def overview(prepared: Prepared, positive: str | None = None) -> dict[str, Any]:
    """`positive` is the sweep's `data.positive`."""
    data, classes = prepared.data, prepared.classes
    rows = data.rows
    traits = {trait: _tally(trait, rows[trait]) for trait in TRAITS}
    return {
        "classes": list(classes),
        "multilabel": data.multilabel,
        "positive": positive_of(classes, data.multilabel, positive),
        **_counts(data, rows, classes),
        "dropped": data.dropped,
        "splits": {split: _counts(data, rows[rows["split"] == split], classes) for split in SPLITS},
        "ood": {name: _ood_counts(table, data) for name, table in prepared.ood.items()},
        "external": {
            name: _counts(table, table.rows, classes) | {"dropped": table.dropped}
            for name, table in prepared.external.items()
        },
        "traits": {trait: counts for trait, counts in traits.items() if counts},
        "shortcuts": prepared.shortcuts,
        "test_auroc_margin": auroc_margin(rows[rows["split"] == "test"], classes),
        "warnings": prepared.cautions,
    }


def auroc_margin(test: pd.DataFrame, classes: Sequence[str]) -> float | None:
    """About half the width of the test AUROC's 95% interval, counting patients."""
    patients = [
        (test["unit"][truth == PRESENT].nunique(), test["unit"][truth == ABSENT].nunique())
        for truth in truth_of(test, classes).T
    ]
    error = auroc_standard_error(TYPICAL_AUROC, patients, FINDINGS in test)
    return error and 1.96 * error


def _counts(table: ImageTable, rows: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """Describes some rows of the table. An image whose patient is not known counts as a patient."""
    nameless = rows["patient"] == ""
    truth = truth_of(rows, classes)
    counts = {
        "images": len(rows),
        "patients": int(rows["patient"][~nameless].nunique() + nameless.sum()),
        "per_class": dict(zip(classes, (truth == PRESENT).sum(axis=0).tolist(), strict=True)),
        "age": _quartiles(years_of(rows["age"]).dropna()),
        "groups": {column: _group_sizes(values, rows.index) for column, values in table.groups.items()},
    }
    if table.multilabel:
        counts["unknown"] = dict(zip(classes, (truth == UNKNOWN).sum(axis=0).tolist(), strict=True))
        counts["no_finding"] = int((truth == ABSENT).all(axis=1).sum())
    return counts


def _quartiles(years: pd.Series) -> dict[str, float] | None:
    if years.empty:
        return None
    return dict(zip(("q1", "median", "q3"), years.quantile([0.25, 0.5, 0.75]).round(1).tolist(), strict=True))


def _group_sizes(values: pd.Series, rows: pd.Index) -> dict[str, int]:
    """With every value that the whole table has, so that the splits' tables have the same rows."""
    sizes = values.loc[rows].value_counts()
    names = sorted(in_order(values.unique()), key=lambda name: not name)
    return {name or "unknown": int(sizes.get(name, 0)) for name in names}


def _ood_counts(table: ImageTable, data: ImageTable) -> dict[str, Any]:
    halves = {half: int((table.rows["split"] == half).sum()) for half in ("val", "test")}
    return halves | {"dropped": table.dropped, "fit": table.fit, "separation": separation(table, data)}


def _tally(trait: str, values: pd.Series) -> dict[str, int]:
    """Counts the images by decade of age, or by the commonest values."""
    values = values[values != ""]
    if trait != "age":
        return {str(value): int(count) for value, count in values.value_counts().head(MOST_VALUES).items()}

    decades = (years_of(values).dropna() // 10 * 10).astype(int).value_counts().sort_index()
    return {f"{decade}–{decade + 9}": int(count) for decade, count in decades.items()}
