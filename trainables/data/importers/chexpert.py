"""CheXpert: a column for each finding, and the patient in each image's path."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.importers.files import Files
from trainables.data.importers.multilabel import NO_FINDING
from trainables.data.importers.request import Labelling, Request
from trainables.data.importers.sheet_rows import catalog_of, once_each, pooled
from trainables.data.labels import ABSENT
from trainables.data.sheets.columns import missing_in
from trainables.data.sheets.marks import numeric_marks
from trainables.data.sheets.reader import Sheet, refuse
from trainables.errors import InputError
from trainables.tasks import UNKNOWN

fits = CHEXPERT.fits


def read(request: Request) -> Catalog:
    rows, files = pooled([_rows(sheet, request) for sheet in request.sheets], request, BatchedFiles)
    catalog = catalog_of(rows, files)
    if request.source.views == "frontal":
        views = rows["side"].str.lower()
        refuse(~views.isin(["frontal", "lateral"]), rows["side"], "the view {} is neither Frontal nor Lateral")
        catalog, rows = catalog.without(views == "lateral", "lateral view"), rows[views == "frontal"]
    if request.labelled and len(rows):
        catalog = CHEXPERT.labelled(catalog, marks_of_rows(rows, request), request)
    return once_each(catalog, request)


def _rows(sheet: Sheet, request: Request) -> pd.DataFrame:
    findings = {finding: [finding] for finding in CHEXPERT.findings_for(request)}
    rows = CHEXPERT.rows(sheet, {"image": ["Path"], "side": ["Frontal/Lateral"], **findings}, request)
    patients = rows["image"].str.extract(r"(?i)(patient\d+)", expand=False).str.lower()
    if request.labelled:
        refuse(patients.isna(), rows["image"], "the path {} has no folder like patient00001")
    if "side" not in rows:
        file_names = rows["image"].str.replace(r".*/", "", regex=True)
        rows["side"] = file_names.str.extract(r"(?i)(frontal|lateral)", expand=False).fillna(file_names)
    return rows.assign(patient=patients.fillna(""))


def marks_of_rows(rows: pd.DataFrame, request: Request) -> pd.DataFrame:
    """As CheXpert's labelling program writes them. An empty cell is absent, unless `blank` says otherwise."""
    marks = {}
    for finding in CHEXPERT.findings_for(request):
        if finding in rows:
            cells = rows[finding]
            blank = UNKNOWN if request.source.blank == "unknown" and finding != NO_FINDING else ABSENT
            marks[finding] = numeric_marks(cells).mask((cells == "") | missing_in(cells), blank)
            refuse(marks[finding].isna(), cells, f"{finding} is {{}}, where 1.0, 0.0, -1.0 or nothing is needed")
        elif request.labelling is Labelling.ONE_CLASS:
            raise InputError(f"{rows.index[0][0]} has no column {finding!r}.")
    return pd.DataFrame(marks, rows.index)


class BatchedFiles(Files):
    """CheXpert as Stanford serves it, with the sheets in a folder `… batch 1 …` and most patients in later batches."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        top = root.absolute()
        while "batch" in top.name.lower():
            top = top.parent
        batches = _batches_in(top)
        # Unpacking often puts a batch into a folder of its own name.
        self.batches = [*batches, *(inner for batch in batches for inner in _batches_in(batch))]

    def _likely_paths(self, name: str) -> Iterator[Path]:
        yield from super()._likely_paths(name)
        parts = name.split("/")  # RELEASE/train/PATIENT/STUDY/FILE
        if parts[-4:-3] == ["valid"]:  # a folder that CheXlocalize calls `val`
            yield self.root.joinpath("val", *parts[-3:])
        for batch in self.batches:
            yield batch.joinpath(*parts[-3:])
            yield batch.joinpath(*parts[-4:])


def _batches_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*[Bb]atch*") if path.is_dir())
