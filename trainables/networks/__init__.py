"""Networks: a body that finds features, under a head for the logits and perhaps one for the energy."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from trainables.data.dataset import Shape
from trainables.networks.convnet import convnet
from trainables.networks.vision import vision_body
from trainables.networks.wrn import wide_resnet
from trainables.settings import Network


class Output(NamedTuple):
    logits: Tensor  # (images, classes)
    logp: Tensor  # (images,): f(x), which is log p(x) up to a constant. The energy is −f


class Net(nn.Module):
    """Takes images in [-1, 1]. Any further normalisation happens inside, so that all sets are prepared alike."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: Network, shape: Shape, classes: int, energy_head: bool = False) -> None:
        super().__init__()
        self.body, features = {"convnet": convnet, "wrn": wide_resnet}.get(settings.name, vision_body)(settings, shape)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(features, classes)
        self.energy_head = nn.Linear(features, 1) if energy_head else None
        # torchvision's networks take three channels; normalising a grey image broadcasts it to them.
        channels = shape[0] if settings.name in ("convnet", "wrn") else 3
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))

    def place(self, device: torch.device) -> Self:
        """Channels last, in which convolutions are quicker on a CPU as well as on a GPU."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def normalize_by(self, mean: Tensor, std: Tensor) -> None:
        self.mean.copy_(mean.view(-1, 1, 1))
        self.std.copy_(std.view(-1, 1, 1))

    def forward(self, images: Tensor) -> Output:
        inputs = ((images - self.mean) / self.std).to(self.head.weight.dtype, memory_format=torch.channels_last)
        features = self.dropout(self.body(inputs))
        logits = self.head(features).float()
        logp = logits.logsumexp(dim=1) if self.energy_head is None else self.energy_head(features).float().squeeze(1)
        return Output(logits, logp)
