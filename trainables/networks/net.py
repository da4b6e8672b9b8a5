"""A network: a body that finds features, under a head for the logits and perhaps one for the energy."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from trainables.data.dataset import Shape
from trainables.networks.convnet import convnet
from trainables.networks.mlp import mlp
from trainables.networks.own import own_body
from trainables.networks.torchvision_models import vision_body
from trainables.networks.wrn import wide_resnet
from trainables.settings import TORCHVISION, Network

_BODIES = {"convnet": convnet, "wrn": wide_resnet, "mlp": mlp, **dict.fromkeys(TORCHVISION, vision_body)}


class Output(NamedTuple):
    """What a network says of a batch of images."""

    logits: Tensor  # (images, classes)
    logp: Tensor  # (images,): f(x), which is log p(x) up to a constant. The energy is −f

    @classmethod
    def of(cls, logits: Tensor) -> Self:
        return cls(logits, logits.logsumexp(dim=1))


class Predictor(nn.Module):
    """Takes images in [-1, 1] and gives an `Output`. Its state is all that a pulled model needs to predict."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place(self, device: torch.device) -> Self:
        """Moves it to the device, channels last: that makes convolutions quicker on a CPU as well as on a GPU."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def nets(self) -> list["Net"]:
        """The ordinary networks that it is, or is made of."""
        return [module for module in self.modules() if isinstance(module, Net)]


class Net(Predictor):
    """A body and its heads. It normalises its own input, so that images are prepared alike for every network."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: Network, shape: Shape, classes: int, energy_head: bool = False) -> None:
        super().__init__(classes)
        build_body = _BODIES.get(settings.name, own_body)
        self.body, features = build_body(settings, shape)
        self.dropout = nn.Dropout(settings.dropout_after(settings.layers))
        self.head = nn.Linear(features, classes)
        self.energy_head = nn.Linear(features, 1) if energy_head else None
        # torchvision's networks take three channels; normalising a grey image broadcasts it to them.
        channels = 3 if settings.name in TORCHVISION else shape[0]
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))

    def features(self, images: Tensor) -> Tensor:
        inputs = ((images - self.mean) / self.std).to(self.head.weight.dtype, memory_format=torch.channels_last)
        return self.dropout(self.body(inputs))

    def forward(self, images: Tensor) -> Output:
        features = self.features(images)
        logits = self.head(features).float()
        if self.energy_head is None:
            return Output.of(logits)
        return Output(logits, self.energy_head(features).float().squeeze(1))
