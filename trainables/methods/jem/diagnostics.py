"""Measures, on the device, how well the sampler keeps up with the data. `SamplerHealth` explains each number."""

from collections.abc import Mapping

import torch
from torch import Tensor

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.methods.health import SamplerHealth

LANDMARKS = 256  # training images


class SamplerDiagnostics:
    """Compares each step's samples with a few fixed training images, the landmarks."""

    def __init__(self, train: ImageSet, noise: float, device: torch.device) -> None:
        images = scaled(train.sample(2 * LANDMARKS), device).flatten(1)
        self.landmarks, others = images.chunk(2)
        self.lengths = self.landmarks.square().sum(dim=1)
        self.usual = self._distance(others + noise * torch.randn_like(others)).clamp(min=1e-3)

    def __call__(self, logp_data: Tensor, logp_samples: Tensor, samples: Tensor, gradient: Tensor) -> dict[str, Tensor]:
        return {
            "logp_data": logp_data.mean(),
            "logp_samples": logp_samples.mean(),
            "sgld_grad_rms": gradient.norm() / gradient.numel() ** 0.5,
            "sample_absmax": samples.abs().max(),
            "separation": (logp_data[:, None] > logp_samples).float().mean(),
            "distance": self._distance(samples.flatten(1)) / self.usual,
        }

    def _distance(self, images: Tensor) -> Tensor:
        """The mean distance to the nearest landmark."""
        nearest = torch.addmm(self.lengths, images, self.landmarks.T, alpha=-2).amin(dim=1)
        return (nearest + images.square().sum(dim=1)).clamp(min=0).sqrt().mean()


def sampler_health(signals: Mapping[str, float]) -> SamplerHealth:
    """Reads the signals that `SamplerDiagnostics` gives."""
    return SamplerHealth(
        gap=signals["logp_data"] - signals["logp_samples"],
        separation=signals["separation"],
        distance=signals["distance"],
        largest_pixel=signals["sample_absmax"],
        gradient_rms=signals["sgld_grad_rms"],
    )
