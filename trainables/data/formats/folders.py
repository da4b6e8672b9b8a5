"""A folder for each class, with or without train, val and test above; or, without labels, any folder of images."""

from pathlib import Path

import numpy as np

from trainables.data.catalog import SPLIT_NAMES, Catalog, table_of, tidy
from trainables.data.files import Files, is_image, walk
from trainables.errors import InputError, some
from trainables.settings.sources import Source


def read(root: Path, source: Source, labelled: bool) -> Catalog:
    names = sorted(walk(root), key=tidy)
    catalog = Catalog(table_of(names), Files(root, source.pixel_range))
    catalog = catalog.without(np.array([not is_image(root / name) for name in names], dtype=bool), "not an image file")
    if not labelled or catalog.table.empty:
        return catalog

    images = list(catalog.table["image"])
    folders = [image.split("/")[:-1] for image in images]
    splits = [SPLIT_NAMES.get(above[0].lower(), "") if above else "" for above in folders]
    if any(splits) and (beside := [image for image, split in zip(images, splits, strict=True) if not split]):
        raise InputError(f"{root} has train, val or test folders, and also images outside them: {some(beside)}.")
    depth = 1 if any(splits) else 0
    if loose := [image for image, above in zip(images, folders, strict=True) if len(above) <= depth]:
        raise InputError(
            f"{root} has images that are in no class's folder: {some(loose)}. Move each into a folder named for its "
            "class, or set the path to a sheet of labels."
        )
    table = table_of(images, label=[tidy(above[depth]) for above in folders], split=splits)
    return Catalog(table, catalog.pictures, dropped=catalog.dropped)
