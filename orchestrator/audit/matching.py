"""Finds the rows of two sheets that are about the same image."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.options import AuditOptions, Remarks, rows
from trainables.data.sheets.reader import refuse
from trainables.errors import InputError, suggestion

ENDING = r"(?i)\.(?:png|jpe?g|dcm|dicom|tiff?|bmp|webp|npy|nii(?:\.gz)?)$"


def _without_ending(names: pd.Series) -> pd.Series:
    return names.str.replace("\\", "/").str.replace(ENDING, "", regex=True)


def _last(parts: int) -> Callable[[pd.Series], pd.Series]:
    return lambda names: _without_ending(names).str.split("/").str[-parts:].str.join("/")


# Ever looser ways to compare two names. The first that matches the most rows is taken.
LOOSENINGS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "": lambda names: names,
    "their endings": _without_ending,
    "their endings and first folders": _last(3),
    "their endings and all but their last folder": _last(2),
    "their endings and folders": _last(1),
    "their endings, folders, case and leading zeros": lambda names: _last(1)(names).str.lower().str.lstrip("0"),
}


def key_of(sheet: Cells, options: AuditOptions, side: int = 0) -> str | None:
    """The header of the column that names the images. `side` is 1 for the sheet of labels."""
    if not options.on:
        return sheet.find(headers.IMAGE) or _unnamed_key(sheet)
    wish = options.on if sheet.find([options.on]) else options.on.split("=")[-1 if side else 0]
    header = sheet.find([wish])
    if not header:
        raise InputError(
            f"{sheet.name} has no column {wish!r}, which --on names. {suggestion(wish, sheet.headers)} "
            "Where the two sheets' headers differ, give both, as in --on image=Path."
        )
    return header


def places_in(theirs: pd.Series, ours: pd.Series, remarks: Remarks) -> np.ndarray:
    """For each of our names, its place among theirs, or -1. Theirs are distinct."""
    best, ignoring = np.full(len(ours), -1), ""
    for what, loosened in LOOSENINGS.items():
        index, own = pd.Index(loosened(theirs)), loosened(ours)
        if index.is_unique and own.nunique() == ours.nunique():  # or else it would mix two images up
            places = np.where(ours == "", -1, index.get_indexer(own))
            if (places >= 0).sum() > (best >= 0).sum():
                best, ignoring = places, what
        if (best >= 0).all():
            break
    if ignoring:
        remarks.note(f"Names were matched without {ignoring}.")
    return best


def joined(own: Cells, labels: Cells, options: AuditOptions, remarks: Remarks) -> tuple[Cells, Cells]:
    """The rows that have labels, and beside each its row of the sheet of labels."""
    ours, theirs = key_of(own, options), key_of(labels, options, side=1)
    if not options.on and ours and labels.find([ours]):
        theirs = labels.find([ours])
    if not ours or not theirs:
        lacking = labels if ours else own
        raise InputError(
            f"Say with --on which column joins {own.name} to {labels.name}. {lacking.name}: {lacking.listing}"
        )

    named = labels.frame.drop(columns=[headers.UNNAMED] if theirs != headers.UNNAMED else [], errors="ignore")
    labels = labels.only(~named.duplicated() & (labels[theirs] != ""))
    problem = f"{theirs} is {{}} again, with other values. Keep one of the rows, or join on a column that names images"
    refuse(labels[theirs].duplicated(), labels[theirs], problem)

    places = places_in(labels[theirs], own[ours], remarks)
    if (places < 0).all():
        examples = f"{own[ours].iloc[0]!r}, and {labels.name} {next(iter(labels[theirs]), '')!r}"
        raise InputError(
            f"No {ours} of {own.name} is in the column {theirs} of {labels.name}. {own.name} begins with {examples}. "
            "Name the right columns with --on, as in --on image=Path."
        )
    if (places < 0).any():
        remarks.caution(f"{labels.name} lacks {rows((places < 0).sum())} of {own.name}. They are left out.")
    unpredicted = len(labels) - len(np.unique(places[places >= 0]))
    if unpredicted:
        remarks.caution(
            f"{own.name} has no prediction for {rows(unpredicted)} of the {len(labels):,} in {labels.name}. "
            "The figures are for the others."
        )
    return own.only(places >= 0), labels.only(places[places >= 0])


def _unnamed_key(sheet: Cells) -> str | None:
    """An index of names will do, but one of row numbers says nothing about the images."""
    has_names = headers.UNNAMED in sheet.headers and not sheet[headers.UNNAMED].str.isdecimal().all()
    return headers.UNNAMED if has_names else None
