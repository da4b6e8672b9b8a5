"""Prepared data in numbers: what `jemsweep data` prints."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from trainables.data.checks.shortcuts import separation, shortcuts
from trainables.data.dataset import SPLITS
from trainables.data.decoded_set import DecodedSet
from trainables.data.labels import ABSENT, FINDINGS, PRESENT, truth_of
from trainables.data.prepared import Prepared
from trainables.data.sheets.groups import years_of
from trainables.data.sheets.words import TRAITS, in_order
from trainables.tasks import UNKNOWN

TYPICAL_AUROC = 0.85
MOST_VALUES = 8  # of one trait that are counted


def overview(prepared: Prepared) -> dict[str, Any]:
    data, classes = prepared.data, prepared.classes
    table = data.table
    traits = {trait: _tally(trait, table[trait]) for trait in TRAITS}
    return {
        "classes": list(classes),
        "multilabel": data.multilabel,
        **_counts(data, table, classes),
        "dropped": data.dropped,
        "splits": {split: _counts(data, table[table["split"] == split], classes) for split in SPLITS},
        "ood": {name: _ood_counts(part, data) for name, part in prepared.ood.items()},
        "external": {
            name: _counts(part, part.table, classes) | {"dropped": part.dropped}
            for name, part in prepared.external.items()
        },
        "traits": {trait: counts for trait, counts in traits.items() if counts},
        "shortcuts": [
            {"column": one.column, "class": one.target, "auroc": one.auroc} for one in shortcuts(data, classes)
        ],
        "test_auroc_margin": auroc_margin(table[table["split"] == "test"], classes),
        "warnings": prepared.cautions,
    }


def auroc_margin(test: pd.DataFrame, classes: Sequence[str]) -> float | None:
    """About half the width of the test AUROC's 95% interval (Hanley and McNeil 1982), counting patients."""
    a = TYPICAL_AUROC
    variances = []
    for truth in truth_of(test, classes).T:
        positives, negatives = (test["unit"][truth == mark].nunique() for mark in (PRESENT, ABSENT))
        if positives and negatives:
            spread = a * (1 - a)
            spread += (positives - 1) * (a / (2 - a) - a**2)
            spread += (negatives - 1) * (2 * a**2 / (1 + a) - a**2)
            variances.append(spread / (positives * negatives))
    if not variances:
        return None
    is_binary = len(variances) == 2 and FINDINGS not in test  # two classes have one AUROC between them
    return 1.96 * math.sqrt(fmean(variances) / (1 if is_binary else len(variances)))


def _counts(part: DecodedSet, rows: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """Describes some rows of the part. An image whose patient is not known counts as a patient."""
    nameless = rows["patient"] == ""
    truth = truth_of(rows, classes)
    counts = {
        "images": len(rows),
        "patients": int(rows["patient"][~nameless].nunique() + nameless.sum()),
        "per_class": dict(zip(classes, (truth == PRESENT).sum(axis=0).tolist(), strict=True)),
        "age": _quartiles(years_of(rows["age"]).dropna()),
        "groups": {column: _group_sizes(values, rows.index) for column, values in part.groups.items()},
    }
    if part.multilabel:
        counts["unknown"] = dict(zip(classes, (truth == UNKNOWN).sum(axis=0).tolist(), strict=True))
        counts["no_finding"] = int((truth == ABSENT).all(axis=1).sum())
    return counts


def _quartiles(years: pd.Series) -> dict[str, float] | None:
    if years.empty:
        return None
    return dict(zip(("q1", "median", "q3"), years.quantile([0.25, 0.5, 0.75]).round(1).tolist(), strict=True))


def _group_sizes(values: pd.Series, rows: pd.Index) -> dict[str, int]:
    """With every value that the whole part has, so that the splits' tables have the same rows."""
    sizes = values.loc[rows].value_counts()
    names = sorted(in_order(values.unique()), key=lambda name: not name)
    return {name or "unknown": int(sizes.get(name, 0)) for name in names}


def _ood_counts(part: DecodedSet, data: DecodedSet) -> dict[str, Any]:
    halves = {half: int((part.table["split"] == half).sum()) for half in ("val", "test")}
    return halves | {"dropped": part.dropped, "fit": part.fit, "separation": separation(part, data)}


def _tally(trait: str, values: pd.Series) -> dict[str, int]:
    """Counts the images by decade of age, or by the commonest values."""
    values = values[values != ""]
    if trait != "age":
        return {str(value): int(count) for value, count in values.value_counts().head(MOST_VALUES).items()}

    decades = (years_of(values).dropna() // 10 * 10).astype(int).value_counts().sort_index()
    return {f"{decade}–{decade + 9}": int(count) for decade, count in decades.items()}
