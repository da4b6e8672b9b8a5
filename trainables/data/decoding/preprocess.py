"""Applies a `Preprocessing`. Training, `evaluate`, `predict`, Python and serving all read their images here."""

import logging
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np

from trainables.data.decoding.pixels import (
    TWELVE_BITS,
    RangeOf,
    Unreadable,
    brightness,
    check_size,
    filled_range,
    fitted,
    usual_range,
)
from trainables.data.decoding.read import read_picture
from trainables.settings.preprocessing import Preprocessing, Range

log = logging.getLogger(__name__)

Stored = Path | BytesIO | np.ndarray  # a file, a file's content, or one image's values
OVERSHOOT = 0.02  # resampled floats may leave their range by this share of white, up to 255
MOST_CLIPPED = 0.01  # the share of an image that may be brighter than a model's white, as a marker or an implant is


def picture_of(image: Stored, preprocessing: Preprocessing, range_of: RangeOf | None = None) -> np.ndarray:
    """The image at its own size: (height, width, 1 or 3) in [0, 1]. Raises `Unreadable`."""
    range_of = range_of or partial(_range_of, preprocessing=preprocessing)
    if not isinstance(image, np.ndarray):
        return read_picture(image, preprocessing.pixel_range, range_of)

    (values,) = as_images("the image", image[None])
    if not np.isfinite(values).all():
        raise Unreadable("it holds NaN or infinite values")
    return brightness(values, preprocessing.pixel_range or range_of(values))


def pixels_of(image: Stored, preprocessing: Preprocessing) -> np.ndarray:
    """The image as the model takes it: bytes of shape (channels, size, size)."""
    return fitted(picture_of(image, preprocessing), preprocessing.size, preprocessing.channels, preprocessing.fit)


def for_stack(preprocessing: Preprocessing, extremes: np.ndarray) -> Preprocessing:
    """With one range for a whole array of images, since a single dark image says nothing about the scale."""
    if preprocessing.pixel_range:
        return preprocessing
    if _is_beyond(extremes, preprocessing).any():
        within = filled_range(extremes)
        log.warning("These images exceed the model's range, and are read from %g (black) to %g (white).", *within)
        return replace(preprocessing, pixel_range=within)
    return replace(preprocessing, pixel_range=_range_of(extremes, preprocessing))


def holds(within: Range, values: np.ndarray) -> bool:
    """Floats up to 1 would fit any range of whole numbers too, but as a black image."""
    black, white = within
    slack = OVERSHOOT * min(white, 255) if values.dtype.kind in "fb" else 0
    return black - slack <= values.min() and values.max() <= white + slack and _is_unit_scale(values) == (white == 1)


def _is_unit_scale(values: np.ndarray) -> bool:
    return values.dtype.kind in "fb" and values.max() <= 1 + OVERSHOOT


def _range_of(values: np.ndarray, preprocessing: Preprocessing) -> Range:
    """The range of the training images where it suits these values, and otherwise the usual one that does."""
    detected = preprocessing.detected_range
    if values.dtype == np.uint8:
        return 0, 255
    if detected and holds(detected, values):
        return detected
    if detected and _binds(preprocessing, values):
        problem = (
            f"its values run from {values.min():g} to {values.max():g}, "
            f"but the model was trained with {detected[0]:g} as black and {detected[1]:g} as white"
        )
        clipped = _is_beyond(values, preprocessing).mean()
        if clipped > MOST_CLIPPED:
            raise Unreadable(f"{problem}; scale it to that range")
        if clipped:
            log.warning("A few pixels of an image are clipped: %s.", problem)
        return detected
    overshoots_twelve_bits = TWELVE_BITS < values.max() <= TWELVE_BITS * (1 + OVERSHOOT) and values.min() >= 0
    return (0, TWELVE_BITS) if overshoots_twelve_bits and not preprocessing.range_per_file else usual_range(values)


def _binds(preprocessing: Preprocessing, values: np.ndarray) -> bool:
    """Whether the model's range holds even for brighter values, which a wider one would darken as a whole."""
    _, white = preprocessing.detected_range or (0, 0)
    return white >= TWELVE_BITS and not preprocessing.range_per_file and not _is_unit_scale(values)


def _is_beyond(values: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """Which of the values lie well outside a range that binds them."""
    if not preprocessing.detected_range or not _binds(preprocessing, values):
        return np.zeros(1, bool)
    black, white = preprocessing.detected_range
    return (values < black - OVERSHOOT * white) | (values > white + OVERSHOOT * white)


def as_images(key: str, array: np.ndarray) -> np.ndarray:
    """The array as (images, height, width[, channels]), with any channels that come first moved last."""
    if array.ndim == 4 and array.shape[3] > 4 and array.shape[1] in (1, 3):
        array = np.moveaxis(array, 1, 3)
    shaped = array.ndim == 3 or (array.ndim == 4 and array.shape[3] <= 4)
    if not shaped or not array.size or array.dtype.kind not in "buif":
        raise Unreadable(f"`{key}` must be numbers of shape (images, height, width[, channels]), not {array.shape}")
    check_size(*array.shape[1:3])
    return array
