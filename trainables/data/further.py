"""Sets that a trained model meets outside its sweep. They are taken whole, and read as the model reads images."""

from collections.abc import Sequence
from dataclasses import replace

from trainables.data.catalog import Catalog, folded
from trainables.data.decoding.pixels import Unreadable
from trainables.data.formats import read_catalog
from trainables.data.formats.arrays import Arrays
from trainables.data.part import Part
from trainables.data.preprocess import for_stack
from trainables.data.reading import decoded, identified
from trainables.errors import InputError, some
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Columns, Source


def unlabelled_set(source: Source, preprocessing: Preprocessing) -> Part:
    catalog = catalog_for_model(source, preprocessing, labelled=False)
    return decoded(identified(catalog), source, preprocessing)


def labelled_set(source: Source, preprocessing: Preprocessing, classes: Sequence[str]) -> Part:
    """The images of the model's classes, which are matched by name. The others are counted."""
    try:  # naming the classes lets a release with several findings to an image choose among them
        catalog = catalog_for_model(replace(source, classes=tuple(classes)), preprocessing, labelled=True)
    except InputError:
        catalog = catalog_for_model(source, preprocessing, labelled=True)

    spelling = {folded(name): name for name in classes}
    labels = catalog.table["label"].map(lambda label: spelling.get(folded(label), ""))
    if (labels == "").all():
        raise InputError(
            f"{source.paths[0]} has none of the model's classes ({some(classes)}), but {some(catalog.classes)}. "
            "Classes are matched by name, so rename its folders or labels."
        )
    catalog = replace(catalog, table=catalog.table.assign(label=labels))
    return decoded(identified(catalog.without(labels == "", "class not the model's")), source, preprocessing)


def catalog_for_model(source: Source, preprocessing: Preprocessing, labelled: bool) -> Catalog:
    """A sheet may have the headers that the model was trained with, or else the usual ones."""
    try:
        catalog = read_catalog(source, labelled)
    except InputError as error:
        if source.columns == Columns():
            raise
        try:
            catalog = read_catalog(replace(source, columns=Columns()), labelled)
        except InputError:
            raise error from None

    if not isinstance(catalog.pictures, Arrays):
        return catalog
    try:
        within = for_stack(preprocessing, catalog.pictures.extremes).pixel_range
    except Unreadable as error:
        raise InputError(f"Cannot use {source.paths[0]}: {error}.") from None
    return replace(catalog, pictures=Arrays(source.paths[0], catalog.pictures.parts, within))
