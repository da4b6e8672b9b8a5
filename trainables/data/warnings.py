"""What a researcher should know about a split before trusting figures from it."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from trainables.data.catalog import SPLITS
from trainables.errors import some

TYPICAL_AUROC = 0.85


def cautions(table: pd.DataFrame, classes: Sequence[str], own_splits: bool) -> Iterator[str]:
    known = table[table["patient"] != ""]
    if known.empty:
        risk = "nothing checks that its splits keep them apart" if own_splits else "the split is by image"
        yield (
            f"The data names no patients, so {risk}. If a patient has several images, test figures may be too good. "
            "Patients come from a sheet's column, data.patient_pattern or DICOM's PatientID."
        )
    elif len(known) < len(table):
        yield f"{len(table) - len(known):,} images name no patient; each counts as a patient of its own."
    if shared := _across_splits(known, "patient"):
        yield f"{len(shared):,} patients are in more than one split, so figures may be too good: {some(list(shared))}."
    if "mark" in table and (shared := _across_splits(table, "mark")):
        pairs = [" = ".join(images) for images in shared.values()]
        yield f"{len(pairs):,} identical images are in more than one split: {some(pairs, 3)}."
    reached = set(zip(table["label"], table["split"], strict=True))
    for name in classes:
        if missing := [split for split in SPLITS if (name, split) not in reached]:
            yield f"The class {name!r} is too small to reach every split: it has no image in {' or '.join(missing)}."


def auroc_margin(test: pd.DataFrame) -> float | None:
    """Half the width of the test AUROC's 95% interval, about (Hanley and McNeil 1982), counting patients."""
    a, variances = TYPICAL_AUROC, []
    for name in test["label"].unique():
        ill, well = (test["unit"][rows].nunique() for rows in (test["label"] == name, test["label"] != name))
        if well:
            spread = a * (1 - a) + (ill - 1) * (a / (2 - a) - a**2) + (well - 1) * (2 * a**2 / (1 + a) - a**2)
            variances.append(spread / (ill * well))
    independent = len(variances) if len(variances) > 2 else 1  # two classes have one AUROC between them
    return 1.96 * math.sqrt(sum(variances) / len(variances) / independent) if variances else None


def _across_splits(table: pd.DataFrame, column: str) -> dict[str, list[str]]:
    """Each value of the column that is in several splits, with an image from each of them."""
    firsts = table.drop_duplicates([column, "split"])
    shared = firsts[firsts.duplicated(column, keep=False)]
    return {str(value): list(rows["image"]) for value, rows in shared.groupby(column)}
