"""Applies a `Preprocessing`. Training, `evaluate`, `predict`, Python and serving all read their images here."""

from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np

from trainables.data.decoding.pixels import Unreadable, brightness, check_size, fitted, usual_range
from trainables.data.decoding.read import read_picture
from trainables.settings.preprocessing import Preprocessing, Range

Stored = Path | BytesIO | np.ndarray  # a file, a file's content, or one image's values
OVERSHOOT = 0.02  # resampled floats may leave their range by this share of white, up to 255


def picture_of(image: Stored, preprocessing: Preprocessing) -> np.ndarray:
    """The image at its own size: (height, width, 1 or 3) in [0, 1]. Raises `Unreadable`."""
    range_of = partial(_range_of, detected=preprocessing.detected_range)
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
    return replace(preprocessing, pixel_range=_range_of(extremes, preprocessing.detected_range))


def _range_of(values: np.ndarray, detected: Range | None) -> Range:
    """The range of the training arrays where it suits these values, and otherwise the usual one that does."""
    if detected is None or values.dtype == np.uint8:
        return usual_range(values)

    black, white = detected
    is_float = values.dtype.kind in "fb"
    slack = OVERSHOOT * min(white, 255) if is_float else 0
    fits = black - slack <= values.min() and values.max() <= white + slack
    # Floats up to 1 would fit any range of whole numbers too, but as a black image.
    is_unit_scale = is_float and values.max() <= 1 + OVERSHOOT
    return detected if fits and is_unit_scale == (white == 1) else usual_range(values)


def as_images(key: str, array: np.ndarray) -> np.ndarray:
    """The array as (images, height, width[, channels]), with any channels that come first moved last."""
    if array.ndim == 4 and array.shape[3] > 4 and array.shape[1] in (1, 3):
        array = np.moveaxis(array, 1, 3)
    shaped = array.ndim == 3 or (array.ndim == 4 and array.shape[3] <= 4)
    if not shaped or not array.size or array.dtype.kind not in "buif":
        raise Unreadable(f"`{key}` must be numbers of shape (images, height, width[, channels]), not {array.shape}")
    check_size(*array.shape[1:3])
    return array
