"""Networks of a few convolutions: small enough to train a JEM on one CPU core."""

import math

from torch import nn

from trainables.data.dataset import Shape
from trainables.networks.wrn import activation
from trainables.settings import Network


def convnet(settings: Network, shape: Shape) -> tuple[nn.Module, int]:
    """The body, and the number of features that it gives."""
    channels, height, width = shape
    narrow, wide = 16 * settings.width, 32 * settings.width
    body = nn.Sequential(
        nn.Conv2d(channels, narrow, 3, padding=1),
        activation(narrow, settings.norm),
        nn.Conv2d(narrow, wide, 4, stride=2, padding=1),
        activation(wide, settings.norm),
        nn.Conv2d(wide, wide, 4, stride=2, padding=1),
        activation(wide, settings.norm),
        nn.Flatten(),
    )
    return body, wide * (height // 4) * (width // 4)


def convnet4(settings: Network, shape: Shape) -> tuple[nn.Module, int]:
    """Four convolutions and a dense layer. Its SiLU gives f a slope without jumps, for a sampler to follow."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    for wider, stride in zip((16, 32, 64, 64), (1, 2, 2, 2), strict=True):
        layers.append(_with_he_weights(nn.Conv2d(channels, wider * settings.width, 3, stride, padding=1)))
        channels = wider * settings.width
        layers.append(activation(channels, settings.norm, nn.SiLU()))
    dense = nn.Linear(channels * math.ceil(height / 8) * math.ceil(width / 8), 2 * channels)
    return nn.Sequential(*layers, nn.Flatten(), _with_he_weights(dense), nn.SiLU()), dense.out_features


def _with_he_weights(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    """Under torch's own first weights, the signal fades in a network without normalisation."""
    assert layer.bias is not None
    nn.init.kaiming_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
