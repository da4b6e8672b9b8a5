"""A network: a body that finds features, under a head for the logits and perhaps one for the energy."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from trainables.data.dataset import Shape
from trainables.networks.backbones.architecture import Backbone
from trainables.networks.backbones.body import BackboneBody
from trainables.networks.backbones.encoder import Encoder
from trainables.networks.backbones.scaling import FeatureScaler
from trainables.networks.backbones.stages import freeze
from trainables.networks.convnet import convnet, convnet4
from trainables.networks.mlp import mlp
from trainables.networks.own import own_body
from trainables.networks.taps import LAST, body_taps
from trainables.networks.torchvision_models import vision_body
from trainables.networks.wrn import wide_resnet
from trainables.settings import TORCHVISION, Network
from trainables.tasks import Task

_BODIES = {
    "convnet": convnet,
    "convnet4": convnet4,
    "wrn": wide_resnet,
    "mlp": mlp,
    **dict.fromkeys(TORCHVISION, vision_body),
}


class Output(NamedTuple):
    """What a network says of a batch of images."""

    logits: Tensor  # (images, *task.logit_shape)
    logp: Tensor  # (images,): f(x), which is log p(x) up to a constant. The energy is −f

    @classmethod
    def of(cls, logits: Tensor) -> Self:
        """f sums out the answer to each of the task's questions."""
        return cls(logits, logits.logsumexp(dim=-1, keepdim=True).flatten(1).sum(dim=1))


class Predictor(nn.Module):
    """Takes what `inputs` makes of images, and gives an `Output`. Its state is what a pulled model's weights hold."""

    scaling: FeatureScaler  # only with an encoder

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.encoder: Encoder | None = None  # a frozen backbone, which is no part of the state

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place(self, device: torch.device) -> Self:
        """Moves it to the device, channels last: that makes convolutions quicker on a CPU as well as on a GPU."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def inputs(self, images: Tensor) -> Tensor:
        """Images in [-1, 1] as they are, or their scaled features if the backbone is frozen."""
        return self.scaling(self.encoder.extractor(images)) if self.encoder else images

    def nets(self) -> list["Net"]:
        """The ordinary networks that it is, or is made of."""
        return [module for module in self.modules() if isinstance(module, Net)]

    def taps(self) -> dict[str, nn.Module]:
        """The layers whose features the OOD scores read. An ensemble's are those of its first member."""
        return body_taps(self.nets()[0].body)


class Net(Predictor):
    """A body and its heads. It normalises its own input, so that images are prepared alike for every network."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: Network, shape: Shape, task: Task, energy_head: bool = False) -> None:
        super().__init__(task)
        self.body, features = _body(settings, shape)
        self.dropout = nn.Dropout(settings.dropout_after(settings.layers))
        self.head = nn.Linear(features, self.task.outputs)
        self.energy_head = nn.Linear(features, 1) if energy_head else None
        self.register_buffer("mean", torch.zeros(_channels(settings, shape), 1, 1))
        self.register_buffer("std", torch.ones_like(self.mean))
        self.fixed_layers = freeze(self.body, settings.frozen_stages) if settings.frozen_stages else []

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.fixed_layers:
            layer.eval()
        return self

    def features(self, images: Tensor) -> Tensor:
        inputs = ((images - self.mean) / self.std).to(self.head.weight.dtype, memory_format=torch.channels_last)
        return self.dropout(self.body(inputs))

    def logits(self, features: Tensor) -> Tensor:
        return self.head(features).float().unflatten(1, self.task.logit_shape)

    def forward(self, images: Tensor) -> Output:
        features = self.features(images)
        logits = self.logits(features)
        if self.energy_head is None:
            return Output.of(logits)
        return Output(logits, self.energy_head(features).float().squeeze(1))


def batch_norms(net: nn.Module) -> list[nn.Module]:
    return [layer for layer in net.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]


def _body(settings: Network, shape: Shape) -> tuple[nn.Module, int]:
    """The body, and the number of features that it gives."""
    if settings.head_only:  # its inputs are features already
        return nn.Flatten(), shape[0]
    if isinstance(settings, Backbone):
        return BackboneBody(settings.architecture, settings.size), settings.architecture.widths[LAST]
    return _BODIES.get(settings.name, own_body)(settings, shape)


def _channels(settings: Network, shape: Shape) -> int:
    """Those that the body was trained on. Normalising a grey image broadcasts it to three."""
    if isinstance(settings, Backbone) and not settings.head_only:
        return len(settings.architecture.mean)
    return 3 if settings.name in TORCHVISION else shape[0]
