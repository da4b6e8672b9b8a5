"""TIFF files. Pillow reads the ordinary 8-bit ones, and tifffile those that Pillow would alter or cannot open."""

from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np

from trainables.data.decoding import pillow
from trainables.data.decoding.pixels import Unreadable, check_size
from trainables.data.decoding.stored import Stored, check_single, declared_range, upright

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE = 0, 1, 2, 3  # values of the tag PhotometricInterpretation
UNSIGNED = 1  # a value of the tag SampleFormat
MAX_CHANNELS = 4


def read(content: bytes) -> Stored:
    from tifffile import TiffFile

    with TiffFile(BytesIO(content)) as file:
        # The others are marked as a thumbnail, a level of a pyramid or a mask.
        every: list[Any] = list(file.pages)
        pages = [page for page in every if not page.is_reduced and not page.is_mask] or every[:1]
        page = pages[0]
        # A stack may be many pages, one page with a depth, or one page that ImageJ's description multiplies.
        check_single(max(len(pages), page.imagedepth, (file.imagej_metadata or {}).get("images", 1)), "pages")
        check_size(page.imagelength, page.imagewidth)
        if page.photometric > PALETTE:  # CMYK, YCbCr and Lab, which Pillow turns into RGB
            return pillow.read(content)
        if _is_ordinary(page):
            with suppress(OSError, ValueError):  # tifffile knows more kinds of compression
                return pillow.read(content)
        if any(np.add(page.dataoffsets, page.databytecounts) > len(content)):
            raise Unreadable("it is cut off")
        return _stored(page)


def _is_ordinary(page: Any) -> bool:
    """Whether it is the file's first page, with unsigned values of at most 8 bits that Pillow gives as they are."""
    inverted = page.photometric == WHITE_IS_ZERO and page.bitspersample == 8
    shallow = page.dtype in (np.uint8, np.bool_) and page.sampleformat == UNSIGNED
    return page.index == 0 and shallow and not inverted and not _has_extra_channels(page)


def _has_extra_channels(page: Any) -> bool:
    """Whether it has more than grey or RGB, and alpha."""
    return page.samplesperpixel > (2 if page.photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO) else MAX_CHANNELS)


def _stored(page: Any) -> Stored:
    if _has_extra_channels(page):
        raise Unreadable(f"it holds {page.samplesperpixel} channels that are not colours; store it as grey or RGB")
    values = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):  # the channels lie in separate planes
        values = np.moveaxis(values, 0, -1)
    values = upright(values, page.tags.valueof("Orientation"))
    if page.photometric == PALETTE:
        return Stored(page.colormap.T[values.astype(np.uint16)], (0, 65535))
    declared = declared_range(page.bitspersample) if page.sampleformat == UNSIGNED else None
    return Stored(values, declared, white_is_zero=page.photometric == WHITE_IS_ZERO)
