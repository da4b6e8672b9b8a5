"""Reads an image file of any supported kind."""

import warnings
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from trainables.data.decoding import dicom
from trainables.data.decoding.pixels import (
    MAX_FILE_BYTES,
    MAX_PIXELS,
    Range,
    Unreadable,
    brightness,
    check_size,
    usual_range,
)
from trainables.data.decoding.signatures import HEAD_BYTES, format_of

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")


def looks_like_image(path: Path) -> bool:
    """Whether a file begins as an image does, whatever its ending."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return format_of(file.read(HEAD_BYTES)) is not None
    except (OSError, ValueError):
        return False


def changed_since_first_reading(path: Path, within: Range | None) -> bool:
    """Whether version 1 of the cache held other pixels for this file. No kind of file is read differently so far."""
    return False


def read_picture(
    source: Path | BytesIO, within: Range | None = None, usual: Callable[[np.ndarray], Range] = usual_range
) -> np.ndarray:
    """An image file of any supported kind, upright and as `brightness` gives it."""
    try:
        size = source.stat().st_size if isinstance(source, Path) else source.getbuffer().nbytes
        if size == 0:
            raise Unreadable("the file is empty")
        if size > MAX_FILE_BYTES:
            raise Unreadable(f"the file is larger than {MAX_FILE_BYTES >> 30} GiB")
        if dicom.is_dicom(source):
            return dicom.read_picture(source, within, usual)
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=FORMATS) as image:
            check_size(image.height, image.width)
            upright = ImageOps.exif_transpose(image)
            is_grey = upright.mode[0] in "IF" or upright.mode == "L"
            values = np.asarray(upright if is_grey else upright.convert("RGB"))
    except FileNotFoundError:
        raise Unreadable("the file is missing") from None
    except UnidentifiedImageError:
        raise Unreadable("it is not an image of a known kind") from None
    except Image.DecompressionBombError:
        raise Unreadable(f"it is past the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise Unreadable(f"it is cut off or damaged ({error})") from None
    return brightness(values, within or ((0, 255) if values.dtype == np.uint8 else usual(values)))
