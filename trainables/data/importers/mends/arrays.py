"""The range of arrays of more than 12 bits."""

from dataclasses import replace

from trainables.data.decoding.pixels import TWELVE_BITS, filled_range
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.request import Request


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
