"""Random changes to training images: on the device, for a whole batch at once, and with no wait on the host.

torchvision's transforms draw one set of parameters for a batch, and on the host. These draw one for each image.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.settings import Augment


def augmented(images: Tensor, settings: Augment, noise: float) -> Tensor:
    """`noise` is added to every image alike, and last."""
    if settings.flip:
        images = torch.where(uniform(images) < 0.5, images.flip(-1), images)
    if settings.pad:
        images = _padded_and_cropped(images, settings.pad)
    if settings.rotate or settings.crop or settings.shift or settings.scale:
        images = _moved(images, settings)
    if settings.brightness or settings.contrast or settings.gamma:
        images = _exposed(images, settings)
    if settings.blur:
        images = _blurred(images, settings.blur)
    if settings.noise:
        images = images + settings.noise * uniform(images) * torch.randn_like(images)
    return images + noise * torch.randn_like(images) if noise else images


def uniform(images: Tensor) -> Tensor:
    """A number in [0, 1) for each image, (images, 1, 1, 1)."""
    return torch.rand(len(images), 1, 1, 1, device=images.device)


def _either_way(images: Tensor, most: float) -> Tensor:
    """A number within ±`most` for each image. Nothing is drawn for a change that is switched off."""
    return (2 * uniform(images) - 1) * most if most else images.new_zeros(len(images), 1, 1, 1)


def _padded_and_cropped(images: Tensor, pad: int) -> Tensor:
    """A shift by whole pixels, so that nothing is resampled. What comes into view is the image's mirror image."""
    for axis in (2, 3):
        size = images.shape[axis]
        along = torch.arange(size, device=images.device).view(-1, *[1] * (3 - axis))
        places = along + (uniform(images) * (2 * pad + 1)).long() - pad
        mirrored = size - 1 - (places % (2 * size - 2) - (size - 1)).abs()
        images = images.gather(axis, mirrored.expand_as(images))
    return images


def _moved(images: Tensor, settings: Augment) -> Tensor:
    """Rotation, scale, crop and shift as one affine map, so that an image is resampled only once."""
    angle = _either_way(images, math.radians(settings.rotate))
    side = 1 / (1 + _either_way(images, settings.scale))  # of the window that is read, as a share of the image's
    x, y = (_either_way(images, 2 * settings.shift) for _ in range(2))  # the grid runs from -1 to 1
    if settings.crop:
        cut = settings.crop * uniform(images)
        side = side * (1 - cut)
        x, y = (centre + _either_way(images, 1.0) * cut for centre in (x, y))
    cos, sin = side * angle.cos(), side * angle.sin()
    affine = torch.cat([cos, -sin, x, sin, cos, y], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _exposed(images: Tensor, settings: Augment) -> Tensor:
    light = ((images + 1) / 2).clamp(0, 1) ** _either_way(images, settings.gamma).exp()
    mean = light.mean(dim=(1, 2, 3), keepdim=True)
    light = mean + (light - mean) * (1 + _either_way(images, settings.contrast))
    light = light + _either_way(images, settings.brightness)
    return 2 * light.clamp(0, 1) - 1


def _blurred(images: Tensor, most: float) -> Tensor:
    """A Gaussian of its own for each image, applied as one matrix to the rows and one to the columns."""
    spread = (most * uniform(images)).clamp(min=1e-3)

    def smoothing(size: int) -> Tensor:
        places = torch.arange(size, device=images.device)
        return (-((places[:, None] - places) / spread).square() / 2).softmax(dim=-1)  # (images, 1, size, size)

    return smoothing(images.shape[2]) @ images @ smoothing(images.shape[3]).mT
