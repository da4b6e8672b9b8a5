"""Wide residual networks (Zagoruyko and Komodakis 2016), with the LeakyReLU that JEM uses."""

from torch import Tensor, nn

from trainables.data.dataset import Shape
from trainables.settings import Network


def wide_resnet(settings: Network, shape: Shape) -> tuple[nn.Module, int]:
    """The body, and the number of features that it gives."""
    layers: list[nn.Module] = [nn.Conv2d(shape[0], 16, 3, padding=1)]
    channels = 16
    for stage in range(3):
        for block in range((settings.depth - 4) // 6):
            wider = 16 * 2**stage * settings.width
            layers.append(ResidualBlock(channels, wider, stride=2 if stage and not block else 1, norm=settings.norm))
            channels = wider
    return nn.Sequential(*layers, activation(channels, settings.norm), nn.AdaptiveAvgPool2d(1), nn.Flatten()), channels


class ResidualBlock(nn.Module):
    """A pre-activation residual block of two convolutions."""

    def __init__(self, inputs: int, outputs: int, stride: int, norm: str) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            activation(inputs, norm),
            nn.Conv2d(inputs, outputs, 3, padding=1),
            activation(outputs, norm),
            nn.Conv2d(outputs, outputs, 3, stride=stride, padding=1),
        )
        same_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same_shape else nn.Conv2d(inputs, outputs, 1, stride=stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.residual(x)


def activation(channels: int, norm: str, function: nn.Module | None = None) -> nn.Module:
    function = function or nn.LeakyReLU(0.2)
    if norm == "none":
        return function
    return nn.Sequential(nn.BatchNorm2d(channels) if norm == "batch" else nn.GroupNorm(8, channels), function)
