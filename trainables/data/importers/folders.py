"""A folder for each class, with or without folders for splits or folds; or, without labels, any folder of images."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trainables.data.importers.catalog import Catalog, table_of
from trainables.data.importers.files import Files, is_image, walk
from trainables.data.importers.image_names import without_excluded
from trainables.data.importers.request import Request
from trainables.data.sheets.reader import is_sheet
from trainables.data.sheets.words import SPLIT_NAMES, folded, printable, split_named, tidy
from trainables.errors import InputError, some

FOLD = re.compile(r"(?i)(?:k|cv)?[\s_-]*(?:fold[\s_-]*\d+|\d+[\s_-]*fold)")

Folders = list[list[str]]  # for each image, the folders above it that no rule has explained yet, from the top


def fits(request: Request) -> bool:
    return len(request.paths) == 1 and request.paths[0].is_dir()


def read(request: Request) -> Catalog:
    (root,) = request.paths
    names = sorted(walk(root), key=tidy)
    others = np.array([not is_image(root / name) for name in names], dtype=bool)
    catalog = Catalog(table_of([printable(name) for name in names]), Files(root))
    catalog = without_excluded(catalog.without(others, "not an image file"), request.source)
    if not request.labelled or catalog.table.empty:
        return catalog

    images = list(catalog.table["image"])
    folders = _without_folds(root, [image.split("/")[:-1] for image in images], request)
    splits, folders = _take_splits(root, images, folders)
    if request.expected and not any(folders) and not any(is_sheet(root / name) for name in names):
        folders = [[root.resolve().name]] * len(images)  # a set for a trained model may be one class's folder
    if loose := [image for image, above in zip(images, folders, strict=True) if not above]:
        raise InputError(
            f"{root} has images that are in no class's folder: {some(loose)}. Move each into a folder named for its "
            "class, leave them out with `exclude`, or set the path to a sheet of labels."
        )

    table = table_of(images, label=[tidy(above[0]) for above in folders], split=splits)
    return replace(catalog, table=_with_one_spelling(table))


def _names_at(folders: Folders, depth: int) -> set[str]:
    """The names of the folders at this depth. An image that lies higher up adds ""."""
    return {above[depth] if depth < len(above) else "" for above in folders}


def _without(folders: Folders, depth: int) -> Folders:
    """Removes the folders at this depth, and any above them that hold all the images, as an unpacked archive's does."""
    kept = [level for level in range(depth) if len(_names_at(folders, level)) > 1]
    return [[above[level] for level in kept] + above[depth + 1 :] for above in folders]


def _without_folds(root: Path, folders: Folders, request: Request) -> Folders:
    """Removes the level of folds, such as `fold_0`, if there is one."""
    for depth in range(2):
        names = _names_at(folders, depth)
        if all(FOLD.fullmatch(name) for name in names):
            if len(names) > 1 and all(map(split_named, _names_at(folders, depth + 1))):
                raise InputError(
                    f"Each fold in {root} has its own split, so the folds repeat the same images. "
                    f"Set the path to one of them: {some(sorted(names))}."
                )
            request.warn(f"The folders of {len(names)} folds are pooled, and split anew: {some(sorted(names))}.")
            return _without(folders, depth)
    return folders


def _take_splits(root: Path, images: Sequence[str], folders: Folders) -> tuple[list[str], Folders]:
    """Each image's split, if one level of folders names only splits, and the folders that are left."""
    for depth in range(3):
        named = {name: split_named(name) for name in _names_at(folders, depth)}
        # Two different splits are needed, since `test_positive` and `test_negative` are classes.
        if all(named.values()) and len(set(named.values())) > 1:
            return [named[above[depth]] for above in folders], _without(folders, depth)

    # A top folder with a plain name, such as `train`, is a split even if it is the only one.
    splits = [SPLIT_NAMES.get(above[0].lower(), "") if above else "" for above in folders]
    if not any(splits):
        return splits, folders
    if beside := [image for image, split in zip(images, splits, strict=True) if not split]:
        raise InputError(
            f"{root} has train, val or test folders, and also images outside them: {some(beside)}. "
            "Move those, or leave them out with `exclude`."
        )
    return splits, [above[1:] for above in folders]


def _with_one_spelling(table: pd.DataFrame) -> pd.DataFrame:
    """`train/NORMAL` and `test/Normal` are one class, spelt as in training. Folders side by side are left alone."""
    places = table[["label", "split"]].drop_duplicates()
    places = places.assign(key=places["label"].map(folded))
    side_by_side = places["key"].isin(places["key"][places.duplicated(["key", "split"])])
    places = places[~side_by_side].sort_values("split", key=lambda split: split != "train", kind="stable")
    spelling = dict(zip(places["label"], places.groupby("key")["label"].transform("first"), strict=True))
    labels = [spelling.get(label, label) for label in table["label"]]
    # The rows stand where they would if the folders were spelt alike.
    respelt = [
        tidy(image).replace(f"{old}/", f"{new}/", 1)
        for image, old, new in zip(table["image"], table["label"], labels, strict=True)
    ]
    order = sorted(range(len(table)), key=respelt.__getitem__)
    return table.assign(label=labels).iloc[order].reset_index(drop=True)
