"""Fully connected layers of one width."""

from math import prod

from torch import nn

from trainables.data.dataset import Shape
from trainables.settings import Network


def mlp(settings: Network, shape: Shape) -> tuple[nn.Module, int]:
    """The body, and the number of features that it gives. The last layer's dropout is the one before the head."""
    body = nn.Sequential(nn.Flatten(), nn.Linear(prod(shape), settings.units), nn.ReLU())
    for layer in range(1, settings.layers):
        body.extend([nn.Dropout(settings.dropout_after(layer)), nn.Linear(settings.units, settings.units), nn.ReLU()])
    return body, settings.units
