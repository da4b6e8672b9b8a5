"""NIH ChestX-ray14: a column that lists each image's findings, and lists of the splits beside the sheet."""

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.chest_releases import Release, sheets_by_stem
from trainables.data.importers.request import Request
from trainables.data.importers.sheet_rows import catalog_of, once_each, patients_in, pooled
from trainables.data.sheets.reader import Sheet, refuse
from trainables.data.sheets.words import folded
from trainables.errors import some

FINDINGS = (
    *("No Finding", "Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Effusion", "Emphysema", "Fibrosis"),
    *("Hernia", "Infiltration", "Mass", "Nodule", "Pleural_Thickening", "Pneumonia", "Pneumothorax"),
)
HEADERS = {"image": ["Image Index"], "findings": ["Finding Labels"], "patient": ["Patient ID"]}
NIH = Release("ChestX-ray14", FINDINGS, FINDINGS, lambda header: header.has(HEADERS))
# The release comes with the first and the last. An image in several lists belongs to the later one.
SPLIT_LISTS = {"train_val_list": "train", "train_list": "train", "val_list": "val", "test_list": "test"}

fits = NIH.fits


def read(request: Request) -> Catalog:
    rows, files = pooled([_rows(sheet, request) for sheet in request.sheets], request)
    catalog = catalog_of(rows, files)
    if request.labelled and len(rows):
        cells = rows["findings"]
        named = {cell: {folded(name) for name in cell.split("|")} for cell in cells.unique()}
        strange = [cell for cell, names in named.items() if not names.issubset(map(folded, FINDINGS))]
        refuse(cells.isin(strange), cells, "{} is not a list of known findings")
        marks = pd.DataFrame(index=rows.index)
        for finding in NIH.findings_for(request):
            marks[finding] = cells.map({cell: int(folded(finding) in names) for cell, names in named.items()})
        catalog = NIH.labelled(catalog, marks, request)
    return once_each(catalog, request)


def _rows(sheet: Sheet, request: Request) -> pd.DataFrame:
    rows = NIH.rows(sheet, HEADERS, request)
    rows["patient"] = patients_in(rows["patient"], request)
    if not request.labelled or "split" in rows or request.splits:
        return rows

    beside = sheets_by_stem(sheet.path.parent)
    listed: dict[str, str] = {}
    for stem, split in SPLIT_LISTS.items():
        if stem in beside:
            listed |= dict.fromkeys(map(_bare_name, Sheet(beside[stem]).lines().values()), split)
    rows["split"] = [listed.get(_bare_name(image), "") for image in rows["image"]]
    unlisted = list(rows["image"][rows["split"] == ""])
    if unlisted and (rows["split"] == "train").any():
        request.warn(
            f"{len(unlisted):,} images are in none of the release's lists of splits, and join the training images: "
            f"{some(unlisted, 3)}."
        )
    return rows


def _bare_name(image: str) -> str:
    return image.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".png").removesuffix(".jpg")
