"""The values that an image file holds, with what the file says about showing them."""

from dataclasses import dataclass

import numpy as np

from trainables.data.decoding.pixels import Range, RangeOf, Unreadable, brightness


@dataclass(frozen=True)
class Stored:
    """A file's values as they were saved, shaped (height, width[, channels])."""

    values: np.ndarray
    declared: Range | None = None
    white_is_zero: bool = False

    def shown(self, within: Range | None, usual: RangeOf) -> np.ndarray:
        """As `brightness` gives it. The user's range comes first, then the file's, then the usual one."""
        values = without_alpha(self.values)
        declared = (0, 255) if values.dtype == np.uint8 and not self.declared else self.declared
        low, high = within or declared or usual(values)
        return brightness(values, (high, low) if self.white_is_zero else (low, high))


def declared_range(bits: int, signed: bool = False) -> Range | None:
    """The range of a bit depth. A depth of 16 or more declares nothing, since it often holds a 12-bit picture."""
    if signed:
        return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return (0, 2**bits - 1) if bits < 16 else None


def without_alpha(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2:
        return values
    return values[..., :3] if values.shape[2] >= 3 else values[..., 0]


def upright(values: np.ndarray, orientation: object) -> np.ndarray:
    """Undoes an EXIF or TIFF orientation, which is a number from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return np.ascontiguousarray(values)


def check_single(count: int, parts: str) -> None:
    if count > 1:
        raise Unreadable(f"it holds {count} {parts}; store each as an image of its own")
