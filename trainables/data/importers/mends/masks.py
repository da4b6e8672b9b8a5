"""Segmentation masks, which many data sets ship among their images. They are told by their names."""

import re

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.request import Request
from trainables.data.sheets.words import header_key
from trainables.errors import InputError, some

MASK_FOLDERS = ("masks", "seg", "segs", "gt", "labels", "segmentations", "annotations", "groundtruth")
MASK_WORD = re.compile(
    r"(?<!da)(?<!un)mask(?!e[dr]|ing)|segmentation|ground.?truth|annotation|superpixel"
    r"|(?<=[_ .-])(?:seg|gt|label)(?=[_ .-])"
    r"|(?<![^/])(?:segs?|gt|labels)(?=/)"
)
ABOUT_FACE_MASKS = re.compile(r"(with|without|no|non|not|un)(a|face)?mask")


def without_masks(catalog: Catalog, request: Request) -> Catalog:
    """A word that every image of a split has in its name only describes the data, and so does a class's name."""
    if request.source.keep_masks:
        return catalog
    images, labels = catalog.table["image"], catalog.table["label"]
    classes = list(catalog.classes or labels.unique())
    subjects = classes
    if not request.sheets:  # then a folder of masks would pass for a class
        subjects = [name for name in classes if request.expects(name) or ABOUT_FACE_MASKS.search(header_key(name))]
    subject = header_key(" ".join(subjects))
    counts = images.map(lambda image: sum(header_key(word) not in subject for word in MASK_WORD.findall(image.lower())))
    is_mask = counts > counts.groupby(catalog.table["split"]).transform("min")
    if not is_mask.any():
        return catalog

    kept = set(labels[~is_mask])
    emptied = [] if catalog.multilabel else [name for name in classes if name not in kept]
    if unclear := [name for name in emptied if not _holds_masks(name, kept)]:
        raise InputError(
            f"Every image of the class {unclear[0]!r} is named as a segmentation mask: "
            f"{some(list(images[labels == unclear[0]]), 3)}. If they are masks, leave them out with `exclude`. "
            "If not, set `keep_masks: true`."
        )
    return catalog.without(is_mask, "segmentation mask")


def _holds_masks(folder: str, classes: set[str]) -> bool:
    """Whether a folder that stands among the classes is none itself, as `masks` or `benign_masks` beside `benign`."""
    rest = header_key(MASK_WORD.sub("", folder.lower().removesuffix("s")))
    return header_key(folder) in MASK_FOLDERS or rest in map(header_key, classes)
