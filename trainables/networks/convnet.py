"""Three convolutions: small enough to train a JEM on one CPU core."""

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
