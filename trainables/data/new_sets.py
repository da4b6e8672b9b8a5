"""Sets that a trained model meets outside its sweep. They are taken whole, and read as the model reads images."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from trainables.data.decode import decoded
from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.preprocess import for_stack
from trainables.data.identify import identified
from trainables.data.importers import read_catalog
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.matching import matched, read_for_classes
from trainables.data.table import ImageTable
from trainables.errors import InputError
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Columns, Source


def unlabelled_set(source: Source, preprocessing: Preprocessing) -> ImageTable:
    catalog = catalog_for_model(source, preprocessing, labelled=False)
    return decoded(identified(catalog), source, preprocessing)


def labelled_set(
    source: Source,
    preprocessing: Preprocessing,
    classes: Sequence[str],
    multilabel: bool = False,
    groups: Sequence[str] = (),
) -> ImageTable:
    """The images of the model's classes, which are matched by name. The others are counted.

    Those of `groups` that the source has are read too.
    """

    def read(source: Source) -> Catalog:
        return read_for_classes(source, classes, multilabel, groups)

    catalog = matched(_with_any_headers(read, source), source, classes, multilabel)
    catalog = _in_models_range(catalog, source, preprocessing)
    return decoded(identified(catalog, groups=groups), source, preprocessing)


def catalog_for_model(source: Source, preprocessing: Preprocessing, labelled: bool) -> Catalog:
    catalog = _with_any_headers(lambda source: read_catalog(source, labelled), source)
    return _in_models_range(catalog, source, preprocessing)


def _with_any_headers(read: Callable[[Source], Catalog], source: Source) -> Catalog:
    """A sheet may have the headers that the model was trained with, or else the usual ones."""
    try:
        return read(source)
    except InputError as error:
        if source.columns == Columns():
            raise
        try:
            return read(replace(source, columns=Columns()))
        except InputError:
            raise error from None


def _in_models_range(catalog: Catalog, source: Source, preprocessing: Preprocessing) -> Catalog:
    if not isinstance(catalog.pictures, Arrays):
        return catalog
    try:
        within = for_stack(preprocessing, catalog.pictures.extremes).pixel_range
    except Unreadable as error:
        raise InputError(f"Cannot use {source.paths[0]}: {error}.") from None
    return replace(catalog, pictures=Arrays(source.paths[0], catalog.pictures.parts, within))
