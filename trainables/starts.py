"""Where SGLD chains begin."""

import torch
from torch import Tensor, nn

from trainables.data.dataset import ImageSet, Shape
from trainables.data.feed import scaled

FIT_IMAGES = 2048
RANK = 128  # a full covariance would take 10 GB at 224 px


class UniformStart(nn.Module):
    def __init__(self, shape: Shape, device: torch.device) -> None:
        super().__init__()
        self.shape, self.device = shape, device

    def forward(self, count: int) -> Tensor:
        return torch.empty(count, *self.shape, device=self.device).uniform_(-1, 1)


class GaussianStart(nn.Module):
    """A Gaussian fitted to the data: its leading principal components, and each pixel's remaining variance."""

    mean: Tensor
    components: Tensor
    rest: Tensor

    def __init__(self, images: ImageSet, device: torch.device) -> None:
        super().__init__()
        self.shape = images.shape
        pixels = scaled(images.sample(FIT_IMAGES), device).flatten(1)
        _, spread, directions = torch.pca_lowrank(pixels, q=min(RANK, *pixels.shape))
        components = (directions * spread).T / len(pixels) ** 0.5
        rest = pixels.var(dim=0, correction=0) - components.square().sum(dim=0)
        self.register_buffer("mean", pixels.mean(dim=0))
        self.register_buffer("components", components.contiguous())
        self.register_buffer("rest", rest.clamp(min=0).sqrt())

    def forward(self, count: int) -> Tensor:
        along = torch.randn(count, len(self.components), device=self.mean.device) @ self.components
        return (self.mean + along + self.rest * torch.randn_like(along)).clamp(-1, 1).view(count, *self.shape)
