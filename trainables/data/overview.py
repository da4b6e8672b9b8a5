"""Prepared data in numbers: what `jemsweep data` prints."""

from typing import Any

import pandas as pd

from trainables.data.catalog import SPLITS
from trainables.data.cautions import auroc_margin
from trainables.data.prepare import Prepared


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
        "test_auroc_margin": auroc_margin(table[table["split"] == "test"]),
        "warnings": prepared.cautions,
    }
