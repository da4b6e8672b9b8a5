"""Measures, on the device, how well the sampler keeps up with the data. `watch` says what the figures mean."""

import torch
from torch import Tensor

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet

LANDMARKS = 256


class SamplerDiagnostics:
    def __init__(self, train: ImageSet, noise: float, device: torch.device) -> None:
        images = scaled(train.sample(2 * LANDMARKS), device).flatten(1)
        self.landmarks, others = images.chunk(2)
        self.lengths = self.landmarks.square().sum(dim=1)
        self.usual = self._distance(others + noise * torch.randn_like(others)).clamp(min=1e-3)

    def __call__(self, logp_data: Tensor, logp_samples: Tensor, samples: Tensor, slope: Tensor) -> dict[str, Tensor]:
        return {
            "logp_data": logp_data.mean(),
            "logp_samples": logp_samples.mean(),
            "sgld_grad_rms": slope.norm() / slope.numel() ** 0.5,
            "sample_absmax": samples.abs().max(),
            "separation": (logp_data[:, None] > logp_samples).float().mean(),
            "distance": self._distance(samples.flatten(1)) / self.usual,
        }

    def _distance(self, images: Tensor) -> Tensor:
        """The mean distance to the nearest landmark."""
        nearest = torch.addmm(self.lengths, images, self.landmarks.T, alpha=-2).amin(dim=1)
        return (nearest + images.square().sum(dim=1)).clamp(min=0).sqrt().mean()
