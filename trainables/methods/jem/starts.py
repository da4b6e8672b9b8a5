"""Where SGLD chains begin: uniform noise, a Gaussian fitted to the data, or one for each class."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Shape
from trainables.methods.base import START
from trainables.tasks import Task

FIT_IMAGES = 2048
RANK = 128  # a full covariance would take 10 GB at 224 px


class UniformStart(nn.Module):
    """Uniform noise in [-1, 1]."""

    def __init__(self, shape: Shape, device: torch.device) -> None:
        super().__init__()
        self.shape, self.device = shape, device

    def forward(self, count: int) -> Tensor:
        return torch.empty(count, *self.shape, device=self.device).uniform_(-1, 1)


class NormalStart(UniformStart):
    """Standard normal noise, for whitened features."""

    def forward(self, count: int) -> Tensor:
        return torch.randn(count, *self.shape, device=self.device)


class GaussianStart(nn.Module):
    """The data's leading principal components, and each pixel's remaining spread."""

    def __init__(self, shape: Shape, mean: Tensor, components: Tensor, rest: Tensor) -> None:
        super().__init__()
        self.shape = shape
        self.mean, self.components, self.rest = nn.Buffer(mean), nn.Buffer(components.contiguous()), nn.Buffer(rest)

    @classmethod
    def fit(cls, images: ImageSet, device: torch.device, rank: int = RANK) -> Self:
        pixels = scaled(images.sample(FIT_IMAGES), device).flatten(1)
        _, spread, directions = torch.pca_lowrank(pixels, q=min(rank, *pixels.shape))
        components = (directions * spread).T / len(pixels) ** 0.5
        rest = pixels.var(dim=0, correction=0) - components.square().sum(dim=0)
        return cls(images.shape, pixels.mean(dim=0), components, rest.clamp(min=0).sqrt())

    def forward(self, count: int) -> Tensor:
        along = torch.randn(count, len(self.components), device=self.mean.device) @ self.components
        return (self.mean + along + self.rest * torch.randn_like(along)).clamp(-1, 1).view(count, *self.shape)


class ClassStart(nn.Module):
    """A Gaussian for each class, each as often as its class."""

    def __init__(self, gaussians: Mapping[str, GaussianStart], shares: Tensor) -> None:
        super().__init__()
        self.gaussians, self.shares = nn.ModuleDict(gaussians), nn.Buffer(shares)

    def forward(self, count: int) -> Tensor:
        first, *others = self.gaussians.values()
        images = first(count)
        lot = torch.rand(count, 1, 1, 1, device=self.shares.device)
        for gaussian, before in zip(others, self.shares.cumsum(dim=0), strict=False):
            images = torch.where(lot > before, gaussian(count), images)
        return images


def fitted_start(kind: str, train: ImageSet, task: Task, device: torch.device) -> nn.Module:
    if kind == "uniform":
        return UniformStart(train.shape, device)
    if kind == "gaussian":
        return GaussianStart.fit(train, device)
    has_class = task.truth(train.labels) == 1
    groups = {str(number): rows for number, rows in enumerate(has_class.T)} | {"none": ~has_class.any(axis=1)}
    groups = {name: rows for name, rows in groups.items() if rows.any()}
    counts = np.array([rows.sum() for rows in groups.values()])
    rank = max(32, RANK // len(groups))
    gaussians = {name: GaussianStart.fit(train.subset(rows), device, rank) for name, rows in groups.items()}
    return ClassStart(gaussians, torch.tensor(counts / counts.sum(), dtype=torch.float32, device=device))


def stored_start(state: Mapping[str, Tensor], shape: Shape, label: int, device: torch.device) -> nn.Module:
    """From a pulled model's tensors: this class's Gaussian, or the data's, or else uniform noise."""
    for prefix in (f"{START}gaussians.{label}.", START):
        if f"{prefix}mean" in state:
            return GaussianStart(shape, *(state[prefix + name] for name in ("mean", "components", "rest"))).to(device)
    return UniformStart(shape, device)
