"""Grad-CAM (Selvaraju et al. 2017): which parts of an image speak for a class."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.networks import Predictor


def grad_cam(net: Predictor, images: Tensor, labels: Tensor) -> Tensor | None:
    """(images, height, width) in [0, 1], averaged over an ensemble. None for a network with no convolution."""
    heats = []
    for member in net.eval().nets():
        maps: list[Tensor] = []

        def keep(_: object, __: object, output: Tensor, maps: list[Tensor] = maps) -> None:
            if isinstance(output, Tensor) and output.ndim == 4 and output.shape[-1] > 1:
                maps[:] = [output]

        hooks = [layer.register_forward_hook(keep) for layer in member.body.modules()]
        with torch.enable_grad():
            logits = member(images.detach().requires_grad_()).logits
            for hook in hooks:
                hook.remove()
            if not maps:
                return None
            # Against the other classes: a JEM's logits also rise and fall together, with its density.
            lead = (logits - logits.mean(dim=1, keepdim=True)).gather(1, labels[:, None]).sum()
            (slope,) = torch.autograd.grad(lead, maps)
        # Each place by its own slope (HiResCAM). Under average pooling that is the original, which pools the slopes
        # too; but a head that weighs each place apart would be misread by it.
        heats.append((slope * maps[0].detach()).sum(dim=1, keepdim=True).relu())
    if not heats:
        return None
    heat = F.interpolate(torch.stack(heats).mean(dim=0), images.shape[2:], mode="bilinear").squeeze(1)
    return heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)
