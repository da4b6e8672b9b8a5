"""A sheet of one's own, with columns for the image and its label, and perhaps for the patient and the split."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from trainables.data.catalog import SPLIT_NAMES, TRAITS, Catalog, folded, table_of
from trainables.data.files import Files
from trainables.data.formats.sheets import (
    TRAIT_HEADERS,
    find_header,
    first_row,
    once_each,
    read_sheet,
    refuse,
    traits_in,
)
from trainables.errors import InputError, some
from trainables.settings.sources import Source

USUAL_HEADERS = {
    "image": ("image", "image path", "file path", "path", "file", "file name", "image file", "image name", "image id"),
    "label": ("label", "class", "diagnosis", "finding", "category", "target"),
    "patient": ("patient", "patient id", "subject", "subject id"),
    "split": ("split", "set", "subset", "partition"),
}


def read(paths: Sequence[Path], source: Source, labelled: bool, held_out: Sequence[str]) -> Catalog:
    sheet = pd.concat([_read(path, source, labelled) for path in paths]).fillna("")
    for column in sheet.columns.difference(["image", *TRAITS, *([] if labelled else ["label", "split"])]):
        refuse(sheet[column] == "", sheet[column], f"it has no {column}. Fill it in, or remove the row")
    columns = {"patient": _one_spelling(sheet["patient"])} if "patient" in sheet else {}
    if labelled:
        columns["label"] = labels = _one_spelling(sheet["label"])
        if source.classes:
            known = [*source.classes, *held_out]
            unknown = ~labels.map(folded).isin([folded(name) for name in known])
            refuse(unknown, labels, f"the label {{}} is none of the classes ({some(known)}). Mend it, or add the class")
    if labelled and "split" in sheet:
        columns["split"] = splits = sheet["split"].str.lower().map(SPLIT_NAMES)
        refuse(splits.isna(), sheet["split"], "the split {} is none of train, val and test")
    files = Files(Path(source.images or paths[0].parent), source.pixel_range)
    return once_each(Catalog(table_of(sheet["image"], **columns, **traits_in(sheet)), files))


def _read(path: Path, source: Source, labelled: bool) -> pd.DataFrame:
    named = {column: (name,) for column in USUAL_HEADERS if (name := source.columns.at(column))}
    wanted = USUAL_HEADERS | named
    required = {column: wanted[column] for column in ("image", *(["label"] if labelled else []), *named)}
    if not (header := find_header(path, required)):
        raise InputError(
            f"{path} has no header with the columns {', '.join(names[0] for names in required.values())}; it begins "
            f"with: {first_row(path)}\nName yours, as in `columns: {{image: File, label: Diagnosis, patient: Case}}`."
        )
    return read_sheet(path, header, wanted | TRAIT_HEADERS)


def _one_spelling(names: pd.Series) -> pd.Series:
    """`Normal` and `normal` are one name, spelt as it is most often."""
    counts = names.value_counts().sort_index().sort_values(kind="stable")
    commonest = {name.casefold(): name for name in counts.index}
    return names.map({name: commonest[name.casefold()] for name in counts.index})
