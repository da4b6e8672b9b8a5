"""Made-up outliers: images that lie just off the data, and far from it. They are made on the device.

The near ones do the work. To tell them from the data, a network must learn its shapes and its shading.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.augmentation import augmented, uniform
from trainables.settings import Augment

WAVES = 12  # across a field, at most, in half periods
TURNED = Augment(rotate=180.0, scale=0.5)


def made_up(images: Tensor) -> Tensor:
    """One outlier for each image, of any kind with equal chance."""
    kinds = (_field_alone, _shaded, _warped, _turned)
    lot, outliers = _between(images, 0, len(kinds)), kinds[0](images)
    for number, kind in enumerate(kinds[1:], 1):
        outliers = torch.where(lot >= number, kind(images), outliers)
    return outliers.clamp(-1, 1)


def _field_alone(images: Tensor) -> Tensor:
    return _between(images, -0.8, 0.8) + _between(images, 0, 0.8) * _field(images, images.shape[1])


def _shaded(images: Tensor) -> Tensor:
    return images + _between(images, 0.15, 0.3) * _field(images, 1)


def _warped(images: Tensor) -> Tensor:
    """Each place moves by about a tenth of the side, and its neighbours with it."""
    unmoved = torch.eye(2, 3, device=images.device).expand(len(images), 2, 3)
    grid = F.affine_grid(unmoved, list(images.shape), align_corners=False)
    moves = _between(images, 0.12, 0.25) * _field(images, 2, waves=5)
    return F.grid_sample(images, grid + moves.movedim(1, -1), padding_mode="border", align_corners=False)


def _turned(images: Tensor) -> Tensor:
    return augmented(images, TURNED, noise=0)


def _field(images: Tensor, channels: int, waves: int = WAVES) -> Tensor:
    """A smooth random field for each image, with a root mean square of 1. Some are smoother than others."""
    count, _, height, width = images.shape
    numbers = torch.arange(waves, device=images.device)
    frequencies = (1 + numbers[:, None].square() + numbers.square()).sqrt()
    amplitudes = torch.randn(count, channels, waves, waves, device=images.device)
    amplitudes = amplitudes * frequencies ** -_between(images, 0.5, 2.0)

    def cosines(size: int) -> Tensor:
        return (math.pi * (torch.arange(size, device=images.device)[:, None] + 0.5) * numbers / size).cos()

    field = cosines(height) @ amplitudes @ cosines(width).T
    return field / field.square().mean(dim=(1, 2, 3), keepdim=True).sqrt()


def _between(images: Tensor, low: float, high: float) -> Tensor:
    """A number for each image, (images, 1, 1, 1)."""
    return low + (high - low) * uniform(images)
