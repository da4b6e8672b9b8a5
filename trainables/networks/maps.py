"""Finds the last output of a network that still tells the places of an image apart, for Grad-CAM."""

import math
from typing import Any

import torch
from torch import Tensor, nn


class Maps:
    """Watches the layers of one forward pass. `keep` is their hook."""

    def __init__(self, images: int) -> None:
        self.images = images
        self.last_map: Tensor | None = None
        self.channel_axis = 1  # of that map
        self.normed: list[Tensor] = []  # (images, tokens, channels), of a transformer's last three LayerNorms
        self.ends_in_tokens = False

    def keep(self, layer: nn.Module, _: Any, output: Any) -> None:
        # Attention within windows has a row for each window. Its block puts them together again.
        if not isinstance(output, Tensor) or output.ndim < 3 or len(output) != self.images:
            return
        if output.ndim == 3 and isinstance(layer, nn.LayerNorm) and output.shape[1] > 1:
            self.normed, self.ends_in_tokens = [*self.normed[-2:], output], True
        elif output.ndim == 4 and output.shape[2] > 1:
            self.last_map, self.channel_axis, self.ends_in_tokens = output, _channel_axis(layer, output), False

    def heat(self, lead: Tensor) -> Tensor | None:
        """(images, rows, columns): each place's output times its own gradient (HiResCAM).

        Under average pooling that is the original, which pools the gradients too. But a head that weighs each place
        apart would be misread by the original.
        """
        if self.ends_in_tokens and len(self.normed) == 3:
            # The tokens that enter the last attention. After it, a head that reads the class token ignores the others.
            heat = _times_gradient(self.normed[0], lead).sum(dim=-1)
            side = math.isqrt(heat.shape[1])
            return heat[:, -side * side :].unflatten(1, (side, side))  # the class token and registers come first
        if self.last_map is None:
            return None
        return _times_gradient(self.last_map, lead).sum(dim=self.channel_axis)


def _channel_axis(layer: nn.Module, output: Tensor) -> int:
    """Images are square, so a map's two equal sides are its height and width."""
    _, first, second, third = output.shape
    is_last = first == second and (second != third or type(layer).__name__ == "LayerNorm")
    return -1 if is_last else 1


def _times_gradient(output: Tensor, lead: Tensor) -> Tensor:
    return torch.autograd.grad(lead, output)[0] * output.detach()
