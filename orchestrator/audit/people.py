"""What a sheet says of each image besides its label: its patient, its groups and its split."""

import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.numbers import MOSTLY
from orchestrator.audit.options import AuditOptions, Remarks, rows
from trainables.data.sheets.columns import PATIENT_FOLDER, USUAL_HEADERS, missing_in, unknown_in
from trainables.data.sheets.groups import GROUP, MOST_VALUES, group_values
from trainables.data.sheets.words import TRAIT_HEADERS, header_key, one_spelling, split_named
from trainables.errors import InputError

PATIENT_IN_NAME = (PATIENT_FOLDER, r"(?:^|/)(p\d{8})/", r"(?:^|/)(\d{8})_\d{3}\.png$")  # or MIMIC-CXR's, or NIH's


def facts_of(sheet: Cells, key: str | None, options: AuditOptions, remarks: Remarks) -> pd.DataFrame:
    """The columns `image`, `patient` and `split`, as far as the sheet has them, and one for each group."""
    images = sheet[key] if key else None
    facts = {"image": images, "patient": _patients(sheet, images, options, remarks), "split": _splits(sheet, options)}
    facts |= {GROUP + name: values for name, values in _groups(sheet, options, remarks).items()}
    return pd.DataFrame({name: cells for name, cells in facts.items() if cells is not None}, sheet.frame.index)


def _patients(sheet: Cells, images: pd.Series | None, options: AuditOptions, remarks: Remarks) -> pd.Series | None:
    if header := sheet.named_or_usual(options.patient, "--patient", headers.PATIENT):
        remarks.note(f"The patients are in the column {header}.")
        unknown = unknown_in(sheet[header])
        if unknown.any():
            remarks.caution(f"{header} is missing in {rows(unknown.sum())}. Each counts as a patient of its own.")
        return None if unknown.all() else one_spelling(sheet[header].mask(unknown, ""), str.casefold)
    if images is None:
        return None
    for pattern in PATIENT_IN_NAME:
        found = images.str.replace("\\", "/").str.extract(pattern, expand=False)
        if found.notna().mean() >= MOSTLY and found.nunique() > 1:  # a row of units or totals has none
            remarks.note("The patients are read from the images' names.")
            return found.str.lower().fillna("")
    return None


def _groups(sheet: Cells, options: AuditOptions, remarks: Remarks) -> dict[str, pd.Series]:
    """Sex, age and view under those names, and the other columns under their headers, or as the user spells them."""
    named = sheet.chosen(options.group, "--group")
    usual = {trait: sheet.find(names) for trait, names in TRAIT_HEADERS.items()}
    usual |= {header: header for name in headers.GROUPS if (header := sheet.find([name]))}
    unnamed = {name: header for name, header in usual.items() if header and header not in named.values()}

    groups = {}
    for name, header in (unnamed | named).items():
        values = group_values(name, sheet[header])
        count = values[values != ""].nunique()
        if 2 <= count <= MOST_VALUES:
            groups[name] = values
        elif name in named and count < 2:
            remarks.caution(f"The column {header} has {'one value' if count else 'no values'}, so it has no groups.")
        elif name in named:
            raise InputError(
                f"--group names {name!r}, which has {count:,} different values. The limit is {MOST_VALUES}. "
                "Add a column that puts them into a few bands, and name that."
            )
    return groups


def _splits(sheet: Cells, options: AuditOptions) -> pd.Series | None:
    """For each row `train`, `val`, `test`, "" or the sheet's own word, such as `external`."""
    header = sheet.named_or_usual(options.split, "--split", USUAL_HEADERS["split"])
    usual = {cell: split for cell in (sheet[header].unique() if header else ()) if (split := split_named(cell))}
    if options.split and not usual:
        raise InputError(f"--split names {header!r}, which holds none of train, val and test. Try --group for it.")
    if not header or not usual:
        return None
    if len({header_key(cell) for cell, split in usual.items() if split == "test"}) > 1:  # each keeps its own name
        usual = {cell: split for cell, split in usual.items() if split != "test"}
    return sheet[header].mask(missing_in(sheet[header]), "").map(lambda cell: usual.get(cell, cell))
