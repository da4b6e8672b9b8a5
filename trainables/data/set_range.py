"""Finds one range for all the files of a set that declare none, as 16-bit and float files do.

A sample suggests it, and every file is held to it as it is decoded. Only if one is brighter is the set decoded again.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path

import numpy as np

from trainables.data.cache import Cached
from trainables.data.decoding.pixels import TWELVE_BITS, RangeOf, Unreadable, filled_range
from trainables.data.decoding.preprocess import OVERSHOOT, holds
from trainables.data.decoding.read import may_be_deep, read_picture
from trainables.data.importers.catalog import Pictures
from trainables.errors import InputError
from trainables.settings.preprocessing import Range
from trainables.settings.sources import Source

SAMPLE = 32  # files
DARK = 1 / 16  # of white. A picture under it keeps at most 16 shades of grey

Extremes = Sequence[np.ndarray]  # the lowest and the highest value of each of some files


def sampled_extremes(pictures: Pictures, names: Sequence[str]) -> Extremes:
    """Of those in a sample from all over the set that declare no range."""
    found = []

    def note(values: np.ndarray) -> Range:
        within = filled_range(values)
        found.append(np.array([values.min(), values.max()]))
        return within

    for name in names[:: len(names) // SAMPLE + 1]:
        with suppress(Unreadable):  # decoding will say what is wrong
            if isinstance(path := pictures.find(name), Path) and may_be_deep(path):
                read_picture(path, None, note)
    return found


def suits(within: Range | None, sample: Extremes) -> bool:
    """Whether most of a set is on this scale."""
    return within is not None and 2 * sum(holds(within, extremes) for extremes in sample) >= len(sample)


def first_guess(sample: Extremes, data_range: Range | None) -> Range | None:
    """Where both have over 12 bits, a set's range is at least the data's, so that equal values look equal."""
    if not sample:
        return None
    own = reduce(_around, map(filled_range, sample))
    are_both_deep = data_range and min(own[1], data_range[1]) > TWELVE_BITS + 1
    return _around(data_range, own) if are_both_deep else own


def decoded_within(within: Range | None, decode: Callable[[str, RangeOf], Cached]) -> tuple[Cached, Range | None]:
    """The images, and the range that holds them all: this one, or else a wider one. None if no file needs one."""
    wider: list[Range] = []
    result = decode(f"all within {within}", partial(_held_to, within, wider))
    return decoded_within(reduce(_around, wider), decode) if wider else (result, within)


def refuse_wider(found: Range | None, known: Range, source: Source) -> None:
    if found and found[1] - found[0] > (1 + OVERSHOOT) * (known[1] - known[0]):
        raise InputError(
            f"The held-out images of {source.paths[0]} exceed the range of the others. "
            f"Set `data.pixel_range: [{found[0]:g}, {found[1]:g}]` to read them all alike."
        )


def warnings_of(within: Range | None, sample: Extremes, models_range: Range | None) -> Iterator[str]:
    if not within:
        return
    read = f"The images are read from {within[0]:g} (black) to {within[1]:g} (white)"
    if models_range:
        yield f"{read}, since they do not suit the model's range of {models_range[0]:g} to {models_range[1]:g}."
    elif 4 * sum(extremes[1] < DARK * within[1] for extremes in sample) > len(sample):
        yield (
            f"{read} to hold the brightest, and so many are very dark. If only a few pixels are that bright, set "
            "`pixel_range`. If the files are of different bit depths, set `range_per_file: true`."
        )


def _held_to(within: Range | None, wider: list[Range], values: np.ndarray) -> Range:
    """A file that exceeds the range adds to `wider`. It stays out of the cache, and so is noticed every time."""
    if within and holds(within, values):
        return within
    own = filled_range(values)
    if _around(within, own) == within:  # floats up to 1 among whole numbers
        return own
    wider.append(_around(within, own))
    raise Unreadable("it exceeds the range of the other files")


def _around(one: Range | None, other: Range) -> Range:
    """The range that holds both. Floats up to 1 are on a scale of their own, and do not count beside larger values."""
    if not one:
        return other
    if (one[1] == 1) != (other[1] == 1):
        return max(one, other, key=lambda within: within[1])
    return min(one[0], other[0]), max(one[1], other[1])
