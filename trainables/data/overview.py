"""Prepared data in numbers: what `jemsweep data` prints."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from trainables.data.catalog import SPLITS, TRAITS
from trainables.data.part import Part
from trainables.data.prepared import Prepared

TYPICAL_AUROC = 0.85
MOST_VALUES = 8  # of one trait that are counted


def overview(prepared: Prepared) -> dict[str, Any]:
    table, classes = prepared.data.table, prepared.classes
    traits = {trait: _tally(trait, table[trait]) for trait in TRAITS}
    return {
        "classes": list(classes),
        **_counts(table, classes),
        "dropped": prepared.data.dropped,
        "splits": {split: _counts(table[table["split"] == split], classes) for split in SPLITS},
        "ood": {name: _ood_counts(part) for name, part in prepared.ood.items()},
        "traits": {trait: counts for trait, counts in traits.items() if counts},
        "test_auroc_margin": auroc_margin(table[table["split"] == "test"]),
        "warnings": prepared.cautions,
    }


def auroc_margin(test: pd.DataFrame) -> float | None:
    """About half the width of the test AUROC's 95% interval (Hanley and McNeil 1982), counting patients."""
    a = TYPICAL_AUROC
    variances = []
    for name in test["label"].unique():
        positives = test["unit"][test["label"] == name].nunique()
        negatives = test["unit"][test["label"] != name].nunique()
        if negatives:
            spread = a * (1 - a)
            spread += (positives - 1) * (a / (2 - a) - a**2)
            spread += (negatives - 1) * (2 * a**2 / (1 + a) - a**2)
            variances.append(spread / (positives * negatives))
    if not variances:
        return None
    independent = len(variances) if len(variances) > 2 else 1  # two classes have one AUROC between them
    return 1.96 * math.sqrt(fmean(variances) / independent)


def _counts(rows: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """An image whose patient is not known counts as a patient."""
    unknown = rows["patient"] == ""
    return {
        "images": len(rows),
        "patients": int(rows["patient"][~unknown].nunique() + unknown.sum()),
        "per_class": {name: int((rows["label"] == name).sum()) for name in classes},
    }


def _ood_counts(part: Part) -> dict[str, Any]:
    halves = {half: int((part.table["split"] == half).sum()) for half in ("val", "test")}
    return halves | {"dropped": part.dropped}


def _tally(trait: str, values: pd.Series) -> dict[str, int]:
    """Counts the images by decade of age, or by the commonest values."""
    values = values[values != ""]
    if trait != "age":
        return {str(value): int(count) for value, count in values.value_counts().head(MOST_VALUES).items()}

    # DICOM writes an age as 045Y, or an infant's in days, weeks or months.
    ages = values.str.upper().str.extract(r"^(?P<number>\d{1,3})[.,]?\d*(?P<unit>[DWM]?)").dropna()
    years = ages["number"].astype(int).where(ages["unit"] == "", 0)
    decades = (years // 10 * 10).value_counts().sort_index()
    return {f"{decade}–{decade + 9}": int(count) for decade, count in decades.items()}
