"""What the sheets say of each image besides its label: its patient, its groups and its split."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.options import AuditOptions, Remarks, rows
from trainables.data.importers.columns import NO_PATIENT, missing_in
from trainables.data.sheets.groups import MOST_VALUES, group_values, trait_named
from trainables.data.sheets.words import TRAIT_HEADERS, split_named
from trainables.errors import InputError, suggestion

PATIENT_IN_PATH = r"(?:^|/)(patient\d+|p\d{8})/"  # as CheXpert and MIMIC-CXR have it
PATIENT_IN_NAME = r"(?:^|/)(\d{8})_\d{3}\.png$"  # as ChestX-ray14 has it


def patients_of(
    sheets: Sequence[Cells], names: pd.Series | None, options: AuditOptions, remarks: Remarks
) -> np.ndarray:
    """A text for each row, or "" where its patient is not known."""
    cells = _named(sheets, options.patient, "--patient") if options.patient else _first(sheets, headers.PATIENT)
    if cells is not None:
        remarks.note(f"The patients are in the column {cells.name}.")
        unknown = (cells == "") | missing_in(cells) | cells.str.lower().isin(NO_PATIENT)
        if unknown.any():
            remarks.caution(f"{cells.name} is missing in {rows(unknown.sum())}. Each counts as a patient of its own.")
        return cells.mask(unknown, "").to_numpy(dtype=object)

    if names is not None:
        for pattern in (PATIENT_IN_PATH, PATIENT_IN_NAME):
            found = names.str.replace("\\", "/").str.extract(pattern, expand=False)
            if found.notna().all():
                remarks.note("The patients are read from the images' names.")
                return found.to_numpy(dtype=object)
    return np.full(len(sheets[0]), "", dtype=object)


def groups_of(sheets: Sequence[Cells], options: AuditOptions, remarks: Remarks) -> dict[str, np.ndarray]:
    """Sex, age and view under those names, and the other columns under their headers, or as the user spells them."""
    named = {wish: _named(sheets, wish, "--group") for wish in _listed(sheets, options.group)}
    traits = {trait: names for trait, names in TRAIT_HEADERS.items() if trait not in map(trait_named, named)}
    usual = {trait: _first(sheets, names) for trait, names in traits.items()}
    for cells in (_first(sheets, [header]) for header in headers.GROUPS):
        if cells is not None and not any(cells.name == own.name for own in named.values()):
            usual[str(cells.name)] = cells

    groups = {}
    for column, cells in (usual | named).items():
        if cells is None:
            continue
        values = group_values(column, cells)
        count = values[values != ""].nunique()
        if column in named and count > MOST_VALUES:
            raise InputError(
                f"--group names {column!r}, which has {count:,} different values. The limit is {MOST_VALUES}. "
                "Add a column that puts them into a few bands, and name that."
            )
        if column in named and count < 2:
            remarks.caution(
                f"The column {cells.name} has {'one value' if count else 'no values'}, so it has no groups."
            )
        if 2 <= count <= MOST_VALUES:
            groups[column] = values.to_numpy(dtype=str)
    return groups


def splits_of(sheets: Sequence[Cells], options: AuditOptions) -> np.ndarray | None:
    """For each row `train`, `val`, `test`, "" or the sheet's own word, such as `external`. None if it has no splits."""
    cells = _named(sheets, options.split, "--split") if options.split else _first(sheets, headers.SPLIT)
    if cells is None:
        return None
    cells = cells.mask(missing_in(cells), "")
    usual = {cell: split_named(cell) for cell in cells.unique()}
    if options.split and not any(usual.values()):
        raise InputError(f"--split names {cells.name!r}, which holds none of train, val and test. Try --group for it.")
    if not any(usual.values()):
        return None
    # Several test sets keep their own names.
    has_several_tests = len({headers.key(cell) for cell, split in usual.items() if split == "test"}) > 1
    kept = {
        cell: cell if not split or (split == "test" and has_several_tests) else split for cell, split in usual.items()
    }
    return cells.map(kept).to_numpy(dtype=str)


def _listed(sheets: Sequence[Cells], wishes: Sequence[str]) -> list[str]:
    """`sex,site` is two columns, unless a header is just that."""
    return [
        part.strip() for wish in wishes for part in ([wish] if _first(sheets, [wish]) is not None else wish.split(","))
    ]


def _first(sheets: Sequence[Cells], names: Iterable[str]) -> pd.Series | None:
    return next((sheet[header] for sheet in sheets if (header := sheet.find(names))), None)


def _named(sheets: Sequence[Cells], wish: str, flag: str) -> pd.Series:
    """The column that a flag names. `--group sex` also finds `Patient Gender`."""
    cells = _first(sheets, [wish, *TRAIT_HEADERS.get(wish.lower(), ())])
    if cells is None:
        advice = suggestion(wish, [header for sheet in sheets for header in sheet.headers])
        files = " and ".join(sheet.name for sheet in sheets)
        raise InputError(f"{flag} names {wish!r}, but there is no such column in {files}. {advice}")
    return cells
