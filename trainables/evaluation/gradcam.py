"""Grad-CAM (Selvaraju et al. 2017): where in an image the evidence for a class lies."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.evaluation.gradients import NoGradient, following_gradients
from trainables.networks import Predictor
from trainables.networks.maps import Maps


def grad_cam(net: Predictor, images: Tensor, labels: Tensor) -> Tensor | None:
    """(images, height, width) in [0, 1], averaged over an ensemble. None if the network has no places or no gradient.

    `labels` holds the number of the class or finding to explain in each image.
    """
    try:
        heats = [_heat(net, member, images, labels) for member in net.eval().nets()]
    except NoGradient:
        return None
    placed = [heat.relu() for heat in heats if heat is not None]
    if not placed:
        return None
    heat = F.interpolate(torch.stack(placed).mean(dim=0)[:, None], images.shape[2:], mode="bilinear").squeeze(1)
    return heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)


def _heat(net: Predictor, member: Any, images: Tensor, labels: Tensor) -> Tensor | None:
    maps = Maps(len(images))
    with ExitStack() as hooks, torch.enable_grad(), following_gradients():
        for layer in (net.encoder.extractor if net.encoder else member.body).modules():
            hooks.enter_context(layer.register_forward_hook(maps.keep))
        logits = member(net.inputs(images.detach().requires_grad_())).logits
        # Against the other answers: a JEM's logits also rise and fall together, with its density.
        leads = net.task.of_classes(logits - logits.mean(dim=-1, keepdim=True))
        return maps.heat(leads.gather(1, labels[:, None]).sum())
