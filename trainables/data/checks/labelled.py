"""What a researcher should know about the labelled data before trusting results from it.

Names of files and patients come after a colon, where a report without patients' images cuts the warning off.
"""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from trainables.data.dataset import SPLITS
from trainables.data.importers.catalog import dropped_in_words
from trainables.data.importers.multilabel import NONE_OF_THEM, NOT_KNOWN, SEVERAL
from trainables.data.labels import FINDINGS, scorable
from trainables.data.table import ImageTable
from trainables.errors import InputError, some

CROWDED_SHARE = 1 / 3  # of all images, over which one patient is more likely a placeholder than a person
CROWDED_IMAGES = 20  # at least, so that a tiny set raises no alarm


def check_trainable(data: ImageTable, classes: Sequence[str], origin: str) -> None:
    table = data.rows
    for split in SPLITS:
        rows = table[table["split"] == split]
        if not scorable(rows, classes):
            advice = _crowded_patient(table) or "Each class needs images of at least three patients."
            held = f"{rows['label'].nunique()} of the classes, and an AUROC needs two"
            if FINDINGS in table:
                held = "no finding that some images have and others lack, which an AUROC needs"
            dropped = dropped_in_words(data.dropped)
            raise InputError(f"The {split} split of {origin} would hold {held}.{dropped} {advice}")


def split_warnings(table: pd.DataFrame, classes: Sequence[str], own_splits: bool) -> Iterator[str]:
    yield from _patient_warnings(table, own_splits)

    identical = _across_splits(table, "mark") if "mark" in table else {}
    if identical:
        pairs = [" = ".join(images) for images in identical.values()]
        yield f"{len(pairs):,} identical images are in more than one split: {some(pairs, 3)}."

    yield from _rare_findings(table, classes) if FINDINGS in table else _small_classes(table, classes)


def narrowing_warnings(kept: int, dropped: Mapping[str, int]) -> Iterator[str]:
    lost = sum(dropped.get(reason, 0) for reason in (SEVERAL, NONE_OF_THEM, NOT_KNOWN))
    if lost:
        yield (
            f"Keeping only the images with exactly one of the classes costs {lost:,} of {kept + lost:,} images, and "
            "the results cannot be compared with published ones. data.multilabel=true keeps every image."
        )


def _rare_findings(table: pd.DataFrame, findings: Sequence[str]) -> Iterator[str]:
    scored = {split: scorable(table[table["split"] == split], findings) for split in SPLITS}
    for name in findings:
        if missing := [split for split in SPLITS if name not in scored[split]]:
            yield (
                f"The finding {name!r} is too rare to score, or too common. It needs images with and without it, "
                f"which it lacks in {' and '.join(missing)}. The means there leave it out."
            )


def _small_classes(table: pd.DataFrame, classes: Sequence[str]) -> Iterator[str]:
    reached = set(zip(table["label"], table["split"], strict=True))
    for name in classes:
        missing = [split for split in SPLITS if (name, split) not in reached]
        if missing:
            yield f"The class {name!r} is too small to reach every split: it has no image in {' or '.join(missing)}."


def _crowded_patient(table: pd.DataFrame) -> str | None:
    """A sentence on the patient who has a large share of all images, if there is one."""
    counts = table["patient"][table["patient"] != ""].value_counts()
    if counts.empty or counts.iloc[0] < max(CROWDED_IMAGES, CROWDED_SHARE * len(table)):
        return None
    return (
        f"One patient has {counts.iloc[0]:,} of the {len(table):,} images. If that is an anonymiser's placeholder, "
        f"take the patients from a sheet or from data.patient_pattern. The patient is: {counts.index[0]}."
    )


def _patient_warnings(table: pd.DataFrame, own_splits: bool) -> Iterator[str]:
    known = table[table["patient"] != ""]
    if known.empty:
        risk = "nothing checks that its splits keep them apart" if own_splits else "the split is by image"
        yield (
            f"The data names no patients, so {risk}. If a patient has several images, test results may be too good. "
            "Patients come from a sheet's column, data.patient_pattern or DICOM's PatientID."
        )
    elif len(known) < len(table):
        yield f"{len(table) - len(known):,} images name no patient; each counts as a patient of its own."

    crowded = _crowded_patient(table)
    if crowded:
        yield crowded

    shared = list(_across_splits(known, "patient"))
    if shared:
        yield f"{len(shared):,} patients are in more than one split, so results may be too good: {some(shared)}."


def _across_splits(table: pd.DataFrame, column: str) -> dict[str, list[str]]:
    """Each value of the column that is in several splits, with an image from each of them."""
    firsts = table.drop_duplicates([column, "split"])
    shared = firsts[firsts.duplicated(column, keep=False)]
    return {str(value): list(rows["image"]) for value, rows in shared.groupby(column)}
