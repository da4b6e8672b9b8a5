"""From the rows of one sheet or several to a catalog. Every layout that has sheets goes this way."""

import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from trainables.data.decoding.pixels import Unreadable
from trainables.data.importers.catalog import Catalog, table_of
from trainables.data.importers.files import Files
from trainables.data.importers.image_names import without_excluded
from trainables.data.importers.request import Request
from trainables.data.sheets.columns import missing_in, unknown_in
from trainables.data.sheets.groups import GROUP
from trainables.data.sheets.reader import Header, Sheet, Wanted, refuse, refuse_empty
from trainables.data.sheets.words import TRAIT_HEADERS, TRAITS, printable, split_named

CANDIDATE = "class "  # before a header in the rows, so that a class called `view` is not taken for that column

Listing = tuple[Files, str]  # a folder in which to look, and the name that the sheet gives


def read_rows(
    sheet: Sheet, header: Header, wanted: Wanted, request: Request, with_candidates: bool = False
) -> pd.DataFrame:
    """The wanted columns, the traits and the user's groups; and perhaps all the others, which may each be a class."""
    wanted = {**TRAIT_HEADERS, **{GROUP + name: (name,) for name in request.groups}, **wanted}
    candidates = {CANDIDATE + name: (name,) for name in header.others(wanted) if with_candidates}
    return sheet.read(header, wanted | candidates)


def candidates_in(rows: pd.DataFrame) -> dict[str, pd.Series]:
    return {name.removeprefix(CANDIDATE): rows[name] for name in rows if name.startswith(CANDIDATE)}


def patients_in(cells: pd.Series, request: Request) -> pd.Series:
    """Labelled images are split by patient, so each needs one. Other images may lack theirs."""
    missing = unknown_in(cells)
    if request.labelled:
        refuse_empty(cells)
        refuse(missing, cells, "it has no patient, since {} means a missing value. Fill it in, or remove the row")
    return cells.mask(missing, "")


def splits_in(cells: pd.Series) -> pd.Series:
    refuse_empty(cells)
    splits = cells.map({cell: split_named(cell) for cell in cells.unique()})
    refuse(splits == "", cells, "the split {} is none of train, val and test")
    return splits


def catalog_of(rows: pd.DataFrame, files: Files) -> Catalog:
    """A catalog that still lacks its labels."""
    facts = {name: rows[name] for name in ("patient", "split") if name in rows}
    for name in rows:
        if name in TRAITS or name.startswith(GROUP):
            facts[name] = rows[name].mask(missing_in(rows[name]), "")
    return Catalog(table_of(rows["image"], **facts), files)


def once_each(catalog: Catalog, request: Request) -> Catalog:
    """Drops the excluded and the repeated rows, and sorts by image so that the order of the rows decides nothing."""
    catalog = without_excluded(catalog, request.source)
    images = catalog.table["image"]
    if request.labelled:
        refuse(images == "", images, "it names no image. Fill it in, or remove the row")
    catalog = catalog.without(images == "", "row with no image")
    # An image that is listed for several splits stays in the one that is furthest from training.
    order = catalog.table["split"].map({"test": 0, "val": 1}).fillna(2).to_numpy().argsort(kind="stable")
    catalog = replace(catalog, table=catalog.table.iloc[order])
    compared = ["image", "label", "patient"] if request.labelled else ["image"]
    catalog = catalog.without(catalog.table.duplicated(compared), "listed twice")
    images = catalog.table["image"]
    refuse(images.duplicated(), images, "{} is listed before with another label or patient. Keep one")
    return replace(catalog, table=catalog.table.sort_values("image", ignore_index=True))


class PooledFiles(Files):
    """The images of sheets in different folders. Each has one or two places in which it is looked up."""

    def __init__(self, root: Path, listings: Mapping[str, Sequence[Listing]]) -> None:
        super().__init__(root)
        self.listings = listings

    def find(self, name: str) -> Path:
        for files, listed in self.listings[name]:
            path = files.find(listed)
            if os.path.isfile(path):  # noqa: PTH113 (unlike Path's, it does not raise for an overlong name)
                return path
        return self.root / name


def pooled(
    tables: Sequence[pd.DataFrame], request: Request, files_in: Callable[[Path], Files] = Files
) -> tuple[pd.DataFrame, Files]:
    """All the rows, and their files. Where the sheets' folders differ, an image's name begins with its folder."""
    tables = [
        table.assign(split=request.splits[path]) if request.splits and "split" not in table else table
        for path, table in zip(request.paths, tables, strict=True)
    ]
    homes = [Path(request.source.images or path.parent) for path in request.paths]
    folders = [Path(os.path.normpath(home.absolute())) for home in homes]
    if len(set(folders)) == 1:
        shared = files_in(homes[0])
        if not request.splits or not _repeat_names(tables, shared):
            return pd.concat(tables).fillna(""), shared
        folders = [_folder_of_split(folders[0], request.splits[path]) for path in request.paths]

    root = Path(os.path.commonpath(folders))
    files = {folder: files_in(folder) for folder in folders}
    in_first_sheet = set(tables[0]["image"])
    listings: dict[str, list[Listing]] = {}
    renamed = []
    for folder, table in zip(folders, tables, strict=True):
        prefix = printable(folder.relative_to(root).as_posix())
        names = {listed: posixpath.normpath(posixpath.join(prefix, listed)) for listed in table["image"] if listed}
        for listed, name in names.items():
            listings[name] = [(files[folder], listed)]
            if listed not in in_first_sheet:  # a later sheet may add labels for images that lie with the first
                listings[name].append((files[folders[0]], listed))
        renamed.append(table.assign(image=table["image"].map(names).fillna("").astype(str)))
    return pd.concat(renamed).fillna(""), PooledFiles(root, listings)


def _repeat_names(tables: Sequence[pd.DataFrame], files: Files) -> bool:
    """Whether the sheets give one name to several files, as `0.png` to `train/0.png` and to `test/0.png`."""
    names = pd.concat([table["image"].drop_duplicates() for table in tables])
    try:
        for name in names[names.duplicated()][:1]:
            files.find(name)
    except Unreadable:
        return True
    return False


def _folder_of_split(root: Path, split: str) -> Path:
    """Such as `train_images` or `images/train`, or else the root itself."""
    folders = chain(sorted(root.glob("*/")), root.glob("*/*/"))
    return next((folder for folder in folders if folder.is_dir() and split_named(folder.name) == split), root)
