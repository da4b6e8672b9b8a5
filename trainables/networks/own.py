"""A user's own body: `MODULE:NAME`, called with the images' shape and `network.options`."""

import torch
from torch import nn

from trainables.data.dataset import Shape
from trainables.errors import InputError, gist
from trainables.networks.taps import checked_tap_layers
from trainables.settings import Network
from trainables.settings.references import imported


def own_body(settings: Network, shape: Shape) -> tuple[nn.Module, int]:
    """The body, and the number of features that it gives."""
    build = imported(settings.name)
    try:
        body = nn.Sequential(build(shape, **settings.options), nn.Flatten()).eval()
        with torch.no_grad():
            width = body(torch.zeros(2, *shape)).shape[1]
        body.tap_layers = checked_tap_layers(body, shape)  # type: ignore[assignment]
        return body, width
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"The network {settings.name} must take the shape {shape} and return a module that turns such images "
            f"into features, but it raised {type(error).__name__}: {gist(error)}"
        ) from error
