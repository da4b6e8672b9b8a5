"""Prepared data in numbers: what `jemsweep data` prints."""

from typing import Any

import pandas as pd

from trainables.data.catalog import SPLITS, TRAITS
from trainables.data.prepared import Prepared
from trainables.data.warnings import auroc_margin


def overview(prepared: Prepared) -> dict[str, Any]:
    """An image whose patient is not known counts as a patient."""
    table = prepared.data.table

    def counts(rows: pd.DataFrame) -> dict[str, Any]:
        unknown = rows["patient"] == ""
        return {
            "images": len(rows),
            "patients": int(rows["patient"][~unknown].nunique() + unknown.sum()),
            "per_class": {name: int((rows["label"] == name).sum()) for name in prepared.classes},
        }

    return {
        "classes": list(prepared.classes),
        **counts(table),
        "dropped": prepared.data.dropped,
        "splits": {split: counts(table[table["split"] == split]) for split in SPLITS},
        "ood": {
            name: {half: int((part.table["split"] == half).sum()) for half in SPLITS[1:]} | {"dropped": part.dropped}
            for name, part in prepared.ood.items()
        },
        "traits": {trait: found for trait in TRAITS if (found := _tally(trait, table[trait]))},
        "test_auroc_margin": auroc_margin(table[table["split"] == "test"]),
        "warnings": prepared.cautions,
    }


def _tally(trait: str, values: pd.Series) -> dict[str, int]:
    """Images by decade of age, or by the commonest values. DICOM writes an age as 045Y, or in months or days."""
    values = values[values != ""]
    if trait == "age":
        parts = values.str.upper().str.extract(r"^(\d{1,3})[.,]?\d*([DWM]?)").dropna()
        decades = (parts[0].astype(int).where(parts[1] == "", 0) // 10 * 10).value_counts().sort_index()
        return {f"{decade}–{decade + 9}": int(count) for decade, count in decades.items()}
    return {str(value): int(count) for value, count in values.value_counts().head(8).items()}
