"""Random flips, rotations and noise: on the device, for a whole batch at once, and with no wait on the host."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.settings import Augment


def augmented(images: Tensor, settings: Augment, noise: float) -> Tensor:
    if settings.flip:
        flipped = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
        images = torch.where(flipped, images.flip(-1), images)
    if settings.rotate:
        angle = (2 * torch.rand(len(images), device=images.device) - 1) * math.radians(settings.rotate)
        cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
        turn = torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)
        grid = F.affine_grid(turn, list(images.shape), align_corners=False)
        images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return images + noise * torch.randn_like(images) if noise else images
