"""Joins the rows of several sheets, each of which names the images of its own folder."""

import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from trainables.data.importers.files import Files
from trainables.data.importers.request import Request
from trainables.data.sheets.reader import Sheet
from trainables.data.sheets.words import printable

Listing = tuple[Files, str]  # a folder in which to look, and the name that the sheet gives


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


def pool(
    sheets: Sequence[Sheet], tables: Sequence[pd.DataFrame], request: Request, files_in: Callable[[Path], Files]
) -> tuple[pd.DataFrame, Files]:
    """All the rows, and their files. Where the sheets' folders differ, an image's name begins with its folder."""
    folders = [Path(os.path.normpath(sheet.path.parent.absolute())) for sheet in sheets]
    if request.source.images or request.first_reading or len(set(folders)) == 1:
        return pd.concat(tables).fillna(""), files_in(Path(request.source.images or sheets[0].path.parent))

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
