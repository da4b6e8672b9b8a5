"""Brings a frozen backbone's features to one scale, as a head or a density needs them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from trainables.data.dataset import Shape

FIT_IMAGES = 10_000
MOST_AXES = 256  # of whitening, and no more than a quarter of the images, so that each axis is well measured


class FeatureScaler(nn.Module):
    """Turns (images, width) features into inputs of shape (width, 1, 1), which every method takes as it does images."""

    def __init__(self, mean: Tensor, factors: Tensor) -> None:
        """`factors` holds one for each feature, or is a (width, axes) matrix."""
        super().__init__()
        self.mean, self.factors = nn.Buffer(mean), nn.Buffer(factors.contiguous())

    @classmethod
    def standardizing(cls, features: Tensor) -> Self:
        std, mean = torch.std_mean(features, dim=0, correction=0)
        return cls(mean, 1 / std.clamp(min=0.01 * float(std.mean()) + 1e-12))  # a ReLU's feature may be dead

    @classmethod
    def whitening(cls, features: Tensor) -> Self:
        """Onto the leading principal axes, each with a variance of 1."""
        mean = features.mean(dim=0)
        centred = (features - mean).double()
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(features))  # from the smallest up
        count = max(1, min(MOST_AXES, len(features) // 4, int((variances > 1e-6 * variances[-1]).sum())))
        return cls(mean, (axes[:, -count:] * variances[-count:].clamp(min=1e-12).rsqrt()).float())

    @property
    def shape(self) -> Shape:
        return self.factors.shape[-1], 1, 1

    def forward(self, features: Tensor) -> Tensor:
        centred = features - self.mean
        inputs = centred * self.factors if self.factors.ndim == 1 else centred @ self.factors
        return inputs[:, :, None, None]


@dataclass(frozen=True)
class ScaledFeatures:
    """Stands in for a set's pixels. It scales the rows that are asked for, so that trials share one cached file."""

    features: np.ndarray
    scaling: FeatureScaler  # on the CPU

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.features), *self.scaling.shape

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.scaling(torch.from_numpy(self.features[rows])).numpy()
