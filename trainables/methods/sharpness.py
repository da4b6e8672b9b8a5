"""Adaptive sharpness-aware minimisation (Kwon et al. 2021): a step follows the gradient at the worst weights nearby."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from trainables.methods.team import Team


@contextmanager
def at_worst_nearby(net: nn.Module, loss: Tensor, radius: float, team: Team) -> Iterator[None]:
    """Moves each weight uphill on the loss, by more the larger it is. Afterwards the network is as it was."""
    weights = [weight for weight in net.parameters() if weight.requires_grad]
    gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, weights, materialize_grads=True)]
    team.average(gradients)
    state = [tensor.detach() for tensor in (*weights, *net.buffers())]
    before = [tensor.clone() for tensor in state]
    scaled = [weight.detach().abs() * gradient for weight, gradient in zip(weights, gradients, strict=True)]
    factor = radius / (torch.stack([part.norm() for part in scaled]).norm() + 1e-12)
    for weight, part in zip(state, scaled, strict=False):
        weight += factor * weight.abs() * part
    yield
    for tensor, old in zip(state, before, strict=True):
        tensor.copy_(old)
