"""Splits that a data set gives in other ways than by a column `split`, or by folders above or below its classes."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pandas as pd

from trainables.data.decoding.pixels import Unreadable
from trainables.data.importers import folders
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.chest_releases import CHEXPERT, sheets_by_stem
from trainables.data.importers.label_sheet import has_labels, image_header, wanted_headers
from trainables.data.importers.request import Request
from trainables.data.sheets.reader import Sheet, stem_of
from trainables.data.sheets.words import SPLIT_NAMES, split_named, words_in
from trainables.data.splits.folds import NEVER_TRAINED
from trainables.errors import InputError, some


def find_sheets_in_folder(request: Request) -> None:
    """A folder stands for its `train.csv` and `test.csv`. CheXpert's own sheets are joined by any for other splits."""
    if not request.labelled or len(request.source.paths) > 1 or not Path(request.source.paths[0]).is_dir():
        return
    if folders.fits(request):
        request.paths = _sheets_of_labels(request) or request.paths
    elif CHEXPERT.header_of(Sheet(request.paths[0])):
        for split, paths in _sheets_by_split(request.paths[0].parent).items():
            if split not in map(_split_of, request.paths):
                request.paths += [path for path in paths if CHEXPERT.header_of(Sheet(path))][:1]


def take_splits_from_sheet_names(request: Request) -> None:
    """Beside `test.csv` or `test/labels.csv`, a sheet that is named for no split is for training."""
    if not request.labelled or not request.sheets:
        return
    lie_apart = len({path.parent for path in request.paths}) > 1
    splits = [_split_of(path) or (split_named(path.parent.name) if lie_apart else "") for path in request.paths]
    splits = [split or _implied_split(path) for path, split in zip(request.paths, splits, strict=True)]
    if len(set(splits)) > 1 or (stem_of(request.paths[0]) == "valid" and CHEXPERT.header_of(request.sheets[0])):
        request.splits = dict(zip(request.paths, _as_meant(splits, request), strict=True))


def find_column_of_splits(request: Request) -> None:
    """A column that holds `train` and `test` is the split, whatever its header."""
    if not request.labelled or request.source.columns.split:
        return
    found: dict[str, set[str]] = defaultdict(set)
    for sheet in request.sheets:
        header = image_header(sheet, request)
        if not header or header.place(request.split_headers) is not None:
            continue
        for name in header.others(wanted_headers(request)):
            if any(cell.lower() in SPLIT_NAMES for cell in header.sample(name)):
                cells = sheet.read(header, {"split": [name]})["split"].str.lower()
                found[name] |= set(cells.map(SPLIT_NAMES).dropna())
    names = [name for name, splits in found.items() if len(splits) > 1]
    if len(names) > 1:
        raise InputError(
            f"{request.paths[0]} has several columns of splits: {some(names)}. Name one in `columns.split`."
        )
    request.split_headers += tuple(names)


def with_every_sheet_used(catalog: Catalog, request: Request) -> Catalog:
    """Only MIMIC-CXR's reader passes over a sheet: one that is none of its three kinds, or a second of a kind."""
    if len(request.source.paths) > 1 and (unused := [sheet.path for sheet in request.sheets if not sheet.is_read]):
        raise InputError(
            f"{unused[0]} would not be used. MIMIC-CXR is read from one sheet each of labels, splits and metadata, "
            "and its labels need `subject_id` and `study_id`. Take it out of `path`. To test on its labels, give it "
            "both columns and name it in `tests`."
        )
    return catalog


def with_splits_from_paths(catalog: Catalog, request: Request) -> Catalog:
    """One sheet may list `train/1.png` and `test/2.png`. A sheet that is named for a split is a new deal of them."""
    if not request.sheets or not _lacks_splits(catalog, request) or any(map(_split_of, request.paths)):
        return catalog
    above = catalog.table["image"].str.rpartition("/")[0]
    named = {path: next(filter(None, map(split_named, path.split("/")[::-1])), "") for path in above.unique()}
    if not all(named.values()) or len(set(named.values())) < 2:
        return catalog
    return catalog.assign(split=_as_meant(list(above.map(named)), request))


def with_splits_from_lists(catalog: Catalog, request: Request) -> Catalog:
    """Beside the folders of the classes, `train.txt` and `test.txt` may only name the images."""
    if not folders.fits(request) or not _lacks_splits(catalog, request):
        return catalog
    lists = _sheets_by_split(request.paths[0])
    if lists.keys() <= {"train"}:
        return catalog
    split_of = {}
    for split in ("train", "val", "test"):  # an image in several lists belongs to the later one
        for name in (name for path in lists.get(split, ()) for name in _listed_in(Sheet(path), request)):
            with suppress(Unreadable):
                split_of[str(catalog.pictures.find(name))] = split
    splits = [split_of.get(str(catalog.pictures.find(image)), "") for image in catalog.table["image"]]
    if not any(splits) and len(lists) > 1:
        raise InputError(
            f"{request.paths[0]} has sheets that are named for splits, but its images are not found in them: "
            f"{some([paths[0].name for paths in lists.values()])}. Name their column in `columns.image`, or move them."
        )
    return catalog.assign(split=splits)


def with_radiologists_labels_kept_out(catalog: Catalog, request: Request) -> Catalog:
    """Where CheXpert's validation images are not the test, folds may score them but not train on them."""
    table = catalog.table
    are_theirs = (table["split"] == "val") & table["image"].str.contains(r"\bval(?:id)?/patient\d+/study")
    return catalog.assign(**{NEVER_TRAINED: are_theirs}) if are_theirs.any() else catalog


def _lacks_splits(catalog: Catalog, request: Request) -> bool:
    return request.labelled and bool((catalog.table["split"] == "").all())


def _as_meant(splits: list[str], request: Request) -> list[str]:
    """Radiologists labelled CheXpert's validation images, so they are the test unless there is another."""
    if "test" in splits or not CHEXPERT.header_of(request.sheets[0]):
        return splits
    return ["test" if split == "val" else split for split in splits]


def _split_of(sheet: Path) -> str:
    return split_named(re.sub("(?i)labels?", " ", sheet.name))


def _implied_split(sheet: Path) -> str:
    """Of a listed sheet that has none of the usual names."""
    name = " ".join(words_in(sheet.name))
    if re.search(r"\bh[oe]ld ?out\b", name):
        return "test"
    return "val" if re.search(r"\beval(uation)?\b", name) else "train"


def _sheets_by_split(folder: Path) -> dict[str, list[Path]]:
    """The folder's sheets that are named for splits; or else those in its folders that are."""
    found = defaultdict(list)
    for path in sheets_by_stem(folder).values():
        found[_split_of(path)].append(path)
    for inner in sorted(folder.iterdir()) if len(found.keys() - {""}) < 2 else ():
        if inner.is_dir() and (split := split_named(inner.name)):
            found[split] += sheets_by_stem(inner).values()
    return {split: paths for split, paths in found.items() if split and paths}


def _sheets_of_labels(request: Request) -> list[Path]:
    """One for each split of the folder, with the training sheet first."""
    found = _sheets_by_split(request.paths[0])
    if len(found) < 2:
        return []
    chosen = {}
    for split in sorted(found, key=lambda split: split != "train"):
        paths = [path for path in found[split] if has_labels(Sheet(path), request)]
        chosen[split] = [path for path in paths if stem_of(path) in SPLIT_NAMES] or paths
    if not next(iter(chosen.values())):
        return []
    for split, paths in chosen.items():
        if len(paths) > 1:
            names = some([path.name for path in paths])
            raise InputError(f"{request.paths[0]} has several {split} sheets: {names}. List those to use in `path`.")
        if not paths:
            request.warn(f"The {split} sheet has no labels, so its images are not used: {found[split][0].name}.")
    return [path for paths in chosen.values() for path in paths]


def _listed_in(sheet: Sheet, request: Request) -> pd.Series | list[str]:
    """Its column of images; or else each line, and what stands on it before a label."""
    if header := image_header(sheet, request):
        return sheet.read(header, {"image": wanted_headers(request)["image"]})["image"]
    lines = [line.replace("\\", "/") for line in sheet.lines().values()]
    return [*lines, *(re.split(r"[,;\t]|\s+\S+$", line)[0] for line in lines)]
