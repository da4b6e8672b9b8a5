"""From stored values to brightness, and from brightness to bytes of one size.

Training, OOD sets and prediction all come through here, so that no model can tell sets apart by how they were prepared.
"""

from collections.abc import Callable
from math import ceil

import numpy as np
from PIL import Image

from trainables.settings.preprocessing import Fit, Range

RangeOf = Callable[[np.ndarray], Range]  # chooses a range for stored values

MAX_PIXELS = 80_000_000  # a mammogram has 14 million
MAX_FILE_BYTES = 2**30
WHOLE_RANGES: tuple[Range, ...] = ((0, 255), (0, 4095), (0, 65535))
TWELVE_BITS = 4095
UNIT_RANGES: tuple[Range, ...] = ((0, 1), (-1, 1))
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # the shares of red, green and blue in grey


class Unreadable(Exception):
    """One image cannot be used. The message says why, and leaves its name to the caller."""

    @classmethod
    def because_of(cls, error: Exception) -> "Unreadable":
        """For what a decoder raised."""
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        return cls(f"it is cut off or damaged ({detail})")


class NoUsualRange(Unreadable):
    """The values alone do not tell what is black and what is white."""


def usual_range(values: np.ndarray) -> Range:
    """The narrowest of the usual ranges that holds these values: 16-bit files often hold 12-bit pictures."""
    if values.dtype == np.uint8:
        return 0, 255
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise Unreadable("it holds NaN or infinite values")
    fractional = values.dtype.kind in "fb" and high < 16  # z-scores, too, would fit into 0 to 255
    for black, white in UNIT_RANGES if fractional else WHOLE_RANGES:
        slack = min(white, 255) / 50 if values.dtype.kind == "f" else 0  # resampling overshoots a little
        if black - slack <= low and high <= white + slack:
            return black, white
    raise NoUsualRange(f"its values run from {low:.4g} to {high:.4g}; set `pixel_range: [BLACK, WHITE]`")


def filled_range(values: np.ndarray) -> Range:
    """The usual range, but past 12 bits or below zero only the bits that the values fill.

    On the whole scale of 16 bits, values of up to 5,000 would be left with 20 shades of grey.
    """
    low, high = values.min(), values.max()
    is_signed = values.dtype.kind == "i" and low < 0
    black, white = usual_range(np.maximum([low, high], 0) if is_signed else values)
    if white > TWELVE_BITS:
        peak = ceil(float(high))
        white = min(white, max(peak, 2 ** (peak - 1).bit_length() - 1))
    return -(2 ** (-int(low) - 1).bit_length()) if is_signed else black, white


def brightness(values: np.ndarray, within: Range) -> np.ndarray:
    """(height, width[, channels]) as (height, width, 1 or 3) in [0, 1], without any alpha."""
    values = np.atleast_3d(values)
    values = values[..., : 3 if values.shape[2] >= 3 else 1].astype(np.float32)
    black, white = within
    values -= black  # in place, since a mammogram takes 56 MB for each copy
    values /= white - black
    return np.clip(values, 0, 1, out=values)


def fitted(picture: np.ndarray, size: int, channels: int, fit: Fit = "squeeze") -> np.ndarray:
    """What `brightness` gives, as (channels, size, size) bytes.

    A picture that is not square is squeezed, cropped to its central square, or padded with black on both sides.
    """
    if fit == "crop":
        picture = _central_square(picture)
    height = width = size
    if fit == "pad":  # after resizing, since the square around a long thin picture might not fit into memory
        height, width = (max(1, round(size * side / max(picture.shape[:2]))) for side in picture.shape[:2])
    if channels == 1 and picture.shape[2] == 3:
        picture = (picture @ LUMA)[..., None]
    planes = [Image.fromarray(np.ascontiguousarray(plane, dtype=np.float32)) for plane in np.moveaxis(picture, 2, 0)]
    resized = np.stack([np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes])

    square = np.zeros((channels, size, size), dtype=np.uint8)
    top, left = (size - height) // 2, (size - width) // 2
    square[:, top : top + height, left : left + width] = np.rint(resized * 255)
    return square


def _central_square(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    return picture[top : top + side, left : left + side]


def is_colour(picture: np.ndarray) -> bool:
    """Grey pictures are often stored as RGB."""
    return float(np.ptp(picture, axis=2).mean()) > 0.005


def check_size(height: int, width: int) -> None:
    if height * width == 0:
        raise Unreadable("it has no pixels")
    if height * width > MAX_PIXELS:
        raise Unreadable(f"it has {width} × {height} pixels, and the limit is {MAX_PIXELS // 10**6} megapixels")
