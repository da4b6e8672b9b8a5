"""How CheXpert and ChestX-ray14 lie on disk once they are downloaded: their sheets, batches and lists of splits."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from trainables.data.importers.files import Files
from trainables.data.sheets.reader import Sheet, is_sheet, stem_of
from trainables.data.sheets.words import is_clutter

# ChestX-ray14 comes with the first and the last. An image in several lists belongs to the later one.
SPLIT_LISTS = {"train_val_list": "train", "train_list": "train", "val_list": "val", "test_list": "test"}


def sheets_by_stem(folder: Path) -> dict[str, Path]:
    """The sheets in a folder. Of `train.csv` and `train.csv.gz`, the first is kept."""
    sheets: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if is_sheet(path) and not is_clutter(path.name):
            sheets.setdefault(stem_of(path), path)
    return sheets


def listed_splits(folder: Path, images: pd.Series) -> pd.Series:
    """Each image's split by the lists in this folder, or "" if it is in none."""
    sheets = sheets_by_stem(folder)
    splits: dict[str, str] = {}
    for stem, split in SPLIT_LISTS.items():
        if stem in sheets:
            splits |= dict.fromkeys(map(_bare_name, Sheet(sheets[stem]).lines().values()), split)
    return images.map(lambda image: splits.get(_bare_name(image), "") if splits else "")


def _bare_name(image: str) -> str:
    return image.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".png").removesuffix(".jpg")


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
        for batch in self.batches:
            yield batch.joinpath(*parts[-3:])
            yield batch.joinpath(*parts[-4:])


def _batches_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*[Bb]atch*") if path.is_dir())
