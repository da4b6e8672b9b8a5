"""Grad-CAM (Selvaraju et al. 2017): where in an image the evidence for a class lies."""

import math
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.networks import Predictor


def grad_cam(net: Predictor, images: Tensor, labels: Tensor) -> Tensor | None:
    """(images, height, width) in [0, 1], averaged over an ensemble. None for a network that keeps no places apart.

    `labels` holds the number of the class or finding to explain in each image.
    """
    heats = []
    for member in net.eval().nets():
        maps = _Maps()
        with ExitStack() as hooks, torch.enable_grad():
            for layer in (net.encoder.extractor if net.encoder else member.body).modules():
                hooks.enter_context(layer.register_forward_hook(maps.keep))
            logits = member(net.inputs(images.detach().requires_grad_())).logits
            # Against the other answers: a JEM's logits also rise and fall together, with its density.
            leads = net.task.of_classes(logits - logits.mean(dim=-1, keepdim=True))
            heat = maps.heat(leads.gather(1, labels[:, None]).sum())
        if heat is None:
            return None
        heats.append(heat.relu())
    if not heats:
        return None
    heat = F.interpolate(torch.stack(heats).mean(dim=0)[:, None], images.shape[2:], mode="bilinear").squeeze(1)
    return heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)


class _Maps:
    """The outputs of one forward pass that still tell the places of an image apart."""

    def __init__(self) -> None:
        self.last_map: Tensor | None = None  # (images, channels, height, width)
        self.normed: list[Tensor] = []  # of a transformer's last three LayerNorms, with the channels last

    def keep(self, layer: nn.Module, _: Any, output: Any) -> None:
        if not isinstance(output, Tensor) or output.ndim < 3:
            return
        if isinstance(layer, nn.LayerNorm) and output.shape[-1] == layer.normalized_shape[-1]:
            self.normed = [*self.normed[-2:], output]
        elif output.ndim == 4 and output.shape[-1] > 1:
            self.last_map = output

    def heat(self, lead: Tensor) -> Tensor | None:
        """(images, rows, columns): each place's output times its own gradient (HiResCAM).

        Under average pooling that is the original, which pools the gradients too. But a head that weighs each place
        apart would be misread by the original.
        """
        if len(self.normed) == 3:
            # The tokens that enter the last attention. After it, a head that reads the class token ignores the others.
            tokens = self.normed[0]
            heat = (torch.autograd.grad(lead, tokens)[0] * tokens.detach()).sum(dim=-1).flatten(1)
            side = math.isqrt(heat.shape[1])
            return heat[:, -side * side :].unflatten(1, (side, side))  # the class token and registers come first
        if self.last_map is None:
            return None
        return (torch.autograd.grad(lead, self.last_map)[0] * self.last_map.detach()).sum(dim=1)
