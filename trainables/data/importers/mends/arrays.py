"""The range of arrays of more than 12 bits, and a `Dataset` whose images change from one reading to the next."""

from dataclasses import replace

from trainables.data.decoding.pixels import TWELVE_BITS, Unreadable, filled_range
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.pairs import Pairs
from trainables.data.importers.request import Request
from trainables.errors import InputError


def with_filled_range(catalog: Catalog, request: Request) -> Catalog:
    """As for a set of files, so that one value of 4096 does not make every image 16 times darker."""
    arrays = catalog.pictures
    if (
        not isinstance(arrays, Arrays)
        or arrays.given_range
        or all(part.itemsize == 1 for part in arrays.parts.values())
    ):
        return catalog
    extremes = arrays.extremes
    if extremes.min() >= 0 and TWELVE_BITS < extremes.max() < 2**15:
        return replace(catalog, pictures=Arrays(arrays.origin, arrays.parts, filled_range(extremes)))
    return catalog


def without_random_transforms(catalog: Catalog, request: Request) -> Catalog:
    parts = catalog.pictures.parts.values() if isinstance(catalog.pictures, Arrays) else ()
    try:
        if any(isinstance(part, Pairs) and part.vary() for part in parts):
            raise Unreadable(
                "it gives other images or labels when it is read again, as random transforms do. A data set is read "
                "once, so one draw would stand for every epoch, for validation and for the test, and the sweep could "
                "not resume. Take those transforms out. Augmentation belongs in a model's key `augment`, or in your "
                "own loop"
            )
    except Unreadable as error:
        raise InputError(f"Cannot use {request.source.path}: {error}.") from None
    return catalog
