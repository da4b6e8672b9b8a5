"""Reads an image file of any supported kind."""

import warnings
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from trainables.data.decoding import dicom, jpeg2000, netpbm, pillow, png, tiff
from trainables.data.decoding.isolation import isolated
from trainables.data.decoding.pixels import MAX_FILE_BYTES, MAX_PIXELS, Range, RangeOf, Unreadable, usual_range
from trainables.data.decoding.signatures import HEAD_BYTES, format_of
from trainables.data.decoding.stored import Stored

# Pillow reads the formats that are not named here.
READERS: dict[str, Callable[[bytes], Stored]] = {
    "PNG": png.read,
    "PPM": netpbm.read,
    "TIFF": partial(isolated, tiff.read),
    "JPEG2000": partial(isolated, jpeg2000.read),
}


def read_picture(source: Path | BytesIO, within: Range | None = None, usual: RangeOf = usual_range) -> np.ndarray:
    """An image file, upright and as `brightness` gives it.

    `within` is the user's range, and always wins. `usual` is given the stored values, without alpha or padding,
    if the file declares no range and they are not 8-bit.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = _picture(source, within, usual)
    except (Unreadable, ImportError, MemoryError, ChildProcessError):
        raise
    except FileNotFoundError:
        raise Unreadable("the file is missing") from None
    except (PermissionError, IsADirectoryError) as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from None
    except UnidentifiedImageError:
        raise Unreadable("it is cut off, damaged, or a rare variant of its format") from None
    except Image.DecompressionBombError:
        raise Unreadable(f"it is past the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # the decoders raise many kinds
        raise Unreadable.because_of(error) from None
    if np.isnan(picture.max()):
        raise Unreadable("it holds NaN values")
    return picture


def looks_like_image(path: Path) -> bool:
    """Whether a file begins as an image does, whatever its ending."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return format_of(file.read(HEAD_BYTES)) is not None
    except (OSError, ValueError):
        return False


def may_be_deep(path: Path) -> bool:
    """Whether its first bytes leave open that it has more than 8 bits."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except (OSError, ValueError):
        return False
    return png.is_deep(head) if format_of(head) == "PNG" else format_of(head) in ("DICOM", *READERS)


def _picture(source: Path | BytesIO, within: Range | None, usual: RangeOf) -> np.ndarray:
    size = source.stat().st_size if isinstance(source, Path) else source.getbuffer().nbytes
    if size == 0:
        raise Unreadable("the file is empty")
    if size > MAX_FILE_BYTES:
        raise Unreadable(f"the file is larger than {MAX_FILE_BYTES >> 30} GiB")
    content = source.read_bytes() if isinstance(source, Path) else source.getvalue()
    kind = format_of(content)
    if kind is None:
        raise Unreadable("it is not an image of a known kind")
    if kind == "DICOM":
        return dicom.read_picture(content, str(source) if isinstance(source, Path) else "An image", within, usual)
    return READERS.get(kind, pillow.read)(content).shown(within, usual)
