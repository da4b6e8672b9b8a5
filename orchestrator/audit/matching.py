"""Finds the rows of two sheets that are about the same image."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.names import unquoted
from orchestrator.audit.options import AuditOptions, Remarks, rows
from orchestrator.audit.repeats import labels_once_each
from trainables.errors import InputError

ENDING = r"(?i)\.(?:png|jpe?g|dcm|dicom|tiff?|bmp|webp|npy|nii(?:\.gz)?)$"


def _loosened(names: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Ever looser forms of the names, each with what it does without."""
    names = names.map(unquoted).astype(str)
    yield "", names
    parts = names.str.replace("\\", "/").str.replace(ENDING, "", regex=True).str.split("/")
    yield "their endings", parts.str.join("/")
    yield "their endings and first folders", parts.str[-3:].str.join("/")
    yield "their endings and all but their last folder", parts.str[-2:].str.join("/")
    yield "their endings and folders", parts.str[-1]
    yield "their endings, folders, case and leading zeros", parts.str[-1].str.lower().str.lstrip("0")


def key_of(sheet: Cells, options: AuditOptions, side: int = 0) -> str | None:
    """The header of the column that names the images. `side` is -1 for the sheet of labels."""
    wish = options.on and (sheet.find([options.on]) or options.on.split("=")[side])
    return sheet.named_or_usual(wish, "--on, which is OURS=THEIRS where two sheets' headers differ,", headers.IMAGE)


def places_in(theirs: pd.Series, ours: pd.Series, remarks: Remarks) -> np.ndarray:
    """For each of our names, its place among theirs, or -1. Theirs are distinct. The strictest best match wins."""
    best, ignoring = np.full(len(ours), -1), ""
    for (what, index), (_, own) in zip(_loosened(theirs), _loosened(ours), strict=True):
        if index.is_unique and own.nunique() == ours.nunique():  # or else it would mix two images up
            places = np.where(ours == "", -1, pd.Index(index).get_indexer(own))
            if (places >= 0).sum() > (best >= 0).sum():
                best, ignoring = places, what
        if (best >= 0).all():
            break
    if ignoring:
        remarks.note(f"Names were matched without {ignoring}.")
    return best


def joined(own: Cells, labels: Cells, options: AuditOptions, remarks: Remarks) -> tuple[Cells, Cells]:
    """The rows that have labels, and beside each its row of the sheet of labels."""
    ours, theirs = key_of(own, options), key_of(labels, options, side=-1)
    if not options.on and ours and labels.find([ours]):
        theirs = labels.find([ours])
    if not ours or not theirs:
        lacking = labels if ours else own
        raise InputError(
            f"Say with --on which column joins {own.name} to {labels.name}. {lacking.name}: {lacking.listing}"
        )

    labels = labels_once_each(labels, theirs, options, remarks)
    places = places_in(labels[theirs], own[ours], remarks)
    if (places < 0).all():
        examples = f"{own[ours].iloc[0]!r}, and {labels.name} {next(iter(labels[theirs]), '')!r}"
        raise InputError(
            f"No {ours} of {own.name} is in the column {theirs} of {labels.name}. {own.name} begins with {examples}. "
            "Name the right columns with --on, as in --on image=Path."
        )
    if (places < 0).any():
        remarks.caution(f"{labels.name} lacks {rows((places < 0).sum())} of {own.name}. They are left out.")
    unpredicted = len(labels.frame) - len(np.unique(places[places >= 0]))
    if unpredicted:
        remarks.caution(
            f"{own.name} has no prediction for {rows(unpredicted)} of the {len(labels.frame):,} in {labels.name}. "
            "The figures are for the others."
        )
    return own.only(places >= 0), labels.only(places[places >= 0])
