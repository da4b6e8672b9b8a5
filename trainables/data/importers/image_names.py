"""What the names of images tell: which of them `exclude` leaves out, which look like masks, and their patients."""

import fnmatch
import json
import re

import numpy as np

from trainables.data.importers.catalog import Catalog
from trainables.data.sheets.columns import PATIENT_FOLDER
from trainables.data.sheets.words import folded, tidy
from trainables.errors import InputError, some
from trainables.settings.sources import Source

MASK_FOLDERS = ("mask", "masks", "seg", "segs", "gt", "labels", "segmentations", "annotations", "groundtruth")
MASK_WORD = re.compile(r"mask|segmentation|ground.?truth|annotation|superpixel|[_ .-](?:seg|gt|label)(?=[_ .-])")


def without_excluded(catalog: Catalog, source: Source) -> Catalog:
    """A pattern may match a file's name, a folder's name or several parts of the path, in any case."""
    for pattern in source.exclude_patterns:
        parts = re.sub(r"^(\*+/|\./)+", "", tidy(pattern).replace("\\", "/")).strip("/")
        match = re.compile(fnmatch.translate(f"*/{parts}/*"), re.IGNORECASE).match
        rows = np.array([bool(match(f"/{tidy(image)}/")) for image in catalog.table["image"]], dtype=bool)
        if not rows.any():
            catalog = catalog.warn(f"A pattern in `exclude` leaves no image out: {pattern}.")
        catalog = catalog.without(rows, "excluded")
    return catalog


def warn_of_masks(catalog: Catalog) -> Catalog:
    """Masks are told by their names. If every image has such a name, it only describes the data set."""
    table = catalog.table
    patterns = {image: mask_pattern(image, label) for image, label in zip(table["image"], table["label"], strict=True)}
    masks = [image for image, pattern in patterns.items() if pattern]
    if len(masks) in (0, len(table)):
        return catalog
    advice = json.dumps(sorted({patterns[image] for image in masks}))
    return catalog.warn(
        f"{len(masks):,} of {len(table):,} images look like segmentation masks by their names, and are used like the "
        f"others. If they are masks, set `exclude` to {advice} to leave them out: {some(masks, 3)}."
    )


def mask_pattern(image: str, label: str = "") -> str:
    """An `exclude` pattern for this image if it is named as a mask, or else ""."""
    for folder in image.lower().split("/")[:-1]:
        if folder in MASK_FOLDERS:
            return folder
    for word in MASK_WORD.findall(image.lower()):
        if folded(word) not in folded(label):  # a class may be called `with_mask`
            return f"*{word}*"
    return ""


def with_patients(catalog: Catalog, pattern: str | None) -> Catalog:
    """The patient is what `pattern` matches, or else what the source says, or else a folder that is named as one."""
    images = catalog.table["image"]
    if pattern:
        matches = (re.search(pattern, image.rpartition("/")[2]) or re.search(pattern, image) for image in images)
        patients = [match[0] if match else "" for match in matches]
        if unmatched := [image for image, patient in zip(images, patients, strict=True) if not patient]:
            raise InputError(f"patient_pattern finds no patient in the names of {some(unmatched)}. Widen it: {pattern}")
        return catalog.assign(patient=patients)
    if (catalog.table["patient"] != "").any():
        return catalog
    folders = images.str.extract(PATIENT_FOLDER, expand=False).fillna("")
    # A folder that is an image's class is not its patient: the task may be to tell people apart.
    return catalog.assign(patient=folders.where(folders != catalog.table["label"], "").str.lower())
