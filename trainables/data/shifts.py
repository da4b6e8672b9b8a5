"""Changes to single pictures, each (height, width, channels) in [0, 1]."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from trainables.data.dataset import ImageSet
from trainables.seeds import derive

# What another scanner or radiographer would change. At a strength of 1, none of them changes what the image shows.
SHIFTS: dict[str, Callable[..., np.ndarray]] = {
    "darker": lambda picture, _, strength=1: 0.05 + 0.6**strength * picture,
    "blurred": lambda picture, _, strength=1: blurred(picture, 0.025 * strength * len(picture)),
    "noisy": lambda picture, random, strength=1: noisy(picture, 0.1 * strength, random),
    "zoomed": lambda picture, _, strength=1: zoomed(picture, 0.85**strength),
}


def shifted_images(images: ImageSet, kind: str, strength: int) -> ImageSet:
    """A shifted copy that is used once, and so stays out of the cache."""
    pixels, random = images.take(slice(None)), np.random.default_rng(derive("noise", kind))
    for picture in np.moveaxis(pixels, 1, 3):
        picture[:] = np.rint(255 * np.clip(SHIFTS[kind](picture / 255, random, strength), 0, 1))
    return replace(images, pixels=pixels, rows=np.arange(len(pixels)))


def rotated(picture: np.ndarray, degrees: float) -> np.ndarray:
    """Anticlockwise, with black in the corners."""
    from scipy.ndimage import rotate

    return rotate(picture, degrees, reshape=False, order=1, mode="grid-constant")


def zoomed(picture: np.ndarray, share: float) -> np.ndarray:
    """This share of each side, about the centre, enlarged to the whole."""
    from scipy.ndimage import affine_transform

    margin = (len(picture) - 1) / 2 * (1 - share)
    return affine_transform(picture, np.diag([share, share, 1]), (margin, margin, 0), order=1, mode="nearest")


def blurred(picture: np.ndarray, pixels: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(picture, pixels, axes=(0, 1))


def noisy(picture: np.ndarray, deviation: float, random: np.random.Generator) -> np.ndarray:
    """`deviation` is on the scale of [-1, 1], which is twice as wide as the picture's."""
    return picture + deviation / 2 * random.standard_normal(picture.shape)
